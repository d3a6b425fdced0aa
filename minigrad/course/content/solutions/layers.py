import numpy as np
from engine import Op, add, relu

matmul = Op("matmul", np.matmul, [lambda g, out, a, b: g @ b.T, lambda g, out, a, b: a.T @ g])


def make_layer(n_in, n_out, rng):
    w = rng.normal(size=(n_in, n_out)) * np.sqrt(2 / n_in)
    return w, np.zeros(n_out)


def mlp(x, weights):
    for i in range(0, len(weights), 2):
        if i > 0:
            x = relu(x)
        x = add(matmul(x, weights[i]), weights[i + 1])
    return x


def softmax(z):
    powers = np.exp(z - z.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def cross_entropy_forward(z, targets):
    shifted = z - z.max(axis=1, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -(targets * log_p).sum() / len(z)


def cross_entropy_rule(g, out, z, targets):
    return g * (softmax(z) - targets) / len(z)


def no_gradient(g, out, z, targets):
    return np.zeros(targets.shape)


cross_entropy = Op("cross_entropy", cross_entropy_forward, [cross_entropy_rule, no_gradient])
