"""Steps 5 and 6: a network, and its loss."""

import numpy as np
from engine import Op, add, relu  # noqa: F401

# Step 5

# a and b are matrices. Replace each ...
matmul = Op("matmul", np.matmul, [lambda g, out, a, b: ..., lambda g, out, a, b: ...])


def make_layer(n_in, n_out, rng):
    """Return the arrays (w, b) that a layer starts with, of shapes (n_in, n_out) and (n_out,).

    rng is a NumPy generator: rng.normal(size=shape) draws numbers with a spread of 1.
    """
    raise NotImplementedError


def mlp(x, weights):
    """Run the rows of x through the layers [w1, b1, w2, b2, ...], and return the last Node.

    A layer computes x @ w + b, with your ops. There is a relu between each layer and the next.
    """
    raise NotImplementedError


# Step 6. These three work on plain arrays, with a row for each sample and a column for each class.


def softmax(z):
    """Turn each row of scores into probabilities, however large the scores are."""
    raise NotImplementedError


def cross_entropy_forward(z, targets):
    """Return the mean, over the rows, of -log(the probability of the right class).

    Each row of targets has a 1 for the right class, and otherwise zeros.
    """
    raise NotImplementedError


def cross_entropy_rule(g, out, z, targets):
    """Return what the gradient of z gains."""
    raise NotImplementedError


def no_gradient(g, out, z, targets):
    return np.zeros(targets.shape)  # the targets are given, not learned


cross_entropy = Op("cross_entropy", cross_entropy_forward, [cross_entropy_rule, no_gradient])
