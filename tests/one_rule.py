"""The rule for NumPy code: `value_and_grad(f)(w)` gives f(w)'s own value, and its true gradient."""

import copy
import warnings

import numpy as np

import minigrad
from minigrad.trees import leaves


def as_one_number(result):
    """Weigh each element differently, so that one in the wrong place changes the total."""
    total = 0.0
    for part in leaves(result):
        weights = np.cos(1.0 + np.arange(np.size(part))).reshape(np.shape(part))
        total = total + np.sum(np.where(np.isfinite(part), part, 0) * weights)
    return total


def check(f, w, order=1, step=1e-6):
    """Compare what f prints, its value, and its derivatives along a direction."""
    printed = []

    def scalar(x):
        result = f(x)
        printed.append(repr(result))
        return as_one_number(result)

    way = np.sin(2.0 + np.arange(np.size(w))).reshape(np.shape(w))
    with warnings.catch_warnings(action="ignore"):
        value, gradient = minigrad.value_and_grad(scalar)(w)
        assert value == scalar(copy.deepcopy(w))
        assert printed[0] == printed[1]  # which has the dtype, and tells a scalar from an array
        assert np.shape(gradient) == np.shape(w)
        up, down = (scalar(_moved(w, sign * step * way)) for sign in (1, -1))
        rounding = 1e-9 * abs(value) + 1e-7
        np.testing.assert_allclose(np.sum(gradient * way), (up - down) / (2 * step), 1e-5, rounding)
    if order > 1:
        check(lambda x: minigrad.grad(scalar)(x), w, order - 1, step)


def _moved(w, change):
    """Keep the type and the layout, since f may depend on them."""
    if not isinstance(w, np.ndarray):
        return (type(w) if isinstance(w, float) else float)(w + change)
    moved = np.array(w, float)
    moved += change
    return moved
