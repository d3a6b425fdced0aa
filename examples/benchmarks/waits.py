"""What users wait for, at one size and at ten times that. Each builder returns what to time."""

import functools
import io
import tracemalloc
import warnings

import matplotlib.pyplot as plt
import numpy as np
from measure import alternate, print_table, ratio, timer

import minigrad
from minigrad import nn, optim, plot
from minigrad.utils.data import DataLoader, TensorDataset


class Residual(nn.Module):
    def __init__(self, depth, width=32):
        super().__init__()
        self.first, self.last = nn.Linear(2, width), nn.Linear(width, 2)
        self.inner = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))

    def forward(self, x):
        x = self.first(x)
        for layer in self.inner:
            x = x + 0.1 * layer(x).tanh()
        return self.last(x)


def loss_of(depth=5, rows=64):
    model, (x, y) = Residual(depth), minigrad.datasets.spirals(rows)
    return lambda: nn.functional.cross_entropy(model(x), y)


def step(**sizes):
    loss = loss_of(**sizes)
    return lambda: loss().backward()


def fit_own_module(rows=2000, depth=2):
    data = minigrad.datasets.spirals(rows)
    return lambda: minigrad.fit(Residual(depth), *data, epochs=1, progress=False)


def fit_loader(rows):
    loader = DataLoader(TensorDataset(*minigrad.datasets.spirals(rows)), 32, shuffle=True)
    return lambda: minigrad.fit(nn.MLP([2, 32, 2]), loader, epochs=1, progress=False)


def estimator(rows):
    x, y = (t.numpy() for t in minigrad.datasets.spirals(rows))
    return lambda: minigrad.estimators.MLPClassifier(max_iter=3).fit(x, y).predict(x)


def view(show, **sizes):
    loss = loss_of(**sizes)
    return lambda: show(loss())


def troubleshoot(rows=300, depth=1):
    model, data = Residual(depth), minigrad.datasets.spirals(rows)
    return lambda: minigrad.troubleshoot(model, *data, progress=False)


def rendered(axes):
    figure = np.ravel(axes)[0].figure
    figure.savefig(io.BytesIO())
    plt.close(figure)


def history(epochs):
    losses = np.random.default_rng(0).random(epochs).tolist()
    return lambda: rendered(plot.history({"loss": losses}))


def boundary(rows):
    model, data = Residual(2), minigrad.datasets.spirals(rows)
    return lambda: rendered(plot.decision_boundary(model, *data))


def paths(steps):
    def valley(p):
        return p[0] ** 2 + 9 * p[1] ** 2

    run = functools.partial(minigrad.minimize, valley, [3.0, 1], optim.Adam, steps, progress=False)
    return lambda: rendered(plot.paths(run()))


def save_and_load(depth=10, width=100):
    model = Residual(depth, width)

    def run():
        minigrad.save(model.state_dict(), file := io.BytesIO())
        file.seek(0)
        model.load_state_dict(minigrad.load(file))

    return run


VIEWS = {
    "`draw`": lambda loss: minigrad.draw(loss)._repr_mimebundle_(),
    "`walkthrough`": lambda loss: minigrad.walkthrough(loss)._repr_html_(),
    "`explain`": lambda loss: str(minigrad.explain(loss)),
    "`diagnose`": lambda loss: str(minigrad.diagnose(loss)),
}
# What is timed, its builder, and the size to start from.
WAITS = [
    ("a forward and backward pass", step, "depth", 100),
    ("a forward and backward pass", step, "rows", 10_000),
    ("`fit` on your own Module", fit_own_module, "rows", 2000),
    ("`fit` on your own Module", fit_own_module, "depth", 5),
    ("`fit` on a DataLoader", fit_loader, "rows", 20_000),
    ("`MLPClassifier`", estimator, "rows", 10_000),
    *[(name, functools.partial(view, show), "depth", 20) for name, show in VIEWS.items()],
    *[(name, functools.partial(view, show), "rows", 5000) for name, show in VIEWS.items()],
    ("`troubleshoot`", troubleshoot, "rows", 1000),
    ("`troubleshoot`", troubleshoot, "depth", 1),
    ("`plot.layers`", functools.partial(view, lambda x: rendered(plot.layers(x))), "depth", 4),
    ("`plot.history`", history, "epochs", 1000),
    ("`plot.decision_boundary`", boundary, "rows", 5000),
    ("`minimize` and `plot.paths`", paths, "steps", 500),
    ("`save` and `load`", save_and_load, "depth", 100),
]


def peak_bytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(names, rounds):
    """What users wait for: its time, and its cost at ten times the size"""
    plt.switch_backend("Agg")

    def row(name, build, what, size):
        large, small = (build(**{what: n}) for n in (10 * size, size))
        # A first run pays for imports and new memory. A short one is repeated, to even out noise.
        timers = {run: timer(run, 0.3) for run in (large, small)}
        times = alternate(timers, max(rounds // 4, 1))
        memory = f"{peak_bytes(large) / peak_bytes(small):.1f}×"
        time = f"{np.median(times[small]) * 1e3:.0f} ms"
        return [name, f"{what} {size:,}", time, ratio(*times.values()), memory]

    with warnings.catch_warnings(action="ignore"):  # Three epochs are too few to converge.
        rows = [row(*wait) for wait in WAITS]
    print_table(["", "size", "time", "growth in time", "growth in memory"], rows)
