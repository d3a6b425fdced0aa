import numpy as np
from engine import Op, relu
from layers import softmax
from operators import add_to_node

transpose = Op("transpose", lambda x: x.mT, [lambda g, out, x: g.mT])
bmm = Op("bmm", np.matmul, [lambda g, out, a, b: g @ b.mT, lambda g, out, a, b: a.mT @ g])


@add_to_node
class BatchedProducts:
    def __matmul__(self, other):
        return bmm(self, other)

    def __rmatmul__(self, other):
        return bmm(other, self)


def softmax_forward(z):
    return softmax(z.reshape(-1, z.shape[-1])).reshape(z.shape)


def softmax_rule(g, out, z):
    return out * (g - (g * out).sum(axis=-1, keepdims=True))


row_softmax = Op("row_softmax", softmax_forward, [softmax_rule])


def causal_mask(length):
    is_later = np.arange(length) > np.arange(length)[:, None]
    return np.where(is_later, -1e9, 0.0)


def attention(x, wq, wk, wv):
    queries, keys, values = x @ wq, x @ wk, x @ wv
    length, width = keys.value.shape[-2:]
    matches = queries @ transpose(keys) / np.sqrt(width)
    shares = row_softmax(matches + causal_mask(length))
    return shares @ values


row_mean = Op(
    "row_mean",
    lambda x: x.mean(axis=-1, keepdims=True),
    [lambda g, out, x: g * np.ones(x.shape) / x.shape[-1]],
)


def norm(x):
    return x * (row_mean(x * x) + 1e-5) ** -0.5


def block(x, wq, wk, wv, w1, w2):
    x = x + attention(norm(x), wq, wk, wv)
    return x + relu(norm(x) @ w1) @ w2
