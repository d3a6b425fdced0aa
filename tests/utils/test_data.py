import collections
import itertools

import numpy as np
import pytest

import minigrad as mg
from minigrad.utils.data import DataLoader, Dataset, Subset, TensorDataset, random_split


def test_shuffling_keeps_pairs_together_and_changes_each_epoch():
    loader = DataLoader(TensorDataset(mg.arange(10), -np.arange(10)), 4, shuffle=True)
    first, second = ([(x.tolist(), y.tolist()) for x, y in loader] for _ in range(2))
    assert [len(x) for x, _ in first] == [4, 4, 2] and len(loader) == 3
    assert sorted(i for x, _ in first for i in x) == list(range(10))
    assert all(y == [-i for i in x] for x, y in first) and first != second
    assert len(list(DataLoader(loader.dataset, 4, drop_last=True))) == 2


def test_a_dataset_of_ones_own():
    class Squares(Dataset):
        def __len__(self):
            return 3

        def __getitem__(self, i):
            return {"x": mg.full((2,), i), "y": (i * i, str(i))}

    (batch,) = DataLoader(Squares(), 3)
    assert batch["x"].tolist() == [[0, 0], [1, 1], [2, 2]]
    assert (batch["y"][0].tolist(), batch["y"][1]) == ([0, 1, 4], ("0", "1", "2"))


@pytest.mark.parametrize("lengths", [[8, 3], [0.7, 0.3]])
def test_random_split_uses_each_sample_once(lengths):
    parts = random_split(TensorDataset(mg.arange(11)), lengths, mg.Generator().manual_seed(1))
    found = [[x.item() for (x,) in DataLoader(part)] for part in parts]
    assert list(map(len, found)) == [8, 3] and sorted(found[0] + found[1]) == list(range(11))


def test_bad_input():
    with pytest.raises(ValueError, match=r"\[2, 3\] rows"):
        TensorDataset(mg.ones(2), mg.ones(3))
    with pytest.raises(ValueError, match="add up to 4"):
        random_split(TensorDataset(mg.ones(4)), [2, 1])


def test_subsets_can_be_joined_and_never_read_a_mask_as_numbers():
    data = TensorDataset(mg.arange(6))
    first, second = random_split(data, [3, 3])
    ((joined,),) = DataLoader(Subset(data, first.indices + second.indices), 6)
    assert sorted(joined.tolist()) == list(range(6))
    assert Subset(data, [5, 3, 1])[mg.tensor([True, False, True])][0].tolist() == [5, 1]
    with pytest.raises(TypeError, match="For a mask"):
        Subset(data, mg.arange(6) > 2)
    with pytest.raises(ValueError, match="add up to 6"):
        random_split(data, [4.5, 2.5])


def test_named_samples_keep_their_names():
    Sample = collections.namedtuple("Sample", "x y")
    (batch,) = DataLoader([Sample(1, 2), Sample(3, 4)], 2)
    assert batch.y.tolist() == [2, 4]


def order(sampler, **options):
    loader = mg.utils.data.DataLoader(list(range(6)), 4, sampler=sampler, **options)
    batches = [batch.tolist() for batch in loader]
    assert len(batches) == len(loader)
    return [i for batch in batches for i in batch]


def test_samplers():
    data = mg.utils.data
    assert order(data.SequentialSampler(range(6)), drop_last=True) == [0, 1, 2, 3]
    assert order([5, 5, 0]) == [5, 5, 0]
    twice = order(data.RandomSampler(range(6), num_samples=12))
    assert sorted(twice[:6]) == sorted(twice[6:]) == list(range(6)) and twice[:6] != twice[6:]
    assert set(order(data.RandomSampler(range(6), True, 200))) == set(range(6))
    assert sorted(order(data.SubsetRandomSampler(mg.tensor([4, 1, 2])))) == [1, 2, 4]
    drawn = order(data.WeightedRandomSampler([0, 1, 0, 3, 0, 0], 4000))
    assert set(drawn) == {1, 3} and drawn.count(3) == pytest.approx(3000, rel=0.04)
    with pytest.raises(ValueError, match="Leave out shuffle"):
        order([0], shuffle=True)


@pytest.mark.parametrize(
    "sampler",
    [
        mg.utils.data.RandomSampler(range(3), True, 10**15),
        mg.utils.data.RandomSampler(range(3), False, 10**15),
        mg.utils.data.WeightedRandomSampler([1, 2, 3], 10**15),
        itertools.cycle([0, 1]),
    ],
)
def test_an_endless_sampler_gives_its_first_batch_at_once(sampler):
    assert len(next(iter(DataLoader([5, 6, 7], 4, sampler=sampler)))) == 4


def test_a_pytorch_dataset_feeds_the_loader(torch):
    ((x, y),) = DataLoader([(torch.ones(1, 2, 2), 3)] * 2, 2)
    assert (x.shape, x.dtype, y.tolist()) == ((2, 1, 2, 2), mg.float32, [3, 3])
