"""The ops that a small neural network needs. Each is a forward function beside its rules.

In a rule, `out` is the op's result, `g` is the gradient of `out`, and the operands come next. A
rule need not think about broadcasting, because the engine sums its result to the operand's shape.

A new op is one more declaration, here or in your own program. Call it on a Tensor, as `sin(t)`:

    sin = Op("sin", np.sin, rules=[lambda g, out, x: g * np.cos(x)])

To write `t.sin()` too, add a method to Tensor, like `exp` in tensor.py.
"""

import math
from typing import Any

import numpy as np

from .engine import Array, Axes, Op, Value, add_up, count

# Arithmetic

add = Op("add", np.add, rules=[lambda g, out, x, y: g, lambda g, out, x, y: g])
subtract = Op("subtract", np.subtract, rules=[lambda g, out, x, y: g, lambda g, out, x, y: -g])
multiply = Op(
    "multiply", np.multiply, rules=[lambda g, out, x, y: g * y, lambda g, out, x, y: g * x]
)
# The slope for y is -x / y², written as -out / y because y² could overflow.
divide = Op(
    "divide", np.divide, rules=[lambda g, out, x, y: g / y, lambda g, out, x, y: -g * (out / y)]
)
negate = Op("negate", np.negative, rules=[lambda g, out, x: -g])


def _power(x: Value, y: Value) -> Value:
    """NumPy squares quickly, but is slow at other whole powers. So multiply the small ones out."""
    if isinstance(y, int | float) and isinstance(x, np.ndarray) and x.dtype.kind == "f":
        if y in range(3, 17):
            return _power(x, y - 1) * x if y % 2 else _power(x, y // 2) ** 2
        if y in range(-8, -1):
            return _power(x, y + 1) / x
    return x**y


def _base_rule(g: Value, out: Value, x: Value, y: Value) -> Value:
    """The slope of x ** y for x is y * x ** (y - 1).

    At x = y = 0 that formula gives 0 * inf. But x ** 0 is always 1, so the slope there is 0.
    """
    if isinstance(y, int | float):
        return g * y * power(x, y - 1) if y else np.zeros_like(g)
    return g * y * np.where((x == 0) & (y == 0), 1, x) ** (y - 1)


def _exponent_rule(g: Value, out: Value, x: Value, y: Value) -> Value:
    """The slope of x ** y for y is x ** y * log(x). For 0 ** y we want 0, so take log(1)."""
    log = np.log(x + (x == 0))
    # Convert back to a Python float, or it would turn the full library's float32 into float64.
    return g * out * (float(log) if isinstance(x, int | float) else log)


# `explain` writes a lambda out in place, so this one shows as x ** y.
power: Op = Op("power", lambda x, y: _power(x, y), rules=[_base_rule, _exponent_rule])

# Functions of one operand

exp = Op("exp", np.exp, rules=[lambda g, out, x: g * out])
log = Op("log", np.log, rules=[lambda g, out, x: g / x])
tanh = Op("tanh", np.tanh, rules=[lambda g, out, x: g * (1 - out * out)])
# The slope is 1 where x > 0, and else 0. At a NaN this rule gives 1, as PyTorch's does.
relu = Op("relu", lambda x: np.maximum(x, 0), rules=[lambda g, out, x: g * (out != 0)])

# The matrix product. For out = a @ b, the parts are g @ b.T for a, and a.T @ g for b. That is the
# first case in each rule, and the others fit the same product to vectors and batches of matrices.


def as_rows(x: Value) -> Value:
    """Stack a batch of matrices into one tall matrix."""
    return x if x.ndim == 2 else np.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _left_rule(g: Value, out: Value, a: Value, b: Value) -> Value:
    if b.ndim == 2 or (a.ndim > 1 and b.ndim > 1):
        return g @ b.mT  # .mT swaps the last two axes
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    return g[..., None, :] @ b.mT  # a vector times a batch


def _right_rule(g: Value, out: Value, a: Value, b: Value) -> Value:
    if a.ndim > 1 and b.ndim > 1:
        return as_rows(a).T @ as_rows(g) if b.ndim == 2 else a.mT @ g
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    return g @ a if a.ndim == 2 else g[..., None, :] @ a  # a matrix or a batch times a vector


matmul = Op("matmul", np.matmul, rules=[_left_rule, _right_rule])

# Sums and means


def restore_axes(reduced: Value, axis: Axes, keepdims: bool) -> Value:
    """Put summed axes back with length 1, so that the value broadcasts against the operand."""
    return reduced if keepdims or not axis else np.expand_dims(reduced, axis)


def _sum_rule(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    """Each term of a sum has a slope of 1, so each gets a copy of g."""
    return np.broadcast_to(restore_axes(g, axis, keepdims), x.shape)


def _mean_rule(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    return _sum_rule(g / count(x.shape, axis), out, x, axis, keepdims)


# The name `sum` is taken by Python.
total = Op("sum", lambda x, axis, keepdims: add_up(x, axis, keepdims), rules=[_sum_rule])
mean = Op(
    "mean",
    lambda x, axis, keepdims: add_up(x, axis, keepdims) / count(x.shape, axis),
    rules=[_mean_rule],
)

# Classification. A model gives a score for each class, and softmax makes them probabilities.


def shifted(x: Array, axis: Any) -> Any:
    """Subtract the largest score. Softmax stays the same, and exp can no longer overflow."""
    if x.ndim == 2 and x.shape[1] <= 16:  # NumPy is slow along short rows, so store the columns.
        x = np.asfortranarray(x)
    return x - x.max(axis, keepdims=True, initial=-np.inf)


def _softmax(x: Array, axis: Any) -> Any:
    weights = np.exp(shifted(x, axis))
    weights /= weights.sum(axis, keepdims=True)
    return weights


softmax = Op(
    "softmax",
    _softmax,
    rules=[lambda g, out, x, axis: out * (g - np.sum(g * out, axis=axis, keepdims=True))],
)


def _cross_entropy(logits: Array, labels: Array, mean: bool) -> Any:
    """A row's loss is -log(p), where p is the probability that softmax gives to its label.

    The full library also asks for each row's own loss, with `mean=False`.
    """
    scores = shifted(logits, 1)
    losses = np.log(np.exp(scores).sum(1)) - scores[np.arange(len(labels)), labels]
    return losses.sum() / len(labels) if mean else losses


def _cross_entropy_rule(g: Value, out: Value, logits: Value, labels: Value, mean: bool) -> Value:
    """The slope for each score is its probability, minus 1 if it is the label's score."""
    rows, classes = logits.shape
    one_hot = labels[:, None] == np.arange(classes)
    return (g / rows if mean else g[:, None]) * (softmax(logits, axis=1) - one_hot)


cross_entropy = Op("cross_entropy", _cross_entropy, rules=[_cross_entropy_rule])
