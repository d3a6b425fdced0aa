import collections
import copy
import functools
import itertools
import sys

import numpy as np
import pytest

import minigrad as mg
from minigrad import optim
from tests.helpers import assert_close, leaf, numbers, step_with
from tests.optim.cases import IDS, SETTINGS

every_optimizer = pytest.mark.parametrize(("name", "options"), SETTINGS, ids=IDS)
SMALL, LARGE = (3,), (350, 200)


@pytest.mark.parametrize("shape", [SMALL, LARGE])
@pytest.mark.parametrize("correct", [False, True])
def test_adam_follows_its_equations(shape, correct):
    rng = np.random.default_rng(0)
    w, m, v = rng.normal(size=shape), 0, 0
    p = leaf(w)
    adam = optim.Adam([p], lr=0.1, eps=1e-3, bias_correction=correct)
    for t in range(1, 6):
        g = rng.normal(size=shape)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        m_hat, v_hat = (m / (1 - 0.9**t), v / (1 - 0.999**t)) if correct else (m, v)
        update = -0.1 * m_hat / (np.sqrt(v_hat) + 1e-3)
        w = w + update
        step_with(adam, p, g)
        assert_close(p, w, atol=1e-13)
        expected = {"step": t, "grad": g, "update": update, "m": m, "v": v}
        expected |= {"m_hat": m_hat, "v_hat": v_hat}
        assert adam.inspect(p).keys() == expected.keys()
        for key, found in adam.inspect(p).items():
            assert_close(found, expected[key], atol=1e-13)


@every_optimizer
def test_fused_and_foreach_are_only_hints(name, options):
    plain, hinted = leaf([1, 2]), leaf([1, 2])
    hints = {"foreach": True} | ({"fused": True} if name in ("SGD", "Adam", "AdamW") else {})
    step_with(getattr(optim, name)([plain], **options), plain, 3)
    step_with(getattr(optim, name)([hinted], **options, **hints), hinted, 3)
    assert plain.equal(hinted)


@every_optimizer
def test_inspect_gives_the_true_update_at_every_shape(name, options):
    params = [leaf(np.ones(shape)) for shape in [(), SMALL, (0, 2), LARGE]]
    optimizer, rng = getattr(optim, name)(params, **options), np.random.default_rng(0)
    for _ in range(4):
        before = [numbers(p) for p in params]
        for p in params:
            p.grad = given = rng.normal(size=p.shape)
        optimizer.step()
    assert_close(params[-1].grad, given)
    found = [optimizer.inspect(p) for p in params]
    optimizer.zero_grad(set_to_none=False)
    for p, old, last in zip(params, before, found):
        assert_close(last["update"], numbers(p) - old, atol=1e-14)
        assert_close(optimizer.inspect(p)["grad"], last["grad"], rtol=0)


class InPlace(optim.Optimizer):
    def update(self, w, g, state, group):
        state.setdefault("m", np.zeros_like(w))
        state["m"] += g
        return {"update": -state["m"]}


@pytest.mark.parametrize("make", [optim.Adam, lambda params: InPlace(params, {})])
def test_ctrl_c_on_any_line_leaves_each_parameter_stepped_or_not(make):
    def after_two_steps(line):
        params, lines = [leaf([1, 2]), leaf(3)], itertools.count()
        optimizer = make(params)

        def trace(frame, event, _):
            if event == "line" and next(lines) == line:
                raise KeyboardInterrupt
            return trace

        def look():
            return [repr((p.tolist(), optimizer.state[p], optimizer.inspect(p))) for p in params]

        params[0].grad, params[1].grad = [1, 2], 3
        optimizer.step()
        before = look()
        try:
            sys.settrace(trace)
            optimizer.step()
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        return before, look(), next(lines)

    before, stepped, count = after_two_steps(None)
    outcomes = {tuple(after_two_steps(line)[1]) for line in range(count)}
    assert outcomes == {tuple(before), (stepped[0], before[1]), tuple(stepped)}


@pytest.mark.parametrize("statement", ["w -= 1", "g *= 2", "np.negative(g, out=g)"])
def test_an_update_cannot_write_to_the_weights_or_the_gradient(statement):
    w = leaf([1])
    with pytest.raises(ValueError, match="read-only"):
        step_with(own(lambda _, w, g, *__: exec(statement), [w]), w, 3)
    assert (w.item(), w.grad.item()) == (1, 3)


def test_a_step_is_short_enough_to_follow_in_a_debugger():
    model, lines = mg.nn.MLP([2, 8, 2]), set()
    adam = optim.Adam(model.parameters())

    def trace(frame, event, _):
        if event == "line":
            lines.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

    for tracer in (None, None, trace):
        adam.zero_grad()
        model(mg.ones(3, 2)).sum().backward()
        sys.settrace(tracer)
        adam.step()
        sys.settrace(None)
    assert len(lines) <= 120


@every_optimizer
def test_state_shares_no_memory_with_gradients_or_copies(name, options):
    def train(meddle):
        p = leaf([1, 2])
        optimizer = getattr(optim, name)([p], **options)
        for _ in range(3):
            step_with(optimizer, p, 3)
            assert p.grad.tolist() == [3, 3]
            if meddle:
                for value in optimizer.inspect(p).values():
                    value *= 0
                for value in optimizer.state_dict()["state"][0].values():
                    value.zero_()
                p.grad.fill_(99)
                p, optimizer = copy.deepcopy((p, optimizer))
        return p.tolist()

    assert train(meddle=True) == train(meddle=False)


@pytest.mark.parametrize("shapes", [[SMALL, (2, 2)], [LARGE]])
def test_update_runs_at_every_size_and_inspect_shows_what_it_returned(shapes):
    seen = []

    class Watched(optim.Adam):
        def update(self, w, g, state, group):
            found = super().update(w, g, state, group) | {
                "w": w,
                "luck": rng.random(w.shape),
            }
            seen.append(copy.deepcopy(found))
            return found

    rng = np.random.default_rng(0)
    starts = [rng.normal(size=shape) for shape in shapes]
    params = list(map(leaf, starts))
    optimizer = Watched(params)
    sum(p.sin().sum() for p in params).backward()
    optimizer.step()
    for p, returned in zip(params, seen, strict=True):
        for name, value in returned.items():
            assert_close(optimizer.inspect(p)[name], value, rtol=0)
    for p, start in zip(params, starts):
        assert_close(optimizer.inspect(p)["w"], start, rtol=0)


def test_a_parameter_that_sits_out_keeps_its_last_step():
    a, b = leaf([0]), leaf([0, 0])
    sgd = optim.SGD([a, b], lr=1)
    (a.sum() + 2 * b.sum()).backward()
    sgd.step()
    step_with(sgd, a, 5)
    assert (sgd.inspect(b)["step"], sgd.inspect(b)["update"].tolist()) == (1, [-2, -2])


def test_eps_is_added_after_the_root():
    w = leaf([0])
    adam = optim.Adam([w], lr=1, eps=1e-8)
    for _ in range(3):
        step_with(adam, w, 1e-8)
    assert_close(w, [-1.5])


def test_steps_are_counted_for_each_parameter():
    early, late = leaf([0]), leaf([0])
    adam = optim.Adam([early, late], lr=0.1, eps=1e-12)
    for _ in range(5):
        step_with(adam, early, 1)
    step_with(adam, late, 1)
    assert_close([early.item(), late.item()], [-0.5, -0.1])


def test_state_may_be_reset_or_edited_between_steps():
    a, b = leaf([0]), leaf([0])
    sgd = optim.SGD([a, b], lr=1, momentum=1)
    a.grad = b.grad = [1]
    sgd.step()
    sgd.state[a]["momentum_buffer"] = mg.tensor([10.0], dtype=mg.float64)
    sgd.step()
    sgd.state.clear()
    sgd.step()
    assert (a.item(), b.item()) == (-1 - 11 - 1, -1 - 2 - 1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9}),
        ("Adam", {"betas": (0.9, 0.9), "amsgrad": True}),
        ("Adamax", {}),
        ("RMSprop", {"alpha": 0.9, "momentum": 0.9, "centered": True}),
    ],
)
def test_a_dead_units_state_never_becomes_subnormal(name, options):
    w = leaf([1], np.float32)
    optimizer = getattr(optim, name)([w], **options)
    step_with(optimizer, w, 1)
    w.grad.zero_()
    for _ in range(1300):
        optimizer.step()
        sizes = [abs(float(value)) for value in optimizer.state[w].values()]
        assert all(size == 0 or size >= np.finfo(np.float32).tiny for size in sizes)


class Momentum(optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def update(self, w, g, state, group):
        state["velocity"] = 0.9 * state.get("velocity", 0) + g
        return {"update": -group["lr"] * state["velocity"], "velocity": state["velocity"]}


def test_a_students_optimizer_works_with_everything(tmp_path):
    theirs = mg.minimize(lambda x: x**4, 1.0, Momentum, lr=0.01)
    built_in = mg.minimize(lambda x: x**4, 1.0, optim.SGD, lr=0.01, momentum=0.9)
    assert_close(theirs.x, built_in.x)
    assert_close(theirs.internals["velocity"], built_in.internals["velocity"])
    w = leaf([0])
    first, second = Momentum([w], 1), Momentum([w], 5)
    step_with(first, w, 1)
    optim.lr_scheduler.ExponentialLR(first, 0.5).step()
    mg.save(first.state_dict(), tmp_path / "state")
    second.load_state_dict(mg.load(tmp_path / "state"))
    step_with(second, w, 1)
    assert_close(w, [-1 - 0.5 * 1.9])


def test_a_closure_is_called_with_recording_on():
    w = leaf(2)
    with mg.no_grad():
        assert optim.SGD([w], lr=0.25).step(lambda: (w * w).backward() or "loss") == "loss"
    assert w.item() == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: optim.SGD(iter([])), "empty parameter list"),
        (lambda w: optim.SGD(w), "list of tensors"),
        (lambda w: optim.SGD([w, w]), "listed twice"),
        (lambda w: optim.SGD([{"params": [w]}, {"params": [w]}]), "listed twice"),
        (lambda w: optim.SGD([w * 2]), "Only leaf"),
        (lambda w: optim.SGD([w], lr=-1), "learning rate must"),
        (lambda w: optim.Adam([{"params": [w], "lr": float("nan")}]), "learning rate must"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), r"\[0, 1\)"),
        (lambda w: optim.SGD([w], nesterov=True), "needs a momentum"),
        (lambda w: optim.Adam([w]).inspect(w), "Call step"),
        (
            lambda w: optim.Adam([w]).load_state_dict(optim.SGD([w]).state_dict()),
            "not Adam's state",
        ),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(leaf([1]))


def test_state_of_another_shape_is_refused_whole():
    short, long = leaf([0]), leaf([0, 0, 0])
    source, target = optim.Adam([short], lr=5), optim.Adam([long])
    step_with(source, short, 1)
    with pytest.raises(ValueError, match=r"state\[0\]\['exp_avg'\] has shape \(1,\)"):
        target.load_state_dict(source.state_dict())
    assert target.state_dict() == optim.Adam([long]).state_dict()


def test_state_loads_after_an_option_is_switched_on():
    w = leaf([1])
    sgd = optim.SGD([w], 0.1)
    step_with(sgd, w, 1)
    sgd.param_groups[0]["momentum"] = 0.5
    sgd.load_state_dict(sgd.state_dict())
    step_with(sgd, w, 1)
    step_with(sgd, w, 1)
    assert_close(w, [1 - 0.1 - 0.1 - 0.15])


def test_adamw_stays_decoupled_after_loading_adams_state():
    w = leaf([1])
    adamw = optim.AdamW([w])
    adamw.load_state_dict(optim.Adam([w], 0.1, weight_decay=0.5).state_dict())
    step_with(adamw, w, 0)
    assert_close(w, [0.95])


def test_ones_own_state_may_have_any_shape():
    class RowSums(optim.Optimizer):
        def update(self, w, g, state, group):
            state["rows"] = state.get("rows", 0) + g.sum(1)
            return {"update": -state["rows"][:, None]}

    w = leaf(np.zeros((2, 3)))
    first, second = RowSums([w], {}), RowSums([w], {})
    step_with(first, w, 1)
    second.load_state_dict(first.state_dict())
    step_with(second, w, 1)
    assert_close(w, np.full((2, 3), -9))
    with pytest.raises(ValueError, match=r"has shape \(2, 4\)"):
        RowSums([leaf(np.zeros((2, 4)))], {}).load_state_dict(first.state_dict())


def test_counting_the_steps_a_second_time_is_refused():
    class Counts(optim.Optimizer):
        def update(self, w, g, state, group):
            state["step"] = state.get("step", 0) + 1
            return {"update": -g}

    w = leaf([1])
    with pytest.raises(RuntimeError, match="counted already"):
        step_with(Counts([w], {}), w, 1)
    assert w == 1


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_the_state_takes_notes_of_the_users_own(shape):
    w = leaf(np.zeros(shape))
    sgd = optim.SGD([w], lr=1, momentum=1)
    step_with(sgd, w, 1)
    sgd.state[w]["best"] = 0.5
    step_with(sgd, w, 1)
    assert (w == -3).all() and sgd.state[w]["best"] == 0.5


@pytest.mark.parametrize("freeze_first", [False, True])
def test_a_frozen_weight_stays_put_beside_gradients_of_zero(freeze_first):
    w, other = leaf([0]), leaf([0])
    adam = optim.Adam([w, other], lr=1)
    for _ in range(3):
        (w + other).sum().backward()
        adam.step()
        actions = [lambda: adam.zero_grad(set_to_none=False), lambda: w.requires_grad_(False)]
        for action in actions[:: -1 if freeze_first else 1]:
            action()
    assert_close([w.item(), other.item()], [-1, -3], rtol=1e-6)


def test_a_tensor_that_needs_no_grad_is_stepped_by_a_gradient_set_by_hand():
    w = mg.zeros(1)
    w.grad = [2]
    optim.SGD([w], lr=1).step()
    assert w == -2


@pytest.mark.parametrize(("size", "dtype"), [(2e38, np.float32), (1e308, np.float64)])
def test_clipping_gradients_whose_norm_overflows(size, dtype):
    a, b = leaf([0, 0], dtype), leaf([0, 0], dtype)
    a.grad = b.grad = [size, -size]
    mg.nn.utils.clip_grad_norm_([a, b], 2)
    assert_close(mg.cat([a.grad, b.grad]), [1, -1, 1, -1], rtol=1e-6)


def test_a_write_to_the_group_lasts():
    def update(self, w, g, state, group):
        group["lr"] *= 0.5
        return {"update": -group["lr"] * g}

    w, kind = leaf([0]), type("Halving", (optim.Optimizer,), {"update": update})
    halving = kind([w], {"lr": np.float32(1)})
    for _ in range(2):
        step_with(halving, w, 1)
    assert (w.item(), halving.param_groups[0]["lr"]) == (-0.75, 0.25)


def test_parameters_that_share_memory_both_take_their_step():
    a = leaf([0, 0])
    b = a.detach().requires_grad_()
    a.grad, b.grad = [1, 1], [2, 2]
    optim.SGD([a, b], lr=1).step()
    assert a.tolist() == [-3, -3]


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_a_write_between_steps_is_seen_and_a_transposed_weight_is_stepped(shape):
    params = [leaf(np.zeros(shape)).detach().T.requires_grad_(), leaf([0])]
    sgd = optim.SGD(params, lr=1)
    for _ in range(3):
        for p in params:
            p.grad = np.ones(p.shape)
        sgd.step()
        params[0].data *= 2
    assert (params[0] == -14).all() and params[1] == -3


def own(update, params):
    return type("Own", (optim.Optimizer,), {"update": update})(params, {})


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_a_rule_may_return_its_old_state(shape):
    def update(self, w, g, state, group):
        old, state["next"] = state.get("next", 0 * g), -g
        return {"update": old, "rate": 1}

    w = leaf(np.zeros(shape))
    delayed = own(update, [w])
    for g in (1, 2, 4):
        step_with(delayed, w, g)
    assert (w == -3).all() and delayed.inspect(w)["rate"] == 1


def test_an_update_that_raises_leaves_the_optimizer_usable_and_its_writes_noticed():
    def update(self, w, g, state, group):
        return {"update": -g + 0 / next(divisors)}

    a, b = leaf([0]), leaf([0])
    optimizer, divisors = own(update, [a, b]), iter([1, 0, 1, 1])
    a.grad, b.grad, earlier = [1], [1], (a * a).sum()
    with pytest.raises(ZeroDivisionError):
        optimizer.step()
    with pytest.raises(RuntimeError, match="changed in place"):
        earlier.backward()
    optimizer.step()
    assert (a.item(), b.item()) == (-2, -1)
    assert [optimizer.state[p]["step"] for p in (a, b)] == [2, 1]


@pytest.mark.parametrize("size", [1, 9000])
@pytest.mark.parametrize("mark", [lambda f: f, functools.wraps(optim.Adam.update)])
def test_a_subclass_of_adam_still_has_the_old_moments_and_a_true_inspect(size, mark):
    class Difference(optim.Adam):
        @mark
        def update(self, w, g, state, group):
            old = state.get("exp_avg", 0)
            found = super().update(w, g, state, group)
            return found | {"update": old - found["m"]}

    w = mg.zeros(size, requires_grad=True)
    optimizer = Difference([w])
    for g in (1.0, 2.0, 3.0):
        w.grad = mg.full((size,), g)
        optimizer.step()
    assert w[0].item() == pytest.approx(-0.561)
    assert optimizer.inspect(w)["update"][0] == pytest.approx(0.29 - 0.561)


@pytest.mark.parametrize("size", [1, 9000])
def test_inspect_refuses_moments_that_were_changed_since(size):
    w = mg.zeros(size, requires_grad=True)
    adam = optim.Adam([w])
    for _ in range(2):
        w.grad = mg.ones(size)
        adam.step()
    adam.state[w]["exp_avg"].zero_()
    with pytest.raises(RuntimeError, match="state has been changed"):
        adam.inspect(w)


def test_an_update_that_returns_none_leaves_the_count_alone():
    class Tiring(optim.Optimizer):
        def update(self, w, g, state, group):
            return {"update": -g if state["step"] < 3 else None}

    w = mg.zeros(1, requires_grad=True)
    w.grad, optimizer = mg.ones(1), Tiring([w], {})
    with pytest.raises(TypeError, match="must return"):
        for _ in range(3):
            optimizer.step()
    assert (w.item(), optimizer.state[w]["step"]) == (-2, 2)


def test_an_update_may_keep_w_and_g_inside_containers():
    def update(self, w, g, state, group):
        state.setdefault("past", []).append((w, g))
        return {"update": -g, "first": state["past"][0], "direction": g}

    w = leaf([5])
    optimizer = own(update, [w])
    for g in (1, 2):
        (w * g).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    assert_close(optimizer.state[w]["past"], [[[5], [1]], [[4], [2]]])
    assert_close(optimizer.inspect(w)["first"], [[5], [1]])
    assert optimizer.inspect(w)["direction"] == 2


def test_an_update_may_keep_w_anywhere():
    def update(self, w, g, state, group):
        past = state.setdefault("past", collections.deque(maxlen=2))
        past.append(w)
        return {"update": -0.1 * g + 0.5 * (w - past[0]), "flat": w.ravel()}

    w = leaf([1])
    heavy_ball = own(update, [w])
    for _ in range(3):
        step_with(heavy_ball, w, 2 * w.item())
    assert_close([w.item(), heavy_ball.inspect(w)["flat"][0]], [0.302, 0.54])


@pytest.mark.parametrize("decorator", [functools.wraps(optim.SGD.update), mg.no_grad()])
def test_a_decorated_update_still_gets_copies(decorator):
    @decorator
    def update(self, w, g, state, group):
        state["before"] = w
        return {"update": -g}

    optimizer = own(update, [w := leaf([1])])
    step_with(optimizer, w, 1)
    assert (w.item(), optimizer.state[w]["before"].item()) == (0, 1)


def test_flushing_leaves_the_state_that_a_user_holds_as_it_was():
    optimizer, held = mg.optim.SGD([w := leaf([1])], lr=0.1, momentum=0.9), []
    for _ in range(40):
        step_with(optimizer, w, 1e-307)
        held.append(optimizer.state[w]["momentum_buffer"])
    assert all(buffer.item() > 0 for buffer in held)
