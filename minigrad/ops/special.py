"""Rules for some of SciPy's special functions.

Each arrives as a call of SciPy's own ufunc, which then serves as the forward function. So nothing
here imports SciPy.
"""

import functools
import math
import sys
from typing import Any

import numpy as np

from minigrad.ops.op import Op

_ERF_SCALE = 2 / math.sqrt(math.pi)


def is_scipys(function: Any) -> bool:
    """Tell whether a function is one of those in `scipy.special`."""
    return getattr(sys.modules.get("scipy.special"), function.__name__, None) is function


def op_for(function: Any) -> Op | None:
    """Return the op for one of SciPy's ufuncs, or None if it is not among ours."""
    return _ops().get(function) if is_scipys(function) else None


@functools.cache
def _ops() -> dict[Any, Op]:
    special = sys.modules["scipy.special"]

    def zeta(x: Any, s: int) -> Any:
        """Sum 1 / (x + k) ** s over k = 0, 1, 2, ... For s = 2, that is the slope of digamma."""
        return special.zeta(s, x).astype(x.dtype)

    zeta_op: Op = Op("zeta", zeta, [lambda g, out, x, s: -s * g * zeta_op(x, s=s + 1)])
    rules = {
        "expit": lambda g, out, x: g * out * special.expit(-x),
        "logit": lambda g, out, x: g / (x * (1 - x)),
        "gammaln": lambda g, out, x: g * special.digamma(x),
        "digamma": lambda g, out, x: g * zeta_op(x, s=2),
        "erf": lambda g, out, x: g * _ERF_SCALE * np.exp(-x * x),
        "erfc": lambda g, out, x: -g * _ERF_SCALE * np.exp(-x * x),
    }
    ops = [Op(name, getattr(special, name), [rule], floating=True) for name, rule in rules.items()]
    return {op.forward: op for op in ops}
