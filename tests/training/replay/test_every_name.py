"""Every op, layer, loss and NumPy call, replayed against eager steps on changing numbers.

The walk over code and the second recording are left out, so that the tape alone must be right.
"""

import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import minigrad as T
from minigrad import nn
from minigrad.tensors import unwrap
from minigrad.tensors.graph.tape import run_taped
from minigrad.training.replay.recording import CannotReplay, Recording
from minigrad.training.replay.step import Replay
from tests.catalog import CASES, example
from tests.helpers import assert_close, leaf, numbers
from tests.numpy_calls import CODE
from tests.sized import FEATURES, SMALL


def is_replayed(f, weights, buffers=()):
    """Record f, and move all its inputs far. Raise unless a replay then equals an eager step."""
    optimizer = T.optim.SGD(weights, lr=0)

    def eager(tape=None):
        optimizer.zero_grad()
        loss = run_taped(tape, f)
        loss.backward()
        optimizer.step()
        return loss

    loss = eager(tape := [])
    try:
        recording = Recording(tape, [], map(unwrap, [*weights, *buffers]))
        replay = Replay(recording, loss, [loss], lambda n: n.tensor and n.tensor(), optimizer)
    except CannotReplay:
        return False
    for turn in range(3):
        for w in weights:
            w.data.copy_(
                np.random.default_rng(turn).permutation(numbers(w).ravel()).reshape(w.shape) * 0.9
            )
        T.manual_seed(turn)
        saved = [buffer.clone() for buffer in buffers]
        if results := replay.step():
            replay.write_back()
            stepped = [w for w in weights if w.grad is not None]
            found = [
                results[0],
                *[optimizer.inspect(w)["grad"] for w in stepped],
                *map(numbers, buffers),
            ]
            for buffer, before in zip(buffers, saved):
                buffer.copy_(before)
            T.manual_seed(turn)
            for pair in zip(found, [eager(), *[w.grad for w in stepped], *buffers], strict=True):
                assert_close(*pair, rtol=2e-4 if loss.dtype == np.float32 else 1e-8, atol=1e-5)
    return True


# These write to part of a tensor, read the numbers in Python, or make a layer as they run.
NOT_REPLAYED = {"assign", "scatter", "lstm", "cells", "transposed_convolution"}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=2, phases=[Phase.generate])
@given(st.data())
def test_each_op(name, data):
    f, arrays = example(data, name)
    weights = list(map(leaf, arrays))
    assert is_replayed(lambda: f(T, *weights).sin().sum(), weights) or name in NOT_REPLAYED


LAYERS = [name for name in FEATURES if hasattr(nn, name.split(",")[0])]


@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_and_loss(name, monkeypatch):
    monkeypatch.setattr("tests.sized.there_and_back", lambda T, f, leaves: (f, leaves))
    T.set_default_dtype(T.float32)
    f, weights = FEATURES[name](T, SMALL)
    held = [cell.cell_contents for cell in f.__closure__]
    buffers = [b for layer in held if isinstance(layer, nn.Module) for b in layer.buffers()]
    with warnings.catch_warnings(action="ignore"):  # Shuffled log-probabilities are none.
        assert is_replayed(lambda: f().sin().mean(), weights, buffers)


# Every other way for numbers to leave a tensor. Each must be repeated, guarded or refused.
READS = [
    "x.argsort()",
    "x.argmax()",
    "x.topk(2)[1]",
    "x.nonzero().sum()",
    "x.unique()[:1]",
    "x.tolist()[0]",
    "x.detach().numpy()[0]",
    "x[0].item()",
    "x.isclose(x[0])",
    "x.allclose(x[0])",
    "x.equal(x.sort()[0])",
    "bool(x[0] > x[1])",
    "int(9 * x[0])",
    "T.histogram(x, 2)[0][0]",
    "T.full((1,), x[0].detach())",
    "T.tensor(x.detach())",
    "T.Tensor(x)",
    "T.FloatTensor(x)",
    "x.data",
    "T.normal(x.detach())",
    "T.multinomial(x.detach() ** 8, 1)",
    "T.arange(x[0].detach(), 9)[:1]",
    "x.quantile(x[0].detach())",
    "T.linspace(x[0].detach(), 1, 3)",
    "x.repeat_interleave((x > 0.5) + 0)[:1]",
    "np.argsort(x)",
    "len(repr(x[0].detach())) + float(repr(x.detach())[8:12])",
    "(x[0] * 9).long() % 3",
    "0.2 in x",
    "T.distributions.Categorical(x ** 8).sample()",
    "T.distributions.Multinomial(9, x).sample()",
    "nn.Parameter(x)",
    "nn.utils.rnn.pad_sequence([x, x[:1]])",
    "x[(x[0] * 3).long()]",
    "T.zeros(3).copy_(x.detach()[:3])",
    "T.zeros(1).fill_(x[0].detach())",
    "T.zeros(1).normal_(x[0].detach())",
]


@pytest.mark.parametrize("code", READS)
def test_each_way_to_read_a_tensor(code):
    x = leaf([0.15, 0.9, 0.2, 0.55, 0.7])

    def f():
        read = T.as_tensor(eval(code, globals(), {"x": x})).flatten()
        return x.sum() * (read * T.arange(1, len(read) + 1)).sum()

    is_replayed(f, [x])


@pytest.mark.parametrize("name", CODE)
def test_each_numpy_call_under_minimize(name, short_runs, monkeypatch):
    monkeypatch.setattr(
        "minigrad.training.replay.replayer.Replayer._has_been_seen", lambda *_: True
    )
    start = np.random.default_rng(0).uniform(0.1, 0.9, (3, 3))
    for code in CODE[name][:2]:
        names = {"np": np}
        exec(f"def f(x): return {code}", names)

        def run(stays_eager, g=names["f"]):
            def f(x):
                result = g(0.8 * np.sin(x) ** 2 + 0.1)
                parts = result if isinstance(result, list | tuple) else [result]
                return sum(np.sum(np.sin(3.0 * part)) for part in parts) + np.sum(x)

            schedule = (lambda o: T.optim.lr_scheduler.ExponentialLR(o, 1)) if stays_eager else None
            return T.minimize(f, start, T.optim.SGD, 4, lr=0.4, scheduler=schedule, progress=False)

        try:
            eager = run(stays_eager=True)
        except (TypeError, ValueError, IndexError):
            continue  # NumPy does not take this call for a matrix.
        assert_close(run(stays_eager=False).x, eager.x, 1e-6, 1e-8)
