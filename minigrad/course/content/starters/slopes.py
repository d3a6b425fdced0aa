"""Step 1: measuring a slope by nudging."""

import numpy as np  # noqa: F401


def slope(f, x, h=1e-5):
    """Estimate the derivative of f at the number x, from f at x - h and at x + h."""
    raise NotImplementedError


def slopes(f, w):
    """Estimate the derivative of f(w), one number, with respect to each element of w.

    w is an array of floats, of any shape. Return an array of that shape, and leave w as it was.
    """
    raise NotImplementedError
