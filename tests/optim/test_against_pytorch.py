import numpy as np
import pytest

import minigrad
from tests.helpers import assert_close, numbers
from tests.optim.cases import IDS, SETTINGS

SHAPES = [(), (3, 2), (4,), (130, 400)]


def start(T, name, options):
    rng = np.random.default_rng(0)
    params = [T.tensor(rng.normal(size=shape), requires_grad=True) for shape in SHAPES]
    groups = [{"params": params[:1], "lr": 0.003}, {"params": params[1:]}]
    return params, getattr(T.optim, name)(groups, **options)


def take_step(T, params, optimizer, step):
    for i, p in enumerate(params):
        skipped = i == 2 and step % 3 == 0
        p.grad = None if skipped else T.tensor(numbers(p) / 4 + np.sin(step * (i + 1)))
    optimizer.step()


@pytest.mark.parametrize(("name", "options"), SETTINGS, ids=IDS)
def test_200_steps(torch, name, options):
    ours, theirs = start(minigrad, name, options), start(torch, name, options)
    for step in range(200):
        take_step(minigrad, *ours, step)
        take_step(torch, *theirs, step)
        for p, q in zip(ours[0], theirs[0]):
            assert np.allclose(numbers(p), numbers(q), rtol=1e-9, atol=1e-12), step


def converted(T, state_dict):
    state = {
        i: {key: T.tensor(numbers(value)) for key, value in entry.items()}
        for i, entry in state_dict["state"].items()
    }
    return {"state": state, "param_groups": state_dict["param_groups"]}


@pytest.mark.parametrize(("name", "options"), SETTINGS, ids=IDS)
@pytest.mark.parametrize("towards_pytorch", [False, True])
def test_state_moves_between_the_libraries(torch, name, options, towards_pytorch):
    source, target = (minigrad, torch) if towards_pytorch else (torch, minigrad)
    old, new = start(source, name, options), start(target, name, {})
    for step in range(5):
        take_step(source, *old, step)
    for p, q in zip(old[0], new[0]):
        q.data = target.tensor(numbers(p))
    new[1].load_state_dict(converted(target, old[1].state_dict()))
    take_step(source, *old, 5)
    take_step(target, *new, 5)
    for found in zip(old[0], new[0]):
        assert_close(*found, atol=1e-12)


@pytest.mark.parametrize(
    "schedules",
    [
        "[StepLR(o, 3, 0.5)]",
        "[MultiStepLR(o, [9, 0, 4, 4], 0.5)]",
        "[ExponentialLR(o, 0.9)]",
        "[CosineAnnealingLR(o, 7, 1e-4)]",
        "[LambdaLR(o, [lambda t: 1 / (t + 2), lambda t: t])]",
        "[CosineAnnealingLR(o, 30), StepLR(o, 4)]",
    ],
)
def test_schedules(torch, schedules):
    def rates(T):
        params, optimizer = start(T, "SGD", {})
        made = eval(schedules, vars(T.optim.lr_scheduler) | {"o": optimizer})
        for step in range(25):
            yield made[-1].get_last_lr()
            take_step(T, params, optimizer, step)
            for schedule in made:
                schedule.step()

    assert_close(list(rates(minigrad)), list(rates(torch)), atol=1e-18)


@pytest.mark.parametrize(
    "options",
    [
        {"patience": 1},
        {"mode": "max", "patience": 0, "cooldown": 2, "factor": 0.5, "min_lr": [1e-3, 1e-5]},
        {"patience": 2, "threshold": 0.3, "threshold_mode": "abs", "eps": 1e-5},
    ],
)
def test_reducing_on_a_plateau(torch, options):
    def rates(T):
        schedule = T.optim.lr_scheduler.ReduceLROnPlateau(start(T, "SGD", {})[1], **options)
        for score in np.random.default_rng(0).normal(size=30) - np.arange(30) / 20:
            schedule.step(T.tensor(score))
            schedule.load_state_dict(schedule.state_dict())
            yield schedule.get_last_lr()

    assert_close(list(rates(minigrad)), list(rates(torch)))
