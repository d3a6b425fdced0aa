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
from minigrad.tensors.creation import as_tensor


class _Lazy(Module):
    """Starts as an ordinary layer for inputs of size 0, and becomes one of the right size."""

    _size_name: str  # The ordinary layer's first argument, which is left out.
    _size_dim: int  # The dimension of the input that gives it.

    def __init__(self, *settings: Any, **named: Any) -> None:
        super().__init__(0, *settings, **named)  # type: ignore[call-arg]
        self._settings = (settings, named)
        self._built_at = tick()
        self._dtypes = [parameter.dtype for parameter in self.parameters()]

    def _sized(self, size: int) -> Module:
        settings, named = self._settings
        kinds = type(self).__mro__
        ordinary: Any = kinds[kinds.index(_Lazy) + 1]
        return ordinary(size, *settings, **named)  # type: ignore[no-any-return]

    def _become(self, layer: Module) -> None:
        """Take over a layer's values. The tensors stay the same, so an optimizer may hold them."""
        for name, own in self._state().items():
            own.data = getattr(layer, name).to(own.dtype)
        setattr(self, self._size_name, getattr(layer, self._size_name))
        self.__class__ = type(layer)  # type: ignore[assignment]

    def forward(self, input: Tensor) -> Any:
        for parameter, dtype in zip(self.parameters(), self._dtypes):
            # Converting the dtype counts as a write too, but it loses nothing.
            if written_since(unwrap(parameter), self._built_at) and parameter.dtype == dtype:
                kind = type(self).__name__
                place.warn(f"A {kind} has no weights until its first call. Run it once first.")
        shape = as_tensor(input).shape
        if not -len(shape) <= self._size_dim < len(shape):
            raise wrong_input(type(self).__name__, "more dimensions", shape)
        self._become(self._sized(shape[self._size_dim]))
        return self.forward(input)

    def _sized_for(self, saved: Mapping[str, Any], prefix: str) -> Module | None:
        for name, own in self._state().items():
            shape = getattr(saved.get(prefix + name), "shape", ())
            if 0 in own.shape and len(shape) == own.ndim and 0 not in shape:
                return self._sized(shape[own.shape.index(0)] * getattr(self, "groups", 1))
        return None


class LazyLinear(_Lazy, Linear):
    """`LazyLinear(out_features, ...)` is a Linear that finds its own `in_features`."""

    _size_name = "in_features"
    _size_dim = -1


class LazyConv2d(_Lazy, Conv2d):
    """`LazyConv2d(out_channels, kernel_size, ...)` is a Conv2d that finds its own `in_channels`."""

    _size_name = "in_channels"
    _size_dim = -3


class LazyBatchNorm1d(_Lazy, BatchNorm1d):
    """A BatchNorm1d that finds its own `num_features`."""

    _size_name = "num_features"
    _size_dim = 1


class LazyBatchNorm2d(_Lazy, BatchNorm2d):
    """A BatchNorm2d that finds its own `num_features`."""

    _size_name = "num_features"
    _size_dim = 1
