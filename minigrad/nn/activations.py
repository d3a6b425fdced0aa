"""Layers with nothing to train. Each holds the settings for one function in `functional`."""

from minigrad.checks import modes, place
from minigrad.nn import functional as F
from minigrad.nn.functional.formulas import drop
from minigrad.nn.module import Module
from minigrad.tensors import Tensor
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.graph.grad_mode import is_grad_enabled


class ReLU(Module):
    """max(x, 0)."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.relu(input, self.inplace)


class LeakyReLU(Module):
    """x where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


class ELU(Module):
    """x where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = alpha
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"


class GELU(Module):
    """x times the normal distribution's CDF at x. `approximate="tanh"` estimates that."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class SiLU(Module):
    """x * sigmoid(x)."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.silu(input, self.inplace)


class Softplus(Module):
    """log(1 + exp(beta * x)) / beta: a smooth ReLU."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta = beta
        self.threshold = threshold

    def forward(self, input: Tensor) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return f"beta={self.beta}, threshold={self.threshold}"


class _NoSettings(Module):
    def __init__(self) -> None:
        pass


class Tanh(_NoSettings):
    """Squash each element into (-1, 1)."""

    def forward(self, input: Tensor) -> Tensor:
        return as_tensor(input).tanh()


class Sigmoid(_NoSettings):
    """Squash each element into (0, 1)."""

    def forward(self, input: Tensor) -> Tensor:
        return as_tensor(input).sigmoid()


class _AlongDim(Module):
    def __init__(self, dim: int | None = None) -> None:
        if dim is None:
            raise TypeError(f"{type(self).__name__} needs the dim of the classes, as in dim=-1.")
        self.dim = dim

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Softmax(_AlongDim):
    """Turn scores into probabilities along `dim`. Leave it out before CrossEntropyLoss."""

    def forward(self, input: Tensor) -> Tensor:
        return as_tensor(input).softmax(self.dim)


class LogSoftmax(_AlongDim):
    """Turn scores into log-probabilities along `dim`, as NLLLoss expects."""

    def forward(self, input: Tensor) -> Tensor:
        return as_tensor(input).log_softmax(self.dim)


class Dropout(Module):
    """While training, zero each element with probability `p` and scale up the rest."""

    # A Dropout that is made anew in each forward() is never reached by the model's eval().
    _mg_is_made_in_forward = False

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = p
        self.inplace = inplace
        self._mg_is_made_in_forward = bool(place.running.scope)

    def forward(self, input: Tensor) -> Tensor:
        if self.p:
            modes.note_run(self, is_grad_enabled())
            if self._mg_is_made_in_forward and self.training:
                modes.check_dropout(
                    "Make the Dropout in __init__, and only call it in forward().", is_layer=True
                )
        x = as_tensor(input)
        return drop(x, self.p, self.training, self.inplace, self._mg_shared_dims(x))

    def _mg_shared_dims(self, x: Tensor) -> int:
        return 0

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Dropout2d(Dropout):
    """While training, zero each whole channel of (batch, channels, ...) with probability `p`."""

    def _mg_shared_dims(self, x: Tensor) -> int:
        return max(x.ndim - 2, 0)


class Flatten(Module):
    """Merge every dimension after the batch's into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: Tensor) -> Tensor:
        return as_tensor(input).flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Identity(Module):
    """Return the input. It takes any arguments, so that it can replace any layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        return input
