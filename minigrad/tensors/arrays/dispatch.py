"""What NumPy functions do when given a Tensor, so that `np.sin(t)` and `array * t` have gradients.

The derivative rules are written with these same functions, which is why they can be
differentiated in turn.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.checks import cuts
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Op, Value
from minigrad.ops import elementwise, shapes, special
from minigrad.ops.op import unwrap
from minigrad.tensors.graph import grad_mode
from minigrad.tensors.graph.tape import peek
from minigrad.tensors.tensor import Tracked
from minigrad.trees import leaves, map_leaves


def gathered(value: Value) -> Value:
    """Read a nested list as NumPy does, as one array, though it may hold tensors."""
    if not isinstance(value, list | tuple):
        return value
    has_tensors = any(isinstance(leaf, Tracked) for leaf in leaves(value))
    return _stack(value) if has_tensors else np.asarray(value)


def moving(function: Callable[..., Any], data: slice = slice(None)) -> Callable[..., Value]:
    """Translate a function that only moves the elements of its `data` arguments.

    The function itself is run on the elements' positions, and one index then fetches the elements.
    So its other arguments mean exactly what they do in NumPy.
    """

    def move(*args: Any, **kwargs: Any) -> Value:
        if kwargs:  # This puts data that was given by name in its place.
            bound = _signature(function).bind(*args, **kwargs)
            args = bound.args
            kwargs = bound.kwargs
            if bound.arguments.get("out") is not None or "dtype" in bound.arguments:
                return NotImplemented
        # Position 0 holds a zero, so the zeros that NumPy fills in, as `np.tril` does, stay zeros.
        parts = [np.zeros(1, bool)]
        ends = [1]

        def positions(part: Value) -> Array:
            parts.append(part := part if hasattr(part, "shape") else np.asarray(part))
            ends.append(ends[-1] + np.size(unwrap(part)))
            found = np.empty_like(unwrap(part), np.intp)  # An `order` may depend on the layout.
            found[...] = np.arange(*ends[-2:]).reshape(part.shape)
            return found

        given = list(args)
        given[data] = map_leaves(positions, args[data])
        given = map_leaves(peek, given)
        found = function(*given, **kwargs)
        if len(parts) == 2 and type(found) is np.ndarray and found.all():
            return shapes.read(parts[1], at=found.astype(np.intp) - 1)  # There is nothing to join.
        elements = shapes.join(parts, None)
        return map_leaves(lambda at: shapes.read(elements, at=np.array(at, np.intp)), found)

    return move


def _flip(m: Value, axis: Any = None) -> Value:
    axes = _axes(m, axis)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


def _axes(a: Value, axis: Any) -> tuple[int, ...]:
    """Read `axis` by NumPy's rules: () is no axis at all, and a 0-d array has none."""
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _dot(a: Value, b: Value) -> Value:
    a = gathered(a)
    b = gathered(b)
    if not (np.ndim(a) and np.ndim(b)):
        return np.multiply(a, b)
    return np.matmul(a, b) if np.ndim(b) < 3 else np.tensordot(a, b, (-1, -2))


def _clip(a: Value, a_min: Any = ..., a_max: Any = ..., *, min: Any = ..., max: Any = ...) -> Value:
    """At a bound the slope is one half, as for `np.maximum`. A Tensor's `clamp` has 1 there."""
    given = [bound is not ... for bound in (a_min, a_max, min, max)]
    if any(given[:2]) and given != [True, True, False, False]:
        raise TypeError("np.clip takes both a_min and a_max, or else min= and max=.")
    low, high = (min, max) if a_min is ... else (a_min, a_max)
    a = elementwise.clone(a) if low is None or low is ... else elementwise.maximum(a, low)
    return a if high is None or high is ... else elementwise.minimum(a, high)


def _norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    axes = _axes(x, axis)
    is_vector_norm = len(axes) == 1 and not isinstance(ord, str) and (ord is None or ord > 0)
    is_frobenius = (len(axes) == 2 and ord in (None, "fro")) or (ord is None and axis is None)
    if not (is_vector_norm or is_frobenius):
        return NotImplemented
    return x.norm(ord or 2, axes, keepdims)


def _concatenate(arrays: Value, axis: int | None = 0) -> Value:
    parts = list(map(gathered, arrays))
    along = None if axis is None else normalize_axis_index(axis, np.ndim(parts[0]))
    return shapes.join(parts, along)


def _stack(arrays: Value, axis: int = 0) -> Value:
    parts = [
        part if isinstance(part, Tracked) else np.asarray(part) for part in map(gathered, arrays)
    ]
    if len({part.shape for part in parts}) != 1:
        raise ValueError("np.stack needs one or more arrays, all of the same shape.")
    return shapes.stacked(parts, normalize_axis_index(axis, len(parts[0].shape) + 1))


def _ravel(a: Value, order: str = "C") -> Value:
    return a.flatten() if order == "C" else moving(np.ravel, slice(1))(a, order)


def reduce(method: str, a: Value, axis: Any, keepdims: bool, **options: Any) -> Value:
    if a.ndim == 0 and axis in (0, -1) and method not in ("mean", "var", "std"):
        axis = None  # NumPy's ufuncs allow this.
    axes = _axes(a, axis)
    if not axes:  # each element is a group of its own
        return getattr(a[..., None], method)(-1, **options)
    if method == "prod" and len(axes) > 1:  # PyTorch's takes one dim at a time
        for one in axes:
            a = a.prod(one, keepdim=True)
        return a if keepdims else a.squeeze(axes)
    return getattr(a, method)(axes if len(axes) > 1 else axes[0], keepdim=keepdims, **options)


def _reduction(method: str) -> Callable[..., Value]:
    return lambda a, axis=None, *, keepdims=False: reduce(method, a, axis, keepdims)


def _spread(method: str) -> Callable[..., Value]:
    def spread(
        a: Value, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, correction: Any = None
    ) -> Value:
        if ddof and correction is not None:
            raise ValueError("Give ddof or correction, not both.")
        return reduce(method, a, axis, keepdims, correction=correction or ddof)

    return spread


def _shaped_by(function: Any) -> Callable[..., Value]:
    """Let NumPy itself work out the shape, for a function that only reshapes or repeats."""

    def reshape(a: Value, /, *args: Any, **kwargs: Any) -> Value:
        if len(args) > 1 or kwargs.get("order", "C") != "C":
            return moving(function, slice(1))(a, *args, **kwargs)
        shape = function(a._array, *args, **kwargs).shape
        return a.expand(shape) if function is np.broadcast_to else a.reshape(shape)

    return reshape


def _where(condition: Value, x: Value, y: Value) -> Value:
    is_mask = np.asarray(unwrap(condition)).dtype == bool
    mask = condition if is_mask else np.not_equal(condition, 0)
    return elementwise.where(gathered(x), gathered(y), mask)


def _cumsum(a: Value, axis: int | None = None) -> Value:
    return a.flatten().cumsum(0) if axis is None else (a if a.ndim else a[None]).cumsum(axis)


# Each of these functions does just what one op does.
OPS: dict[Any, Op] = {
    # An op whose forward function is a ufunc stands for that ufunc.
    **{
        op.forward: op
        for op in (*vars(core_ops).values(), *vars(elementwise).values())
        if isinstance(op, Op) and isinstance(op.forward, np.ufunc)
    },
    np.power: core_ops.power,
    np.remainder: elementwise.remainder,
    np.floor_divide: elementwise.floor_divide,
}

_TRANSLATIONS: dict[Any, Callable[..., Value]] = {
    **OPS,
    np.add.reduce: lambda a, axis=0, *, keepdims=False: reduce("sum", a, axis, keepdims),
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
    np.where: _where,
    np.ravel: _ravel,
    **{f: _shaped_by(f) for f in (np.reshape, np.squeeze, np.expand_dims, np.broadcast_to)},
    np.transpose: lambda a, axes=None: a.T if axes is None else a.permute(_axes(a, axes)),
    np.swapaxes: lambda a, axis1, axis2: a.transpose(*_axes(a, axis1), *_axes(a, axis2)),
    np.flip: _flip,
    np.concatenate: _concatenate,
    np.stack: _stack,
}

# spellings.py fills this in. These run only where NumPy itself would cut the graph, so that
# other libraries, which call them on tensors of plain data, still get arrays.
FOR_GRAPHS: dict[Any, Callable[..., Value]] = {}

SHAPE_ONLY = (np.zeros_like, np.ones_like, np.empty_like, np.shape, np.ndim, np.size)
_signature = functools.cache(inspect.signature)


def dispatch(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Run a NumPy function that has a Tensor among its arguments."""
    translation = _TRANSLATIONS.get(function)
    if not translation and _would_cut_graph(args, kwargs):
        translation = translation_of(function)
    result = translate(translation, args, kwargs)
    return _without_gradient(function, args, kwargs) if result is NotImplemented else result


def translation_of(function: Any) -> Callable[..., Value] | None:
    """Return what does to tensors what this function does to arrays, if there is such a thing."""
    ufunc = getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc) and function.__name__ == "outer" and translation_of(ufunc):
        return lambda a, b: ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)
    return _TRANSLATIONS.get(function) or FOR_GRAPHS.get(function) or special.op_for(function)


def translate(translation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Value:
    """Call a translation, or return NotImplemented if it does not take these arguments."""
    if translation is None or (kwargs and isinstance(translation, Op)):
        return NotImplemented
    try:
        return translation(*args, **kwargs)
    except TypeError:
        if _fits(translation, args, kwargs):
            raise
    return NotImplemented


def _fits(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _would_cut_graph(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    tensors = (x for x in leaves((args, kwargs)) if isinstance(x, Tracked))
    return grad_mode.grad_enabled.get() and any(tensor._requires_grad for tensor in tensors)


def _without_gradient(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Let NumPy work on plain copies, unless that would silently cut the graph."""

    def plain(value: Any) -> Any:
        if not isinstance(value, Tracked):
            return value
        copy = (value._array if function in SHAPE_ONLY else peek(value)).copy()
        copy.flags.writeable = False  # A write to the copy would be lost, so NumPy must refuse it.
        return copy

    cuts_graph = _would_cut_graph(args, kwargs)
    args, kwargs = map_leaves(plain, (args, kwargs))
    if not cuts_graph or function in SHAPE_ONLY:
        return function(*args, **kwargs)
    if "out" in kwargs:
        raise cuts.write_to_plain_array()
    result = function(*args, **kwargs)
    if not all(map(has_no_slope, leaves(result))):
        raise cuts.no_rule(function, kwargs)
    return result


def has_no_slope(value: Any) -> bool:
    """Indices, counts, masks and dtypes stay the same when the arguments move a little."""
    return isinstance(value, str | np.dtype | type) or np.asarray(value).dtype.kind in "biu"
