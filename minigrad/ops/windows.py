"""Sliding a window over images: convolution and pooling.

A convolution cuts its input into patches, and multiplies those by its kernels as matrices. It does
that for a few samples at a time, so that the patches stay in the processor's cache. The rows of a
small image are too short to copy quickly, so small images go in blocks, with the samples of a block
side by side in the last axis.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops.linalg import sum_over
from minigrad.ops.op import Op

Sizes: TypeAlias = tuple[int, ...]
# A convolution's stride, its padding before and after each axis, its dilation and its groups.
Steps: TypeAlias = tuple[Sizes, tuple[Sizes, ...], Sizes, int]

CACHED = 1 << 17  # elements of patches that are made at one time
SMALL_IMAGE = 196  # An output with fewer pixels than this counts as small.
MOST_PER_BLOCK = 32  # small images


def reach_of(kernel: Sizes, dilation: Sizes) -> Sizes:
    """Return how many elements a window spans along each axis, with the gaps in it."""
    return tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilation))


def _in_blocks(x: Array, axes: int, samples: int) -> Array:
    """View one image, or a batch, as (blocks, channels, *image, samples)."""
    x = x if x.ndim > axes + 1 else x[None]
    if missing := -len(x) % samples:  # Blank images fill the last block.
        x = np.concatenate([x, np.zeros((missing, *x.shape[1:]), x.dtype)])
    return np.moveaxis(x.reshape(len(x) // samples, samples, *x.shape[1:]), 1, -1)


def _from_blocks(x: Array, like: Array, bias: Any) -> Array:
    """Undo `_in_blocks`, to give as many images as `like` has, and add each channel's bias."""
    if bias is not None:
        x += bias.reshape(-1, *[1] * (x.ndim - 2))
    x = np.ascontiguousarray(np.moveaxis(x, -1, 1)).reshape(len(x) * x.shape[-1], *x.shape[1:-1])
    return x[: len(like)] if like.ndim == x.ndim else x[0]


def _per_block(x: Array, places: Sizes) -> int:
    """Share a batch of small images evenly among the fewest blocks. A large image goes alone."""
    if x.ndim == len(places) + 1 or not len(x) or math.prod(places) >= SMALL_IMAGE:
        return 1
    return math.ceil(len(x) / math.ceil(len(x) / MOST_PER_BLOCK))


def _turns(blocks: int, elements_each: int) -> list[slice]:
    """Split the blocks into runs that fit in the cache, with at least one block in each."""
    count = max(CACHED // max(elements_each, 1), 1)
    return [slice(start, start + count) for start in range(0, blocks, count)]


def _padded_zeros(shape: Sizes, dtype: Any, padding: tuple[Sizes, ...]) -> tuple[Array, Array]:
    """Return zeros for blocks of images with padding, and a view of the images in them."""
    image = list(zip(shape[2:-1], padding))
    padded = np.zeros((*shape[:2], *[n + sum(margins) for n, margins in image], shape[-1]), dtype)
    return padded, padded[:, :, *[slice(before, before + n) for n, (before, _) in image]]


def patches_of(x: Array, kernel: Sizes, steps: Steps, samples: int) -> Array:
    """View every window of x, in the shape (blocks, channels, *kernel, *places, samples)."""
    stride, padding, dilation, _ = steps
    x = _in_blocks(x, len(kernel), samples)
    if samples > 1 or any(map(any, padding)):
        padded, image = _padded_zeros(x.shape, x.dtype, padding)
        image[...] = x
        x = padded
    axes = tuple(range(2, x.ndim - 1))
    windows = np.lib.stride_tricks.sliding_window_view(x, reach_of(kernel, dilation), axes)
    windows = windows[tuple(slice(None, None, step) for step in (1, 1, *stride, 1, *dilation))]
    return np.moveaxis(windows, range(x.ndim, windows.ndim), axes)


def _by_group(x: Array, groups: int, row_axes: int) -> Array:
    """Make a matrix for each block and group. Its rows come from the next `row_axes` axes."""
    rows = math.prod(x.shape[1 : row_axes + 1])
    columns = math.prod(x.shape[row_axes + 1 :])
    return x.reshape(len(x), groups, rows // groups, columns)


def _convolve(x: Array, weight: Array, bias: Any = None, *, steps: Steps) -> Array:
    """Each output is a patch, across its group's channels, times a kernel."""
    stride, padding, dilation, groups = steps
    kernel = weight.shape[2:]
    axes = zip(x.shape[-len(kernel) :], padding, reach_of(kernel, dilation), stride)
    places = tuple((n + sum(margins) - reach) // s + 1 for n, margins, reach, s in axes)
    patches = patches_of(x, kernel, steps, samples := _per_block(x, places))
    result = np.empty((len(patches), len(weight), *places, samples), np.result_type(x, weight))
    kernels = _by_group(weight[None], groups, 1)
    products = _by_group(result, groups, 1)
    for turn in _turns(len(patches), math.prod(patches.shape[1:])):
        np.matmul(kernels, _by_group(patches[turn], groups, weight.ndim - 1), out=products[turn])
    return _from_blocks(result, x, bias)


def _convolve_back(g: Array, weight: Array, bias: Any = None, *, shape: Sizes, steps: Steps) -> Any:
    """Make a patch of each element of g times the kernels, and add it back at its place."""
    stride, padding, dilation, groups = steps
    kernel = weight.shape[2:]
    places = g.shape[-len(kernel) :]
    channels, *image = shape[-len(kernel) - 1 :]
    # With a stride of 1, it is quicker to pad g by `margins`, and convolve it with the kernels
    # turned round. The weights must be finite for that, or times the padding they would give NaN.
    sides = zip(reach_of(kernel, dilation), padding, image, places)
    margins = tuple((r - 1 - before, n - m + before) for r, (before, _), n, m in sides)
    is_quicker = max(stride) == 1 and (len(weight) <= channels or max(kernel) == 1) and weight.size
    if is_quicker and min(map(min, margins)) >= 0 and np.isfinite(weight).all():
        turned = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
        turned = np.flip(turned.reshape(channels, -1, *kernel), tuple(range(2, weight.ndim)))
        return _convolve(g, turned, bias, steps=(stride, margins, dilation, groups))
    blocks = _in_blocks(g, len(kernel), samples := _per_block(g, places))
    kernels = _by_group(weight[None], groups, 1).mT
    dtype = np.result_type(g, weight)
    padded, result = _padded_zeros((len(blocks), channels, *image, samples), dtype, padding)
    for turn in _turns(len(blocks), channels * math.prod((*kernel, *places, samples))):
        rows = _by_group(blocks[turn], groups, 1)
        # `@` is slow if each sum has only one term, as in a depthwise convolution.
        patches = kernels * rows if len(weight) == groups else kernels @ rows
        patches = patches.reshape(len(patches), channels, *kernel, *places, samples)
        for position in np.ndindex(kernel):
            axes = zip(position, dilation, places, stride)
            window = [slice(i * d, i * d + (n - 1) * s + 1, s) for i, d, n, s in axes]
            padded[turn, :, *window] += patches[:, :, *position]
    return _from_blocks(result, g, bias)


def _kernel_sums(g: Array, x: Array, shape: Sizes, steps: Steps) -> Any:
    """For each weight, sum g times the element of x that the weight met there."""
    samples = _per_block(g, places := g.shape[2 - len(shape) :])
    groups = steps[3]
    g = _by_group(np.ascontiguousarray(_in_blocks(g, len(places), samples)), groups, 1)
    used: Any = ..., *map(slice, places), slice(None)
    patches = patches_of(x, shape[2:], steps, samples)[used]
    total = np.zeros(shape, np.result_type(g, x))
    for turn in _turns(len(patches), math.prod(patches.shape[1:]) + total.size):
        products = g[turn] @ _by_group(patches[turn], groups, len(shape) - 1).mT
        total += products.sum(0, total.dtype).reshape(shape)
    return total


def _cut_to(x: Value, like: Value) -> Value:
    """A transposed convolution's output_padding can leave room for windows that it never used."""
    return x if x.shape == like.shape else x[tuple(map(slice, like.shape))]


def _bias_rule(g: Value, out: Value, x: Value, weight: Value, bias: Value, **options: Any) -> Value:
    channels = g.ndim - weight.ndim + 1
    others = tuple(axis for axis in range(g.ndim) if axis != channels)
    return np.reshape(sum_over(g, others), (g.shape[channels],))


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
    kernel, stride, (top, left), dilation = window
    height, width = shape[-2:]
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
    is_open = np.ones(out.shape, bool)
    passed = np.zeros(out.shape, np.int32)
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
