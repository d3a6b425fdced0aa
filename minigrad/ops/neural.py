"""Activations and losses that are faster or more exact as one op than as several."""

from typing import Any

import numpy as np

from minigrad.core.engine import Array
from minigrad.core.ops import shifted
from minigrad.ops.elementwise import sigmoid, softplus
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

binary_cross_entropy = Op(
    "binary_cross_entropy",
    lambda z, y: (1 - y) * softplus(z) + y * softplus(-z),
    rules=[
        # Equal to sigmoid(z) - y, which would round to 0 for a confident, correct logit.
        lambda g, out, z, y: g * ((1 - y) * sigmoid(z) - y * sigmoid(-z)),
        lambda g, out, z, y: -g * z,
    ],
    label="binary cross-entropy",
    floating=True,
)

squared_error = Op(
    "squared_error",
    lambda x, y: (x - y) ** 2,
    rules=[lambda g, out, x, y: g * 2 * (x - y), lambda g, out, x, y: g * 2 * (y - x)],
    floating=True,
)
