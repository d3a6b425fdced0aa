"""Noticing inf and NaN, and keeping NumPy quiet about them: we report those that do harm."""

import contextvars
import functools
import math
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

from minigrad.core.engine import Value
from minigrad.ops.op import unwrap

P = ParamSpec("P")
R = TypeVar("R")

# NumPy keeps its settings in context variables. `QUIET.copy().run(f)` suits an f of pure NumPy.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")
_QUIET_SETTINGS = [(variable.set, setting) for variable, setting in QUIET.items()]


def quietly(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function without NumPy's warnings, in a copy of the caller's context variables.

    Whatever it sets, grad mode included, goes with the copy. A `with` block cannot promise that,
    because Ctrl-C may land in its own clean-up.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        # Turn NumPy's warnings off, and call the function.
        context = contextvars.copy_context()
        for set_variable, setting in _QUIET_SETTINGS:
            context.run(set_variable, setting)
        return context.run(function, *args, **kwargs)

    return call


def all_finite(value: Value) -> bool:
    """Tell whether a value is free of inf and NaN."""
    array = unwrap(value)
    # The dot product is one quick pass, but it can overflow, so only its "yes" is final.
    return math.isfinite(np.vdot(array, array)) or bool(np.isfinite(array).all())


def kind(value: Value) -> str:
    """Name what is wrong with a value that is not finite."""
    return "NaN" if np.isnan(unwrap(value)).any() else "inf"
