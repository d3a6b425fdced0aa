"""Cutting a dataset into batches."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.checks.errors import ShapeError
from minigrad.checks.place import warn
from minigrad.tensors import Tensor, random, unwrap
from minigrad.tensors.creation import tensor
from minigrad.tensors.namespace import stack
from minigrad.utils.data.dataset import Dataset, Subset, TensorDataset
from minigrad.utils.data.sampler import WeightedRandomSampler


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples into tensors, keeping any tuples and dicts that they are made of."""
    first = batch[0]
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, str):
        return batch
    try:
        if not isinstance(first, tuple | list):
            return stack(batch) if isinstance(first, Tensor) else tensor(np.array(batch))
        columns = list(zip(*batch, strict=True))
    except ValueError:
        sizes = {len(x) if isinstance(x, tuple | list) else np.shape(unwrap(x)) for x in batch}
        raise ShapeError(
            f"The samples in a batch differ in size: {sorted(sizes, key=str)[:4]}. Make them "
            "equal, or give the DataLoader a collate_fn, which may use pad_sequence."
        ) from None
    rebuild = getattr(first, "_make", list)  # A named tuple keeps its type.
    return rebuild(map(default_collate, columns))


class DataLoader:
    """Go through a dataset in batches. Loading happens in this process, whatever `num_workers`.

    >>> data = minigrad.utils.data.TensorDataset(minigrad.arange(5))
    >>> [batch.tolist() for (batch,) in minigrad.utils.data.DataLoader(data, batch_size=2)]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Dataset | Sequence[Any],
        batch_size: int = 1,
        shuffle: bool | None = False,
        sampler: Iterable[int] | None = None,
        *,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        generator: random.Generator | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        worker_init_fn: Callable[[int], Any] | None = None,
    ) -> None:
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number, at least 1, not {batch_size}.")
        if shuffle and sampler is not None:
            raise ValueError("A sampler sets the order itself. Leave out shuffle=True.")
        if isinstance(sampler, WeightedRandomSampler):
            _check_weights(len(sampler.weights), len(dataset))
        self.sampler: Any = sampler
        self.dataset = dataset
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.collate_fn = collate_fn
        self.generator = generator

    def __len__(self) -> int:
        whole, rest = divmod(samples_per_epoch(self), self.batch_size)
        return whole + 1 if rest and not self.drop_last else whole

    def _index_batches(self) -> Iterator[Any]:
        """Yield arrays of sample numbers. A sampler is read only as far as is needed."""
        size = int(self.batch_size)
        if self.sampler is None and self.shuffle:
            order = random.source(self.generator).permutation(len(self.dataset))
            yield from (order[start : start + size] for start in range(0, len(order), size))
            return
        numbers = iter(range(len(self.dataset)) if self.sampler is None else self.sampler)
        while batch := list(map(operator.index, itertools.islice(numbers, size))):
            yield np.array(batch, np.intp)

    def __iter__(self) -> Iterator[Any]:
        in_one_go = self.collate_fn is None and _takes_index_arrays(self.dataset)
        collate = self.collate_fn or default_collate
        count = 0
        is_empty = True
        for indices in self._index_batches():
            count = len(indices)
            if self.drop_last and count < self.batch_size:
                continue
            is_empty = False
            if in_one_go:
                yield list(self.dataset[indices])
            else:
                yield collate([self.dataset[i] for i in indices.tolist()])
        if is_empty:
            fix = "Lower batch_size, or leave drop_last off" if count else "Check its dataset"
            warn(f"This DataLoader gives no batch, from {count} samples. {fix}.")


def _check_weights(weights: int, samples: int) -> None:
    counts = f"The sampler has {weights} weights for {samples} samples"
    if weights > samples:
        raise ValueError(f"{counts}. Give it one weight for each sample.")
    if weights < samples:
        warn(
            f"{counts}, so it never draws the others. Give one weight for each sample. From "
            "weights for the classes, that is class_weights[labels]."
        )


def samples_per_epoch(loader: DataLoader) -> int:
    """Count the samples that a loader draws, before `drop_last` leaves any out."""
    return len(loader.dataset if loader.sampler is None else loader.sampler)


def _takes_index_arrays(dataset: Any) -> bool:
    """Tell whether a dataset can give a whole batch at once.

    A subclass of ours may not, because its `__getitem__` may be written for one sample.
    """
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return type(dataset) is TensorDataset
