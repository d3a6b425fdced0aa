"""Putting elements in order. The first of equals comes first, and NaN counts as the largest."""

import numpy as np

from minigrad.core.engine import Array


def order_of(x: Array, axis: int, descending: bool) -> Array:
    """Return the indices that sort x along an axis."""
    if descending:  # sorted backwards, to keep the order of equals
        order = np.flip(x.shape[axis] - 1 - np.flip(x, axis).argsort(axis, stable=True), axis)
    else:
        order = x.argsort(axis, stable=True)
    return order.astype(np.int64, order="C")


def first_in_order(x: Array, axis: int, k: int, descending: bool) -> Array:
    """Return the first k of those indices, without sorting the rest unless there is a tie."""
    rows = np.moveaxis(x, axis, -1)
    if 0 < k < rows.shape[-1] / 2:
        place = -k if descending else k - 1
        edge = np.partition(rows, place)[..., place, None]
        # A NaN fails every comparison, so asking what is not beyond the edge keeps it.
        chosen = np.flatnonzero(~(rows < edge if descending else rows > edge))
        if len(chosen) == k * edge.size:
            chosen = chosen.reshape(*rows.shape[:-1], k)
            chosen = np.take_along_axis(chosen, order_of(rows.take(chosen), -1, descending), -1)
            return np.moveaxis(chosen % rows.shape[-1], -1, axis).astype(np.int64, order="C")
    return order_of(x, axis, descending).take(np.arange(k), axis)
