"""Optimizers that override step(), and the names that they use. Each runs on both libraries."""

import collections
import io

import numpy as np
import pytest

import minigrad as mg
from tests.helpers import assert_close, leaf, numbers, step_with


def optimizers(T):
    class Signum(T.optim.Optimizer):
        """It keeps a count for all its parameters, and takes a pair where ours take a number."""

        def __init__(self, params, lr=0.05):
            super().__init__(params, {"lr": lr, "eps": (1e-3, None), "betas": (0.5, 1.0)})

        @T.no_grad()
        def step(self, closure=None):
            if closure:
                with T.enable_grad():
                    closure()
            self.state["count"] = count = self.state.get("count", 0) + 1
            for group in self.param_groups:
                for p in group["params"]:
                    state = self.state[p]
                    if not state:
                        state["m"] = T.zeros_like(p, memory_format=T.preserve_format)
                        state["v"] = p.new_empty(p.shape).zero_()
                    state["m"].lerp_(p.grad, group["betas"][0])
                    size = state["v"].addcmul_(p.grad, p.grad, value=1 / count).clone().sqrt_()
                    p.addcdiv_(state["m"], size.add_(group["eps"][0]), value=-group["lr"])

    class Sharp(T.optim.Optimizer):
        """It steps with the gradient from a little uphill, as SAM does, so it needs a closure."""

        def __init__(self, params, lr=0.05):
            super().__init__(params, {"lr": lr, "rate_of_climb": 0.05})
            self.inner = T.optim.SGD(self.param_groups, lr, momentum=0.9)

        def step(self, closure=None):
            params = [p for group in self.param_groups for p in group["params"]]
            climbs = [p.grad * self.defaults["rate_of_climb"] for p in params]
            for p, climb in zip(params, climbs):
                p.data.add_(climb)
            self.zero_grad()
            closure()
            for p, climb in zip(params, climbs):
                p.data.sub_(climb)
            self.inner.step()

    class Averaged(T.optim.Optimizer):
        """A wrapper that never calls the base constructor, as Lookahead does not."""

        def __init__(self, params, lr=0.05):
            self.inner = T.optim.Adam(params, lr)
            self.param_groups = self.inner.param_groups
            self.defaults = self.inner.defaults
            self.state = collections.defaultdict(dict)

        def step(self):
            self.inner.step()
            for p in self.param_groups[0]["params"]:
                slow = self.state[p].setdefault("slow", p.detach().clone())
                p.data.copy_(slow.lerp_(p.data, 0.75))

        def zero_grad(self):
            self.inner.zero_grad()

    return {"Signum": Signum, "Sharp": Sharp, "Averaged": Averaged}


OURS = optimizers(mg)
START = np.array([1.0, -2, 0.5])


def bowl(w):
    return ((w - 0.3) ** 4).sum() / 8


def train(T, name, resume_at=None, is_scheduled=True):
    def make(w):
        optimizer = optimizers(T)[name]([w])
        return optimizer, T.optim.lr_scheduler.LinearLR(optimizer, 0.2 if is_scheduled else 1)

    w = T.tensor(START, requires_grad=True)
    optimizer, schedule = make(w)
    for step in range(8):
        if step == resume_at:
            mg.save([optimizer.state_dict(), schedule.state_dict()], file := io.BytesIO())
            file.seek(0)
            optimizer, schedule = make(w)
            for part, saved in zip((optimizer, schedule), mg.load(file)):
                part.load_state_dict(saved)
        optimizer.zero_grad()
        bowl(w).backward()
        optimizer.step(*[lambda: bowl(w).backward()] if name == "Sharp" else [])
        schedule.step()
    return numbers(w)


@pytest.mark.parametrize("name", OURS)
def test_under_a_schedule_it_takes_pytorchs_steps(torch, name):
    assert_close(train(mg, name), train(torch, name))


@pytest.mark.parametrize("name", OURS)
def test_it_resumes_exactly(name):
    assert_close(train(mg, name, resume_at=3), train(mg, name), rtol=0)


@pytest.mark.parametrize("name", OURS)
def test_minimize_fit_and_the_plots_take_it(name):
    expected = train(mg, name, is_scheduled=False)
    run = mg.minimize(bowl, START, OURS[name], steps=8)
    assert_close(run.x[-1], expected)
    assert mg.plot.values(run).get_lines() and mg.plot.internals(run).axes

    class Net(mg.nn.Module):
        def forward(self, x):
            return x * bowl(self.w)

    net = Net()
    net.w = mg.nn.Parameter(START)
    loss, optimizer = lambda output, y: output.sum(), OURS[name](net.parameters())
    mg.fit(net, [1.0], [0.0], loss, optimizer, epochs=8, progress=False)
    assert_close(net.w, expected)


def test_two_optimizers_from_one_list_of_dicts_keep_their_own_rates():
    groups = [{"params": [leaf(1)]}]
    slow, quick = mg.optim.SGD(groups, 0.1), mg.optim.SGD(groups, 0.5)
    assert (slow.param_groups[0]["lr"], quick.param_groups[0]["lr"]) == (0.1, 0.5)


def test_a_wrappers_settings_are_no_misspellings_of_its_inner_optimizers():
    outer = mg.optim.SGD([w := leaf(1)], 0.1, momentum=0.5)
    step_with(mg.optim.Adam(outer.param_groups), w, 1)
    assert w.item() == pytest.approx(0.9)


def test_a_required_setting():
    required = mg.optim.optimizer.required
    assert mg.optim.Optimizer([{"params": [leaf(1)], "lr": 1}], {"lr": required})
    with pytest.raises(ValueError, match="needs a value for lr"):
        mg.optim.Optimizer([leaf(1)], {"lr": required})


PROGRAMS = [
    "x.addcmul(y, x, value=-2) + T.addcdiv(x, y, y * y + 1, value=0.5)",
    "x.lerp(y, 0.25) * T.lerp(x, y, 1.0) * x.lerp(y, y.sigmoid())",
    "(x * 1).addcmul_(y, y).addcdiv_(y, y + 3, value=2).lerp_(y, 0.9)",
    "(x * x).pow_(1.5).sqrt_() + (x * x).rsqrt_() + (x * 1).exp_() + (y * 1).sign_()",
    "(x * y).unsqueeze_(0).unsqueeze_(-1) * y.detach().clone().unsqueeze_(1)",
    "x * x.ndimension() + x.is_sparse + x.is_cuda + y * (y * 9).abs().byte()",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_names_that_they_use(torch, program):
    def run(T):
        x, y = (T.tensor(values, requires_grad=True) for values in (START, np.cos(START)))
        result = eval(program)
        result.sin().sum().backward()
        return result, x.grad, y.grad

    for ours, theirs in zip(run(mg), run(torch)):
        assert_close(ours, theirs)


def test_random_():
    assert set(mg.empty(200).random_(3).tolist()) == {0, 1, 2}
    assert set(mg.empty(200, dtype=mg.long).random_(-1, 1).tolist()) == {-1, 0}


@pytest.mark.parametrize("settings", [(), (0.1, 1, 3), (1, 0, 4), (0.5, 0.7, 0)])
def test_linear_lr(torch, settings):
    def rates(T):
        optimizer = T.optim.SGD([T.ones(1, requires_grad=True)], 0.5)
        schedule = T.optim.lr_scheduler.LinearLR(optimizer, *settings)
        for _ in range(8):
            yield schedule.get_last_lr()[0]
            optimizer.step()
            schedule.step()

    assert_close(list(rates(mg)), list(rates(torch)), atol=1e-15)
