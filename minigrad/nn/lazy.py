"""Layers that take their input's size from their first call, or from the state that they load."""

from collections.abc import Mapping
from typing import Any

from minigrad.checks import place
from minigrad.checks.errors import wrong_input
from minigrad.checks.stamps import written_since
from minigrad.core.engine import tick
from minigrad.nn.convolutions import Conv2d
from minigrad.nn.layers import BatchNorm1d, BatchNorm2d, Linear
from minigrad.nn.module import Module
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.creation import as_tensor, empty

_TENSORS = ("weight", "bias", "running_mean", "running_var")


class _Lazy(Module):
    """Starts as an ordinary layer for inputs of size 0, and grows to the right size."""

    _mg_size_name: str  # The ordinary layer's first argument, which is left out.
    _mg_size_dim: int  # The dimension of the input that gives it.

    def __init__(self, *settings: Any, **named: Any) -> None:
        super().__init__(0, *settings, **named)  # type: ignore[call-arg]
        self._mg_built_at = tick()
        self._mg_dtypes = {name: tensor.dtype for name, tensor in _tensors(self).items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A subclass's own forward may use the weights, and never come to the one below.
        if type(self).forward is not _Lazy.forward:
            _fit_input(self, next(iter((*args, *kwargs.values())), None))
        return super().__call__(*args, **kwargs)

    def forward(self, input: Tensor) -> Any:
        ordinary_forward = super().forward  # Get it now, because growing may change the class.
        _fit_input(self, as_tensor(input))
        return ordinary_forward(input)

    def _mg_size_in(self, saved: Mapping[str, Any], prefix: str) -> int:
        for name, own in _tensors(self).items():
            shape: tuple[int, ...] = getattr(saved.get(prefix + name), "shape", ())
            if 0 in own.shape and len(shape) == own.ndim and 0 not in shape:
                groups: int = getattr(self, "groups", 1)
                return shape[own.shape.index(0)] * groups
        return 0

    def _mg_shapes_for(self, size: int) -> dict[Tensor, tuple[int, ...]]:
        """Return each tensor's shape for inputs of this size. It fills in their lengths of 0."""
        groups = getattr(self, "groups", 1)
        if size % groups:
            raise ValueError(f"groups={groups} must divide the input's {size} channels.")
        return {
            tensor: tuple(length or size // groups for length in tensor.shape)
            for tensor in _tensors(self).values()
        }

    def _mg_grow(self, size: int) -> None:
        """Take this size. The tensors stay the same objects, since an optimizer may hold them."""
        for tensor, shape in self._mg_shapes_for(size).items():
            tensor.data = empty(shape, dtype=tensor.dtype)
        setattr(self, self._mg_size_name, size)
        self.reset_parameters()
        # Our own lazy layers now turn into the ordinary ones. A user's subclass stays what it is.
        if type(self).__module__ == __name__:
            self.__class__ = type(self).__bases__[1]


def _tensors(layer: _Lazy) -> dict[str, Tensor]:
    """Return the ordinary layer's tensors by name, without any that a subclass has added."""
    found = {name: getattr(layer, name, None) for name in _TENSORS}
    return {name: tensor for name, tensor in found.items() if tensor is not None}


def _fit_input(layer: _Lazy, input: Any) -> None:
    """Grow a layer to suit this input, unless it has its size already."""
    if getattr(layer, layer._mg_size_name) or not hasattr(input, "shape"):
        return
    kind = type(layer).__name__
    for name, tensor in _tensors(layer).items():
        # Converting the dtype counts as a write too, but it loses nothing.
        is_converted = tensor.dtype != layer._mg_dtypes.get(name)
        if written_since(unwrap(tensor), layer._mg_built_at) and not is_converted:
            place.warn(f"A {kind} has no weights until its first call. Run it once first.")
    shape = input.shape
    if not -len(shape) <= layer._mg_size_dim < len(shape):
        raise wrong_input(kind, "more dimensions", shape)
    layer._mg_grow(shape[layer._mg_size_dim])


class LazyLinear(_Lazy, Linear):
    """`LazyLinear(out_features, ...)` is a Linear that finds its own `in_features`."""

    _mg_size_name = "in_features"
    _mg_size_dim = -1


class LazyConv2d(_Lazy, Conv2d):
    """`LazyConv2d(out_channels, kernel_size, ...)` is a Conv2d that finds its own `in_channels`."""

    _mg_size_name = "in_channels"
    _mg_size_dim = -3


class LazyBatchNorm1d(_Lazy, BatchNorm1d):
    """A BatchNorm1d that finds its own `num_features`."""

    _mg_size_name = "num_features"
    _mg_size_dim = 1


class LazyBatchNorm2d(_Lazy, BatchNorm2d):
    """A BatchNorm2d that finds its own `num_features`."""

    _mg_size_name = "num_features"
    _mg_size_dim = 1
