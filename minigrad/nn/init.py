"""Ways to fill a parameter with starting values. Each works in place and returns the tensor."""

import math

from minigrad.checks import calls
from minigrad.tensors import Tensor
from minigrad.tensors.random import Generator


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    tensor.detach().fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with random numbers spread evenly from a to b."""
    tensor.detach().uniform_(a, b, generator=generator)
    return tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with normally distributed random numbers."""
    tensor.detach().normal_(mean, std, generator=generator)
    return tensor


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor that makes up for how much an activation shrinks its input."""
    slope = 0.01 if param is None else param
    gains = {"linear": 1, "sigmoid": 1, "tanh": 5 / 3, "relu": math.sqrt(2)}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {list(gains)}, not {nonlinearity!r}.")
    return gains[nonlinearity]


def _std(tensor: Tensor, gain: float, mode: str) -> float:
    if tensor.ndim < 2:
        raise ValueError(
            f"This scheme is for weight matrices, not shape {tensor.shape}. Try zeros_."
        )
    kernel_size = math.prod(tensor.shape[2:])  # 1 for a matrix
    fan_out = tensor.shape[0] * kernel_size
    fan_in = tensor.shape[1] * kernel_size
    fans = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}
    if mode not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}.")
    return gain / math.sqrt(fans[mode] or 1)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill evenly, with variance gain² · 2 / (fan_in + fan_out). Suits tanh and sigmoid."""
    bound = math.sqrt(3) * _std(tensor, gain, "fan_avg")
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill normally, with variance gain² · 2 / (fan_in + fan_out)."""
    return normal_(tensor, 0, _std(tensor, gain, "fan_avg"), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill evenly, with variance gain² / fan. Suits ReLU; `a` is a leaky one's slope."""
    bound = math.sqrt(3) * _std(tensor, calculate_gain(nonlinearity, a), mode)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill normally, with variance gain² / fan."""
    return normal_(tensor, 0, _std(tensor, calculate_gain(nonlinearity, a), mode), generator)


__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]
calls.public_functions(globals(), __all__)
