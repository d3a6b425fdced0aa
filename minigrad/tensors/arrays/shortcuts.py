"""NumPy's commonest calls on stand-ins, each recorded as one op. This is only for speed.

Any other call is computed twice: by NumPy for its value, and by our ops for its graph.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core import ops as core_ops
from minigrad.core.engine import Op
from minigrad.ops import reductions, shapes, special
from minigrad.tensors.arrays import dispatch
from minigrad.tensors.arrays.following import run_op
from minigrad.tensors.tensor import StandIn, Tracked


def run(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Return a call's result, or NotImplemented if it has no shortcut."""
    if op := dispatch.OPS.get(function) or special.op_for(function):
        return NotImplemented if kwargs or _has_tensor(args) else run_op(op, function, *args)
    if function in _SHORTCUTS and len(args) in (1, 2) and kwargs.keys() <= {"axis", "keepdims"}:
        return _SHORTCUTS[function](function, *args, **kwargs)
    return NotImplemented


def _has_tensor(operands: Sequence[Any]) -> bool:
    return any(isinstance(operand, Tracked) for operand in operands)


def _dot(function: Any, a: Any, b: Any) -> Any:
    are_matrices = all(getattr(x, "ndim", 0) in (1, 2) for x in (a, b))
    if not are_matrices or _has_tensor([a, b]):
        return NotImplemented
    return run_op(core_ops.matmul, function, a, b)


def _reduce(op: Op, function: Any, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    if not x.ndim or not isinstance(axis, int | None):
        return NotImplemented
    by_numpy = functools.partial(function, axis=axis, keepdims=keepdims)
    axes = None if axis is None else (axis % x.ndim,)
    return run_op(op, by_numpy, x, axis=axes, keepdims=keepdims)


def _reshape(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if function is np.ravel and args:
        return NotImplemented
    shape = function(x._tensor._array, *args, **kwargs).shape
    return run_op(shapes.reshape, lambda array: function(array, *args, **kwargs), x, shape=shape)


def _transpose(function: Any, x: Any, axes: Any = None) -> Any:
    if axes is not None:
        return NotImplemented
    return run_op(shapes.permute, function, x, axes=tuple(reversed(range(x.ndim))))


def _join(op: Op, function: Any, parts: Any, axis: Any = 0) -> Any:
    is_short_list = isinstance(parts, list | tuple) and len(parts) <= shapes.MOST_PARTS
    if not (is_short_list and isinstance(axis, int) and axis >= 0):
        return NotImplemented
    if not all(isinstance(part, StandIn | np.ndarray | float) for part in parts):
        return NotImplemented
    return run_op(op, lambda *arrays: function(arrays, axis), *parts, axis=axis)


_SHORTCUTS: dict[Any, Callable[..., Any]] = {
    np.dot: _dot,
    np.sum: functools.partial(_reduce, core_ops.total),
    np.mean: functools.partial(_reduce, core_ops.mean),
    np.max: functools.partial(_reduce, reductions.amax),
    np.min: functools.partial(_reduce, reductions.amin),
    np.reshape: _reshape,
    np.ravel: _reshape,
    np.transpose: _transpose,
    np.concatenate: functools.partial(_join, shapes.concatenate),
    np.stack: functools.partial(_join, shapes.stack),
}
