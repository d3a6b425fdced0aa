"""More of NumPy's functions, such as `np.roll` and `np.outer`, in terms of the ops that we have."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.core import ops as core_ops
from minigrad.core.engine import Op, Value
from minigrad.ops import elementwise, matrices
from minigrad.tensors import namespace
from minigrad.tensors.arrays.dispatch import FOR_GRAPHS, OPS, gathered, moving, reduce
from minigrad.tensors.einsum import einsum
from minigrad.tensors.graph.tape import peek
from minigrad.trees import leaves

_LN2 = math.log(2)

# Functions that only move elements, by which of their arguments hold the elements.
_MOVES = [
    (
        slice(1),
        "array_split block column_stack copy delete diag diagflat diagonal dsplit dstack fliplr "
        "flipud hsplit hstack matrix_transpose moveaxis real repeat resize roll rollaxis rot90 "
        "split take take_along_axis tile tril triu unstack vsplit vstack",
    ),
    (slice(2), "append"),
    (slice(1, 2), "choose compress extract"),
    (slice(0, 3, 2), "insert"),
    (slice(1, 3), "select"),
    (slice(None), "atleast_1d atleast_2d atleast_3d broadcast_arrays meshgrid"),
]


def _pad(array: Value, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Value:
    if any(map(namespace.is_tensor, leaves(constant_values))):
        return NotImplemented
    is_copying = mode in ("edge", "reflect", "symmetric", "wrap") and not np.any(constant_values)
    if mode != "constant" and not is_copying:
        return NotImplemented
    border = np.pad(np.zeros(array.shape), pad_width, constant_values=constant_values)
    return moving(np.pad, slice(1))(array, pad_width, mode) + border


def _sort(a: Value, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Value:
    return np.take_along_axis(a, np.argsort(peek(a), axis, stable=True), axis)


def _partition(a: Value, kth: Any, axis: Any = -1) -> Value:
    """`argpartition` may put the elements in another order, so go by where each rank lands."""
    order = np.argsort(np.partition(peek(a), kth, axis), axis, stable=True)
    return np.take_along_axis(_sort(a, axis), np.argsort(order, axis), axis)


def _quantile(a: Value, q: Any, axis: Any = None, *, keepdims: bool = False) -> Value:
    if np.ndim(axis) or getattr(q, "requires_grad", False):
        return NotImplemented
    return a.quantile(q, axis, keepdims)


def _average(a: Value, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Value:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    weights = gathered(weights)
    if weights.shape != np.shape(a):
        if axis is None or np.ndim(axis) or not np.ndim(a):
            return NotImplemented
        weights = np.moveaxis(weights[(...,) + (None,) * (np.ndim(a) - 1)], 0, axis)
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


def _nansum(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return np.sum(np.where(np.isnan(a), 0, a), axis, keepdims=keepdims)


def _nanmean(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    counts = np.sum(~np.isnan(peek(a)), axis, keepdims=keepdims)
    return _nansum(a, axis, keepdims=keepdims) / counts


def _cumprod(a: Value, axis: int | None = None) -> Value:
    return a.flatten().cumprod(0) if axis is None else (a if a.ndim else a[None]).cumprod(axis)


def _reducing(method: str) -> Callable[..., Value]:
    return lambda a, axis=0, *, keepdims=False: reduce(method, a, axis, keepdims)


def _full(
    shape: Any, fill_value: Value, dtype: Any = None, order: Any = "C", device: Any = None
) -> Value:
    """NumPy passes on all of these arguments, whether or not the user gave them."""
    if dtype is not None:
        return NotImplemented
    return np.reshape(np.zeros(shape) + gathered(fill_value), shape)


# Differences and curves


def _diff(a: Value, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Value:
    parts = [_as_array(part) for part in (prepend, a, append) if part is not None]
    if n and len(parts) > 1:
        edge = [1 if i == axis % np.ndim(a) else length for i, length in enumerate(np.shape(a))]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    return a.diff(n, axis) if n else a


def _trapezoid(y: Value, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Value:
    heights = np.moveaxis(gathered(y), axis, -1)
    if x is not None:
        x = gathered(x)
        dx = np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    elif np.ndim(dx):
        return NotImplemented
    return np.sum(dx * (heights[..., 1:] + heights[..., :-1]) / 2, -1)


def _interp(x: Value, xp: Value, fp: Value) -> Value:
    x, xp, fp = map(gathered, (x, xp, fp))
    if len(xp) < 2:
        return NotImplemented
    left = np.clip(np.searchsorted(peek(xp), peek(x), "right") - 1, 0, len(xp) - 2)
    share = (x - xp[left]) / (xp[left + 1] - xp[left])
    # `np.clip` would halve the slope at each of the given points.
    share = elementwise.at_most(elementwise.at_least(share, 0), 1)
    return fp[left] + share * (fp[left + 1] - fp[left])


def _polyval(p: Value, x: Value) -> Value:
    x = gathered(x)
    total = np.zeros(np.shape(x))
    for coefficient in gathered(p):
        total = total * x + coefficient
    return total


def _linspace(start: Value, stop: Value, num: int = 50, endpoint: bool = True) -> Value:
    start = gathered(start)
    stop = gathered(stop)
    return start + np.multiply.outer(np.linspace(0, 1, num, endpoint), stop - start)


# Products


def _einsum(subscripts: Any, *operands: Value, optimize: Any = False) -> Value:
    if not isinstance(subscripts, str):
        return NotImplemented
    return einsum(subscripts, *[_as_array(operand) for operand in operands])


def _as_array(value: Value) -> Value:
    """Left to a function of ours, a Python float would become float32."""
    return np.asarray(value) if np.isscalar(value) else gathered(value)


def _tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    return namespace.tensordot(_as_array(a), _as_array(b), axes)


def _inner(a: Value, b: Value) -> Value:
    a = _as_array(a)
    b = _as_array(b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def _vecdot(a: Value, b: Value) -> Value:
    if not (np.ndim(a) and np.ndim(b)):
        return NotImplemented
    return (a[..., None, :] @ b[..., None])[..., 0, 0]


def _kron(a: Value, b: Value) -> Value:
    """Run NumPy's own on positions, to find which element of each factor goes where."""
    a = _as_array(a)
    b = _as_array(b)
    left = moving(lambda x: np.kron(x, np.ones(b.shape, int)))(a)
    right = moving(lambda x: np.kron(np.ones(a.shape, int), x))(b)
    return left * right


def _cross(a: Value, b: Value) -> Value:
    a = gathered(a)
    b = gathered(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        return NotImplemented
    second = [1, 2, 0]
    third = [2, 0, 1]
    return a[..., second] * b[..., third] - a[..., third] * b[..., second]


def _cholesky(a: Value, *, upper: bool = False) -> Value:
    return matrices.cholesky(a.mT).mT if upper else matrices.cholesky(a)


def _eigh(a: Value, UPLO: str = "L") -> Value:
    both = matrices.eigh(a, upper=UPLO.upper() == "U")
    return _EighResult(both[..., 0, :], both[..., 1:, :])


# NumPy does not export the classes of these results.
_EighResult: Any = type(np.linalg.eigh([[1]]))
_SlogdetResult: Any = type(np.linalg.slogdet([[1]]))


def _nan_to_num(x: Value, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    filled = np.nan_to_num(peek(x), nan=nan, posinf=posinf, neginf=neginf)
    return np.where(np.isfinite(x), x, filled)


def _frexp(x: Value) -> Value:
    exponent = np.frexp(peek(x))[1]
    return np.ldexp(x, -exponent), exponent


def _sinc(x: Value) -> Value:
    """Near 0 the quotient's derivatives lose their digits, so use its series there."""
    y = math.pi * x
    series = 1 - y**2 / 6 + y**4 / 120 - y**6 / 5040
    return np.where(np.abs(y) < 0.03, series, np.sin(y) / y)


def _signs(x: Value) -> Value:
    """Return 1 or -1 for each element, and for a zero too."""
    return np.copysign(np.float32(1), peek(x))


_SAME_AS_OPS: dict[Any, Op] = {
    np.conjugate: elementwise.clone,
    np.fabs: elementwise.absolute,
    np.positive: elementwise.clone,
    np.linalg.cholesky: matrices.cholesky,
    np.linalg.det: matrices.det,
    np.linalg.inv: matrices.inv,
    np.linalg.solve: matrices.solve,
}
_FORMULAS: dict[Any, Callable[..., Value]] = {
    # New arrays. NumPy hands these calls over only if they have `like=`.
    np.array: lambda values: elementwise.clone(gathered(values)),
    np.full: _full,
    # Each element on its own
    np.around: lambda a, decimals=0: a.round(decimals=decimals),
    np.round: lambda a, decimals=0: a.round(decimals=decimals),
    np.astype: lambda x, dtype: x.to(dtype),
    np.copysign: lambda x, y: np.abs(x) * _signs(y),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.divmod: lambda x, y: (np.floor_divide(x, y), np.remainder(x, y)),
    np.exp2: lambda x: 2.0**x,
    np.float_power: core_ops.power,
    np.fmax: lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, np.maximum(x, y))),
    np.fmin: lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, np.minimum(x, y))),
    np.frexp: _frexp,
    np.full_like: lambda a, fill_value: np.zeros(np.shape(a)) + gathered(fill_value),
    np.heaviside: lambda x, at_zero: np.where(np.equal(x, 0), at_zero, (np.sign(x) + 1) / 2),
    np.imag: lambda val: np.zeros(val.shape, val.dtype),
    np.ldexp: lambda x, exponent: x * np.ldexp(1.0, peek(exponent)),
    np.logaddexp2: lambda x, y: np.logaddexp(x * _LN2, y * _LN2) / _LN2,
    np.modf: lambda x: (x - np.trunc(x), np.trunc(x)),
    np.nan_to_num: _nan_to_num,
    np.nextafter: lambda x, y: x + (np.nextafter(peek(x), peek(y)) - peek(x)),
    np.sinc: _sinc,
    np.reciprocal: lambda x: 1 / x,
    # Along an axis
    np.average: _average,
    np.cumprod: _cumprod,
    np.add.accumulate: lambda a, axis=0: a.cumsum(normalize_axis_index(axis, a.ndim)),
    np.multiply.accumulate: lambda a, axis=0: a.cumprod(normalize_axis_index(axis, a.ndim)),
    np.logaddexp.reduce: _reducing("logsumexp"),
    np.maximum.reduce: _reducing("amax"),
    np.minimum.reduce: _reducing("amin"),
    np.multiply.reduce: _reducing("prod"),
    np.nanmean: _nanmean,
    np.nansum: _nansum,
    np.ptp: lambda a, axis=None, *, keepdims=False: (
        np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
    ),
    np.pad: _pad,
    np.partition: _partition,
    np.sort: _sort,
    np.unique: lambda ar: np.take(ar, np.unique(peek(ar), True)[1]),
    np.quantile: _quantile,
    np.median: lambda a, axis=None, *, keepdims=False: _quantile(a, 0.5, axis, keepdims=keepdims),
    np.percentile: lambda a, q, axis=None, *, keepdims=False: _quantile(
        a, np.divide(q, 100), axis, keepdims=keepdims
    ),
    # Differences and curves
    np.diff: _diff,
    np.interp: _interp,
    np.linspace: _linspace,
    np.polyval: _polyval,
    np.trapezoid: _trapezoid,
    # Products and matrices
    np.cross: _cross,
    np.einsum: _einsum,
    np.inner: _inner,
    np.kron: _kron,
    np.outer: lambda a, b: np.ravel(gathered(a))[:, None] * np.ravel(gathered(b)),
    np.tensordot: _tensordot,
    np.trace: lambda a, offset=0, axis1=0, axis2=1: np.diagonal(a, offset, axis1, axis2).sum(-1),
    np.vdot: lambda a, b: np.dot(np.ravel(gathered(a)), np.ravel(gathered(b))),
    np.vecdot: _vecdot,
    np.linalg.cholesky: _cholesky,
    np.linalg.eigh: _eigh,
    np.linalg.eigvalsh: lambda a, UPLO="L": _eigh(a, UPLO)[0],
    np.linalg.slogdet: lambda a: _SlogdetResult(matrices.det_sign(a), matrices.log_det(a)),
}

if hasattr(np, "matvec"):  # These came with NumPy 2.2.
    _FORMULAS[np.matvec] = lambda a, v: (a @ v[..., None])[..., :, 0]
    _FORMULAS[np.vecmat] = lambda v, a: (v[..., None, :] @ a)[..., 0, :]

OPS.update(_SAME_AS_OPS)
FOR_GRAPHS.update(_SAME_AS_OPS | _FORMULAS)
for _data, _names in _MOVES:
    for _name in filter(vars(np).__contains__, _names.split()):  # NumPy 2.0 has no unstack.
        FOR_GRAPHS[getattr(np, _name)] = moving(getattr(np, _name), _data)
