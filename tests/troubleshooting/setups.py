"""Data and models for the tests of `troubleshoot`."""

import functools

import numpy as np
from sklearn import datasets as real

import minigrad
from minigrad import nn, optim
from minigrad.nn import functional as F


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
