"""How a tensor's elements are printed."""

import math
import sys
from typing import Any

import numpy as np

from minigrad.core.engine import Array

_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4},
    "short": {"precision": 2, "edgeitems": 2},
    "full": {"precision": 4, "threshold": math.inf},
}
_options = _PROFILES["default"].copy()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print. A tensor of over `threshold` elements shows only its `edgeitems`.

    `profile` is "default", "short" or "full". `sci_mode` turns powers of ten on or off.
    """
    if profile is not None:
        if profile not in _PROFILES:
            raise ValueError(f"profile must be one of {list(_PROFILES)}, not {profile!r}.")
        _options.clear()
        _options.update(_PROFILES[profile])
    given = dict(precision=precision, threshold=threshold, edgeitems=edgeitems, linewidth=linewidth)
    given["sci_mode"] = sci_mode
    _options.update({name: x for name, x in given.items() if x is not None})


def elements(array: Array) -> str:
    options = _options.copy()
    if (sci_mode := options.pop("sci_mode", None)) is not None:
        style = f"{{:.{options['precision']}{'e' if sci_mode else 'f'}}}"
        options["formatter"] = {"float_kind": style.format}
    if "threshold" in options:
        options["threshold"] = min(options["threshold"], sys.maxsize)
    with np.printoptions(**options):
        return np.array2string(array, separator=", ", prefix="tensor(")
