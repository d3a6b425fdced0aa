"""Keeping optimizer state out of the subnormal range, where arithmetic is many times slower.

The moments of a dead ReLU's weights decay into that range, and rounding then holds them there.
"""

from typing import Any

import numpy as np

from minigrad.checks.floats import quietly

FLUSH_EVERY = 32
# Between two flushes, an average that decays by 0.78 a step shrinks by less than this factor.
HEADROOM = 4096


@quietly
def flush_subnormals(state: dict[str, Any]) -> None:
    """Set to zero what is about to become subnormal."""
    for array in state.values():
        if isinstance(array, np.ndarray) and array.dtype.kind == "f":
            array *= np.abs(array) >= HEADROOM * np.finfo(array.dtype).tiny
