"""Sliding a window over images: what convolution and pooling are made of.

`unfold` turns (channels, *image, batch) into (channels, *kernel, *places, batch). With the batch
last, NumPy copies a few long runs of memory and not many short ones.
"""

from typing import Any

import numpy as np

from minigrad.core.engine import Array
from minigrad.ops.op import Op

Sizes = tuple[int, ...]


def reach_of(kernel: Sizes, dilation: Sizes) -> Sizes:
    """Return how many elements a window spans along each axis, with the gaps in it."""
    return tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilation))


def _unfold(x: Array, kernel: Sizes, stride: Sizes, dilation: Sizes) -> Any:
    axes, reach = tuple(range(1, x.ndim - 1)), reach_of(kernel, dilation)
    windows = np.lib.stride_tricks.sliding_window_view(np.ascontiguousarray(x), reach, axes)
    windows = windows[tuple(slice(None, None, step) for step in (1, *stride, 1, *dilation))]
    return np.moveaxis(windows, range(x.ndim, windows.ndim), axes).copy()


def _fold(windows: Array, shape: Sizes, stride: Sizes, dilation: Sizes) -> Array:
    """Add each window back at its place, with one slice for each position in the kernel."""
    kernel, counts = windows.shape[1 : 1 + len(stride)], windows.shape[1 + len(stride) : -1]
    result = np.zeros(shape, windows.dtype)
    for position in np.ndindex(kernel):
        starts = [i * d for i, d in zip(position, dilation)]
        places = [slice(i, i + (n - 1) * s + 1, s) for i, n, s in zip(starts, counts, stride)]
        result[:, *places] += windows[:, *position]
    return result


# These two are each other's derivative.
unfold: Op = Op(
    "unfold",
    _unfold,
    rules=[lambda g, out, x, kernel, **steps: fold(g, shape=x.shape, **steps)],
    label="cut into patches",
)
fold: Op = Op(
    "fold",
    _fold,
    rules=[lambda g, out, x, shape, **steps: unfold(g, kernel=x.shape[1 : g.ndim - 1], **steps)],
    label="add patches back",
)


def _shifted_views(x: Array, fill: Any, window: tuple[Sizes, ...]) -> list[Array]:
    """Return, for each position in the kernel, what every window holds there."""
    kernel, stride, padding, dilation = window
    if any(padding):
        x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(n, n) for n in padding], constant_values=fill)
    height, width = (n - d * (k - 1) for n, k, d in zip(x.shape[-2:], kernel, dilation))
    starts = [(i * dilation[0], j * dilation[1]) for i, j in np.ndindex(kernel)]
    return [x[..., i : i + height : stride[0], j : j + width : stride[1]] for i, j in starts]


def _max_pool(x: Array, window: tuple[Sizes, ...]) -> Array:
    """`window` is the kernel's size, the stride, the padding and the dilation."""
    first, *others = _shifted_views(x, -np.inf if x.dtype.kind == "f" else x.min(initial=0), window)
    largest = first.copy()
    for view in others:
        np.maximum(largest, view, out=largest)
    return largest


def _winners(x: Array, out: Array, window: tuple[Sizes, ...]) -> Any:
    """Find where each window's first largest element, or its first NaN, is in the flattened x."""
    pixels = x.shape[-2] * x.shape[-1]
    places = np.array(_shifted_views(np.arange(pixels).reshape(x.shape[-2:]), -1, window))
    is_open, passed = np.ones(out.shape, bool), np.zeros(out.shape, np.int32)
    has_nan = np.isnan(out).any()
    for view, place in zip(_shifted_views(x, 0, window)[:-1], places):
        loses = (view != out) & (view == view) if has_nan else view != out
        is_open &= loses | (place < 0) if any(window[2]) else loses  # the padding never wins
        passed += is_open
    windows = np.arange(places[0].size, dtype=np.int32).reshape(places[0].shape)
    images = np.arange(0, x.size, pixels).reshape(*x.shape[:-2], 1, 1)
    return images + places.take(passed * windows.size + windows)


def _place(values: Array, at: Array, shape: Sizes) -> Array:
    result = np.zeros(shape, values.dtype)
    np.add.at(result.reshape(-1), at.reshape(-1), values.reshape(-1))
    return result


# `at` holds positions in the flattened array.
place = Op("place", _place, rules=[lambda g, out, values, at, shape: np.reshape(g, (-1,))[at]])
winners = Op("winners", _winners)
max_pool = Op(
    "max_pool",
    _max_pool,
    rules=[lambda g, out, x, window: place(g, winners(x, out, window=window), shape=x.shape)],
    label="max pooling",
)
