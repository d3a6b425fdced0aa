"""The normal distribution's CDF, Φ, for exact GELU. NumPy has no error function.

So we keep Φ's Taylor series around many evenly spaced points, and sum the nearest one.
"""

import functools
import math
from typing import Any

import numpy as np

from minigrad.core.engine import Array
from minigrad.ops.op import Op

# By dtype: the points per unit and the terms that give the last bit, and where Φ rounds to 0 and 1.
_GRIDS = {"f": (1024, 3, -15, 6), "d": (256, 10, -39, 9)}


@functools.cache
def _taylor_table(dtype: np.dtype[Any]) -> Array:
    """Row n holds Φ's nth derivative over n! for each point."""
    per_unit, terms, low, high = _GRIDS[dtype.char]
    a = np.arange(low * per_unit, high * per_unit + 1) / per_unit
    rows = [np.array([math.erfc(-point / math.sqrt(2)) / 2 for point in a])]
    rows.append(np.exp(-a * a / 2) / math.sqrt(2 * math.pi))
    for n in range(2, terms):
        rows.append(-(a * rows[-1] + (n - 2) / (n - 1) * rows[-2]) / n)  # because Φ'' = -x·Φ'
    return np.array(rows, dtype)


def _normal_cdf(x: Array) -> Any:
    per_unit, _, low, high = _GRIDS[x.dtype.char]
    distance = np.clip(x, low, high)
    nearest = np.rint(distance * per_unit)
    distance -= nearest / per_unit
    column = (nearest - low * per_unit).astype(np.intp)
    table = _taylor_table(x.dtype)
    total = table[-1].take(column, mode="clip")  # a NaN has no column
    for row in table[-2::-1]:
        total *= distance
        total += row.take(column, mode="clip")
    return total


normal_cdf = Op(
    "normal_cdf",
    _normal_cdf,
    rules=[lambda g, out, x: g * np.exp(x * x * -0.5) * (2 * math.pi) ** -0.5],
    label="normal CDF",
    floating=True,
)
