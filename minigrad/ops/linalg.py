"""Matrix products."""

import functools
import math
from typing import Any

import numpy as np

from minigrad.core.engine import Array, Value, add_up, count
from minigrad.core.ops import as_rows
from minigrad.ops.op import Op

# A product with a vector of ones adds up rows or columns several times faster than `sum` does.
_ones = functools.lru_cache(32)(np.ones)
LONG_ROW = 1024  # A longer sum loses digits in float32, if it is made by such a product.


def _sum_of_rows(rows: Array) -> Any:
    if len(rows) > LONG_ROW:
        starts = range(0, len(rows), LONG_ROW)
        return _sum_of_rows(np.array([_sum_of_rows(rows[i : i + LONG_ROW]) for i in starts]))
    return _ones(len(rows), rows.dtype).dot(rows)


def sum_for(operand: Value, part: Value) -> Value:
    """Sum a bias's gradient over the batch, faster than `unbroadcast` would. Leave any other."""
    if type(part) is not np.ndarray or operand.ndim != 1 or part.ndim < 2:
        return part
    return _sum_of_rows(as_rows(part))


def sum_over(x: Value, axis: tuple[int, ...], factor: Value = None) -> Any:
    """Sum x, or x * factor, over some first and some last axes, and keep those with length 1."""
    before, kept, after, shape = _layout(x.shape, axis)
    is_plain = type(x) is np.ndarray and (factor is None or type(factor) is np.ndarray)
    if not is_plain:
        return add_up(x if factor is None else x * factor, axis, keepdims=True)
    if after > LONG_ROW:
        terms = x if factor is None else x * factor
        x = add_up(terms.reshape(before * kept, after), (1,))
    elif after != 1:
        rows = x.reshape(before * kept, after)
        ones = _ones(after, x.dtype)
        x = rows.dot(ones) if factor is None else np.vecdot(rows, factor.reshape(rows.shape))
    elif factor is not None:
        x = x * factor
    if before != 1:
        x = _sum_of_rows(x.reshape(before, kept))
    return x.reshape(shape)


@functools.lru_cache(64)
def _layout(shape: tuple[int, ...], axis: tuple[int, ...]) -> tuple[int, int, int, list[int]]:
    """Count the elements before, along and after the axes that stay, and give the sum's shape."""
    summed = [1 if i in axis else n for i, n in enumerate(shape)]
    first = next((i for i in range(len(shape)) if i not in axis), 0)
    after = count(shape, tuple(i for i in axis if i >= first))
    return math.prod(shape[:first]), math.prod(summed), after, summed


def mean_over(x: Value, axis: tuple[int, ...], factor: Value = None) -> Any:
    return sum_over(x, axis, factor) / count(x.shape, axis)


def _times(x: Value, matrix: Value, bias: Value = None) -> Value:
    """Return x @ matrix + bias. One tall matrix is much faster than a batch of short ones."""
    are_arrays = type(x) is type(matrix) is np.ndarray and x.ndim > 0
    if x.ndim > 2:
        result = np.reshape(_times(as_rows(x), matrix), (*x.shape[:-1], matrix.shape[1]))
    elif are_arrays and len(x) * matrix.shape[1] < 4096:
        result = x.dot(matrix)  # This starts sooner than `@`, but first fills its result with 0.
    elif are_arrays and len(x) <= 32 and matrix.flags.fnc:
        # For a few rows and a transposed matrix (`fnc`), this way round is quicker.
        result = (matrix.T @ x.T).T.copy()
    else:
        result = x @ matrix
    if bias is not None:
        result += bias
    return result


linear = Op(
    "linear",
    lambda x, weight, bias=None: _times(x, weight.T, bias),
    rules=[
        lambda g, out, x, weight, bias=None: _times(g, weight),
        lambda g, out, x, weight, bias=None: _times(as_rows(g).T, as_rows(x)),
        lambda g, out, x, weight, bias=None: sum_for(bias, g),
    ],
)


def _traded(spec: str, position: int) -> str:
    """Let the result and one operand change places: "ij,jk->ik" gives "ik,jk->ij" for the first."""
    *operands, result = spec.replace("->", ",").split(",")
    return f"{result},{operands[1 - position]}->{operands[position]}"


einsum: Op = Op(
    "einsum",
    lambda a, b, spec: np.einsum(spec, a, b, optimize=True),
    rules=[
        lambda g, out, a, b, spec: einsum(g, b, spec=_traded(spec, 0)),
        lambda g, out, a, b, spec: einsum(g, a, spec=_traded(spec, 1)),
    ],
)
