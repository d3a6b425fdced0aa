"""Ops that combine elements along axes. `axis` is a sorted tuple, or None for all of them."""

from typing import Any

import numpy as np

from minigrad.core.engine import Array, Axes, Value, add_up
from minigrad.core.ops import restore_axes, softmax
from minigrad.ops.elementwise import direction
from minigrad.ops.linalg import LONG_ROW
from minigrad.ops.op import Op


def _extreme_rule(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    winners = (x == restore_axes(out, axis, keepdims)) | np.isnan(x)
    share = restore_axes(g, axis, keepdims) / np.sum(
        winners * np.ones_like(x), axis=axis, keepdims=True
    )
    return np.where(winners, share, 0)


amax = Op("max", np.max, rules=[_extreme_rule])
amin = Op("min", np.min, rules=[_extreme_rule])


def _product_of_others(x: Value) -> Value:
    """For each element, multiply all the others along the last axis.

    Dividing the full product by the element would fail at zeros and on underflow. Instead, pair
    the elements up: each needs its partner, times the product of all the other pairs.
    """
    length = x.shape[-1]
    if length <= 1:
        return np.ones_like(x)
    if length % 2:
        x = np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)
    half = x.shape[-1] // 2
    left = x[..., :half]
    right = x[..., half:]
    other_pairs = _product_of_others(left * right)
    return np.concatenate([other_pairs * right, other_pairs * left], axis=-1)[..., :length]


def _prod_rule(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    if not axis:
        return g * np.reshape(_product_of_others(np.reshape(x, (-1,))), x.shape)
    others = _product_of_others(np.swapaxes(x, axis[0], -1))
    return restore_axes(g, axis, keepdims) * np.swapaxes(others, axis[0], -1)


prod = Op("prod", np.prod, rules=[_prod_rule], label="product")


def _logsumexp(x: Array, axis: Axes, keepdims: bool) -> Any:
    peak = np.max(x, axis=axis, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    result = peak + np.log(np.sum(np.exp(x - peak), axis=axis, keepdims=True))
    return result if keepdims else np.squeeze(result, axis)


def _logsumexp_rule(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    is_dwarfed = (restore_axes(out, axis, keepdims) == np.inf) & (x < np.inf)
    return restore_axes(g, axis, keepdims) * np.where(is_dwarfed, 0, softmax(x, axis=axis))


logsumexp = Op("logsumexp", _logsumexp, rules=[_logsumexp_rule], floating=True)


def _norm(x: Array, p: float, axis: Axes, keepdims: bool) -> Any:
    if p in (1, 2):
        total = add_up(x * x if p == 2 else np.abs(x), axis, keepdims)
        if np.all((total > 1e-20) & (total < np.inf)):  # No term that matters left the range.
            return np.sqrt(total) if p == 2 else total
    # Scale to about 1 first, or the powers leave the float range long before the norm does.
    scale = np.max(np.abs(x), axis=axis, keepdims=True, initial=0)
    scale = np.where(np.isfinite(scale) & (scale > 0), scale, 1)
    result = scale * add_up(np.abs(x / scale) ** p, axis, keepdims=True) ** (1 / p)
    return result if keepdims else np.squeeze(result, axis)


def _norm_rule(g: Value, out: Value, x: Value, p: float, axis: Axes, keepdims: bool) -> Value:
    slope = direction(x, restore_axes(out, axis, keepdims))
    if p != 2:
        size = np.abs(slope) if p > 1 else np.where(x == 0, 1, np.abs(slope))
        slope = np.sign(x) * size ** (p - 1)
    return restore_axes(g, axis, keepdims) * slope


norm = Op("norm", _norm, rules=[_norm_rule], floating=True)


def _cumsum(x: Value, axis: int) -> Value:
    if x.dtype == np.float32 and x.shape[axis] > LONG_ROW:  # Such a total would lose its digits.
        return np.cumsum(x, axis=axis, dtype=np.float64).astype(np.float32)
    return np.cumsum(x, axis=axis)


def _cumsum_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    return np.flip(cumsum(np.flip(g, axis), axis=axis), axis)  # each element feeds all later sums


cumsum: Op = Op(
    "cumsum", lambda x, axis: _cumsum(x, axis), rules=[_cumsum_rule], label="running sum"
)


def _cumprod_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    """Element i's part is out[i - 1] times g[i] + x[i + 1] * g[i + 1] + x[i + 1] * x[i + 2] * ...

    Dividing by x would fail at zeros. So each round doubles the number of terms in these sums.
    """
    g, out, x = (np.swapaxes(value, axis, 0) for value in (g, out, x))
    factors = x[1:]
    span = 1
    while span < x.shape[0]:
        g = np.concatenate([g[:-span] + factors * g[span:], g[-span:]])
        factors = factors[:-span] * factors[span:]
        span = 2 * span
    return np.swapaxes(np.concatenate([g[:1], g[1:] * out[:-1]]), 0, axis)


cumprod = Op("cumprod", np.cumprod, rules=[_cumprod_rule], label="running product")

argmax = Op("argmax", np.argmax)
argmin = Op("argmin", np.argmin)
any_true = Op("any", np.any)
all_true = Op("all", np.all)
