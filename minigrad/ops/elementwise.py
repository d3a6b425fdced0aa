"""Ops that treat each element on its own. Operands broadcast; the engine sums that back."""

import math

import numpy as np

from minigrad.core.engine import Value
from minigrad.core.ops import divide
from minigrad.ops.op import Op, unwrap

# Arithmetic


def _divisor(x: Value, y: Value) -> Value:
    """NumPy gives 0 for an integer that is divided by 0."""
    if np.result_type(unwrap(x), unwrap(y)).kind != "f" and not np.asarray(y).all():
        raise ZeroDivisionError("Integers cannot be divided by 0. Use .float() to get inf or NaN.")
    return y


remainder = Op(
    "remainder",
    lambda x, y: x % _divisor(x, y),
    rules=[lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y)],
)
fmod = Op(
    "fmod",
    np.fmod,
    rules=[lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y)],
)
square = Op("square", np.square, rules=[lambda g, out, x: g * 2 * x])

# Smooth functions of one operand

expm1 = Op("expm1", np.expm1, rules=[lambda g, out, x: g * np.exp(x)], floating=True)
log10 = Op("log10", np.log10, rules=[lambda g, out, x: g / (x * math.log(10))], floating=True)
log2 = Op("log2", np.log2, rules=[lambda g, out, x: g / (x * math.log(2))], floating=True)
log1p = Op("log1p", np.log1p, rules=[lambda g, out, x: g / (1 + x)], floating=True)
sqrt = Op("sqrt", np.sqrt, rules=[lambda g, out, x: g / (2 * out)], floating=True)
sin = Op("sin", np.sin, rules=[lambda g, out, x: g * np.cos(x)], floating=True)
cos = Op("cos", np.cos, rules=[lambda g, out, x: -g * np.sin(x)], floating=True)
tan = Op("tan", np.tan, rules=[lambda g, out, x: g * (1 + out * out)], floating=True)
asin = Op("asin", np.arcsin, rules=[lambda g, out, x: g / np.sqrt(1 - x * x)], floating=True)
acos = Op("acos", np.arccos, rules=[lambda g, out, x: -g / np.sqrt(1 - x * x)], floating=True)
atan = Op("atan", np.arctan, rules=[lambda g, out, x: g / (1 + x * x)], floating=True)
sinh = Op("sinh", np.sinh, rules=[lambda g, out, x: g * np.cosh(x)], floating=True)
cosh = Op("cosh", np.cosh, rules=[lambda g, out, x: g * np.sinh(x)], floating=True)
asinh = Op("asinh", np.arcsinh, rules=[lambda g, out, x: g / np.hypot(x, 1)], floating=True)
acosh = Op("acosh", np.arccosh, rules=[lambda g, out, x: g / np.sinh(out)], floating=True)
atanh = Op("atanh", np.arctanh, rules=[lambda g, out, x: g / ((1 - x) * (1 + x))], floating=True)
cbrt = Op("cbrt", np.cbrt, rules=[lambda g, out, x: g / (3 * out * out)], floating=True)
sigmoid: Op = Op(
    "sigmoid",
    lambda x: 1 / (1 + np.exp(-x)),  # exp may overflow to inf, which gives the right 0
    rules=[lambda g, out, x: g * out * (1 - out)],
    floating=True,
)


def _over_squared_length(a: Value, b: Value) -> Value:
    """Return a / (a² + b²), or 0 at the origin. Scaling first keeps the squares in range."""
    is_origin = (a == 0) & (b == 0)
    size = abs(a) + abs(b) + is_origin
    ratio = a / size / ((a / size) ** 2 + (b / size) ** 2 + is_origin)
    return np.where(size == math.inf, 0, ratio) / size


atan2 = Op(
    "atan2",
    np.arctan2,
    rules=[
        lambda g, out, y, x: g * _over_squared_length(x, y),
        lambda g, out, y, x: -g * _over_squared_length(y, x),
    ],
    floating=True,
)

# At the tip of a length's cone the slope counts as 0. It jumps there, so this keeps division's
# rules, which give NaN for the second derivative.
direction = Op("direction", lambda x, length: x / np.where(length == 0, 1, length), divide.rules)
hypot = Op(
    "hypot",
    np.hypot,
    rules=[lambda g, out, x, y: g * direction(x, out), lambda g, out, x, y: g * direction(y, out)],
    floating=True,
)
logaddexp = Op(
    "logaddexp",
    np.logaddexp,
    rules=[lambda g, out, x, y: g * sigmoid(x - y), lambda g, out, x, y: g * sigmoid(y - x)],
    floating=True,
)

# Functions with corners. At the corner itself, each takes PyTorch's choice of slope.
# A NaN is on no flat part, so it passes its gradient on.

absolute = Op("abs", np.abs, rules=[lambda g, out, x: g * np.sign(x)])


def _share(g: Value, loses: Value, ties: Value) -> Value:
    return np.where(loses, 0, np.where(ties, g / 2, g))


maximum = Op(
    "maximum",
    np.maximum,
    rules=[
        lambda g, out, x, y: _share(g, x < y, x == y),
        lambda g, out, x, y: _share(g, y < x, x == y),
    ],
)
minimum = Op(
    "minimum",
    np.minimum,
    rules=[
        lambda g, out, x, y: _share(g, x > y, x == y),
        lambda g, out, x, y: _share(g, y > x, x == y),
    ],
)
at_least = Op(
    "at_least",
    lambda x, low: np.maximum(x, low),
    rules=[
        lambda g, out, x, low: np.where(x < low, 0, g),
        lambda g, out, x, low: np.where(x < low, g, 0),
    ],
)
at_most = Op(
    "at_most",
    lambda x, high: np.minimum(x, high),
    rules=[
        lambda g, out, x, high: np.where(x > high, 0, g),
        lambda g, out, x, high: np.where(x > high, g, 0),
    ],
)
where = Op(
    "where",
    lambda x, y, condition: np.where(condition, x, y),
    rules=[
        lambda g, out, x, y, condition: np.where(condition, g, 0),
        lambda g, out, x, y, condition: np.where(condition, 0, g),
    ],
)

# Staircases are flat wherever they have a slope at all.

sign = Op("sign", np.sign, rules=[lambda g, out, x: np.zeros_like(g)])
floor = Op("floor", np.floor, rules=[lambda g, out, x: np.zeros_like(g)])
ceil = Op("ceil", np.ceil, rules=[lambda g, out, x: np.zeros_like(g)])
rint = Op("round", np.rint, rules=[lambda g, out, x: np.zeros_like(g)])
trunc = Op("trunc", np.trunc, rules=[lambda g, out, x: np.zeros_like(g)])
floor_divide = Op(
    "floor_divide",
    lambda x, y: x // _divisor(x, y),
    rules=[lambda g, out, x, y: np.zeros_like(g)] * 2,
)

# Copies

clone = Op("clone", lambda x: np.copy(x, order="C"), rules=[lambda g, out, x: g], label="copy")
cast: Op = Op(
    "cast",
    lambda x, dtype: x.astype(dtype),
    rules=[lambda g, out, x, dtype: cast(g, dtype=x.dtype)],
    label="convert",
)

# Ops with no rules give results that never require a gradient.

equal = Op("equal", np.equal)
not_equal = Op("not_equal", np.not_equal)
less = Op("less", np.less)
less_equal = Op("less_equal", np.less_equal)
greater = Op("greater", np.greater)
greater_equal = Op("greater_equal", np.greater_equal)
bitwise_and = Op("and", np.bitwise_and)
bitwise_or = Op("or", np.bitwise_or)
bitwise_xor = Op("xor", np.bitwise_xor)
logical_and = Op("logical_and", np.logical_and)
logical_or = Op("logical_or", np.logical_or)
logical_xor = Op("logical_xor", np.logical_xor)
logical_not = Op("logical_not", np.logical_not)
invert = Op("not", np.invert)
isnan = Op("isnan", np.isnan)
isinf = Op("isinf", np.isinf)
isfinite = Op("isfinite", np.isfinite)
