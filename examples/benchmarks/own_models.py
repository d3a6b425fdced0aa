"""Models that a user writes as a class: `fit` and `minimize` beside loops in PyTorch and JAX.

Each model is written once, for minigrad and PyTorch. For JAX it is a function of the same weights.
"""

import functools

import numpy as np
from measure import OTHER, in_own_processes, print_table, ratio, seconds

EPOCHS, BATCHES, BATCH = 20, 50, 32
STEPS = EPOCHS * BATCHES
LR = 1e-3


def mlp(T):
    class Net(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.c = T.nn.Linear(2, 16), T.nn.Linear(16, 16), T.nn.Linear(16, 2)

        def forward(self, x):
            return self.c(T.relu(self.b(T.relu(self.a(x)))))

    return Net()


def embedding_mlp(T):
    class Net(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = T.nn.Embedding(27, 10)
            self.a, self.norm, self.b = (
                T.nn.Linear(30, 200),
                T.nn.BatchNorm1d(200),
                T.nn.Linear(200, 27),
            )

        def forward(self, x):
            return self.b(self.norm(self.a(self.table(x).view(x.size(0), -1))).tanh())

    return Net()


def rnn(T):
    class Net(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.c = T.nn.Linear(3, 16), T.nn.Linear(16, 16), T.nn.Linear(16, 2)

        def forward(self, x):
            h = T.zeros(x.size(0), 16)
            for t in range(x.size(1)):
                h = T.tanh(self.a(x[:, t]) + self.b(h))
            return self.c(h)

    return Net()


def oscillator(T):
    class Net(T.nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.c = T.nn.Linear(1, 16), T.nn.Linear(16, 16), T.nn.Linear(16, 1)

        def forward(self, t):
            return self.c(self.b(self.a(t).tanh()).tanh())

    return Net()


def physics_loss(T):
    """u'' = -u, with u(0) = 1."""

    def loss(model):
        t = T.linspace(0, 3, BATCH).reshape(-1, 1).requires_grad_()
        u = model(t)
        (speed,) = T.autograd.grad(u.sum(), t, create_graph=True)
        (pull,) = T.autograd.grad(speed.sum(), t, create_graph=True)
        return ((pull + u) ** 2).mean() + (u[0, 0] - 1) ** 2

    return loss


def data_for(make):
    rng, rows = np.random.default_rng(0), BATCH * BATCHES
    if make is embedding_mlp:
        x = rng.integers(27, size=(rows, 3))
        return x, x[:, 0]
    x = rng.standard_normal((rows, 2) if make is mlp else (rows, 20, 3), "float32")
    return x, (x.reshape(rows, -1)[:, -1] > 0).astype(int)


def first_weights(model):
    """Give every library the same start."""
    rng = np.random.default_rng(0)
    shapes = {name: tuple(p.shape) for name, p in model.named_parameters()}
    return {k: rng.uniform(-0.3, 0.3, shape).astype("float32") for k, shape in shapes.items()}


def built(T, make):
    model = make(T)
    model.load_state_dict({k: T.tensor(w) for k, w in first_weights(model).items()}, strict=False)
    return model


def with_minigrad(make):
    import minigrad as T

    if make is oscillator:
        return T.minimize(physics_loss(T), built(T, make), steps=STEPS, progress=False).f[-2]
    return T.fit(built(T, make), *data_for(make), epochs=EPOCHS, progress=False)["loss"][-1]


def with_pytorch(make):
    import torch as T

    T.set_num_threads(1)
    model = built(T, make)
    optimizer = T.optim.Adam(model.parameters(), LR)
    x, y = map(T.tensor, data_for(make))
    physics = physics_loss(T)
    for _ in range(EPOCHS):
        losses = []
        for rows in T.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            if make is oscillator:
                loss = physics(model)
            else:
                loss = T.nn.functional.cross_entropy(model(x[rows]), y[rows])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses[-1] if make is oscillator else np.mean(losses)


@functools.cache
def jax_step(make):
    import jax
    import jax.numpy as jnp
    import optax

    def linear(w, name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def forward(w, x):
        if make is embedding_mlp:
            h = linear(w, "a", w["table.weight"][x].reshape(len(x), -1))
            h = (h - h.mean(0)) / jnp.sqrt(h.var(0) + 1e-5)
            return linear(w, "b", jnp.tanh(h * w["norm.weight"] + w["norm.bias"]))
        if make is rnn:
            h = jnp.zeros((len(x), 16))
            for t in range(x.shape[1]):
                h = jnp.tanh(linear(w, "a", x[:, t]) + linear(w, "b", h))
            return linear(w, "c", h)
        bend = jax.nn.relu if make is mlp else jnp.tanh
        return linear(w, "c", bend(linear(w, "b", bend(linear(w, "a", x)))))

    def loss(w, x, y):
        if make is not oscillator:
            return optax.softmax_cross_entropy_with_integer_labels(forward(w, x), y).mean()
        t = jnp.linspace(0, 3, BATCH).reshape(-1, 1)
        speed = jax.grad(lambda t: forward(w, t).sum())
        u, pull = forward(w, t), jax.grad(lambda t: speed(t).sum())(t)
        return ((pull + u) ** 2).mean() + (u[0, 0] - 1) ** 2

    adam = optax.adam(LR)

    @jax.jit
    def step(w, state, x, y):
        value, gradients = jax.value_and_grad(loss)(w, x, y)
        updates, state = adam.update(gradients, state)
        return optax.apply_updates(w, updates), state, value

    return adam.init, step


def with_jax(make):
    import minigrad

    start, step = jax_step(make)
    weights = first_weights(make(minigrad))
    state = start(weights)
    x, y = data_for(make)
    rng = np.random.default_rng(0)
    for _ in range(EPOCHS):
        losses = []
        for rows in rng.permutation(len(x)).reshape(-1, BATCH):
            weights, state, loss = step(weights, state, x[rows], y[rows])
            losses.append(loss)
    return float(losses[-1] if make is oscillator else np.mean(losses))


MODELS = {
    "`fit`, a 2-16-16-2 MLP": mlp,
    "`fit`, an embedding MLP with BatchNorm": embedding_mlp,
    "`fit`, a hand-written RNN of 20 steps": rnn,
    "`minimize`, a physics-informed loss with second derivatives": oscillator,
}
RUNS = {"minigrad": with_minigrad, OTHER: with_minigrad, "PyTorch": with_pytorch, "JAX": with_jax}


def time_run(library, make):
    import threadpoolctl

    losses = []
    with threadpoolctl.threadpool_limits(1):
        return seconds(lambda: losses.append(RUNS[library](make))), losses[0]


def own_classes(names, rounds):
    """Your own class, for 1,000 steps: time per step, and how many times as long others take"""
    chosen = [name for name in RUNS if name in names]
    rows = []
    for title, make in MODELS.items():
        jobs = {name: (name, time_run, name, make) for name in chosen}
        in_own_processes(jobs, 1)  # imports, and JAX's compilation
        found = in_own_processes(jobs, rounds)
        our_times, our_losses = found["minigrad"].T
        rows.append([title, f"{np.median(our_times) / STEPS * 1e6:.0f} µs"])
        for times, losses in (found[name].T for name in chosen[1:]):
            np.testing.assert_allclose(losses, our_losses, rtol=0.2, atol=0.005, err_msg=title)
            rows[-1].append(ratio(times, our_times))
    print_table(["", *chosen], rows)
