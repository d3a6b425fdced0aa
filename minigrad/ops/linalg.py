"""Matrix products."""

import functools
from typing import Any

import numpy as np

from minigrad.core.engine import Value
from minigrad.core.ops import as_rows, count
from minigrad.ops.op import Op

# A product with a vector of ones adds up rows or columns several times faster than `sum` does.
_ones = functools.lru_cache(32)(np.ones)


def sum_for(operand: Value, part: Value) -> Value:
    """Sum a bias's gradient over the batch, faster than `unbroadcast` would. Leave any other."""
    if type(part) is not np.ndarray or operand.ndim != 1 or part.ndim < 2:
        return part
    return _ones(len(rows := as_rows(part)), part.dtype).dot(rows)


def mean_over(x: Value, axis: tuple[int, ...]) -> Any:
    """Return a mean that broadcasts against x."""
    if type(x) is np.ndarray and axis == (0,) and x.ndim == 2:
        return _ones(len(x), x.dtype).dot(x) / len(x)
    if type(x) is np.ndarray and axis == (x.ndim - 1,):
        return as_rows(x).dot(_ones(x.shape[-1], x.dtype)).reshape(*x.shape[:-1], 1) / x.shape[-1]
    return x.sum(axis, keepdims=True) / count(x.shape, axis)


def _times(x: Value, matrix: Value, bias: Value = None) -> Value:
    """Return x @ matrix + bias. One tall matrix is much faster than a batch of short ones."""
    if x.ndim > 2:
        result = np.reshape(_times(as_rows(x), matrix), (*x.shape[:-1], matrix.shape[1]))
    else:  # on small arrays, `dot` takes half the time of `@`
        result = x.dot(matrix) if type(x) is type(matrix) is np.ndarray and x.ndim else x @ matrix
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
