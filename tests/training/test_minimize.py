import math

import numpy as np
import pytest

import minigrad as mg
from minigrad.optim import SGD, Adam
from tests.helpers import assert_close


def cubic(x):
    return x**3 + 3 * x**2 - 2 * x


def test_the_cubic_step_for_step_against_its_hand_written_derivative():
    adam, sgd, m, v = [-1.0], [-1.0], 0, 0
    for t in range(1, 101):
        g, h = (3 * x**2 + 6 * x - 2 for x in (adam[-1], sgd[-1]))
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        adam.append(adam[-1] - 0.1 * m / (1 - 0.9**t) / (math.sqrt(v / (1 - 0.999**t)) + 1e-8))
        sgd.append(sgd[-1] - 0.1 * h)
    for optimizer, by_hand, end in [(Adam, adam, 0.286148422742), (SGD, sgd, 0.290994448736)]:
        run = mg.minimize(cubic, -1.0, optimizer, lr=0.1)
        assert_close(run.x, by_hand, atol=1e-13)
        assert_close(run.f, cubic(run.x))
        assert_close(run.x[-1], end, rtol=0, atol=1e-12)
        assert_close(run.internals["update"], np.diff(run.x), atol=1e-15)
    assert_close(run.x[-1], -1 + math.sqrt(15) / 3)


def test_divergence_names_the_step_and_keeps_the_rest():
    x = -3.0
    for _ in range(11):
        x -= 0.1 * (3 * x * x + 6 * x - 2)
    assert x * x * x == -math.inf
    with pytest.warns(UserWarning, match="SGD diverged at step 11"):
        run = mg.minimize(cubic, -3.0, SGD, lr=0.1)
    assert (run.diverged_at, len(run.x), len(run.internals["grad"])) == (11, 11, 10)
    assert np.isfinite(run.f).all()


def test_the_uncorrected_first_step():
    for correct, first in [(True, 0.1), (False, 0.1 * math.sqrt(10))]:
        run = mg.minimize(cubic, -1, steps=1, lr=0.1, bias_correction=correct)
        assert_close(run.internals["update"], [first], rtol=1e-6)


def test_the_bias_of_the_moments():
    rng, t = np.random.default_rng(0), np.arange(1, 41)
    run = mg.minimize(lambda x: x @ rng.normal(2, 1, len(x)), np.zeros(8000), steps=40)
    expected = {
        "m": 2 * (1 - 0.9**t),
        "v": 5 * (1 - 0.999**t),
        "m_hat": 2 * t**0,
        "v_hat": 5 * t**0,
    }
    for name, mean in expected.items():
        assert_close(run.internals[name].mean(axis=1), mean, rtol=0.02)


def test_scaling_f_leaves_adam_alone_and_wrecks_sgd():
    def scaled(x):
        return 1000 * cubic(x)

    assert_close(mg.minimize(scaled, -1, lr=0.1).x, mg.minimize(cubic, -1, lr=0.1).x, atol=1e-8)
    with pytest.warns(UserWarning, match="diverged"):
        mg.minimize(scaled, -1, SGD, lr=0.1)


def test_steps_stay_near_lr_except_after_a_silence():
    rng, sizes = np.random.default_rng(0), 10.0 ** np.arange(-4, 9)
    run = mg.minimize(lambda x: x @ sizes * rng.normal(0.5, 1), sizes * 0, steps=300, lr=1)
    largest = np.abs(run.internals["update"]).max(axis=0)
    assert largest.max() < 1.2 and np.ptp(largest) < 1e-3
    gradients = iter([0] * 9999 + [1, 0])
    run = mg.minimize(lambda x: next(gradients) * x, 0.0, steps=10_000, lr=1)
    assert_close(run.internals["update"][-1], -0.1 / math.sqrt(0.001), rtol=1e-4)


def test_races():
    def rosenbrock(p):
        return (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2

    start = [-1.5, 2.0]
    assert_close(mg.minimize(rosenbrock, start, steps=2000, lr=0.1).x[-1], [1, 1], rtol=0.01)
    assert start == [-1.5, 2.0]
    adam, sgd = (
        mg.minimize(lambda p: p[0] ** 2 - p[1] ** 2, [1, 1e-4], optimizer, 20, lr=0.05)
        for optimizer in (Adam, SGD)
    )
    assert_close(sgd.x[-1], [0.9**20, 1e-4 * 1.1**20])
    assert adam.x[-1, 1] > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.log, -1.0), "Start where both are finite"),
        ((lambda x: x, [1, 2]), "scalar"),
        ((cubic, 1.0, "Adam"), "must be a class"),
        ((cubic, 1.0, Adam, -1), "at least 0"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.minimize(*arguments)


def test_a_module_is_trained_as_a_copy_just_as_a_loop_trains_it():
    x, y = mg.datasets.moons(20)
    model = mg.nn.MLP([2, 4, 2])
    model[0].bias.requires_grad_(False)

    def loss(net):
        return mg.nn.functional.cross_entropy(net(x), y)

    run = mg.minimize(loss, model, steps=5, lr=0.1)
    assert run.f[0] == loss(model).item() and model[0].weight.grad is None
    optimizer = mg.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        loss(model).backward()
        optimizer.step()
    assert all(a.allclose(b) for a, b in zip(model.parameters(), run.model.parameters()))
    assert run.x.shape == (6, 18) and run.internals["m_hat"].shape == (5, 18)
    assert run.function(run.x[2]) == pytest.approx(run.f[2])
    assert loss(run.model).item() == run.f[-1]
    with pytest.raises(ValueError, match="copy of the model"):
        mg.minimize(lambda net: loss(model), model)
    with pytest.raises(ValueError, match=r"minigrad\.fit"):
        mg.minimize(loss, model, steps=10**7)


def test_a_dict_of_variables_and_the_printed_gradient_size():
    def f(p):
        return (p["a"] - 1) ** 2 + ((p["b"][0] + 2) ** 2).sum()

    run = mg.minimize(f, {"a": 0, "b": [mg.zeros(3)]}, mg.optim.SGD, 1, lr=0.25)
    assert (run.model["a"].item(), run.model["b"][0].tolist()) == (0.5, [-1] * 3)
    assert f"gradient size {(13 / 4) ** 0.5:.2g}" in repr(run)
