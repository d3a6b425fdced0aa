"""Sliding a window over images: what convolution and pooling are made of.

`unfold` turns (channels, *image, batch) into (channels, *kernel, *places, batch). With the batch
last, NumPy copies a few long runs of memory and not many short ones.
"""

from typing import Any

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops.op import Op

Sizes = tuple[int, ...]


def _unfold(x: Array, kernel: Sizes, stride: Sizes, dilation: Sizes) -> Any:
    axes, reach = tuple(range(1, x.ndim - 1)), [d * (k - 1) + 1 for k, d in zip(kernel, dilation)]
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


def _first_max_rule(g: Value, out: Value, x: Value, is_real: Value) -> Value:
    is_largest = (x == out) | (x != x)  # a NaN is the max of any patch that holds one
    is_largest = is_largest if is_real is True else is_largest & is_real
    wins, is_open = [], True
    for i in range(x.shape[-2]):
        wins.append(is_open & is_largest[..., i : i + 1, :])
        is_open = is_open & ~wins[-1]
    return g * np.concatenate(wins, axis=-2)


# As `amax` along the last axis but one, except that the first of equals takes the whole gradient.
# `is_real` is False for padding, which gets none.
first_max = Op(
    "first_max",
    lambda x, is_real: np.max(x, axis=-2, keepdims=True),
    [_first_max_rule],
    label="max",
)
