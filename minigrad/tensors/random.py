"""The source of all randomness in the library."""

from __future__ import annotations

import functools
import operator
from contextvars import Context, ContextVar
from typing import Any, Self

import numpy as np

from minigrad.core.engine import Array
from minigrad.ops.op import unwrap
from minigrad.tensors import dtypes
from minigrad.tensors.graph.tape import Called, note, spoil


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
    spoil("manual_seed is called")
    return (private_generator.get() or _default_generator()).manual_seed(seed)


def source(generator: Generator | None = None) -> np.random.Generator:
    """Return the NumPy generator to draw from, in a way that a replay cannot repeat."""
    spoil("random numbers are drawn off the tape")
    return (generator or private_generator.get() or _default_generator()).stream


def draw(generator: Generator | None, method: str, *args: Any) -> Array:
    """Call a method of NumPy's generator. A replayed step draws again, from the default one."""
    arrays = tuple(map(unwrap, args))
    if generator is not None:
        return np.asarray(getattr(source(generator), method)(*arrays))
    values = _draw(method, *arrays)
    note(Called(_draw, (method, *arrays), values, is_random=True))
    return values


def _draw(method: str, *args: Any) -> Array:
    stream = (private_generator.get() or _default_generator()).stream
    return np.asarray(getattr(stream, method)(*args))
