"""`minimize` must give the same run, whether it replays the step or not."""

import numpy as np
import pytest

import minigrad as T
from minigrad import nn
from tests.helpers import assert_close

STEPS = 40
TABLE = np.linspace(-1, 1, 12).reshape(4, 3)
GRID = T.tensor(TABLE[:, :1])


def rosenbrock(v):
    return np.sum(100 * (v[1:] - v[:-1] ** 2) ** 2 + (1 - v[:-1]) ** 2)


def oscillator(model):
    t = GRID.clone().requires_grad_()
    u = model(t)
    (speed,) = T.autograd.grad(u.sum(), t, create_graph=True)
    (acceleration,) = T.autograd.grad(speed.sum(), t, create_graph=True)
    return ((acceleration + u) ** 2).mean() + (u[0, 0] - 1) ** 2


def network():
    T.manual_seed(0)
    return nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))


def compare(f, start, monkeypatch, replayed):
    """Return how many steps were replayed."""
    run = T.minimize(f, start, steps=STEPS, lr=0.05)
    count = replayed()
    monkeypatch.setattr("minigrad.training.replay.replayer.FEWEST_STEPS", STEPS + 1)
    eager = T.minimize(f, start, steps=STEPS, lr=0.05)
    assert replayed() == 0 and run.internals.keys() == eager.internals.keys()
    assert_close(run.x, eager.x, 1e-7, 1e-9)
    assert_close(run.f, eager.f, 1e-7, 1e-9)
    for name, values in eager.internals.items():
        assert_close(run.internals[name], values, 1e-7, 1e-9)
    return count


@pytest.mark.parametrize(
    ("f", "start"),
    [
        (lambda x: (x - 3) ** 2, lambda: 0.0),
        (rosenbrock, lambda: np.zeros(3)),
        (
            lambda p: np.logaddexp(0, TABLE @ p["w"] + p["b"]).mean(),
            lambda: {"w": TABLE[0], "b": 1},
        ),
        (lambda x: np.hstack([x**2, np.sin(x)]).std(), lambda: [0.3, -1, 2]),
        (lambda x: x.softmax(0)[0], lambda: T.ones(3)),
        (oscillator, network),
    ],
)
def test_the_usual_objectives_are_replayed(f, start, monkeypatch, replayed):
    assert compare(f, start(), monkeypatch, replayed) == STEPS - 2


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[0] ** 2 if x[0] > 1 else x[1] ** 2,
        lambda x: np.sum(x[x > 1] ** 2),
        lambda x: x[np.argmax(x)] ** 2,
        lambda x: int(x[0]) * x[1] + x[0],
        lambda x: np.sum(np.sort(x) * [1, 2, 3]),
        lambda x: np.count_nonzero(x > 1) * x.sum(),
    ],
)
def test_an_objective_that_looks_at_its_argument_is_never_stale(f, monkeypatch, replayed):
    compare(f, [2.0, 1.6, 1.2], monkeypatch, replayed)


def test_a_path_that_the_code_turns_to_is_replayed_too(monkeypatch, replayed):
    def f(x):
        return np.where(x > 0, x, 2 * x).sum()

    assert compare(f, [0.4, -1], monkeypatch, replayed) >= STEPS - 8
