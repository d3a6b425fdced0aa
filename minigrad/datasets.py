"""Toy problems in the plane. Each returns shuffled points (n, 2) and class numbers (n,).

The same `seed` always gives the same data. Here a point is a complex number, so exp(iθ) is the
point at angle θ on the unit circle.
"""

import numpy as np

from minigrad.checks import calls
from minigrad.core.engine import Array
from minigrad.tensors import Tensor
from minigrad.tensors.creation import tensor
from minigrad.tensors.dtypes import get_default_dtype

__all__ = ["circles", "moons", "spirals"]


def moons(n: int = 200, noise: float = 0.1, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Two half circles that hook into each other."""
    along, labels = _places(n, 2)
    arc = np.exp(1j * np.pi * along)
    return _scatter(np.where(labels == 0, arc, 1 + 0.5j - arc), labels, noise, seed)


def circles(n: int = 200, noise: float = 0.08, seed: int = 0) -> tuple[Tensor, Tensor]:
    """A small ring inside a large one."""
    along, labels = _places(n, 2)
    return _scatter((1 - labels / 2) * np.exp(2j * np.pi * along), labels, noise, seed)


def spirals(
    n: int = 600, noise: float = 0.06, seed: int = 0, classes: int = 2
) -> tuple[Tensor, Tensor]:
    """Arms that wind around each other, one for each class."""
    along, labels = _places(n, classes)
    turns = 1.5 * along + labels / classes
    return _scatter((0.2 + 1.8 * along) * np.exp(2j * np.pi * turns), labels, noise, seed)


def _places(n: int, classes: int) -> tuple[Array, Array]:
    """Give each point a class, and a place from 0 to 1 along that class's curve."""
    if not 1 <= classes <= n:
        raise ValueError(
            f"Expected at least one point for each of {classes} classes, but n is {n}."
        )
    return np.arange(n) / n, np.arange(n) % classes


def _scatter(points: Array, labels: Array, noise: float, seed: int) -> tuple[Tensor, Tensor]:
    """Turn complex numbers into rows of (x, y), add noise, and shuffle."""
    rng = np.random.default_rng(seed)
    xy = rng.normal(np.column_stack([points.real, points.imag]), noise)
    order = rng.permutation(len(labels))
    return tensor(xy[order], get_default_dtype()), tensor(labels[order], np.int64)


calls.public_functions(globals(), __all__)
