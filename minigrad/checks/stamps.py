"""Noticing in-place writes, so that backward never computes with a value that has changed.

One clock numbers both nodes and writes. A node's saved value is intact as long as its memory was
last written before the node was made.
"""

import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minigrad.checks.by_id import ById
from minigrad.core.engine import Array, Node, tick
from minigrad.ops.op import Wrapper
from minigrad.ops.shapes import VIEWS

_last_write = ById[int]()  # by the array that owns the memory
# The time of the last write to any array. If this is older than a node, none of the node's values
# has been written since.
latest = 0


class Watch:
    """Notices a write to any of some arrays, with no need to look through them."""

    has_changed = False

    def add(self, array: Array) -> None:
        kept = _watches.get(id(memory := owner(array)), ())
        live = [weak for weak in kept if (watch := weak()) and not watch.has_changed]
        _watches.put(memory, [*live, weakref.ref(self)])


_watches = ById[list[weakref.ref[Watch]]]()  # by the array that owns the memory


def end_watches(array: Array) -> None:
    """Tell whoever watches an array that it has been written, or replaced by another."""
    watches = _watches.get(id(owner(array)))
    while watches:
        if watch := watches.pop()():
            watch.has_changed = True


def owner(array: Array) -> Array:
    """Return the array that owns the memory, which all its views share."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def stamp(array: Array) -> None:
    """Note that an array's memory is being written now."""
    global latest
    latest = tick()
    if id(array) in _last_write:  # This is the usual case, and needs no search for the owner.
        _last_write[id(array)] = latest
    else:
        _last_write.put(owner(array), latest)
    if _watches:
        end_watches(array)


def last_write(array: Array) -> int:
    """Return the time of the last write to an array's memory, or 0."""
    return _last_write.get(id(owner(array)), 0)


def written_since(value: object, time: int) -> bool:
    """Tell whether the value is an array whose memory was written after `time`."""
    return latest > time and isinstance(value, np.ndarray) and last_write(value) > time


def is_view(node: Node) -> bool:
    """Tell whether a node's result shares the memory of its first operand."""
    return node.op in VIEWS and owner(node.value) is owner(node.inputs[0])


def is_overwritten(node: Node) -> bool:
    """Tell whether a node's result or any of its operands has been written since it was made."""
    return any(written_since(value, node.number) for value in (node.value, *node.inputs))


class Overwritten(Wrapper, NDArrayOperatorsMixin):
    """Stands in for a changed value. A rule may ask for its shape, but any other use raises.

    This way no op has to declare which values its rules need.
    """

    def __init__(self, array: Array, describe_op: Callable[[], str]) -> None:
        self.shape = array.shape
        self.ndim = array.ndim
        self.dtype = array.dtype
        self._describe_op = describe_op

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"The gradient of {self._describe_op()} needs a value that has since been changed in "
            "place, by optimizer.step(), `-=` or the like. Make the change afterwards, change a "
            "clone() instead, or compute the result again."
        )

    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = _apply = _refuse
    __getattr__ = _refuse
