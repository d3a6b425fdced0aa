"""Counts of the outcomes of several choices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core.engine import Array
from minigrad.distributions.categorical import Categorical
from minigrad.tensors import Operand, Tensor, random, unwrap
from minigrad.tensors.creation import as_tensor, tensor


def _log_factorial(counts: Array) -> Any:
    distinct, places = np.unique(counts, return_inverse=True)
    logs = np.array([math.lgamma(n + 1) for n in distinct])  # NumPy has no lgamma of its own.
    return logs[places.reshape(np.shape(counts))]


class Multinomial:
    """Counts how often each outcome comes up in `total_count` draws from a Categorical."""

    def __init__(
        self, total_count: int = 1, probs: Operand | None = None, logits: Operand | None = None
    ) -> None:
        one = Categorical(probs, logits)
        self.total_count = total_count
        self.probs = one.probs
        self.logits = one.logits

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw counts, in the shape (*sample_shape, *batch, outcomes)."""
        shares = unwrap(self.probs).astype(np.float64)
        shares /= shares.sum(-1, keepdims=True)  # NumPy refuses float32's rounding in the sum.
        size = *sample_shape, *shares.shape[:-1]
        return tensor(random.source().multinomial(self.total_count, shares, size), self.probs.dtype)

    def log_prob(self, value: Operand) -> Tensor:
        """Return the logarithm of the probability of these counts."""
        counts = unwrap(as_tensor(value))
        log_one_order = (counts * self.logits.masked_fill(counts == 0, 0)).sum(-1)
        log_orders = _log_factorial(counts.sum(-1)) - _log_factorial(counts).sum(-1)
        return log_one_order + log_orders  # type: ignore[no-any-return]
