"""Layers that slide a window: convolutions, and pooling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.functional.images import Size, output_padding_of, refuse_options, sizes_of
from minigrad.nn.module import Module
from minigrad.tensors import Parameter, Tensor
from minigrad.tensors.creation import empty


class _Conv(Module):
    _mg_axes: int
    _mg_function: Callable[..., Tensor]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros":
            refuse_options(padding_mode=padding_mode)
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide both {in_channels} and {out_channels}.")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.groups = groups
        self.kernel_size = sizes_of("kernel_size", kernel_size, self._mg_axes)
        self.stride = sizes_of("stride", stride, self._mg_axes)
        self.dilation = sizes_of("dilation", dilation, self._mg_axes)
        is_named = padding in ("same", "valid")
        self.padding = padding if is_named else sizes_of("padding", padding, self._mg_axes, 0)
        shape = *self._mg_channels_of_weight(), *self.kernel_size
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.bias: Any = Parameter(empty(out_channels, dtype=dtype)) if bias else None
        self.reset_parameters()

    def _mg_channels_of_weight(self) -> tuple[int, int]:
        return self.out_channels, self.in_channels // self.groups

    def reset_parameters(self) -> None:
        """Draw new values evenly from ±1/√n, where n inputs go into each output."""
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]) or 1)
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.groups
        return type(self)._mg_function(input, self.weight, self.bias, *settings)

    def extra_repr(self) -> str:
        usual = {"padding": (0,) * self._mg_axes, "dilation": (1,) * self._mg_axes, "groups": 1}
        text = f"{self.in_channels}, {self.out_channels}"
        text += f", kernel_size={self.kernel_size}, stride={self.stride}"
        for name, default in usual.items():
            if getattr(self, name) != default:
                text += f", {name}={getattr(self, name)}"
        if self.bias is None:
            text += ", bias=False"
        return text


class Conv1d(_Conv):
    """Trained kernels that slide along (batch, channels, length)."""

    _mg_axes = 1
    _mg_function = F.conv1d


class Conv2d(_Conv):
    """Trained kernels that slide over (batch, channels, height, width).

    >>> minigrad.nn.Conv2d(1, 8, kernel_size=3)(minigrad.rand(4, 1, 28, 28)).shape
    (4, 8, 26, 26)
    """

    _mg_axes = 2
    _mg_function = F.conv2d


class ConvTranspose2d(_Conv):
    """A Conv2d run backwards, which makes an image larger. Each pixel adds a patch to the output.

    >>> minigrad.nn.ConvTranspose2d(8, 1, 4, stride=2, padding=1)(minigrad.rand(8, 14, 14)).shape
    (1, 28, 28)
    """

    _mg_axes = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            sizes_of("padding", padding, 2, 0),  # "same" and "valid" have no meaning here
            dilation,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )
        self.output_padding = output_padding_of(output_padding, self.stride, self.dilation)

    def _mg_channels_of_weight(self) -> tuple[int, int]:
        return self.in_channels, self.out_channels // self.groups

    def forward(self, input: Tensor) -> Tensor:
        settings: Any = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return F.conv_transpose2d(input, self.weight, self.bias, *settings)


class _Pool(Module):
    def __init__(self, kernel_size: Size, stride: Size | None, padding: Size) -> None:
        self.kernel_size = kernel_size
        self.stride = stride or kernel_size
        self.padding = padding

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class MaxPool2d(_Pool):
    """Keep the largest element of each patch."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        refuse_options(return_indices=return_indices, ceil_mode=ceil_mode)
        super().__init__(kernel_size, stride, padding)
        self.dilation = dilation

    def forward(self, input: Tensor) -> Tensor:
        return F.max_pool2d(input, self.kernel_size, self.stride, self.padding, self.dilation)


class AvgPool2d(_Pool):
    """Average each patch."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        refuse_options(ceil_mode=ceil_mode)
        super().__init__(kernel_size, stride, padding)
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            count_include_pad=self.count_include_pad,
            divisor_override=self.divisor_override,
        )


class AdaptiveAvgPool2d(Module):
    """Average down to `output_size`, whatever the size of the input."""

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"
