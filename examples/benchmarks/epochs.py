"""Whole runs: 30 shuffled epochs of 50 batches, from a new model and optimizer each time."""

import functools

import numpy as np
from contenders import compiled_jax_step, make_problem, pytorch_model
from measure import OTHER, in_own_processes, print_table, ratio, seconds
from steps import MODELS

EPOCHS, BATCHES = 30, 50


def with_fit(weights, x, y, batch):
    import minigrad

    model = pytorch_model(minigrad, weights)
    return minigrad.fit(model, x, y, epochs=EPOCHS, batch_size=batch, progress=False)["loss"][-1]


def with_a_loop(library, weights, x, y, batch):
    """Index the tensors by hand, which in PyTorch is much quicker than a DataLoader."""
    lib = __import__(library)
    model, x, y = pytorch_model(lib, weights), lib.tensor(x), lib.tensor(y)
    optimizer = lib.optim.Adam(model.parameters())
    for _ in range(EPOCHS):
        total = 0
        for rows in lib.randperm(len(x)).split(batch):
            optimizer.zero_grad()
            loss = lib.nn.functional.cross_entropy(model(x[rows]), y[rows])
            loss.backward()
            optimizer.step()
            total += loss.item()
    return total / BATCHES


def shuffled(x, y, batch):
    rng = np.random.default_rng(0)
    for _ in range(EPOCHS):
        order = rng.permutation(len(x)).reshape(-1, batch)
        yield x[order], y[order].astype("int32")


def with_jit(weights, x, y, batch):
    import jax

    init, update = compiled_jax_step()
    weights = jax.tree.map(jax.numpy.array, weights)
    state = init(weights)
    for xs, ys in shuffled(x, y, batch):
        losses = []
        for inputs, labels in zip(xs, ys):
            weights, state, loss = update(weights, state, inputs, labels)
            losses.append(loss)
    return np.mean(losses)


RUNS = {
    "minigrad `fit`": ("minigrad", with_fit),
    "other checkout's `fit`": (OTHER, with_fit),
    "minigrad, a loop": ("minigrad", functools.partial(with_a_loop, "minigrad")),
    "PyTorch, a loop": ("PyTorch", functools.partial(with_a_loop, "torch")),
    "JAX `jit`, warmed up": ("JAX", with_jit),
}


def time_run(name, model):
    sizes, batch = model
    problem, losses = make_problem(sizes, batch * BATCHES), []
    return seconds(lambda: losses.append(RUNS[name][1](*problem, batch))), losses[0]


def whole_runs(names, rounds):
    """1,500 shuffled steps: time per step, and how many times as long as `fit` it takes"""
    chosen, columns = [name for name, (library, _) in RUNS.items() if library in names], []
    small = list(MODELS)[:2]
    for model in small:
        jobs = {name: (RUNS[name][0], time_run, name, model) for name in chosen}
        in_own_processes(jobs, 1)  # imports, and JAX's compilation
        found = in_own_processes(jobs, rounds)
        fit_times, fit_losses = found[chosen[0]].T
        columns.append([])
        for name, (times, losses) in ((name, found[name].T) for name in chosen):
            np.testing.assert_allclose(losses, fit_losses, rtol=0.02, err_msg=name)
            per_step = np.median(times) / (EPOCHS * BATCHES)
            columns[-1].append(f"{per_step * 1e6:.0f} µs, {ratio(times, fit_times)}")
    header = [f"{'-'.join(map(str, sizes))}, batch {batch}" for sizes, batch in small]
    print_table(["", *header], list(zip(chosen, *columns)))
