"""Batches of sequences that differ in length."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from minigrad.checks import calls
from minigrad.checks.errors import ShapeError
from minigrad.tensors import Tensor, called, unwrap
from minigrad.tensors.creation import as_tensor, full, tensor
from minigrad.tensors.namespace import cat, stack

__all__ = ["PackedSequence", "pack_padded_sequence", "pad_packed_sequence", "pad_sequence"]


class PackedSequence(NamedTuple):
    """Sequences with no padding. `data` holds every first step, then every second, and so on.

    Within a step the longest sequence comes first, and `batch_sizes` counts those that reach it.
    `sorted_indices` gives each one's place in the batch, and `unsorted_indices` undoes that.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> "PackedSequence":
        """Call `to` on the data."""
        return self._replace(data=self.data.to(*args, **kwargs))


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0
) -> Tensor:
    """Stack sequences, each filled up at its end to the length of the longest."""
    listed = [as_tensor(x) for x in sequences]
    # An empty one is left out here, because it may have the default dtype and not the others'.
    real = [x for x in listed if len(x)] or listed
    steps = {x.shape[1:] for x in real}
    if len(steps) != 1:
        raise ShapeError(f"pad_sequence needs sequences with one shape of step, not {list(steps)}.")
    length = max(map(len, listed))
    dtype = cat([x.detach()[:1] for x in real]).dtype  # cat finds one that suits them all
    padding = _padding((length, *steps.pop()), padding_value, dtype)
    padded = [cat([x.to(dtype), called("padding", padding[len(x) :])]) for x in listed]
    return stack(padded, 0 if batch_first else 1)


def _padding(shape: tuple[int, ...], value: float, dtype: Any) -> Tensor:
    padding = full(shape, value, dtype=dtype)
    if dtype.kind != "f" and not (padding == value).all():
        raise ValueError(f"Sequences of {dtype} cannot hold padding_value={value}. Use .float().")
    return padding


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Take the padding out of a batch. The lengths may come in any order."""
    if not isinstance(input, Tensor) or input.ndim < 2:
        raise TypeError("pack_padded_sequence takes a padded batch, as pad_sequence(list) gives.")
    x = input.transpose(0, 1) if batch_first else input
    counts = unwrap(as_tensor(lengths).long())
    if counts.shape != x.shape[1:2] or counts.min() < 1 or counts.max() > len(x):
        raise ValueError(
            f"With batch_first={batch_first}, shape {input.shape} holds {x.shape[1]} sequences of "
            f"{len(x)} steps. Each needs a length from 1 to {len(x)}, but got {counts.tolist()}."
        )
    order = np.argsort(-counts, stable=True)  # longest first
    reaches = np.arange(counts.max())[:, None] < counts[order]  # by step, and then by sequence
    steps, ranks = np.nonzero(reaches)
    data = x[steps, order[ranks]]
    batch_sizes = tensor(np.bincount(steps), np.int64)
    if enforce_sorted and (order == np.arange(len(order))).all():
        return PackedSequence(data, batch_sizes)
    unsorted = order.argsort()
    return PackedSequence(data, batch_sizes, tensor(order, np.int64), tensor(unsorted, np.int64))


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the padded batch and the lengths."""
    if not isinstance(sequence, PackedSequence):
        raise TypeError(f"Expected a PackedSequence, but got a {type(sequence).__name__}.")
    data = sequence.data
    sizes = unwrap(sequence.batch_sizes)
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"total_length must be at least {len(sizes)}, the longest sequence's.")
    # For each step of each sequence, its row of `data`, or else a last row that holds the padding.
    rows = np.full((total_length or len(sizes), sizes[0]), len(data))
    reaches = np.arange(sizes[0]) < sizes[:, None]
    rows[: len(sizes)][reaches] = np.arange(len(data))
    if sequence.unsorted_indices is not None:
        rows = rows[:, unwrap(sequence.unsorted_indices)]
    padded = cat([data, _padding((1, *data.shape[1:]), padding_value, data.dtype)])
    lengths = tensor((rows < len(data)).sum(0), np.int64)
    return padded[rows.T if batch_first else rows], lengths


calls.public_functions(globals(), __all__)
