"""Norms and losses that are faster or more exact as one op than as several."""

from typing import Any

import numpy as np

from minigrad.core.engine import Array, Value, count
from minigrad.core.ops import shifted
from minigrad.ops.linalg import mean_over, sum_over
from minigrad.ops.op import Op


def _log_softmax(x: Array, axis: Any) -> Any:
    scores = shifted(x, axis)
    return scores - np.log(np.exp(scores).sum(axis, keepdims=True))


log_softmax = Op(
    "log_softmax",
    _log_softmax,
    rules=[lambda g, out, x, axis: g - np.exp(out) * np.sum(g, axis=axis, keepdims=True)],
    floating=True,
)

squared_error = Op(
    "squared_error",
    lambda x, y: (x - y) ** 2,
    rules=[lambda g, out, x, y: g * 2 * (x - y), lambda g, out, x, y: g * 2 * (y - x)],
    floating=True,
)


def _centred(x: Value, mean: Value, axis: tuple[int, ...]) -> Value:
    """Subtract the mean twice. The second time takes away the first mean's rounding error."""
    rough = x - mean
    return rough - mean_over(rough, axis)


def _moments(x: Array, axis: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """Return x, its mean and its variance, which is the mean square less the squared mean.

    Those two nearly cancel if the mean is far from 0. Then x comes back centred, with a mean of 0.
    """
    mean = mean_over(x, axis)
    squared = mean * mean
    spread = mean_over(x, axis, factor=x) - squared
    if (squared < 4 * spread).all() and spread.max(initial=0) < np.inf:
        return x, mean, spread
    x = _centred(x, mean, axis)
    return x, 0, mean_over(x, axis, factor=x)


def _variance(x: Array, axis: tuple[int, ...]) -> Any:
    return _moments(x, axis)[2]


def _variance_rule(g: Value, out: Value, x: Value, axis: tuple[int, ...]) -> Value:
    return g * 2 / count(x.shape, axis) * _centred(x, mean_over(x, axis), axis)


variance = Op("variance", _variance, rules=[_variance_rule], floating=True)


def _standardize(x: Array, axis: tuple[int, ...], eps: float) -> Any:
    """Subtract the mean and divide by the standard deviation, as LayerNorm and BatchNorm do."""
    x, mean, spread = _moments(x, axis)
    result = x - mean
    result /= np.sqrt(spread + eps)
    return result


def _standardize_rule(g: Value, out: Value, x: Value, axis: tuple[int, ...], eps: float) -> Value:
    """An element also moves the mean and the deviation, which takes two terms away from g."""
    deviation = np.sqrt(variance(x, axis=axis) + eps)
    return (g - mean_over(g, axis) - out * mean_over(g, axis, factor=out)) / deviation


standardize = Op("standardize", _standardize, rules=[_standardize_rule], floating=True)


def _lined_up(values: Value, shape: tuple[int, ...]) -> Value:
    """Give a weight the `shape` in which it broadcasts, as (channels, 1, 1) does over images."""
    return values if values.shape == shape else np.reshape(values, shape)


def _summed(g: Value, factor: Value, values: Value, shape: tuple[int, ...]) -> Value:
    """Sum g * factor over every axis along which `values` were broadcast."""
    first = g.ndim - len(shape)
    axis = (*range(first), *range(first + values.ndim, g.ndim))
    return np.reshape(sum_over(g, axis, factor), values.shape)


scale_and_shift = Op(
    "scale_and_shift",
    lambda x, weight, bias, shape: x * _lined_up(weight, shape) + _lined_up(bias, shape),
    rules=[
        lambda g, out, x, weight, bias, shape: g * _lined_up(weight, shape),
        lambda g, out, x, weight, bias, shape: _summed(g, x, weight, shape),
        lambda g, out, x, weight, bias, shape: _summed(g, None, bias, shape),
    ],
)


def _deviation(var: Value, shape: tuple[int, ...], eps: float) -> Value:
    return np.sqrt(_lined_up(var, shape) + eps)


# BatchNorm in eval mode. Its running statistics get no gradient.
standardize_by = Op(
    "standardize_by",
    lambda x, mean, var, shape, eps: (x - _lined_up(mean, shape)) / _deviation(var, shape, eps),
    rules=[lambda g, out, x, mean, var, shape, eps: g / _deviation(var, shape, eps)],
    label="standardize",
    floating=True,
)


def _moved(running: Array, values: Array, momentum: float, scale: float = 1) -> Any:
    """Move a running average towards the scaled mean of each feature (axis 1) of the values."""
    latest = mean_over(values, (0, *range(2, values.ndim))).reshape(-1)
    return (1 - momentum) * running + (momentum * scale) * latest


moving_average = Op("moving_average", _moved, floating=True)
