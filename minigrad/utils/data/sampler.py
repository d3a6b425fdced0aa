"""The orders in which a DataLoader can go through a dataset."""

import itertools
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from minigrad.tensors import random
from minigrad.tensors.creation import multinomial, tensor
from minigrad.tensors.random import Generator

CHUNK = 1024  # numbers to draw at a time


class Sampler:
    """Sample numbers, in some order. Subclass it with `__iter__` and `__len__`."""

    def __iter__(self) -> Iterator[int]:
        raise NotImplementedError(f"{type(self).__name__} needs an __iter__ method.")


class SequentialSampler(Sampler):
    """Every sample, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class RandomSampler(Sampler):
    """Every sample, shuffled anew each time. Or `num_samples`, with or without `replacement`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._count = num_samples
        self.generator = generator
        if not len(data_source) or (num_samples is not None and num_samples < 1):
            raise ValueError("RandomSampler needs some data, and num_samples of at least 1.")

    def __len__(self) -> int:
        return self._count or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        total = len(self.data_source)
        if self.replacement:
            return _drawn(lambda source: source.integers(total, size=CHUNK), self)
        return _drawn(lambda source: source.permutation(total), self)


class SubsetRandomSampler(Sampler):
    """The given sample numbers, shuffled anew each time."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return map(int, random.source(self.generator).permutation(np.asarray(self.indices)))


class WeightedRandomSampler(Sampler):
    """`num_samples` samples, each drawn in proportion to its weight."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = tensor(weights, np.float64)
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator
        if self.weights.ndim != 1 or num_samples < 1:
            raise ValueError("Give one weight for each sample, and num_samples of at least 1.")
        if not (self.weights.isfinite().all() and (self.weights >= 0).all() and self.weights.any()):
            raise ValueError("A sampler's weights must be finite, at least 0 and not all 0.")
        if not replacement and num_samples > (self.weights > 0).sum():
            raise ValueError("Too few weights are above 0. Lower num_samples, or use replacement.")

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        if not self.replacement:
            drawn = multinomial(self.weights, len(self), generator=self.generator)
            return map(int, drawn.tolist())
        # Lay the weights end to end, and see in whose stretch a random point falls.
        ends = (self.weights / self.weights.max()).cumsum(0).numpy()
        return _drawn(lambda rng: ends.searchsorted(rng.random(CHUNK) * ends[-1], "right"), self)


def _drawn(draw: Callable[[Any], Any], sampler: Any) -> Iterator[int]:
    """Draw a sampler's numbers as they are needed, so that it may be all but endless.

    They come from a stream of their own, so they do not depend on what else is drawn meanwhile.
    """
    source = np.random.default_rng(random.source(sampler.generator).integers(2**63))
    chunks = (draw(source).tolist() for _ in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(chunks), len(sampler))
