"""Each cause is put into several set-ups, and must be named first. Healthy ones get no finding."""

import functools

import numpy as np
import pytest
from sklearn import datasets as real

import minigrad
from minigrad import nn, optim
from minigrad.nn import functional as F
from minigrad.utils.data import DataLoader, TensorDataset


def scaled(x):
    return (x - x.mean(0)) / (x.std(0) + 1e-6)


@functools.cache
def data(name):
    """Return x, y and the number of outputs. A name that starts with "raw" is left unscaled."""
    kind = name.removeprefix("raw ")
    if kind == "wave":
        x = np.random.default_rng(0).uniform(-3, 3, (400, 1))
        y = np.sin(2 * x)
    elif kind in ("moons", "circles", "spirals"):
        x, y = (t.numpy() for t in getattr(minigrad.datasets, kind)(400))
    else:
        x, y = getattr(real, f"load_{kind}")(return_X_y=True)
        y = scaled(y)[:, None] if kind == "diabetes" else y
    x = minigrad.tensor(scaled(x) if kind == name else x, minigrad.float32)
    if y.dtype.kind == "f":
        return x, minigrad.tensor(y, minigrad.float32), 1
    return x, minigrad.tensor(y), int(y.max()) + 1


def setup(name, hidden=(32, 32), activation=nn.ReLU, kind=optim.Adam, lr=0.01):
    x, y, outputs = data(name)
    model = nn.MLP([x.shape[1], *hidden, outputs], activation)
    return {"model": model, "x": x, "y": y, "optimizer": kind(model.parameters(), lr=lr)}


def with_model(model, x, y, lr=0.01, **more):
    return {"model": model, "x": x, "y": y, "optimizer": optim.Adam(model.parameters(), lr), **more}


def filled(given, fill):
    for p in given["model"].parameters():
        fill(p)
    return given


def changed(given, **changes):
    return given | {name: change(given[name]) for name, change in changes.items()}


def looped(given, steps, calls=("zero_grad", "backward", "step"), labels=lambda y: y):
    model, x, y, optimizer = (given[name] for name in ("model", "x", "y", "optimizer"))
    for _ in range(steps):
        rows = minigrad.randint(len(x), (32,))
        loss = F.cross_entropy(model(x[rows]), labels(y[rows]))
        for call in calls:
            getattr(loss if call == "backward" else optimizer, call)()
    return given


def shuffled(y):
    return y[minigrad.randperm(len(y))]


class Reader(nn.Module):
    """Reads a digit row by row."""

    def __init__(self, kind, batch_first):
        super().__init__()
        self.rnn, self.out = kind(32, 16, batch_first=batch_first), nn.Linear(16, 10)

    def forward(self, x):
        return self.out(self.rnn(x.view(-1, 2, 32))[0][:, -1])


class Through(nn.Module):
    def __init__(self, function, width=2, outputs=2):
        super().__init__()
        self.function, self.a, self.b = function, nn.Linear(width, 32), nn.Linear(32, outputs)

    def forward(self, x):
        return self.b(self.function(self.a(x)))


def few_noisy_rows():
    x, y = minigrad.datasets.moons(160, noise=0.35)
    x = minigrad.cat([x, minigrad.randn(160, 6)], 1)
    return with_model(nn.MLP([8, 64, 64, 2]), x, y, lr=0.001)


def frozen(given):
    given["model"][0].requires_grad_(False)
    return given


def with_decay(given):
    given["optimizer"].param_groups[0]["weight_decay"] = 0.9
    return given


def stopped_in_time():
    given = setup("diabetes", lr=0.003)
    minigrad.fit(**given, epochs=6, progress=False)
    return given


def tokens():
    x = minigrad.randint(9, (600, 3))
    layers = nn.Embedding(9, 8), nn.Flatten(), nn.MLP([24, 32, 9])
    return with_model(nn.Sequential(*layers), x, x.amax(1))


def images():
    x, y, _ = data("digits")
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return with_model(nn.Sequential(*layers, nn.Linear(36, 10)), x.view(-1, 1, 8, 8), y)


def yes_or_no(loss, *last):
    x, y, _ = data("breast_cancer")
    return with_model(nn.Sequential(nn.Linear(30, 1), *last), x, y.float(), loss=loss)


HIGH, LOW, WEIGHTS = (
    "The learning rate is too high",
    "The learning rate is too low",
    "weights are poor",
)
FAULTS = {
    "Adam at 1": (HIGH, lambda: setup("spirals", lr=1)),
    "Adam at 100": (HIGH, lambda: setup("digits", lr=100)),
    "SGD that diverges": (HIGH, lambda: setup("wave", kind=optim.SGD, lr=3)),
    "too high, after training": (HIGH, lambda: looped(setup("digits", lr=1), 200)),
    "Adam at 1e-6": (LOW, lambda: setup("wine", lr=1e-6)),
    "SGD at 1e-4": (LOW, lambda: setup("digits", kind=optim.SGD, lr=1e-4)),
    "too low, after training": (LOW, lambda: looped(setup("moons", lr=1e-8), 50)),
    "raw wine": (
        "inputs need",
        lambda: setup("raw wine", activation=nn.Tanh, kind=optim.SGD, lr=0.1),
    ),
    "far from 0": ("inputs need", lambda: changed(setup("circles"), x=lambda x: 50 * x + 2000)),
    "tiny inputs": ("inputs need", lambda: changed(setup("moons"), x=lambda x: x / 1e5)),
    "large targets": ("targets need", lambda: changed(setup("wave"), y=lambda y: 1e4 * y + 2e5)),
    "zeros": (WEIGHTS, lambda: filled(setup("digits"), nn.init.zeros_)),
    "huge": (
        WEIGHTS,
        lambda: filled(setup("spirals", activation=nn.Tanh), lambda p: nn.init.normal_(p, 0, 100)),
    ),
    "zeros, after training": (WEIGHTS, lambda: looped(filled(setup("iris"), nn.init.zeros_), 100)),
    "deep sigmoids": ("too deep", lambda: setup("digits", [32] * 10, nn.Sigmoid, lr=0.003)),
    "deep, on spirals": ("Vanishing", lambda: setup("spirals", [24] * 8, nn.Sigmoid, optim.SGD)),
    "deep, with SGD": ("too deep", lambda: setup("moons", [16] * 7, nn.Sigmoid, optim.SGD, 0.1)),
    "no activations": ("a linear function", lambda: setup("circles", activation=nn.Identity)),
    "a line for a wave": ("a linear function", lambda: setup("wave", ())),
    "one unit": ("cannot fit", lambda: setup("digits", [1])),
    "two units": ("cannot fit", lambda: setup("spirals", [2])),
    "shuffled digits": ("No signal", lambda: changed(setup("digits"), y=shuffled)),
    "shuffled iris": ("No signal", lambda: changed(setup("iris"), y=shuffled)),
    "shuffled numbers": ("No signal", lambda: changed(setup("diabetes"), y=shuffled)),
    "memorised noise": ("No signal", lambda: looped(changed(setup("wine"), y=shuffled), 400)),
    "few noisy rows": ("overfits", few_noisy_rows),
    "a wide net on diabetes": ("overfits", lambda: setup("diabetes", [128, 128], lr=0.003)),
    "five steps": ("It needs more steps", lambda: looped(setup("spirals"), 5)),
    "twenty steps": ("It needs more steps", lambda: looped(setup("digits", lr=0.001), 20)),
    "no batch_first": ("mixed", lambda: with_model(Reader(nn.RNN, False), *data("digits")[:2])),
    "softmax over the batch": (
        "mixed",
        lambda: with_model(Through(lambda h: h.softmax(0)), *data("moons")[:2]),
    ),
    "a wrong view": (
        "mixed",
        lambda: with_model(Through(lambda h: h.relu().T.reshape(-1, 32), 13, 3), *data("wine")[:2]),
    ),
    "no step": ("has never stepped", lambda: looped(setup("moons"), 20, ["zero_grad", "backward"])),
    "a late zero_grad": (
        "no parameter had",
        lambda: looped(setup("iris"), 20, ["backward", "zero_grad", "step"]),
    ),
    "labels shuffled in the loop": (
        "stepped 300 times",
        lambda: looped(setup("digits"), 300, labels=shuffled),
    ),
    "no zero_grad": (
        "not cleared",
        lambda: looped(setup("digits", lr=0.03), 300, ["backward", "step"]),
    ),
    "weight decay": ("weight_decay=0", lambda: with_decay(setup("spirals"))),
    "dropout": (
        "dropout is",
        lambda: with_model(
            Through(nn.Sequential(nn.ReLU(), nn.Dropout(0.98)), 64, 10), *data("digits")[:2]
        ),
    ),
    "a last ReLU": (
        "output is limited",
        lambda: with_model(nn.Sequential(nn.MLP([1, 32, 32, 1]), nn.ReLU()), *data("wave")[:2]),
    ),
    "a last sigmoid": (
        "output is limited",
        lambda: with_model(nn.Sequential(nn.MLP([64, 32, 10]), nn.Sigmoid()), *data("digits")[:2]),
    ),
    "a missing square": (
        "no floor",
        lambda: setup("wave") | {"loss": lambda out, y: (out - y).mean()},
    ),
    "house prices": (
        "inputs and targets need",
        lambda: changed(
            setup("wave", lr=0.001), x=lambda x: 900 * x + 2000, y=lambda y: 2e5 * y + 5e5
        ),
    ),
    "a detach": (
        "Unreached",
        lambda: with_model(Through(lambda h: h.relu().detach()), *data("spirals")[:2]),
    ),
    "a frozen layer": ("not trained", lambda: frozen(setup("digits", [6]))),
    "softmax twice": (
        "A mistake",
        lambda: with_model(nn.Sequential(nn.MLP([4, 8, 3]), nn.Softmax(1)), *data("iris")[:2]),
    ),
}
HEALTHY = {
    **{
        name: functools.partial(setup, name)
        for name in ("moons", "circles", "spirals", "wave", "digits")
    },
    **{
        name: functools.partial(setup, name, [16], lr=0.001)
        for name in ("iris", "wine", "breast_cancer")
    },
    "linear regression": lambda: setup("diabetes", ()),
    "softmax regression": lambda: setup("digits", (), kind=optim.SGD, lr=0.1),
    "unscaled digits": lambda: setup("raw digits", lr=0.001),
    "tanh and RMSprop": lambda: setup("circles", activation=nn.Tanh, kind=optim.RMSprop, lr=0.003),
    "deep GELU and AdamW": lambda: setup("moons", [16] * 5, nn.GELU, optim.AdamW),
    "noisy moons": lambda: with_model(nn.MLP([2, 8, 2]), *minigrad.datasets.moons(600, noise=0.45)),
    "trained": lambda: looped(setup("moons"), 300),
    "dropout": lambda: with_model(
        Through(nn.Sequential(nn.ReLU(), nn.Dropout(0.3)), 64, 10), *data("digits")[:2], 0.003
    ),
    "batch norm": lambda: with_model(
        Through(nn.Sequential(nn.BatchNorm1d(32, track_running_stats=False), nn.ReLU())),
        *data("circles")[:2],
    ),
    "stopped in time": stopped_in_time,
    "a negative loss": lambda: setup("wave") | {"loss": lambda out, y: F.mse_loss(out, y) - 3},
    "a CNN": images,
    "an LSTM": lambda: with_model(Reader(nn.LSTM, True), *data("digits")[:2], 0.003),
    "embeddings": tokens,
    "logits": lambda: yes_or_no(nn.BCEWithLogitsLoss()),
    "probabilities": lambda: yes_or_no(nn.BCELoss(), nn.Sigmoid()),
    "a hinge loss": lambda: yes_or_no(
        lambda out, y: (1 - out.squeeze(1) * (2 * y - 1)).relu().mean()
    ),
    "a summed loss": lambda: setup("wave") | {"loss": nn.L1Loss(reduction="sum")},
    "log-probabilities": lambda: with_model(
        nn.Sequential(nn.Linear(13, 3), nn.LogSoftmax(1)), *data("wine")[:2], loss=nn.NLLLoss()
    ),
    "XOR": lambda: with_model(nn.MLP([2, 16, 2]), [[0.0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]),
    "no optimizer": lambda: setup("digits") | {"optimizer": None},
}


def report_on(make, seed):
    minigrad.manual_seed(seed)
    return minigrad.troubleshoot(**make(), progress=False)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:step.. did nothing", "ignore:step.. is using")
@pytest.mark.parametrize("name", FAULTS)
def test_the_cause_comes_first(name):
    words, make = FAULTS[name]
    report = report_on(make, seed=list(FAULTS).index(name))
    assert words in "".join(report.findings[:1]), report


@pytest.mark.slow
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_has_no_finding(name):
    report = report_on(HEALTHY[name], seed=list(HEALTHY).index(name))
    assert report.findings == [], report


@pytest.mark.slow
def test_it_changes_nothing_and_gives_the_same_answer_again():
    x, y, _ = data("moons")
    layers = nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 2)
    given = looped(with_model(nn.Sequential(*layers), x, y, lr=1e-7), 3)
    model, optimizer = given["model"], given["optimizer"]
    model[3].eval()
    pending = F.cross_entropy(model(x), y)

    def state():
        gradients = [p.grad.tolist() for p in model.parameters()]
        weights = [value.tolist() for value in model.state_dict().values()]
        modes, random = [m.training for m in model.modules()], minigrad.get_rng_state().tolist()
        return gradients, weights, modes, random, repr(optimizer.state_dict())

    before = state()
    first = minigrad.troubleshoot(**given, progress=False)
    assert state() == before
    minigrad.rand(5)
    with minigrad.no_grad():
        assert str(minigrad.troubleshoot(**given, progress=False)) == str(first)
    assert first.findings[0].startswith(LOW)
    pending.backward()  # which would raise if a weight had been written


def test_the_line_to_change_gives_the_loss_that_the_finding_says():
    given = changed(setup("circles"), x=lambda x: 50 * x + 2000)
    finding = minigrad.troubleshoot(**given, progress=False).findings[0]
    names = {"x": given["x"]}
    exec(finding.partition("Write ")[2].partition(", and")[0], names)
    history = minigrad.fit(**given | {"x": names["x"]}, epochs=80, progress=False)
    assert history["loss"][-1] < 0.05


def test_a_large_loader_is_sampled_and_says_so():
    rows = TensorDataset(*minigrad.datasets.moons(12_000))
    text = str(minigrad.troubleshoot(nn.MLP([2, 32, 2]), DataLoader(rows, 64), progress=False))
    assert "7,500 rows" in text and "a sample of your 12,000" in text.replace("\n", " ")


def test_a_loss_that_holds_the_models_own_weights_is_refused():
    given = setup("moons")
    weight = given["model"][0].weight
    with pytest.raises(ValueError, match="weight_decay"):
        minigrad.troubleshoot(**given, loss=lambda o, y: F.cross_entropy(o, y) + weight.abs().sum())
    assert weight.grad is None
