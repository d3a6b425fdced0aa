"""`fit` on a user's own Module must equal the plain loop, whether it replays the step or not."""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import random
import sys
import textwrap
import types

import numpy as np
import pytest

import minigrad as T
from minigrad import nn
from minigrad.nn import functional as F
from tests.helpers import assert_close

STEPS = 32
# Each program is the body of a forward(self, x). It may use all of this.
PRELUDE = """
@dataclasses.dataclass(frozen=True)
class Settings:
    scale: float = 0.5
    log: object = sys.stdout

Pair = collections.namedtuple("Pair", "left right")
SCALE, SETTINGS, PAIR, TABLE = 0.5, Settings(), Pair(1, 2), {"scale": 2.0}
SPACE, GRID, COUNTS = types.SimpleNamespace(scale=3, n=0), np.linspace(1, 2, 4), np.zeros(1)
SEEN, CALLS, TICKS, RNG = [], 0, itertools.count(1), np.random.default_rng(0)
NOISE, RAMP = RNG.random, iter(range(1, 999))

def squash(h, by=SCALE):
    return T.tanh(h) * by

def counted(h, calls=[]):
    calls.append(1)
    return h / len(calls)

def make_counter():
    n = 0
    def count():
        nonlocal n
        n += 1
        return n
    return count
count = make_counter()

class Moving:
    n = 0
    @property
    def scale(self):
        Moving.n += 1
        return 1 / Moving.n
    def __rmul__(self, h):
        return h * self.scale
MOVING = Moving()

class Rarely:
    def __init__(self):
        self.scale = 1 + (random.random() < 0.1)

@dataclasses.dataclass
class Box:
    h: object

class Scaler:
    def __init__(self):
        X.mul_(2)
SCALERS = [Scaler]

class Noise(enum.Enum):
    RARE = 1
    def scale_the_data(self):
        X.mul_(2)
    def added_to(self, h):
        return h + (random.random() < 0.1)

class Drawing(type):
    def __call__(cls):
        return 1 + (random.random() < 0.1)
class Drawn(metaclass=Drawing):
    pass

def inverse_or_1(scale):
    try:
        return T.linalg.inv(T.eye(4) * scale)[0]
    except Exception:
        return 1

class Base(nn.Module):
    def forward(self, x):
        return self.a(x)

class Net(Base):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)
        self.layers, self.plain = nn.ModuleList([nn.Linear(4, 4), nn.Tanh()]), [nn.Linear(4, 4)]
        self.drop, self.norm, self.cell = nn.Dropout(0.3), nn.BatchNorm1d(4), nn.GRUCell(4, 4)
        self.w, self.lazy = nn.Parameter(T.ones(4)), nn.LazyLinear(4)
        self.register_buffer("average", T.zeros(4))
        self.register_buffer("before", T.zeros(4))
        self.n, self.mask = 0, None
        self.unused, self.generator = UNSAFE

    def helper(self, h):
        return self.b(h).relu()

    def forward(self, x):
"""
REPLAYED = [
    "return self.b(F.relu(self.a(x)))",
    "for layer in self.layers: x = layer(x)\nreturn x",
    "return [layer(x) for layer in self.plain][0]",
    "return self.helper(squash(self.a(x)))",
    "return super().forward(x) * SCALE * SETTINGS.scale * PAIR.right * TABLE['scale']",
    "return self.a(x.view(x.size(0), -1)) / math.sqrt(x.shape[-1]) * SPACE.scale * np.exp(GRID)",
    "return getattr(self, 'ab'[0])(x)",
    "return self.drop(self.a(x)) + F.dropout(x, 0.5, self.training)",
    "return self.a(x + T.randn_like(x)) * T.rand(4) + T.randint(3, (4,)) + T.normal(x, 0.1)",
    "return self.a(x)[T.randperm(len(x))] + T.empty(4).uniform_(-1, 1)",
    "return T.distributions.Normal(self.a(x), self.b(x).exp()).rsample()",
    "return self.norm(self.a(x))",
    "h = self.a(x)\nself.average.mul_(0.9).add_(h.detach().mean(0))\nreturn h - self.average",
    "old = self.average.clone()\nself.average.copy_(x[0])\nself.before.copy_(old)\n"
    "return self.a(x) * self.before",
    "h, hs = T.zeros(len(x), 4), []\nfor t in range(3):\n    h = self.cell(x * t, h)\n"
    "    hs.append(h)\nreturn T.stack(hs).mean(0)",
    "h = self.a(x)\nh += self.b(h)\nh *= 2\nreturn h",
    "mask = T.ones(4)\nmask[0] = 0\nreturn self.a(x) * mask",
    "if self.mask is None: self.mask = T.arange(4.0)\nreturn self.a(x) * self.mask",
    "return self.lazy(x)",
    "return self.a(x.float()).float() + F.one_hot(x.argmax(1), 4)",
    "with T.no_grad(): scale = self.b(x).abs().mean()\nreturn self.a(x) / scale",
    "x = x.clone().requires_grad_()\nu = self.a(x).tanh().sum()\n"
    "return T.autograd.grad(u, x, create_graph=True)[0]",
    "return T.where(x > 0, self.a(x), 0).sort(1).values.gather(1, x.argsort(1))",
    "assert not x.isnan().any()\nreturn self.a(T.tensor(x))",
    "return self.w.expand(len(x), 4)",
    "return Box(Pair(self.a(x), 1).left).h",
    "return functools.reduce(lambda h, f: f(h), [self.a, T.sin], x)",
]
# These may be replayed for some steps, or for none.
AWKWARD = [
    "self.n += 1\nreturn self.a(x) / self.n",
    "global CALLS\nCALLS += 1\nreturn self.a(x) * (1 + (CALLS > 20))",
    "SEEN.append(1)\nreturn self.a(x) * (1 + (len(SEEN) > 20))",
    "SPACE.n += 1\nreturn self.a(x) * (1 + (SPACE.n > 20))",
    "COUNTS[0] += 1\nreturn self.a(x) * (1 + (COUNTS[0] > 20))",
    "TABLE['n'] = TABLE.get('n', 0) + 1\nreturn self.a(x) * (1 + (TABLE['n'] > 20))",
    "setattr(self, 'n', self.n + 1)\nreturn self.a(x) * (1 + (self.n > 20))",
    "self.__dict__['n'] += 1\nreturn self.a(x) * (1 + (self.n > 20))",
    "return self.a(x) * (1 + (count() > 20))",
    "return self.a(x) * (1 + (next(TICKS) > 20)) * (1 + (next(RAMP) > 25))",
    "return counted(self.a(x))",
    "return self.a(x) * MOVING.scale",
    "return self.a(x) * (1 * MOVING)",
    "return self.a(x) * (1 + (random.random() < 0.1))",
    "return self.a(x) * (1 + (np.random.rand() < 0.1))",
    "import random as chance\nreturn self.a(x) * (1 + (chance.random() < 0.1))",
    "return self.a(x) * (1 + (RNG.random() < 0.1)) * (1 + (NOISE() < 0.1))",
    "return self.a(x) + T.randn(4, generator=self.generator)",
    "return self.a(x) + T.randn(4, generator=T.Generator().manual_seed(1))",
    "return self.a(x) * (2 if T.rand(()) < 0.1 else 1)",
    "return self.a(x) * T.multinomial(T.tensor([9.0, 1]), 1)",
    "return self.a(x) if x.max() < 2.2 else self.b(x)",
    "if x.max() > 2.2: self.n += 1\nreturn self.a(x) * (1 + self.n)",
    "if x.max() > 2.2: self.a.requires_grad_(False)\nreturn self.b(self.a(x))",
    "if len(x) < 4: self.n += 1\nreturn self.a(x) * (1 + self.n)",
    "return self.a(x) * x[x > -2.2].mean()",
    "return self.a(x) * len((x > 2.2).nonzero()) * len(x.round().clamp(-0, 0).unique())",
    "return self.a(x) * int((x > 2.2).sum())",
    "return self.a(x) * x.max().item()",
    "return self.a(x) * (1 + (x.max().tolist() > 2.2))",
    "return self.a(x) * (1 + (x.numpy().max() > 2.2))",
    "return self.a(x) * (1 + (np.asarray(x).max() > 2.2)) * (1 + np.count_nonzero(x > 2.3))",
    "return self.a(x) * (1 + ('2.2' in str(x))) * (1 + ('2.' in f'{x.max():.1f}'))",
    "return self.a(x) * T.full((4,), (x > 2.2).any() + 1.0)",
    "return self.a(x) * T.tensor([(x > 2.2).any() + 1.0])",
    "return self.a(x)[:, (x > 2.2).any().long()][:, None] + x",
    "return self.a(x) * (1 + (self.a.bias.grad is None))",
    "self.last = self.a(x)\nreturn self.last",
    "h = self.a(x) + self.before\nself.before = h.detach()[0]\nreturn h",
    "self.average[0] += 1\nreturn self.a(x) * self.average",
    "part = self.average[:2]\nself.average.add_(1)\nreturn self.a(x) * part.sum()",
    "self.average.data = self.average + 1\nreturn self.a(x) * self.average",
    "self.w.data.clamp_(max=0.99)\nreturn self.a(x) * self.w",
    "out = T.zeros(len(x), 4)\nout[:, :2] = self.a(x)[:, 2:]\nreturn out",
    "one = T.ones(4)\nh = x + one\none += 1\nreturn self.a(h) * one",
    "h = x * 1\nrow = h[0]\nh += 1\nreturn self.a(x) * row",
    "x *= 2\nreturn self.a(x)",
    "h = self.a(x)\nh.register_hook(lambda g: g * 2)\nreturn h",
    "z = x.clone().requires_grad_()\nreturn self.b(T.autograd.grad(self.a(z).sin().sum(), z)[0])",
    "return T.Op('odd', np.sin, [lambda g, out, x: g * (2 if x.max() > 2 else 1)])(self.a(x))",
    "T.manual_seed(3)\nreturn self.drop(self.a(x))",
    "h = self.a(x)\nreturn h + self.b(h) if T.rand(1) > 0.15 else h",
    "return self.a(x) * Rarely().scale",
    "return Noise.RARE.added_to(self.a(x))",
    "return self.a(x) * Drawn()",
    "self.average += 1\nif self.average[0] == 20: x = x * self.w.grad\nreturn x * self.w",
    "self.average += 1\nif self.average[0] == 20: self.w.register_hook(T.neg)\nreturn x * self.w",
    "self.average += 1\nreturn self.a(x) * inverse_or_1(self.average.sum() > 80)",
    "self.average += 1\nreturn self.a(x) * inverse_or_1(self.average.sum() < 80)",
]


def program(body):
    unsafe = sys.stdout, T.Generator().manual_seed(0)
    if "getattr" in body:  # That might reach any attribute.
        unsafe = None, None
    names = dict(globals(), __name__="__main__", UNSAFE=unsafe)
    exec(PRELUDE + textwrap.indent(body, " " * 8), names)
    return names


def trained(body, by_fit, loss=F.mse_loss):
    """Train on seven whole batches and a short one, four times, and return all that can be seen."""
    T.manual_seed(0)
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    names = program(body)
    model = names["Net"]()
    loader = T.utils.data.DataLoader(T.utils.data.TensorDataset(T.randn(30, 4), T.randn(30, 4)), 4)
    optimizer = T.optim.Adam(model.parameters(), 0.01)
    if by_fit:
        losses = T.fit(model, loader, None, loss, optimizer, 4, progress=False)["loss"]
    else:
        losses = [0] * 4
        for epoch, (x, y) in ((epoch, batch) for epoch in range(4) for batch in loader):
            found = loss(model(x), y)
            optimizer.zero_grad()
            found.backward()
            optimizer.step()
            losses[epoch] += found.item() * len(x) / 30
    seen = [model.n, names["CALLS"], len(names["SEEN"]), T.rand(1).item(), random.random()]
    return [losses, seen, *model.state_dict().values()]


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


USED_BY_THE_PROGRAMS = collections, dataclasses, enum, functools, itertools, math, types, nn
