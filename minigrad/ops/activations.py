"""Activations and losses with two branches, each written as one op.

They choose a branch with `clip` and products. `np.where` would take many times as long, because
the processor cannot predict which branch comes next.
"""

from typing import Any

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops.elementwise import cast, sigmoid
from minigrad.ops.op import Op


def _one_or(slope: float, is_one: Value, like: Value) -> Value:
    """Return 1 where `is_one` holds, and elsewhere `slope`."""
    ones = cast(is_one, dtype=like.dtype)
    return np.clip(ones, slope, 1) if 0 <= slope <= 1 else ones + (1 - ones) * slope


leaky_relu = Op(
    "leaky_relu",
    lambda x, slope: x * _one_or(slope, x > 0, x),
    rules=[lambda g, out, x, slope: g * _one_or(slope, x > 0, x)],
    label="leaky ReLU",
    floating=True,
)

# min(x, 0), for ELU's rule. Unlike `minimum`, it counts a NaN as positive, and 0 as negative.
negative_part = Op("negative_part", lambda x: np.fmin(x, 0), [lambda g, out, x: g * (x <= 0)])


def _elu(x: Array, alpha: float) -> Any:
    """exp(x) - 1 is 2t / (1 - t), for t = tanh(x / 2). On most processors `expm1` is far slower."""
    t = np.tanh(np.clip(x, -np.inf, 0) / 2)
    return np.clip(x, 0, np.inf) + 2 * alpha * t / (1 - t)


def _elu_rule(g: Value, out: Value, x: Value, alpha: float) -> Value:
    slope = np.exp(negative_part(x))
    return g * (slope if alpha == 1 else slope * _one_or(alpha, ~(x <= 0), x))


elu = Op("elu", _elu, rules=[_elu_rule], label="ELU", floating=True)


def _rounded_corner(x: Array) -> Any:
    """Return log(1 + exp(-|x|)), by which softplus lies above ReLU.

    The last term puts back what adding 1 rounds away. On most processors `log1p` is far slower.
    """
    small = np.exp(-np.abs(x))
    total = 1 + small
    return np.log(total) + (small - (total - 1)) / total


softplus = Op(
    "softplus",
    lambda x: np.clip(x, 0, np.inf) + _rounded_corner(x),
    rules=[lambda g, out, x: g * sigmoid(x)],
    floating=True,
)


def _binary_cross_entropy(z: Array, y: Array) -> Any:
    """Return (1 - y) * softplus(z) + y * softplus(-z). The two share their rounded corner."""
    return (1 - y) * np.clip(z, 0, np.inf) - y * np.clip(z, -np.inf, 0) + _rounded_corner(z)


binary_cross_entropy = Op(
    "binary_cross_entropy",
    _binary_cross_entropy,
    rules=[
        # Equal to sigmoid(z) - y, which would round to 0 for a confident, correct logit.
        lambda g, out, z, y: g * ((1 - y) * sigmoid(z) - y * sigmoid(-z)),
        lambda g, out, z, y: -g * z,
    ],
    label="binary cross-entropy",
    floating=True,
)

# x within -1 to 1, for smooth L1's rule. Unlike `clamp`, it has a slope of 0 at both ends.
limited = Op("limited", lambda x: np.clip(x, -1, 1), [lambda g, out, x: g * (np.abs(x) < 1)])


def _smooth_l1(error: Array, beta: float) -> Any:
    """Return error² / 2β for an error under β, and else |error| - β/2."""
    within = np.clip(error, -beta, beta)
    return within / beta * (error - within / 2)


smooth_l1 = Op(
    "smooth_l1",
    _smooth_l1,
    rules=[lambda g, out, error, beta: g * limited(error / beta)],
    label="smooth L1",
    floating=True,
)
