"""Each layer takes PyTorch's weights, and gives its outputs and gradients."""

import warnings

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.trees import leaves, map_leaves
from tests.helpers import assert_close, numbers
from tests.ops.test_against_pytorch import value_and_gradients


def convolution(rng, pick, axes):
    def sizes(*choices):
        return pick(pick(*choices), tuple(pick(*choices) for _ in range(axes)))

    groups, padding = pick(1, 1, 2, 4), pick("same", "valid", sizes(0, 1, 3))
    stride = 1 if padding == "same" else sizes(1, 2, 3)
    options = 4, pick(4, 8), sizes(1, 2, 3), stride, padding, sizes(1, 2), groups, pick(True, False)
    return options, [(*pick((), (1,), (3,)), 4, *rng.integers(5, 9, axes))]


def transposed(rng, pick):
    stride, dilation = pick(1, 2, (3, 2)), pick(1, 2)
    extra = pick(0, 1, (1, 0)) if stride != 1 or dilation > 1 else 0
    options = 4, pick(2, 4), pick(2, (3, 2)), stride, pick(0, 1, (0, 2)), extra, pick(1, 2)
    return (*options, pick(True, False), dilation), [(*pick((), (1,), (3,)), 4, 4, 5)]


def cell(rng, pick, name):
    options = 2, 4, pick(True, False), *[pick("tanh", "relu")] * (name == "RNNCell")
    batch = pick((), (1,), (3,))
    state = [(*batch, 4)] * 2 if name == "LSTMCell" else (*batch, 4)
    return options, [(*batch, 2), *pick([], [state])]


def image(rng, pick):
    return [(*pick((), (2,)), 3, *rng.integers(5, 9, 2))]


def recurrence(rng, pick, name):
    layers, first, both, batch = (
        pick(1, 2, 3),
        pick(True, False),
        pick(True, False),
        pick((), (1,), (3,)),
    )
    nonlinearity = [pick("tanh", "relu")] * (name == "RNN")
    options = 2, 4, layers, *nonlinearity, pick(True, False), first, pick(0, 1) * (layers > 1), both
    steps, state = pick(1, 3, 20), (layers * (1 + both), *batch, 4)
    x = (*batch, steps, 2) if first else (steps, *batch, 2)
    return options, [x, *pick([], [[state, state] if name == "LSTM" else state])]


SWEEPS = {
    "Conv1d": lambda rng, pick: convolution(rng, pick, 1),
    "Conv2d": lambda rng, pick: convolution(rng, pick, 2),
    "ConvTranspose2d": transposed,
    **{n: lambda rng, pick, n=n: cell(rng, pick, n) for n in ("RNNCell", "LSTMCell", "GRUCell")},
    "MaxPool2d": lambda rng, pick: (
        (pick(2, 3, (3, 2)), pick(None, 1, (2, 3)), pick(0, 1), pick(1, 2)), image(rng, pick)
    ),
    "AvgPool2d": lambda rng, pick: (
        (pick(2, (3, 2)), pick(None, 1), pick(0, 1), False, pick(True, False), pick(None, None, 5)),
        image(rng, pick),
    ),
    "AdaptiveAvgPool2d": lambda rng, pick: ((pick(1, 3, (2, 11), (None, 4)),), image(rng, pick)),
    "BatchNorm2d": lambda rng, pick: (
        (3, 1e-3, pick(0.3, None), pick(True, False), pick(True, False)), [(pick(1, 2), 3, 4, 2)]
    ),
    **{n: lambda rng, pick, n=n: recurrence(rng, pick, n) for n in ("RNN", "LSTM", "GRU")},
}  # fmt: skip


@pytest.mark.parametrize("name", SWEEPS)
@pytest.mark.parametrize("seed", range(25))
def test_against_pytorch(torch, name, seed):
    rng = np.random.default_rng(seed)
    options, shapes = SWEEPS[name](rng, lambda *choices: choices[rng.integers(len(choices))])
    ours, theirs = (getattr(T.nn, name)(*options).double() for T in (mg, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: numbers(value) for key, value in theirs.state_dict().items()})

    def draw(shape):  # rounded, so that a pooling meets ties
        return (
            tuple(map(draw, shape)) if isinstance(shape, list) else rng.normal(size=shape).round()
        )

    arrays = list(map(draw, shapes))

    def results(T, layer):
        inputs = map_leaves(lambda array: T.tensor(array, requires_grad=True), arrays)
        outputs = leaves([layer(*inputs), layer.eval()(*inputs)])
        sum((out.sin() * T.arange(out.numel()).view(out.shape)).sum() for out in outputs).backward()
        gradients = [x.grad for x in (*leaves(inputs), *layer.parameters())]
        return [*outputs, *gradients, *layer.buffers()]

    with warnings.catch_warnings(action="ignore"):  # of a copy that "same" padding needs
        expected = results(torch, theirs)
    for pair in zip(results(mg, ours), expected, strict=True):
        assert_close(*pair, atol=1e-9)


@pytest.mark.parametrize(
    ("layer", "bound"),
    [(lambda: nn.Conv2d(8, 200, 5, groups=2), 1 / 10), (lambda: nn.LSTM(9, 64), 1 / 8)],
)
def test_weights_start_evenly_spread(layer, bound):
    for parameter in layer().parameters():
        assert 0.95 * bound < parameter.abs().max() <= bound
        assert parameter.std().item() == pytest.approx(bound / 3**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (nn.Conv2d(1, 2, 5), [(8, 1, 4, 9)], r"Conv2d.*\(5, 5\).*\(8, 1, 4, 9\).*smaller kernel"),
        (nn.MaxPool2d(2), [(8, 1, 1, 4)], r"MaxPool2d.*\(2, 2\).*\(8, 1, 1, 4\)"),
        (nn.Conv2d(3, 2, 1), [(8, 1, 4, 4)], r"\(2, 3, 1, 1\).*\(8, 1, 4, 4\).*in_channels=1"),
        (nn.Conv2d(1, 2, 1), [(8, 16)], r"\(batch, channels, height, width\)"),
        (nn.BatchNorm2d(3), [(8, 3)], r"BatchNorm2d expects shape \(batch, 3, height, width\)"),
        (nn.GRU(3, 4), [(5, 2, 1)], r"GRU expects shape \(steps, batch, 3\).*input_size"),
        (nn.GRU(3, 4, batch_first=True), [(2, 5, 3), (2, 1, 4)], r"GRU.*\(1, 2, 4\).*\(2, 1, 4\)"),
        (nn.LSTM(3, 4), [(5, 2, 3), (1, 2, 4)], "LSTM needs its state, h_0 and c_0"),
        (
            nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(10, 2)),
            [(8, 1, 5, 5)],
            "Layer '2'.*Set its in_features to 18",
        ),
        (lambda: nn.MaxPool2d(2, ceil_mode=True), [], "ceil_mode=True is not in minigrad"),
        (lambda: nn.Conv1d(1, 1, 1, padding_mode="reflect"), [], "'reflect' is not in minigrad"),
        (lambda: nn.Conv2d(3, 4, 1, groups=2), [], "must divide"),
        (lambda: nn.Conv2d(3, 4, 0), [], "kernel_size must be"),
        (
            lambda *x: mg.einsum("ij,jk", *x),
            [(2, 3), (4, 5)],
            r"\(4, 5\): 'j' stands for both 3 and 4",
        ),
        (lambda x: mg.einsum("ij,jk", x), [(2, 3)], "2 terms"),
        (lambda x: mg.einsum("i->i", x), [(2, 3)], "does not fit 2 dimensions"),
        (lambda x: mg.einsum("ij->ik", x), [(2, 3)], "only those from before"),
        (lambda x: mg.einsum("i1=>i", x), [(2, 3)], "one letter for each"),
    ],
)
def test_bad_input(layer, shapes, message):
    with pytest.raises(ValueError, match=message):
        layer(*map(mg.ones, shapes))


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_packed_sequences(torch, name):
    ours, theirs = (getattr(T.nn, name)(2, 3, 2, bidirectional=True).double() for T in (mg, torch))
    ours.load_state_dict({key: numbers(value) for key, value in theirs.state_dict().items()})
    arrays = [np.random.default_rng(n).normal(size=(n, 2)) for n in (2, 4, 1)]

    def results(T, layer):
        rnn = T.nn.utils.rnn
        padded = rnn.pad_sequence(list(map(T.tensor, arrays)), True, 9)
        packed = rnn.pack_padded_sequence(padded, [2, 4, 1], True, False)
        output, state = layer(packed, layer(packed)[1])
        found = leaves(
            [packed, output, padded, rnn.pad_packed_sequence(output, True, -1, 5), state]
        )
        sum((part**2).sum() for part in found).backward()
        return [*found, *(p.grad for p in layer.parameters())]

    for pair in zip(results(mg, ours), results(torch, theirs), strict=True):
        assert_close(*pair, atol=1e-12)


def test_integers_stay_integers():
    padded = nn.utils.rnn.pad_sequence(mg.tensor(row) for row in ([], [1, 2]))
    pooled = nn.functional.max_pool2d(mg.tensor([[[-1, -2], [-3, -4]]]), 2, 2, 1)
    assert (padded.dtype, padded.tolist()) == (mg.int64, [[0, 1], [0, 2]])
    assert (pooled.dtype, pooled.tolist()) == (mg.int64, [[[-1, -2], [-3, -4]]])


def test_a_packed_sequence_has_pytorchs_fields(torch):
    x = np.arange(12.0).reshape(4, 3)
    ours, theirs = (
        T.nn.utils.rnn.pack_padded_sequence(T.tensor(x), [3, 3, 1]) for T in (mg, torch)
    )
    assert ours._fields == theirs._fields and ours[2:] == theirs[2:] == (None, None)
    assert [part.tolist() for part in ours[:2]] == [part.tolist() for part in theirs[:2]]


def test_padding_keeps_every_number():
    padded = nn.utils.rnn.pad_sequence([mg.tensor([1, 2]), mg.tensor([0.1], mg.float64)], True)
    assert padded.tolist() == [[1, 2], [0.1, 0]]


@pytest.mark.parametrize("seed", range(40))
def test_a_convolution_in_blocks_and_in_turns(torch, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("minigrad.ops.windows.CACHED", int(rng.choice([1, 5000])))
    batch, side, groups = rng.choice([3, 34, 37]), rng.choice([6, 18]), int(rng.choice([1, 2, 4]))
    kernel, stride, padding, dilation = rng.integers([1, 1, 0, 1], [4, 3, 4, 3]).tolist()
    shapes = (batch, 4, side, side + 1), (rng.choice([4, 8]), 4 // groups, kernel, 2)
    arrays = [rng.normal(size=shape) for shape in shapes]

    def f(T, x, weight):
        return T.nn.functional.conv2d(x, weight, None, stride, padding, dilation, groups)

    for pair in zip(*(value_and_gradients(T, f, arrays) for T in (mg, torch))):
        assert_close(*pair, atol=1e-9)
