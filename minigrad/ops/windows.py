"""Sliding a window over images: convolution and pooling.

A convolution cuts its input into patches, and multiplies those by its kernels as matrices. While it
works, it keeps the batch in the last axis. NumPy then copies a few long runs of memory, and not
many short ones.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops.op import Op

Sizes: TypeAlias = tuple[int, ...]
# A convolution's stride, its padding before and after each axis, its dilation and its groups.
Steps: TypeAlias = tuple[Sizes, tuple[Sizes, ...], Sizes, int]


def reach_of(kernel: Sizes, dilation: Sizes) -> Sizes:
    """Return how many elements a window spans along each axis, with the gaps in it."""
    return tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilation))


def _batch_last(x: Array, axes: int) -> Array:
    return np.moveaxis(x, 0, -1) if x.ndim > axes + 1 else x[..., None]


def _batch_first(x: Array, ndim: int, bias: Any) -> Array:
    """Undo `_batch_last`, and add each channel's bias."""
    if bias is not None:
        x += bias.reshape(-1, *[1] * (x.ndim - 1))
    return np.ascontiguousarray(np.moveaxis(x, -1, 0) if ndim == x.ndim else x[..., 0])


def _padded_zeros(shape: Sizes, dtype: Any, padding: tuple[Sizes, ...]) -> tuple[Array, Array]:
    """Return zeros for (channels, *image, batch) with padding, and a view of the image in them."""
    image = list(zip(shape[1:-1], padding))
    padded = np.zeros((shape[0], *[n + sum(margins) for n, margins in image], shape[-1]), dtype)
    return padded, padded[:, *[slice(before, before + n) for n, (before, _) in image]]


def patches_of(x: Array, kernel: Sizes, steps: Steps) -> Array:
    """Return every window of x, as a view of shape (channels, *kernel, *places, batch)."""
    (stride, padding, dilation, _), x = steps, _batch_last(x, len(kernel))
    padded, image = _padded_zeros(x.shape, x.dtype, padding)
    image[...] = x
    axes = tuple(range(1, x.ndim - 1))
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach_of(kernel, dilation), axes)
    windows = windows[tuple(slice(None, None, step) for step in (1, *stride, 1, *dilation))]
    return np.moveaxis(windows, range(x.ndim, windows.ndim), axes)


def _by_group(x: Array, groups: int, row_axes: int) -> Array:
    """Make a matrix for each group of channels. Its rows come from the first `row_axes` axes."""
    rows, columns = math.prod(x.shape[:row_axes]), math.prod(x.shape[row_axes:])
    return x.reshape(groups, rows // groups, columns)


def _convolve(x: Array, weight: Array, bias: Any = None, *, steps: Steps) -> Array:
    """Each output is a patch, across its group's channels, times a kernel."""
    patches, groups = patches_of(x, weight.shape[2:], steps), steps[3]
    result = _by_group(weight, groups, 1) @ _by_group(patches, groups, weight.ndim - 1)
    result = result.reshape(len(weight), *patches.shape[weight.ndim - 1 :])
    return _batch_first(result, x.ndim, bias)


def _convolve_back(g: Array, weight: Array, bias: Any = None, *, shape: Sizes, steps: Steps) -> Any:
    """Make a patch of each element of g times the kernels, and add it back at its place."""
    (stride, padding, dilation, groups), kernel = steps, weight.shape[2:]
    g, (channels, *image) = _batch_last(g, len(kernel)), shape[-len(kernel) - 1 :]
    patches = _by_group(weight, groups, 1).mT @ _by_group(g, groups, 1)
    patches = patches.reshape(channels, *kernel, *g.shape[1:])
    padded, result = _padded_zeros((channels, *image, g.shape[-1]), patches.dtype, padding)
    for position in np.ndindex(kernel):
        axes = zip(position, dilation, g.shape[1:-1], stride)
        places = [slice(i * d, i * d + (n - 1) * s + 1, s) for i, d, n, s in axes]
        padded[:, *places] += patches[:, *position]
    return _batch_first(result, len(shape), bias)


def _kernel_sums(g: Array, x: Array, shape: Sizes, steps: Steps) -> Any:
    """For each weight, sum g times the element of x that the weight met there."""
    g, patches = _batch_last(g, len(shape) - 2), patches_of(x, shape[2:], steps)
    used: Any = ..., *map(slice, g.shape[1:])
    patches = _by_group(patches[used], steps[3], len(shape) - 1)
    return (_by_group(g, steps[3], 1) @ patches.mT).reshape(shape)


def _cut_to(x: Value, like: Value) -> Value:
    """A transposed convolution's output_padding can leave room for windows that it never used."""
    return x if x.shape == like.shape else x[tuple(map(slice, like.shape))]


def _bias_rule(g: Value, out: Value, x: Value, weight: Value, bias: Value, **options: Any) -> Value:
    channels = g.ndim - weight.ndim + 1
    return np.sum(g, axis=tuple(axis for axis in range(g.ndim) if axis != channels))


# Each of these three has the other two as its derivatives.
convolution: Op = Op(
    "convolution",
    _convolve,
    rules=[
        lambda g, out, x, weight, bias=None, *, steps: transposed_convolution(
            g, weight, shape=x.shape, steps=steps
        ),
        lambda g, out, x, weight, bias=None, *, steps: kernel_sums(
            g, x, shape=weight.shape, steps=steps
        ),
        _bias_rule,
    ],
)
transposed_convolution: Op = Op(
    "transposed_convolution",
    _convolve_back,
    rules=[
        lambda g, out, x, weight, bias=None, *, shape, steps: _cut_to(
            convolution(g, weight, steps=steps), x
        ),
        lambda g, out, x, weight, bias=None, *, shape, steps: kernel_sums(
            x, g, shape=weight.shape, steps=steps
        ),
        _bias_rule,
    ],
)
kernel_sums: Op = Op(
    "kernel_sums",
    _kernel_sums,
    rules=[
        lambda g, out, y, x, shape, steps: _cut_to(convolution(x, g, steps=steps), y),
        lambda g, out, y, x, shape, steps: transposed_convolution(y, g, shape=x.shape, steps=steps),
    ],
)

# Pooling. `window` is the kernel's size, the stride, the padding and the dilation.


def _shifted_views(x: Array, fill: Any, window: tuple[Sizes, ...]) -> list[Array]:
    """Return, for each position in the kernel, what every window holds there."""
    kernel, stride, padding, dilation = window
    if any(padding):
        x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(n, n) for n in padding], constant_values=fill)
    height, width = (n - d * (k - 1) for n, k, d in zip(x.shape[-2:], kernel, dilation))
    starts = [(i * dilation[0], j * dilation[1]) for i, j in np.ndindex(kernel)]
    return [x[..., i : i + height : stride[0], j : j + width : stride[1]] for i, j in starts]


def _average_pool(x: Array, window: tuple[Sizes, ...], divisor: Any) -> Any:
    first, *others = _shifted_views(x, 0, window)
    total = first.copy()
    for view in others:
        total += view
    return total / divisor


def _spread(g: Array, shape: Sizes, window: tuple[Sizes, ...]) -> Array:
    """Add each element of g to all the elements of its window."""
    (kernel, stride, (top, left), dilation), (height, width) = window, shape[-2:]
    padded = np.zeros((*shape[:-2], height + 2 * top, width + 2 * left), g.dtype)
    for view in _shifted_views(padded, 0, (kernel, stride, (0, 0), dilation)):
        view += g
    return padded[..., top : top + height, left : left + width]


average_pool: Op = Op(
    "average_pool",
    _average_pool,
    rules=[lambda g, out, x, window, divisor: spread(g / divisor, shape=x.shape, window=window)],
    label="average pooling",
    floating=True,
)
spread: Op = Op(
    "spread",
    _spread,
    rules=[lambda g, out, x, shape, window: average_pool(g, window=window, divisor=1)],
)


def _max_pool(x: Array, window: tuple[Sizes, ...]) -> Array:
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
