"""Convolution, pooling and padding: checking their arguments. `ops/windows.py` does the sums."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks.errors import ShapeError, wrong_input
from minigrad.core.engine import Array
from minigrad.ops import windows
from minigrad.ops.windows import Sizes
from minigrad.tensors import Tensor, apply, called, one_box
from minigrad.tensors.creation import as_tensor, full, tensor
from minigrad.tensors.namespace import cat

Size: TypeAlias = int | Sequence[int]

# NumPy's names for the modes of padding that copy elements.
_COPYING: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def sizes_of(name: str, size: Any, count: int, least: int = 1) -> Sizes:
    """Read a setting that is one number for every axis, or one for each."""
    listed = tuple(size) if isinstance(size, tuple | list) else (size,)
    is_whole = all(isinstance(n, int | np.integer) and n >= least for n in listed)
    if len(listed) not in (1, count) or not is_whole:
        raise ValueError(
            f"{name} must be a whole number from {least}, or {count} of them, not {size!r}."
        )
    return tuple(map(int, listed)) * (count // len(listed))


def _margins(padding: Size | str, reach: Sizes, stride: Sizes) -> tuple[Sizes, ...]:
    """Return the padding before and after each axis."""
    if padding == "same" and max(stride) > 1:
        raise ValueError("padding='same' needs a stride of 1. Give the padding as a number.")
    if padding == "same":
        return tuple(((r - 1) // 2, r // 2) for r in reach)
    each = sizes_of("padding", 0 if padding == "valid" else padding, len(reach), 0)
    return tuple((n, n) for n in each)


def _check_room(who: str, x: Tensor, reach: Sizes, margins: Sequence[Sizes]) -> None:
    if any(n + sum(margin) < r for n, margin, r in zip(x.shape[-len(reach) :], margins, reach)):
        fix = "Use a smaller kernel, more padding, or fewer strides and poolings before it."
        raise wrong_input(who, f"room for its kernel of {reach}", x.shape, fix)


def _images(who: str, input: Tensor, count: int) -> Tensor:
    x = as_tensor(input)
    if x.ndim not in (count + 1, count + 2):
        axes = "length" if count == 1 else "height, width"
        fix = "Look for a flatten or squeeze before it, or give flat data its shape with view()."
        raise wrong_input(who, f"shape (batch, channels, {axes})", x.shape, fix)
    return x


def _convolve(
    count: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
) -> Tensor:
    """Check the arguments of a convolution along `count` axes, and run it."""
    who = f"conv{count}d"
    x = _images(who, input, count)
    if weight.ndim != count + 2 or groups < 1 or len(weight) % groups:
        raise ValueError(
            f"{who} needs a weight of shape (out_channels, in_channels / groups, *kernel_size), "
            f"with out_channels a multiple of groups={groups}, not {weight.shape}."
        )
    outputs, width = weight.shape[:2]
    wanted = width * groups
    if x.shape[-count - 1] != wanted:
        noun = "channel" if wanted == 1 else "channels"
        expected = f"{wanted} {noun}, for its weight of shape {weight.shape}"
        raise wrong_input(who, expected, x.shape, _channels_fix(x.shape, wanted, count))
    operands = _operands(who, x, weight, bias, outputs)
    stride = sizes_of("stride", stride, count)
    dilation = sizes_of("dilation", dilation, count)
    reach = windows.reach_of(weight.shape[2:], dilation)
    margins = _margins(padding, reach, stride)
    _check_room(who, x, reach, margins)
    return apply(windows.convolution, *operands, steps=(stride, margins, dilation, groups))


def _operands(
    who: str, x: Tensor, weight: Tensor, bias: Tensor | None, outputs: int
) -> tuple[Tensor, ...]:
    """List a convolution's operands. Any bias needs a number for each output channel."""
    if bias is None:
        return x, weight
    if bias.shape != (outputs,):
        raise ShapeError(f"{who} needs a bias of shape {(outputs,)}, not {bias.shape}.")
    return x, weight, bias


def _channels_fix(shape: Sizes, wanted: int, count: int) -> str:
    if len(shape) == count + 1:
        fix = "Check in_channels, and that a batch has a dimension for the channels."
        if shape[-1] == wanted:
            fix = f"If its channels come last, move them with permute{(count, *range(count))}."
        elif wanted == 1:
            fix = "If it is a batch with one channel each, add that dimension with unsqueeze(1)."
        return f"With {len(shape)} dimensions, that is one sample with {shape[0]} channels. {fix}"
    if shape[-1] == wanted:
        order = ", ".join(map(str, [0, count + 1, *range(1, count + 1)]))
        return f"If the last dimension holds the channels, move it with permute({order})."
    return (
        f"Set in_channels={shape[1]} if the input is as you meant it. If not, look at the layer "
        "before, and check that the channels come right after the batch."
    )


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide each kernel along (batch, channels, length), and sum its products with the input."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide each kernel over (batch, channels, height, width), and sum its products with them."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Run a convolution backwards: make a patch of each pixel, and add the patches up."""
    who = "conv_transpose2d"
    x = _images(who, input, 2)
    if weight.ndim != 4 or groups < 1 or len(weight) % groups:
        raise ValueError(
            f"{who} needs a weight of shape (in_channels, out_channels / groups, *kernel_size), "
            f"with in_channels a multiple of groups={groups}, not {weight.shape}."
        )
    if x.shape[-3] != len(weight):
        fix = _channels_fix(x.shape, len(weight), 2)
        raise wrong_input(who, f"{len(weight)} channels", x.shape, fix)
    outputs = weight.shape[1] * groups
    operands = _operands(who, x, weight, bias, outputs)
    stride = sizes_of("stride", stride, 2)
    padding = sizes_of("padding", padding, 2, 0)
    dilation = sizes_of("dilation", dilation, 2)
    extra = output_padding_of(output_padding, stride, dilation)
    reach = windows.reach_of(weight.shape[2:], dilation)
    size = [
        (length - 1) * stride[axis] + reach[axis] - 2 * padding[axis] + extra[axis]
        for axis, length in enumerate(x.shape[-2:])
    ]
    if min(size) < 1:
        raise wrong_input(who, "an image larger than its padding cuts off", x.shape)
    shape = (*x.shape[:-3], outputs, *size)
    margins = tuple(zip(padding, padding))
    steps = stride, margins, dilation, groups
    return apply(windows.transposed_convolution, *operands, shape=shape, steps=steps)


def output_padding_of(given: Size, stride: Sizes, dilation: Sizes) -> Sizes:
    """Read how much a transposed convolution adds at the end of each axis."""
    extra = sizes_of("output_padding", given, 2, 0)
    if any(n >= max(s, d) for n, s, d in zip(extra, stride, dilation)):
        raise ValueError("output_padding must be smaller than the stride or the dilation.")
    return extra


@one_box("pad")
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Widen the last dimensions by (left, right, top, bottom, ...). A negative amount cuts.

    The new elements are `value` or 0, unless `mode` is "reflect", "replicate" or "circular".
    """
    x = as_tensor(input)
    if mode not in ("constant", *_COPYING) or (value and mode != "constant"):
        raise ValueError(f"mode must be 'constant' or, with no value, one of {list(_COPYING)}.")
    if len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ShapeError(f"pad takes two numbers for each of up to {x.ndim} dimensions, not {pad}.")
    for dim, before, after in zip(reversed(range(x.ndim)), pad[::2], pad[1::2]):
        if mode == "circular":  # PyTorch cuts first in this mode, and last in the others.
            x = _cut(x, dim, before, after)
        added = (max(before, 0), max(after, 0))
        most = {"reflect": x.shape[dim] - 1, "circular": x.shape[dim]}.get(mode, math.inf)
        left_after_cut = x.shape[dim] + min(before, 0) + min(after, 0)
        if max(added) > most or (mode != "circular" and left_after_cut < 0):
            raise ShapeError(f"Dimension {dim} of {x.shape} is too short for {mode} padding {pad}.")
        if any(added):
            left, right = _borders(x, dim, added, mode, value or 0)
            x = cat([left, x, right], dim)
        if mode != "circular":
            x = _cut(x, dim, before, after)
    # If nothing was added, x is still the input or a view of it.
    return x if max(pad, default=0) > 0 else x.clone()


def _cut(x: Tensor, dim: int, before: int, after: int) -> Tensor:
    """Shorten a dimension at each end whose padding is negative."""
    if before >= 0 and after >= 0:
        return x
    start = max(-before, 0)
    stop = x.shape[dim] - max(-after, 0)
    return x.narrow(dim, start, stop - start)


def _borders(x: Tensor, dim: int, widths: tuple[int, int], mode: str, value: float) -> list[Tensor]:
    """Return the two pieces to put before and after x."""
    if mode == "constant":
        shapes = [(*x.shape[:dim], width, *x.shape[dim + 1 :]) for width in widths]
        return [called("padding", full(shape, value, dtype=x.dtype)) for shape in shapes]
    # Padding the positions 0, 1, 2, ... shows which element each new one is a copy of.
    length = x.shape[dim]
    sources = np.pad(np.arange(length), widths, _COPYING[mode])
    left, _, right = np.split(sources, [widths[0], widths[0] + length])
    return [_picked(x, dim, left), _picked(x, dim, right)]


def _picked(x: Tensor, dim: int, positions: Array) -> Tensor:
    earlier_dims = (slice(None),) * dim
    return x[(*earlier_dims, positions)]


def _pool_window(
    who: str, input: Tensor, kernel: Size, stride: Size | None, padding: Size, dilation: Size = 1
) -> tuple[Tensor, tuple[Sizes, ...]]:
    """Return the input, and then the kernel's size, the stride, the padding and the dilation."""
    x = _images(who, input, 2)
    kernel = sizes_of("kernel_size", kernel, 2)
    margins = sizes_of("padding", padding, 2, 0)
    if any(2 * p > k for p, k in zip(margins, kernel)):
        raise ValueError(f"padding={padding} is over half of kernel_size={kernel}. Use less.")
    stride = sizes_of("stride", stride or kernel, 2)
    dilation = sizes_of("dilation", dilation, 2)
    _check_room(who, x, windows.reach_of(kernel, dilation), list(zip(margins, margins)))
    return x, (kernel, stride, margins, dilation)


def refuse_options(**options: object) -> None:
    """Raise if any of these options of PyTorch's is turned on."""
    for name, value in options.items():
        if value:
            raise ValueError(f"{name}={value!r} is not in minigrad. Leave it out.")


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor:
    """Keep the largest element of each patch. The first of equals gets the gradient."""
    refuse_options(ceil_mode=ceil_mode, return_indices=return_indices)
    x, window = _pool_window("max_pool2d", input, kernel_size, stride, padding, dilation)
    result: Tensor = apply(windows.max_pool, x, window=window)
    _, _, margins, gaps = window
    if any(margins) and max(gaps) > 1:  # a patch may then hold nothing but padding
        has_pixel = windows.max_pool(np.ones(x.shape[-2:]), window=window) > 0
        return result.where(has_pixel, called("maxima (no grad)", result.detach()))
    return result


def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Average each patch."""
    refuse_options(ceil_mode=ceil_mode)
    x, window = _pool_window("avg_pool2d", input, kernel_size, stride, padding)
    divisor: Any = divisor_override or math.prod(window[0])
    if not count_include_pad and not divisor_override:  # Count the pixels in each window.
        ones = np.ones(x.shape[-2:], np.float32)
        divisor = windows.average_pool(ones, window=window, divisor=1)
    return apply(windows.average_pool, x, window=window, divisor=divisor)


@one_box("average pooling")
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average over patches that are sized to give `output_size`. None keeps a length."""
    x = _images("adaptive_avg_pool2d", input, 2)
    if isinstance(output_size, Sequence) and len(output_size) == 2:
        output_size = [old if new is None else new for new, old in zip(output_size, x.shape[-2:])]
    size = sizes_of("output_size", output_size, 2)
    if size == (1, 1):
        return x.mean((-2, -1), keepdim=True)
    for dim, length in zip((-2, -1), size):
        x = _averaged(x, x.ndim + dim, length)
    return x


def _averaged(x: Tensor, dim: int, new: int) -> Tensor:
    """Cut a dimension into `new` equal stretches, and average the elements that overlap each."""
    old = x.shape[dim]
    before = x.shape[:dim]
    after = x.shape[dim + 1 :]
    if old % new == 0:
        return x.reshape(*before, new, old // new, *after).mean(dim + 1)
    starts = np.arange(new) * old // new
    stops = (np.arange(1, new + 1) * old + new - 1) // new  # rounded up
    # Take as many elements from each start as the longest stretch has, and mask those too many.
    places = starts[:, None] + np.arange((stops - starts).max())
    inside = (places < stops[:, None]).reshape(*places.shape, *[1] * len(after))
    patches = _picked(x, dim, np.minimum(places, old - 1))
    counts = called("count in each patch", tensor(inside.sum(1)))
    return patches.where(inside, 0).sum(dim + 1) / counts
