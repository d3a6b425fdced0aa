from layers import cross_entropy, make_layer, mlp
from optimizers import Adam, compute_gradient


def train(x, targets, rng):
    weights = [*make_layer(2, 32, rng), *make_layer(32, 32, rng), *make_layer(32, 2, rng)]
    optimizer = Adam(weights, lr=0.01)
    for _ in range(1000):
        batch = rng.integers(len(x), size=64)

        def loss(nodes, batch=batch):
            return cross_entropy(mlp(x[batch], nodes), targets[batch])

        optimizer.step(compute_gradient(loss, optimizer.weights))
    return optimizer.weights


def predict(x, weights):
    return mlp(x, weights).value.argmax(axis=1)
