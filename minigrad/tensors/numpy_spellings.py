"""More of NumPy's names for ops that we have, such as `np.roll` and `np.outer`.

Most of them only move elements. For those, NumPy itself is run on the elements' positions, and
one index then fetches the elements. So their arguments mean exactly what they do in NumPy.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops import shapes
from minigrad.ops.op import unwrap
from minigrad.tensors.einsum import einsum
from minigrad.tensors.numpy_dispatch import FOR_GRAPHS
from minigrad.trees import map_leaves


def _moved(function: Any, count: int | None, /, *args: Any, **kwargs: Any) -> Value:
    """Run a function that moves the elements of its first `count` arguments, or of all of them."""
    bound = inspect.signature(function).bind(*args, **kwargs)  # This puts named data in its place.
    args, kwargs = bound.args, bound.kwargs
    if {"out", "dtype"} & bound.arguments.keys():
        return NotImplemented
    # Position 0 holds a zero, so the zeros that NumPy fills in, as `np.tril` does, stay zeros.
    parts, ends = [np.zeros(1, bool)], [1]

    def positions(part: Value) -> Array:
        parts.append(part := part if hasattr(part, "shape") else np.asarray(part))
        ends.append(ends[-1] + np.size(unwrap(part)))
        return np.arange(*ends[-2:]).reshape(part.shape)

    data = map_leaves(positions, args[:count])
    found = function(*data, *args[len(data) :], **kwargs)
    elements = shapes.join(parts, None)
    return map_leaves(lambda at: elements[np.asarray(at, np.intp)], found)


def _pad(array: Value, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Value:
    is_copying = mode in ("edge", "reflect", "symmetric", "wrap") and not np.any(constant_values)
    if mode != "constant" and not is_copying:
        return NotImplemented
    border = np.pad(np.zeros(array.shape), pad_width, constant_values=constant_values)
    return _moved(np.pad, 1, array, pad_width, mode) + border


def _sort(a: Value, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Value:
    return np.take_along_axis(a, np.argsort(unwrap(a), axis, stable=True), axis)


def _quantile(a: Value, q: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    if np.ndim(axis) or getattr(q, "requires_grad", False):
        return NotImplemented
    return a.quantile(q, axis, keepdims)


def _einsum(subscripts: Any, *operands: Value, optimize: Any = False) -> Value:
    return einsum(subscripts, *operands) if isinstance(subscripts, str) else NotImplemented


def _cumprod(a: Value, axis: int | None = None) -> Value:
    return a.flatten().cumprod(0) if axis is None else (a if a.ndim else a[None]).cumprod(axis)


_MOVES = {
    1: "array_split column_stack copy diag diagonal fliplr flipud hsplit hstack matrix_transpose "
    "moveaxis repeat roll split take take_along_axis tile tril triu unstack vsplit vstack",
    2: "append",
    None: "atleast_1d atleast_2d meshgrid",
}
_OTHERS: dict[str, Callable[..., Value]] = {
    "around": lambda a, decimals=0: a.round(decimals=decimals),
    "round": lambda a, decimals=0: a.round(decimals=decimals),
    "astype": lambda x, dtype: x.to(dtype),
    "cumprod": _cumprod,
    "einsum": _einsum,
    "fabs": operator.abs,
    "positive": lambda x: x.clone(),
    "reciprocal": lambda x: 1 / x,
    "inner": lambda a, b: np.dot(a, np.transpose(b)) if np.ndim(b) < 3 else NotImplemented,
    "vdot": lambda a, b: np.dot(np.ravel(a), np.ravel(b)),
    "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    "trace": lambda a, offset=0: np.diagonal(a, offset).sum(-1),
    "pad": _pad,
    "sort": _sort,
    "unique": lambda ar: np.take(ar, np.unique(unwrap(ar), True)[1]),
    "quantile": _quantile,
    "median": lambda a, axis=None, *, keepdims=False: _quantile(a, 0.5, axis, keepdims=keepdims),
    "percentile": lambda a, q, axis=None, *, keepdims=False: _quantile(
        a, np.divide(q, 100), axis, keepdims=keepdims
    ),
}

FOR_GRAPHS.update({getattr(np, name): function for name, function in _OTHERS.items()})
FOR_GRAPHS.update(
    {
        function: functools.partial(_moved, function, count)
        for count, names in _MOVES.items()
        for name in names.split()
        if (function := getattr(np, name, None))  # NumPy 2.0 has no unstack.
    }
)
