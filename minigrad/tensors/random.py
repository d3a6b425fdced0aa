"""The source of all randomness in the library."""

from __future__ import annotations

import functools
import operator
from contextvars import Context, ContextVar
from typing import Self

import numpy as np

from minigrad.tensors import dtypes


class Generator:
    """A stream of random numbers of its own, for any `generator=` argument."""

    def __init__(self, device: object = "cpu") -> None:
        dtypes.device(device)
        self.stream = np.random.default_rng()

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from `seed`, and return this generator."""
        self.stream = np.random.default_rng(operator.index(seed) % 2**64)
        return self


@functools.cache
def _default_generator() -> Generator:
    return Generator()  # made on first use, because importing np.random takes a while


# Stands in for the default, so that the playground leaves the user's own random numbers alone.
private_generator: ContextVar[Generator | None] = ContextVar("private_generator", default=None)


def private_context(seed: int) -> Context:
    """Return a context to run code in, with random numbers of its own."""
    context = Context()
    context.run(private_generator.set, Generator().manual_seed(seed))
    return context


def manual_seed(seed: int) -> Generator:
    """Make initial weights, shuffling and dropout repeatable. The numbers differ from PyTorch's."""
    return (private_generator.get() or _default_generator()).manual_seed(seed)


def source(generator: Generator | None = None) -> np.random.Generator:
    """Return the NumPy generator to draw from."""
    return (generator or private_generator.get() or _default_generator()).stream
