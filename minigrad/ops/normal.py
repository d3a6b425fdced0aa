"""The normal distribution's CDF, Φ, for exact GELU. NumPy has no error function.

So we keep Φ's Taylor series around every 256th of a unit, and sum the nearest one.
"""

import functools
import math
from typing import Any

import numpy as np

from minigrad.core.engine import Array
from minigrad.ops.op import Op


@functools.cache
def _taylor_table(dtype: np.dtype[Any]) -> Array:
    """Row n holds Φ's nth derivative over n!, from -39 to 9. Beyond those Φ rounds to 0 and 1."""
    a = np.arange(-39 * 256, 9 * 256 + 1) / 256
    rows = [np.array([math.erfc(-point / math.sqrt(2)) / 2 for point in a])]
    rows.append(np.exp(-a * a / 2) / math.sqrt(2 * math.pi))
    for n in range(2, 5 if dtype == np.float32 else 10):  # enough for the last bit
        rows.append(-(a * rows[-1] + (n - 2) / (n - 1) * rows[-2]) / n)  # because Φ'' = -x·Φ'
    return np.array(rows, dtype)


def _normal_cdf(x: Array) -> Any:
    x = np.clip(x, -39, 9)
    nearest = np.rint(x * 256)
    column, distance = nearest.astype(np.intp) + 39 * 256, x - nearest / 256
    total = 0
    for row in _taylor_table(x.dtype)[::-1]:
        total = total * distance + row.take(column, mode="clip")  # a NaN has no column
    return total


normal_cdf = Op(
    "normal_cdf",
    _normal_cdf,
    rules=[lambda g, out, x: g * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)],
    label="normal CDF",
    floating=True,
)
