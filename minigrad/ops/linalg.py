"""Matrix products."""

import numpy as np

from minigrad.core.ops import as_rows
from minigrad.ops.op import Op

linear = Op(
    "linear",
    lambda x, weight, bias=None: x @ weight.T if bias is None else x @ weight.T + bias,
    rules=[
        lambda g, out, x, weight, bias=None: g @ weight,
        lambda g, out, x, weight, bias=None: as_rows(g).T @ as_rows(x),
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
