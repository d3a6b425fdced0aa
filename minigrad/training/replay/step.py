"""A whole training step, compiled: the traced gradients, and then the optimizer's own `update`."""

import functools
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.checks.floats import quietly
from minigrad.checks.owners import GENERATED
from minigrad.checks.stamps import owner, stamp
from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State
from minigrad.ops.symbols import Symbol, as_symbol
from minigrad.optim import Optimizer
from minigrad.optim.optimizer import parameters_of
from minigrad.optim.settings import Group, in_python_numbers
from minigrad.optim.subnormals import FLUSH_EVERY, flush_subnormals
from minigrad.tensors import Tensor, node_of, random, unwrap
from minigrad.tensors.graph.grads import add_to_grad
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.graph.tape import Called
from minigrad.training.replay.joining import Joined, can_be_joined
from minigrad.training.replay.recording import CannotReplay, Recording
from minigrad.training.replay.tracing import SymbolicPass
from minigrad.trees import leaves

_compiled = functools.lru_cache(16)(functools.partial(compile, filename=GENERATED, mode="exec"))


# What ordinary code raises on Symbols, or on weights that have moved since it was recorded.
_UNTRACEABLE = (TypeError, AttributeError, LookupError, ValueError, RecursionError)


class Replay:
    """Repeats the step that has just run, on other batches of the same shape.

    It steps joined copies of the weights and of the optimizer's state. Call `write_back` before
    anything else looks at the model or the optimizer.
    """

    @quietly
    def __init__(
        self,
        recording: Recording,
        loss: Tensor,
        results: Sequence[Tensor],
        weight_at: Callable[[NotedNode], Tensor | None],
        optimizer: Optimizer,
    ) -> None:
        self.shapes = tuple(array.shape for array in recording.batch)
        self.draws = any(isinstance(e, Called) and e.is_random for e in recording.events)
        self.optimizer = optimizer
        self.joined: list[Joined] = []
        # The optimizer's count of steps, or 0 while the joined copies are out of date.
        self.count = 0
        self.names: list[list[str]] = []  # of what `update` returns, for each group
        self.returned: list[Any] = []  # the values for those names, from the latest step
        self.gradients: list[Array] = []  # of each group, from the latest step
        if any(parent and parent.hooks for n in recording.nodes for parent in (n, *n.parents)):
            raise CannotReplay("a tensor has a hook")
        try:
            traced = SymbolicPass(recording)
            self.buffers = [array for array, _ in traced.writes.values()]
            self._write(traced, self._gradients(traced, loss, weight_at), results)
        except _UNTRACEABLE as error:
            raise CannotReplay(f"it could not be traced ({error!r})") from error
        self.function = self._link()

    def _gradients(
        self, traced: SymbolicPass, loss: Tensor, weight_at: Callable[[NotedNode], Tensor | None]
    ) -> dict[Tensor, Symbol]:
        """Return the gradient of each weight that the optimizer steps."""
        stepped = set(parameters_of(self.optimizer))
        gradients = {}
        for node, g in traced.gradients(node_of(loss)).items():
            weight = weight_at(node)
            if weight in stepped:
                gradients[weight] = g
            elif weight is not None and traced.recording.lasts(unwrap(weight)):
                raise CannotReplay("a weight is not in the optimizer")
        if not can_be_joined(self.optimizer, list(gradients)):
            raise CannotReplay("the weights differ in their dtypes, their states or their steps")
        memories = {id(owner(unwrap(weight))) for weight in gradients}
        if len(memories) < len(gradients):
            raise CannotReplay("two weights share their memory")
        if any(id(owner(buffer)) in memories for buffer in self.buffers):
            raise CannotReplay("it changes a trained weight in place")
        return gradients

    def _write(
        self, traced: SymbolicPass, gradients: dict[Tensor, Symbol], results: Sequence[Tensor]
    ) -> None:
        program = traced.program
        writes = list(traced.writes.values())
        updates = []
        outputs = [traced.to_keep(traced.symbol_of(unwrap(result))) for result in results]
        kept_gradients: list[Symbol] = []
        returned = [outputs, kept_gradients]
        # This is the loss or, if that is not computed here, the output that it comes from.
        first = outputs[0]
        program.statement("if not {}(np.vdot({}, {})): return", math.isfinite, first, first)
        for group in self.optimizer.param_groups:
            params = [p for p in group["params"] if p in gradients]
            if not params:
                continue
            settings = [value for key, value in group.items() if key != "params"]
            if any(isinstance(value, Tensor | np.ndarray) for value in leaves(settings)):
                raise CannotReplay("a setting of the optimizer is a tensor, which may change")
            joined = Joined(self.optimizer, params)
            self.joined.append(joined)
            g = np.zeros_like(joined.w)
            for p, part in zip(params, joined.cut(g)):
                program.store(part, gradients[p])
            program.statement("if not {}({}.dot({})): return", math.isfinite, g, g)
            # The next step overwrites g even if a guard fails, so what is kept is a copy.
            kept_gradients.append(Symbol(g, "{}.copy()", as_symbol(g)))
            state, found = self._trace_update(joined, kept_gradients[-1], in_python_numbers(group))
            writes += [(flat, state[name]) for name, flat in joined.state.items()]
            updates.append((joined.w, found["update"], joined.w))
            self.names.append(list(found))
            returned.append(list(found.values()))

        # Nothing changes until every guard has passed, and every old value has been read.
        for value in leaves([returned, [value for _, value in writes]]):
            program.pin(value)
        for array, value in writes:
            program.statement("{}[...] = {}", array, value)
        for update in updates:
            program.statement("np.add({}, {}, out={})", *update)
        program.statement("return {}", returned)
        self.source = program.source()
        self.constants = program.constants

    def _trace_update(self, joined: Joined, g: Symbol, group: Group) -> tuple[State, Quantities]:
        """Run `update` on Symbols. Return the new state, and what it returned."""
        w = as_symbol(joined.w)
        state = {name: as_symbol(flat) for name, flat in joined.state.items()}
        state["step"] = Symbol(joined.w.dtype.type(joined.read() + 1), "t")
        found = self.optimizer.update(w, g, state, group)  # type: ignore[arg-type]
        return state, found

    def _link(self) -> Any:
        """Compile the source, with the copy of each joined weight in the place of the weight."""
        pairs = [x for j in self.joined for x in zip(map(unwrap, j.params), j.cut(j.w))]
        copy_of = {id(original): copy for original, copy in pairs}
        copied = {id(owner(original)) for original, _ in pairs}
        names: dict[str, Any] = {"np": np}
        for name, value in self.constants.items():
            names[name] = copy_of.get(id(value), value)
            if isinstance(value, np.ndarray) and id(owner(names[name])) in copied:
                raise CannotReplay("a layer holds a view of a trained weight")
        exec(_compiled(self.source), names)
        return names["step"]

    def can_go_on(self) -> bool:
        """After an eager step, tell whether the weights can still be stepped together."""
        return can_be_joined(self.optimizer, [p for joined in self.joined for p in joined.params])

    def step(self, *batch: Array) -> list[Array] | None:
        """Take a step and return its results. Or else change nothing, and return None."""
        if not self.count:
            for joined in self.joined:
                self.count = joined.read()
        if (self.count + 1) % FLUSH_EVERY == 0:
            for joined in self.joined:
                flush_subnormals(joined.state)
        before = random.source().bit_generator.state if self.draws else None
        try:
            results = self.function(*batch, self.count + 1)
        except Exception:  # The eager step raises it again, where the user's code may catch it.
            results = None
        if results:
            self.count = self.count + 1
            outputs, self.gradients, *self.returned = results
            return outputs  # type: ignore[no-any-return]
        if before:
            random.source().bit_generator.state = before
        return None

    def set_gradients(self) -> None:
        """Leave each `.grad` as the latest step would have. Call this before `write_back`."""
        if not self.returned:
            return
        self.optimizer.zero_grad()
        for joined, flat in zip(self.joined, self.gradients):
            for param, g in zip(joined.params, joined.cut(flat)):
                add_to_grad(param, g)

    def write_back(self) -> None:
        """Bring the model and the optimizer up to date. Anything may then take a step."""
        for joined, names, values in zip(self.joined, self.names, self.returned):
            joined.write_back(self.count, dict(zip(names, values)))
        for buffer in self.buffers if self.returned else ():
            stamp(buffer)
        self.count = 0
        self.returned = []

    def __str__(self) -> str:
        """Return the source, and what each of its constants is."""
        used = set(re.findall(r"\w+", self.source))
        shown = {k: v for k, v in self.constants.items() if k in used and not callable(v)}
        notes = textwrap.wrap(", ".join(f"{k}={_describe(v)}" for k, v in shown.items()), 90)
        return "\n# ".join([self.source, *notes])


def _describe(value: Any) -> str:
    if np.ndim(value):
        return f"[{'×'.join(map(str, value.shape))}]"
    return ":" if isinstance(value, slice) and value == slice(None) else str(value)
