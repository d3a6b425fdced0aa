"""The bell curve."""

import math
from collections.abc import Sequence

from minigrad.tensors import Operand, Tensor
from minigrad.tensors.creation import as_tensor, randn

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal:
    """Has a mean of `loc` and a standard deviation of `scale`, which broadcast together."""

    def __init__(self, loc: Operand, scale: Operand) -> None:
        # Their sum has the shape and the float dtype that both need. A Tensor, if either is one,
        # goes first, so that it decides the dtype.
        first, second = (loc, scale) if isinstance(loc, Tensor) else (scale, loc)
        like = (as_tensor(first).detach() + second).detach() * 1.0
        self.loc = as_tensor(loc, like.dtype).expand(like.shape)
        self.scale = as_tensor(scale, like.dtype).expand(like.shape)
        self.mean = self.loc
        self.stddev = self.scale
        if not (self.scale > 0).all() or self.loc.isnan().any():
            raise ValueError(
                "Normal needs a scale above 0, and no NaN. If a model gives the scale, pass it "
                "through exp or softplus."
            )

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw numbers whose gradient flows back to `loc` and `scale`."""
        return self.loc + self.scale * randn((*sample_shape, *self.loc.shape), dtype=self.loc.dtype)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw numbers with no gradient."""
        return self.rsample(sample_shape).detach()

    def log_prob(self, value: Operand) -> Tensor:
        """Return the logarithm of the density at `value`."""
        z = (self.loc - value) / self.scale
        return -(z**2) / 2 - self.scale.log() - _LOG_ROOT_TWO_PI

    def entropy(self) -> Tensor:
        """Return the expected value of -log_prob."""
        return self.scale.log() + (0.5 + _LOG_ROOT_TWO_PI)
