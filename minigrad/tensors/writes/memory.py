"""Recorded writes to part of a tensor, as in `out[i] = f(out[i - 1])`.

Copying the whole tensor for each write would cost n² for n rows. So the first write copies it,
which leaves the old values to the nodes that saved them. Later writes change the new memory in
place, and `apply` gives a copy to any op that would save a part of it.

A "base" is a tensor that is no view. Each write, also one through a view, is a node on its base.
ops/partial.py keeps the way back linear too.
"""

import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from minigrad.checks.stamps import owner, stamp, written_since
from minigrad.core.engine import Array, tick
from minigrad.ops import shapes
from minigrad.tensors.tensor import Tracked, node_of, record


class WrittenMemory:
    """The memory of a base that has had a recorded write. Its views and aliases point here too."""

    def __init__(self, base: Tracked) -> None:
        self._base = weakref.ref(base)
        self._written_at = 0
        self._counted_since = 0  # when the count in `_copied` began
        self._copied = 0  # elements copied for ops, since the last write
        self._shared_copy: Array | None = None
        self.aliases = weakref.WeakValueDictionary[int, Tracked]()  # made by detach()
        low, high = byte_bounds(base._array)
        # For each element of the memory, its position in the flattened base.
        self._positions = np.empty((high - low) // base._array.itemsize, np.intp)
        self._positions_of(base)[...] = np.arange(base._array.size).reshape(base._array.shape)
        for member in family(base):
            member._memory = self

    def copy_of(self, part: Array) -> Array:
        """Copy a part for an op to save. Once such copies add up to the whole, ops share one."""
        base = self._base()
        if base is None or base._is_alias or owner(part) is not owner(base._array):
            return part.copy()
        if written_since(part, self._counted_since):
            self._counted_since = tick()
            self._copied = 0
            self._shared_copy = None
        self._copied += part.size
        if self._copied < base._array.size:
            return part.copy()
        if self._shared_copy is None:
            self._shared_copy = _copy_of_span(base._array)
        return _same_window(part, base._array, self._shared_copy)

    def belongs_to(self, base: Tracked | None) -> bool:
        return base is not None and base is self._base()

    def _positions_of(self, tensor: Tracked) -> Array:
        base = tensor if tensor._base is None else tensor._base
        return _same_window(tensor._array, base._array, self._positions)

    def write(self, base: Tracked, target: Tracked, key: shapes.Key, piece: Any) -> None:
        """Do `target[key] = piece`, for the base or one of its views."""
        at = np.asarray(self._positions_of(target)[key])
        values = piece._array
        at, piece = _last_of_repeats(at, key, piece)
        written = record(base._array, shapes.write, [base, piece], at=at)
        if not self._written_at and not base._is_alias:  # an alias must go on sharing its memory
            give_new_memory(base)
        while self.aliases:  # they keep the values that they have now
            alias = self.aliases.popitem()[1]
            if owner(alias._array) is owner(base._array):
                give_new_memory(alias)
        target._array[key] = values
        stamp(base._array)
        for member in (target,) if self._written_at else family(base):
            member._requires_grad = True
        move_to(base, written)
        written._node.value = base._array
        self._written_at = tick()
        if target._node and target._node.op and target._node.tensor:  # it retains its gradient
            self.catch_up(target)

    def is_behind(self, view: Tracked) -> bool:
        """Tell whether the base has been written since a view's node was made."""
        is_older = view._node is None or view._node.number < self._written_at
        return is_older and view._requires_grad and self.belongs_to(view._base)

    def catch_up(self, view: Tracked) -> None:
        """Give a view that is behind a new node, which reads it from the written base."""
        if self.is_behind(view):
            at = self._positions_of(view)
            move_to(view, record(view._array, shapes.read, [view._base], at=at))


def family(base: Tracked) -> list[Tracked]:
    """List a tensor and its views."""
    views = [view for weak in list(base._views or ()) if (view := weak()) is not None]
    return [base, *views]


def move_to(tensor: Tracked, result: Tracked) -> None:
    """Put a tensor at a result's place in the graph. Its name and its retain_grad() go with it."""
    node = node_of(result)
    if old := tensor._node:
        node.name = old.name
        if old.op:
            node.tensor = old.tensor
            old.tensor = None
    tensor._node = node
    tensor._requires_grad = True


def give_new_memory(base: Tracked) -> None:
    """Move a tensor and its views to a copy of their memory, in the same layout."""
    old = base._array
    members = family(base)
    if base._is_alias and len(members) == 1:  # it may be a column of something far larger
        base._array = old.copy()
        return
    memory = _copy_of_span(old)
    for member in members:
        member._array = _same_window(member._array, old, memory, member._array.flags.writeable)


def _copy_of_span(array: Array) -> Array:
    """Copy an array into flat memory that has the same layout."""
    low, high = byte_bounds(array)
    memory = np.empty((high - low) // array.itemsize, array.dtype)
    _same_window(array, array, memory)[...] = array
    return memory


def _same_window(view: Array, base: Array, flat: Array, is_writable: bool = True) -> Array:
    """View `flat` in the way that `view` views the stretch of memory that `base` spans."""
    if not view.size:
        return np.empty(view.shape, flat.dtype)
    start = (view.ctypes.data - byte_bounds(base)[0]) // view.itemsize
    strides = [stride // view.itemsize * flat.itemsize for stride in view.strides]
    window: Array = np.ndarray(view.shape, flat.dtype, flat, start * flat.itemsize, strides)
    window.flags.writeable = is_writable
    return window


def _last_of_repeats(at: Array, key: shapes.Key, piece: Any) -> tuple[Array, Any]:
    """Of several values for one position, keep the last: only it gets a gradient."""
    if shapes.may_repeat(key):
        distinct, from_the_end = np.unique(at.ravel()[::-1], return_index=True)
        if distinct.size < at.size:
            return distinct, piece.expand(at.shape).flatten()[at.size - 1 - from_the_end]
    return at, piece
