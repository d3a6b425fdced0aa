"""Layers with parameters."""

import math
from collections.abc import Sequence
from typing import Any

from minigrad.checks import modes
from minigrad.checks.errors import wrong_input
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.module import Module
from minigrad.tensors import Parameter, Tensor
from minigrad.tensors.arguments import shape_of
from minigrad.tensors.creation import as_tensor, empty, ones, randn, tensor, zeros
from minigrad.tensors.graph.grad_mode import is_grad_enabled


class Linear(Module):
    """y = x @ weight.T + bias, with weight of shape (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.in_features = in_features
        self.out_features = out_features
        self.weight = Parameter(empty(out_features, in_features, device=device, dtype=dtype))
        self.bias: Any = Parameter(empty(out_features, dtype=dtype)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new values evenly from ±1/√in_features, so that outputs start at about unit size."""
        bound = 1 / math.sqrt(self.in_features) if self.in_features else 0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class Embedding(Module):
    """A table with one trainable vector for each integer from 0 to num_embeddings - 1."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = padding_idx
        self.weight = Parameter(empty(num_embeddings, embedding_dim, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new values from the standard normal distribution, with zeros for padding."""
        self.weight.data.copy_(randn(self.weight.shape, dtype=self.weight.dtype))
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"


class _Norm(Module):
    def reset_parameters(self) -> None:
        """Scale by 1 and shift by 0 again, and forget any running statistics."""
        starts = dict(weight=1, bias=0, running_mean=0, running_var=1, num_batches_tracked=0)
        for name, start in starts.items():
            values = getattr(self, name, None)
            if values is not None:
                init.constant_(values, start)


class LayerNorm(_Norm):
    """Give each sample's last dimensions mean 0 and variance 1, then scale and shift them."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = shape_of([normalized_shape])
        self.eps = eps
        scale = ones(self.normalized_shape, device=device, dtype=dtype)
        self.weight: Any = Parameter(scale) if elementwise_affine else None
        self.bias: Any = Parameter(scale * 0) if elementwise_affine and bias else None

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"


class BatchNorm(_Norm):
    """What BatchNorm1d and BatchNorm2d share."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.track_running_stats = track_running_stats
        one = ones(num_features, device=device, dtype=dtype)
        zero = zeros(num_features, dtype=dtype)
        self.weight: Any = Parameter(one) if affine else None
        self.bias: Any = Parameter(zero) if affine else None
        statistics = {"running_mean": zero, "running_var": one, "num_batches_tracked": tensor(0)}
        for name, start in statistics.items():
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, input: Tensor) -> Tensor:
        modes.note_run(self, is_grad_enabled())
        seen = self.num_batches_tracked
        momentum = self.momentum
        if momentum is None:  # Then every batch so far weighs the same.
            momentum = 1 / (int(seen or 0) + 1)
        use_batch = self.training or seen is None
        # Turning track_running_stats off later keeps the statistics, and stops their updates.
        is_frozen = self.training and not self.track_running_stats
        mean = None if is_frozen else self.running_mean
        var = None if is_frozen else self.running_var
        output = F.batch_norm(
            input, mean, var, self.weight, self.bias, use_batch, momentum, self.eps
        )
        if self.training and seen is not None and not is_frozen:
            seen.add_(1)
        return output

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class BatchNorm1d(BatchNorm):
    """Give each feature mean 0 and variance 1 across the batch, then scale and shift it.

    After `eval()` it uses the running averages that it kept while training.
    """


class BatchNorm2d(BatchNorm):
    """The same for each channel of (batch, channels, height, width), across all its pixels."""

    def forward(self, input: Tensor) -> Tensor:
        input = as_tensor(input)
        if input.ndim != 4 or input.shape[1] != self.num_features:
            expected = f"shape (batch, {self.num_features}, height, width)"
            raise wrong_input("BatchNorm2d", expected, input.shape)
        return super().forward(input)
