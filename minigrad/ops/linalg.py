"""Matrix products."""

import numpy as np

from minigrad.core.engine import Value
from minigrad.core.ops import as_rows
from minigrad.ops.op import Op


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
        lambda g, out, x, weight, bias=None: g,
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
