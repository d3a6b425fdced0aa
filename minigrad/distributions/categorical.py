"""One choice among several outcomes."""

from collections.abc import Sequence

import numpy as np

from minigrad.tensors import Operand, Tensor, random, unwrap
from minigrad.tensors.creation import as_tensor, tensor


class Categorical:
    """Picks an index along the last dimension, by `probs` or else by the softmax of `logits`.

    >>> minigrad.distributions.Categorical(minigrad.tensor([0.5, 0.5])).entropy()
    tensor(0.6931)
    """

    def __init__(self, probs: Operand | None = None, logits: Operand | None = None) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Give either probs or logits, and not both.")
        given = as_tensor(logits if probs is None else probs)
        if probs is None:
            self.probs = given.softmax(-1)
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            eps = float(np.finfo(self.probs.dtype).eps)  # As in PyTorch, this keeps the log finite.
            self.logits = self.probs.clamp(eps, 1 - eps).log()
        is_negative = probs is not None and (given < 0).any()
        if not given.ndim or is_negative or self.probs.isnan().any():
            raise ValueError(
                "Each row needs probs that are at least 0 and not all 0, or logits, with no NaN. "
                "Pass a model's raw scores as logits=."
            )

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw indices, in the shape (*sample_shape, *batch)."""
        # Lay the probabilities end to end, and count the ends that a random point lies beyond.
        ends = unwrap(self.probs).cumsum(-1, np.float64)
        draws = random.source().random((*sample_shape, *ends.shape[:-1], 1))
        points = draws * ends[..., -1:]  # After rounding, the last end may not be exactly 1.
        return tensor((points >= ends[..., :-1]).sum(-1), np.int64)

    def log_prob(self, value: Operand) -> Tensor:
        """Return the logarithm of each index's probability."""
        chosen = unwrap(as_tensor(value))
        count = self.logits.shape[-1]
        if ((chosen < 0) | (chosen >= count) | (chosen % 1 != 0)).any():
            raise ValueError(f"log_prob takes whole numbers from 0 to {count - 1}.")
        rows = np.indices(self.logits.shape[:-1], sparse=True)
        return self.logits[(*rows, chosen.astype(np.int64))].clone()

    def entropy(self) -> Tensor:
        """Return -Σ p·log p, which is largest when all outcomes are equally likely."""
        return -(self.probs * self.logits.masked_fill(self.logits.isinf(), 0)).sum(-1)
