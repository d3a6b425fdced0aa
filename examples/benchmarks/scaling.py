"""Comparisons of minigrad with itself: a long run's late steps against its early ones."""

import functools

from measure import alternate, print_table, ratio, seconds

import minigrad
from minigrad import nn, optim


def train(model, optimizer, batches):
    for x, y in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()


def age(names, rounds):
    """Time at step 5,000 over time at step 100, with half the ReLUs dead since step 10"""
    data = [(minigrad.rand(64, 256), minigrad.randint(10, (64,))) for _ in range(96)]

    def timer_after(steps, make_optimizer):
        model = nn.MLP([256, 128, 10])
        optimizer = make_optimizer(model.parameters())
        train(model, optimizer, data[:10])
        model[0].bias.data[::2] = -100
        train(model, optimizer, (data[i % len(data)] for i in range(steps - 10)))
        return seconds, functools.partial(train, model, optimizer, data[:32])

    optimizers = {
        "SGD with momentum": functools.partial(optim.SGD, momentum=0.9),
        "Adam": optim.Adam,
        "Adamax": optim.Adamax,
        "Adagrad": optim.Adagrad,
        "RMSprop with momentum": functools.partial(optim.RMSprop, lr=1e-4, momentum=0.9),
    }
    rows = []
    for label, make in optimizers.items():
        timers = {steps: functools.partial(*timer_after(steps, make)) for steps in (5000, 100)}
        rows.append([label, ratio(*alternate(timers, rounds).values())])
    print_table(["", "ratio"], rows)
