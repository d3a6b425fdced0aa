import numpy as np
import operators
from engine import Op, relu


def swap(x):
    return np.swapaxes(x, -1, -2)


transpose = Op("swap", swap, [lambda g, o, x: swap(g)])
bmm = Op("bmm", np.matmul, [lambda g, o, a, b: g @ swap(b), lambda g, o, a, b: swap(a) @ g])


@operators.add_to_node
class BatchedProducts:
    def __matmul__(self, b):
        return bmm(self, b)


def softmax_forward(z):
    return np.exp(z - np.logaddexp.reduce(z, -1, keepdims=True))


def softmax_rule(g, out, z):
    weighted = g * out
    return weighted - out * np.sum(weighted, -1)[..., None]


row_softmax = Op("shares", softmax_forward, [softmax_rule])


def causal_mask(length):
    return np.triu(np.full((length, length), -np.inf), 1)


def attention(x, wq, wk, wv):
    _, t, d = x.value.shape
    scores = bmm(bmm(x, wq) * d**-0.5, transpose(bmm(x, wk)))
    return bmm(row_softmax(causal_mask(t) + scores), bmm(x, wv))


row_mean = Op(
    "row mean",
    lambda x: np.mean(x, -1)[..., None],
    [lambda g, o, x: np.repeat(g / x.shape[-1], x.shape[-1], -1)],
)


def norm(x):
    return x / (1e-6 + row_mean(x**2)) ** 0.5


def block(x, wq, wk, wv, w1, w2):
    h = attention(norm(x), wq, wk, wv) + x
    return bmm(relu(bmm(norm(h), w1)), w2) + h
