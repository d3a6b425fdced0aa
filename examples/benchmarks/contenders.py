"""One training step of a ReLU MLP, written for each library in the way its users would write it.

Each builder takes the starting weights and a batch, and returns a function that takes one step
(zero_grad, forward, cross-entropy, backward, Adam) and returns the loss.
"""

import functools
import itertools

import numpy as np
from measure import OTHER

LR, BETA1, BETA2, EPS = 1e-3, 0.9, 0.999, 1e-8


def make_problem(sizes, batch):
    """Return [weight, bias, weight, ...], inputs and labels: the same ones in every process."""
    rng = np.random.default_rng(0)
    weights = [
        (rng.uniform(-1, 1, shape) / np.sqrt(fan_in)).astype("float32")
        for fan_in, fan_out in itertools.pairwise(sizes)
        for shape in ((fan_out, fan_in), (fan_out,))
    ]
    return weights, rng.random((batch, sizes[0]), "float32"), rng.integers(sizes[-1], size=batch)


def pytorch_model(lib, weights):
    layers = []
    for weight, bias in zip(weights[::2], weights[1::2]):
        layer = lib.nn.Linear(weight.shape[1], weight.shape[0])
        layer.load_state_dict({"weight": lib.tensor(weight), "bias": lib.tensor(bias)})
        layers += [layer, lib.nn.ReLU()]
    return lib.nn.Sequential(*layers[:-1])


def pytorch_style(library, weights, x, y, **adam_options):
    lib = __import__(library)
    model = pytorch_model(lib, weights)
    x, y, loss_fn = lib.tensor(x), lib.tensor(y), lib.nn.CrossEntropyLoss()
    optimizer = lib.optim.Adam(model.parameters(), lr=LR, **adam_options)

    def step():
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def forward(weights, x, relu):
    for weight, bias in zip(weights[:-2:2], weights[1:-2:2]):
        x = relu(x @ weight.T + bias)
    return x @ weights[-2].T + weights[-1]


@functools.cache
def compiled_jax_step():
    import jax
    import optax

    def loss_fn(weights, x, y):
        logits = forward(weights, x, jax.nn.relu)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    def update(weights, state, x, y):
        loss, grads = jax.value_and_grad(loss_fn)(weights, x, y)
        updates, state = adam.update(grads, state)
        return optax.apply_updates(weights, updates), state, loss

    adam = optax.adam(LR)
    return adam.init, jax.jit(update, donate_argnums=(0, 1))


def jax_optax(weights, x, y):
    import jax

    init, update = compiled_jax_step()
    weights, x, y = jax.tree.map(jax.numpy.array, (weights, x, y))
    state = init(weights)

    def step():
        nonlocal weights, state
        weights, state, loss = update(weights, state, x, y)
        return float(loss)

    return step


def numpy_adam(weights):
    """Return an in-place Adam step."""
    buffers = [np.zeros((3, *w.shape), w.dtype) for w in weights]
    counter = itertools.count(1)

    def step(grads):
        t = next(counter)
        for w, g, (m, v, scratch) in zip(weights, grads, buffers):
            m *= BETA1
            m += np.multiply(g, 1 - BETA1, out=scratch)
            v *= BETA2
            v += np.multiply(np.square(g, out=scratch), 1 - BETA2, out=scratch)
            np.sqrt(v, out=scratch)
            scratch += EPS * (1 - BETA2**t) ** 0.5
            np.divide(m, scratch, out=scratch)
            scratch *= LR * (1 - BETA2**t) ** 0.5 / (1 - BETA1**t)
            w -= scratch

    return step


def by_hand(weights, x, y):
    # All the weights share one buffer, which Adam goes through in blocks that fit in the cache.
    flat = np.concatenate(weights, axis=None)
    flat_grad, ends = np.empty_like(flat), np.cumsum([w.size for w in weights])[:-1]
    weights, grads = (
        [part.reshape(w.shape) for part, w in zip(np.split(buffer, ends), weights)]
        for buffer in (flat, flat_grad)
    )
    blocks = range(49152, flat.size, 49152)
    adam, grad_blocks = numpy_adam(np.split(flat, blocks)), np.split(flat_grad, blocks)
    rows = np.arange(len(y))

    def step():
        inputs = [x]
        for weight, bias in zip(weights[::2], weights[1::2]):
            h = inputs[-1] @ weight.T
            h += bias
            inputs.append(h if weight is weights[-2] else np.maximum(h, 0, out=h))
        g = inputs.pop()
        g -= g.max(axis=1, keepdims=True)
        picked = g[rows, y]
        total = np.exp(g, out=g).sum(axis=1, keepdims=True)
        loss = (np.log(total).sum() - picked.sum()) / len(y)
        g /= total
        g[rows, y] -= 1
        g /= len(y)
        for i, h in reversed(list(enumerate(inputs))):
            np.matmul(g.T, h, out=grads[2 * i])
            g.sum(axis=0, out=grads[2 * i + 1])
            if i:
                g = g @ weights[2 * i]
                g *= h > 0
        adam(grad_blocks)
        return float(loss)

    return step


CONTENDERS = {
    "minigrad": functools.partial(pytorch_style, "minigrad"),
    OTHER: functools.partial(pytorch_style, "minigrad"),
    "PyTorch": functools.partial(pytorch_style, "torch"),
    "PyTorch fused": functools.partial(pytorch_style, "torch", fused=True),
    "JAX": jax_optax,
    "NumPy by hand": by_hand,
}
NEEDS = {"PyTorch": "torch", "PyTorch fused": "torch", "JAX": "optax"}
