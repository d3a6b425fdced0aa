"""What NumPy functions do when given a Tensor, so that `np.sin(t)` and `array * t` have gradients.

The derivative rules are written with these same functions, which is why they can be
differentiated in turn.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.core import ops as core_ops
from minigrad.core.engine import Op, Value
from minigrad.ops import elementwise, shapes
from minigrad.ops.op import unwrap
from minigrad.tensors import grad_mode
from minigrad.tensors.tensor import Tracked
from minigrad.trees import leaves, map_leaves


def _flip(m: Value, axis: Any = None) -> Value:
    axes = _axes(m, axis)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


def _axes(a: Value, axis: Any) -> tuple[int, ...]:
    """Read `axis` by NumPy's rules: () is no axis at all, and a 0-d array has none."""
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _dot(a: Value, b: Value) -> Value:
    if max(np.ndim(a), np.ndim(b)) > 2:
        return NotImplemented
    return np.matmul(a, b) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


def _clip(a: Value, a_min: Any = ..., a_max: Any = ..., *, min: Any = ..., max: Any = ...) -> Value:
    given = [bound is not ... for bound in (a_min, a_max, min, max)]
    if any(given[:2]) and given != [True, True, False, False]:
        raise TypeError("np.clip takes both a_min and a_max, or else min= and max=.")
    low, high = (min, max) if a_min is ... else (a_min, a_max)
    a = elementwise.clone(a) if low is None or low is ... else elementwise.at_least(a, low)
    return a if high is None or high is ... else elementwise.at_most(a, high)


def _norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    axes = _axes(x, axis)
    is_vector_norm = len(axes) == 1 and not isinstance(ord, str) and (ord is None or ord > 0)
    is_frobenius = (len(axes) == 2 and ord in (None, "fro")) or (ord is None and axis is None)
    if not (is_vector_norm or is_frobenius):
        return NotImplemented
    return x.norm(ord or 2, axes, keepdims)


def _concatenate(arrays: Value, axis: int | None = 0) -> Value:
    along = None if axis is None else normalize_axis_index(axis, np.ndim(arrays[0]))
    return shapes.join(list(arrays), along)


def _reduce(method: str, a: Value, axis: Any, keepdims: bool, **options: Any) -> Value:
    axes = _axes(a, axis)
    if not axes:  # each element is a group of its own
        return getattr(a[..., None], method)(-1, **options)
    if method == "prod" and len(axes) > 1:  # PyTorch's takes one dim at a time
        for one in axes:
            a = a.prod(one, keepdim=True)
        return a if keepdims else a.squeeze(axes)
    return getattr(a, method)(axes if len(axes) > 1 else axes[0], keepdim=keepdims, **options)


def _reduction(method: str) -> Callable[..., Value]:
    return lambda a, axis=None, *, keepdims=False: _reduce(method, a, axis, keepdims)


def _spread(method: str) -> Callable[..., Value]:
    def spread(
        a: Value, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, correction: Any = None
    ) -> Value:
        if ddof and correction is not None:
            raise ValueError("Give ddof or correction, not both.")
        return _reduce(method, a, axis, keepdims, correction=correction or ddof)

    return spread


def _shaped_by(function: Any) -> Callable[..., Value]:
    """Let NumPy itself work out the shape, for a function that only reshapes or repeats."""

    def translate(a: Value, /, *args: Any, order: str = "C", **kwargs: Any) -> Value:
        if order != "C" or len(args) > 1 or not kwargs.keys() <= {"axis", "shape"}:
            return NotImplemented
        shape = function(np.broadcast_to(0, a.shape), *args, **kwargs).shape
        return a.expand(shape) if function is np.broadcast_to else a.reshape(shape)

    return translate


def _as_mask(condition: Value) -> Value:
    return condition if np.asarray(unwrap(condition)).dtype == bool else np.not_equal(condition, 0)


def _cumsum(a: Value, axis: int | None = None) -> Value:
    return a.flatten().cumsum(0) if axis is None else (a if a.ndim else a[None]).cumsum(axis)


_TRANSLATIONS: dict[Any, Callable[..., Value]] = {
    np.power: core_ops.power,
    # An op whose forward function is a ufunc stands for that ufunc.
    **{
        op.forward: op
        for op in (*vars(core_ops).values(), *vars(elementwise).values())
        if isinstance(op, Op) and isinstance(op.forward, np.ufunc)
    },
    np.remainder: elementwise.remainder,
    np.floor_divide: elementwise.floor_divide,
    np.square: lambda x: x**2,
    np.add.reduce: lambda a, axis=0, *, keepdims=False: _reduce("sum", a, axis, keepdims),
    np.sum: _reduction("sum"),
    np.mean: _reduction("mean"),
    np.prod: _reduction("prod"),
    np.max: _reduction("amax"),
    np.min: _reduction("amin"),
    np.amax: _reduction("amax"),
    np.amin: _reduction("amin"),
    np.var: _spread("var"),
    np.std: _spread("std"),
    np.linalg.norm: _norm,
    np.cumsum: _cumsum,
    np.dot: _dot,
    np.clip: _clip,
    np.where: lambda condition, x, y: elementwise.where(x, y, _as_mask(condition)),
    np.ravel: lambda a: a.flatten(),
    **{f: _shaped_by(f) for f in (np.reshape, np.squeeze, np.expand_dims, np.broadcast_to)},
    np.transpose: lambda a, axes=None: a.T if axes is None else a.permute(_axes(a, axes)),
    np.swapaxes: lambda a, axis1, axis2: a.transpose(*_axes(a, axis1), *_axes(a, axis2)),
    np.flip: _flip,
    np.concatenate: _concatenate,
    np.stack: lambda arrays, axis=0: _concatenate([np.expand_dims(a, axis) for a in arrays], axis),
}

# numpy_spellings.py fills this in. These run only where NumPy itself would cut the graph, so that
# other libraries, which call them on tensors of plain data, still get arrays.
FOR_GRAPHS: dict[Any, Callable[..., Value]] = {}

_SHAPE_ONLY = (np.zeros_like, np.ones_like, np.empty_like)
_signature = functools.cache(inspect.signature)


def dispatch(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a NumPy function that has a Tensor among its arguments."""
    translation = _TRANSLATIONS.get(function)
    if not translation and _would_cut_graph(args, kwargs):
        translation = FOR_GRAPHS.get(function)
    if translation and _accepts(translation, args, kwargs):
        result = translation(*args, **kwargs)
        if result is not NotImplemented:
            return result
    return _without_gradient(function, args, kwargs)


def _would_cut_graph(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    tensors = (x for x in leaves((args, kwargs)) if isinstance(x, Tracked))
    return grad_mode.grad_enabled.get() and any(tensor._requires_grad for tensor in tensors)


def _accepts(translation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if isinstance(translation, Op):
        return not kwargs
    try:
        _signature(translation).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _without_gradient(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Let NumPy work on plain copies, unless that would silently cut the graph."""

    def plain(value: Any) -> Any:
        if not isinstance(value, Tracked):
            return value
        copy = value._array.copy()
        copy.flags.writeable = False  # A write to the copy would be lost, so NumPy must refuse it.
        return copy

    cuts_graph, (args, kwargs) = _would_cut_graph(args, kwargs), map_leaves(plain, (args, kwargs))
    if not cuts_graph or function in _SHAPE_ONLY:
        return function(*args, **kwargs)
    if "out" not in kwargs:
        result = function(*args, **kwargs)
        parts = result if isinstance(result, tuple | list) else [result]
        if all(np.asarray(part).dtype.kind in "biu" for part in parts):
            return result  # indices, counts and masks have no gradient to lose
    owner = getattr(function, "__self__", None)  # as for np.multiply.outer
    home = f"numpy.{owner.__name__}" if owner else getattr(function, "__module__", "numpy")
    raise TypeError(
        f"{home.replace('numpy', 'np')}.{function.__name__} has no derivative rule for this call, "
        "so it would cut the graph. "
        "Build it from minigrad's ops (`a = a + t`, not `a += t`, on an array), write an "
        "autograd.Function, or detach() the tensor if no gradient is needed."
    )
