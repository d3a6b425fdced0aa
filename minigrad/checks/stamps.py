"""Noticing in-place writes, so that backward never computes with a value that has changed.

One clock numbers both nodes and writes. A node's saved value is intact as long as its memory was
last written before the node was made.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minigrad.checks.tables import ById
from minigrad.core.engine import Array, Node, tick
from minigrad.ops.op import Wrapper
from minigrad.ops.shapes import VIEWS

_last_write = ById[int]()  # by the array that owns the memory
latest = 0  # the last write to any array: while it stands, no single value needs checking


def owner(array: Array) -> Array:
    """Return the array that owns the memory, which all its views share."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def stamp(*arrays: Array) -> None:
    """Note that the memory of these arrays is being written now."""
    global latest
    latest = now = tick()
    for array in arrays:
        if id(array) in _last_write:  # the usual case, which needs no search for the owner
            _last_write[id(array)] = now
        else:
            _last_write.put(owner(array), now)


def last_write(array: Array) -> int:
    """Return the time of the last write to an array's memory, or 0."""
    return _last_write.get(id(owner(array)), 0)


def written_since(value: object, time: int) -> bool:
    """Tell whether the value is an array whose memory was written after `time`."""
    return isinstance(value, np.ndarray) and last_write(value) > time


def last_write_among(owner_ids: Iterable[int]) -> int:
    return max(map(_last_write.get, owner_ids, itertools.repeat(0)), default=0)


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
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype
        self._describe_op = describe_op

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"The gradient of {self._describe_op()} needs a value that has since been changed in "
            "place, by optimizer.step(), `-=` or the like. Make the change afterwards, change a "
            "clone() instead, or compute the result again."
        )

    __array__ = __array_ufunc__ = __array_function__ = __getitem__ = _apply = _refuse
    __getattr__ = _refuse
