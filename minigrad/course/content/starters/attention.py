"""Step 12: attention, a norm, and the block that joins them."""

import numpy as np
from engine import Op, relu  # noqa: F401
from layers import softmax
from operators import add_to_node

# x.mT swaps the last two axes of an array. Replace each ...
transpose = Op("transpose", lambda x: x.mT, [lambda g, out, x: ...])
bmm = Op("bmm", np.matmul, [lambda g, out, a, b: ..., lambda g, out, a, b: ...])


@add_to_node
class BatchedProducts:
    """From here on, @ is bmm. This is done."""

    def __matmul__(self, other):
        return bmm(self, other)

    def __rmatmul__(self, other):
        return bmm(other, self)


def softmax_forward(z):
    """Your softmax, along the last axis of any array. This is done."""
    return softmax(z.reshape(-1, z.shape[-1])).reshape(z.shape)


def softmax_rule(g, out, z):
    """Return what the gradient of z gains. All three have one shape, with two or more axes."""
    raise NotImplementedError


row_softmax = Op("row_softmax", softmax_forward, [softmax_rule])


def causal_mask(length):
    """Return a plain array of shape (length, length): 0 at [i, j] if j <= i, and otherwise -1e9."""
    raise NotImplementedError


def attention(x, wq, wk, wv):
    """Let each position take a mix of the values at its own and earlier positions.

    x is a Node of shape (batch, length, width), and so is the result. Each weight is a Node or an
    array, of shape (width, width).
    """
    raise NotImplementedError


# The mean along the last axis, which is kept with a length of 1. Replace the ...
row_mean = Op("row_mean", lambda x: x.mean(axis=-1, keepdims=True), [lambda g, out, x: ...])


def norm(x):
    """Divide each vector along the last axis of the Node x by sqrt(its mean square + 1e-5)."""
    raise NotImplementedError


def block(x, wq, wk, wv, w1, w2):
    """Add the attention of norm(x) to x. Then add relu(norm(x) @ w1) @ w2 to that new x."""
    raise NotImplementedError
