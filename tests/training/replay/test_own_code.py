"""`fit` on a user's own Module must equal the plain loop, whether it replays the step or not."""

import sys

import pytest

import minigrad as T
from minigrad import nn
from minigrad.nn import functional as F
from tests.helpers import assert_close
from tests.training.replay.programs import AWKWARD, REPLAYED, STEPS, program, trained


def compare(body, **options):
    for found, expected in zip(*(trained(body, by_fit, **options) for by_fit in (True, False))):
        assert_close(found, expected, 1e-7, 1e-9)


@pytest.mark.parametrize("body", REPLAYED)
def test_the_usual_ways_of_writing_are_replayed(body, replayed):
    compare(body)
    assert replayed() >= STEPS - 4 - 3  # All but the short batches, and a few to record.


@pytest.mark.parametrize("body", AWKWARD)
def test_an_awkward_forward_gives_what_the_plain_loop_gives(body):
    compare(body)


@pytest.mark.parametrize("body", REPLAYED[7::4] + AWKWARD[::3])
def test_a_short_last_batch_has_a_replay_of_its_own(body, short_runs, replayed):
    compare(body)
    assert body in AWKWARD or replayed() >= STEPS - 5


def test_a_loss_of_the_users_own_is_replayed_and_reported(replayed):
    compare(REPLAYED[0], loss=lambda out, y: (out - y).abs().max() + T.rand(()) * out.var())
    assert replayed() >= STEPS - 4 - 3


def test_a_loss_that_calls_cross_entropy_is_replayed(replayed):
    def loss(out, y):
        return F.cross_entropy(out, y.argmax(1)) + out.mean()

    compare(REPLAYED[0], loss=loss)
    assert replayed() >= STEPS - 4 - 3


@pytest.mark.parametrize(
    "change",
    ["RATE.mul_(0.9)", "LOSS.weight[:] *= RAMP", "LOSS.weight.mul_(RAMP)", "X.mul_(0.9)",
     "self.average += 1\nif self.average[0] == 20: LOSS.label_smoothing = 0.5",
     "self.average += 1\nif self.average[0] == 20: LOSS.reduction = 'sum'",
     "self.average += 1\nif self.average[0] == 20: Noise.RARE.scale_the_data()",
     "self.average += 1\nif self.average[0] == 20: SCALERS[0]()"],
)  # fmt: skip
def test_a_forward_may_change_the_rate_the_loss_or_the_data(change):
    def run(body):
        T.manual_seed(0)
        names = program(f"{body}\nreturn self.a(x)")
        model, x, loss = names["Net"](), T.randn(32, 4), nn.CrossEntropyLoss(T.ones(4))
        names.update(RATE=T.tensor(0.1), LOSS=loss, X=x, RAMP=T.linspace(0.9, 1.1, 4))
        rate = names["RATE"] if "RATE" in body else 0.1
        optimizer = T.optim.SGD(model.parameters(), rate)
        history = T.fit(model, x, x.argmax(1), loss, optimizer, 4, batch_size=4, progress=False)
        return history["loss"]

    assert_close(run(change), run("print(end='')\n" + change))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("self.n += 1\nreturn self.a(x)", "`n` changes"),
        ("print(end='')\nreturn self.a(x)", "Net.forward uses `print`"),
        ("return self.a(x) + np.random.rand()", "`random` may"),
        ("return self.a(x) + x.numpy()", "numpy takes numbers out of a tensor at <string>:"),
    ],
)
def test_the_log_says_what_stood_in_the_way(body, reason, replayed, caplog):
    trained(body, by_fit=True)
    assert replayed() == 0 and reason in caplog.text


def test_print_breakpoint_and_a_debugger_see_every_step(capsys, monkeypatch):
    trained("print('step')\nreturn self.a(x)", by_fit=True)
    assert capsys.readouterr().out.count("step") == STEPS
    calls = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: calls.append("breakpoint"))
    trained("breakpoint()\nreturn self.a(x)", by_fit=True)
    assert len(calls) == STEPS

    sys.settrace(lambda frame, *_: calls.append(frame.f_code.co_qualname))
    try:
        trained("return self.a(x)", by_fit=True)
    finally:
        sys.settrace(None)
    assert calls.count("Net.forward") == STEPS


def test_a_change_during_validation_takes_effect(replayed):
    def run(body):
        T.manual_seed(0)
        model, x = program(body)["Net"](), T.randn(64, 4)
        return T.fit(model, x, x, batch_size=4, epochs=4, validation=(x, x), progress=False)["loss"]

    body = "if not self.training: self.n += 1\nreturn self.a(x) / (1 + self.n)"
    losses = run(body)
    assert replayed() > 40
    assert_close(losses, run("print(end='')\n" + body))
