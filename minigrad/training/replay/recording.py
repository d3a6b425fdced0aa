"""Reading a step's tape: which of its values vary from step to step, and can they be repeated?"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from minigrad.checks.stamps import owner
from minigrad.core.engine import Array, Value
from minigrad.ops import shapes
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.graph.tape import Called, Copied, Escaped, Event, Overwrote, Ran, Tape
from minigrad.trees import leaves

MOST_NUMBERS = 1_000_000  # With more in a forward pass, a replay saves too little of its time.


class CannotReplay(Exception):
    """This step has to run eagerly."""


class Recording:
    """The `events` of a tape that depend on the batch, on tensors that last, or on chance.

    The others, such as `zeros(n)`, give the same arrays in every step, so those become constants.
    Two steps that would replay alike have the same `outline`.
    """

    def __init__(self, tape: Tape, batch: Sequence[Array], lasting: Iterable[Array]) -> None:
        self.batch = batch
        self.events: list[Event] = []
        self.outline: list[Any] = [(array.shape, array.dtype) for array in batch]
        self.nodes: set[NotedNode] = set()
        self._lasting = {id(owner(array)) for array in lasting}
        self._numbers: dict[int, int] = {}  # for each array that varies, by its id
        self._varying_memory: set[int] = set()
        self._users: dict[int, set[int]] = defaultdict(set)  # the arrays seen, by their memory
        self._constant_memory: set[int] = set()  # that a varying event has read
        self._tape = tape  # It keeps the arrays alive, and so their ids their own.
        for array in batch:
            self._note_varying(array)
        for event in tape:
            self._read(event)
        self._check_writes()
        sizes = [e.out.size for e in tape if isinstance(e, Ran) and e.out.base is None]
        if sum(sizes) > MOST_NUMBERS:
            raise CannotReplay("the batch is too large to gain")

    def lasts(self, array: Array) -> bool:
        """Tell whether an array belongs to a tensor that outlives the step, as a weight does."""
        return id(owner(array)) in self._lasting

    def _varies(self, value: Value) -> bool:
        if not isinstance(value, np.ndarray):
            return False
        return id(owner(value)) in self._varying_memory or self.lasts(value)

    def _note_varying(self, array: Array) -> None:
        self._numbers[id(array)] = len(self.outline) + len(self._numbers)
        self._varying_memory.add(id(owner(array)))
        self._users[id(owner(array))].add(id(array))

    def _read(self, event: Event) -> None:
        match event:
            case Ran(op, operands, _, options, out, node):
                if node:
                    self.nodes.add(node)
                masks = [x for x in leaves(options) if getattr(x, "dtype", None) == np.bool_]
                if op is shapes.index and any(map(self._varies, masks)):
                    raise CannotReplay("a mask picks elements, so a shape depends on the data")
                self._keep(event, op, [*operands, options], out)
            case Called(function, args, answer, is_random):
                is_array = isinstance(answer, np.ndarray)
                reads = [*args, None if is_array else answer]
                self._keep(event, function, reads, answer if is_array else None, is_random)
            case Copied(source, out):
                self._keep(event, out.dtype, [source], out)
            case Overwrote(array, key, value):
                self._read_write(event, array, key, value)
            case Escaped(array, what) if array is None or self._varies(array):
                raise CannotReplay(what)

    def _keep(
        self, event: Event, action: Any, reads: Any, out: Array | None, is_random: bool = False
    ) -> None:
        reads = leaves(reads)
        if is_random or any(map(self._varies, reads)):
            self.events.append(event)
            self.outline.append((action, [self._describe(value) for value in reads]))
            if out is not None:
                self._note_varying(out)

    def _describe(self, value: Value) -> Any:
        if not isinstance(value, np.ndarray):
            return repr(value)
        self._users[id(owner(value))].add(id(value))
        if id(value) in self._numbers:
            return self._numbers[id(value)]
        if self.lasts(value):
            return value.__array_interface__
        if self._varies(value):
            raise CannotReplay("a view of a tensor was made off the tape")
        self._constant_memory.add(id(owner(value)))
        return value.shape, value.dtype, value.tobytes()

    def _read_write(self, event: Event, array: Array, key: tuple[Any, ...], value: Value) -> None:
        if id(owner(array)) in self._constant_memory:
            raise CannotReplay("a constant is changed in place after it has been used")
        if not any(map(self._varies, leaves([array, key, value]))):
            return  # This only builds a constant.
        if len(key) != 1 or key[0] is not ... or isinstance(value, list | tuple):
            raise CannotReplay("part of a tensor is changed in place")
        if any(owner(array) is owner(data) for data in self.batch):
            raise CannotReplay("the batch is changed in place")
        self.events.append(event)
        self.outline.append(
            (self._describe(array) if self._varies(array) else None, self._describe(value))
        )
        self._note_varying(array)

    def _check_writes(self) -> None:
        """A replay gives a written array its new value, but would miss a view of it."""
        for event in self.events:
            if isinstance(event, Overwrote) and len(self._users[id(owner(event.array))]) > 1:
                raise CannotReplay("a tensor that has views is changed in place")
