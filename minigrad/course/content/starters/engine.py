"""Steps 2 to 4: a graph that remembers, and the walk back through it."""

import itertools

import numpy as np

tick = itertools.count(1).__next__  # tick() gives 1, 2, 3, ...


# Step 2


class Node:
    """A value, and how it was computed. A leaf, such as a weight, has no op and no parents."""

    def __init__(self, value, op=None, parents=()):
        """Set self.value, self.op and self.parents. The value is np.asarray(value, dtype=float)."""
        self.number = tick()  # for step 3
        raise NotImplementedError


class Op:
    """A forward function, and for each operand a rule: rule(g, out, *inputs)."""

    def __init__(self, name, forward, rules):
        self.name, self.forward, self.rules = name, forward, rules

    def __call__(self, *operands):
        """Run forward on the operands' values, and return a Node that remembers this.

        An operand that is not a Node yet, such as the 2 in multiply(x, 2), becomes a leaf.
        """
        raise NotImplementedError


# g is the gradient that arrives at the result, and out is the result's value. Each rule returns
# what its operand's gradient gains. add is done. Replace each ... in the others.
add = Op("add", np.add, [lambda g, out, x, y: g, lambda g, out, x, y: g])
multiply = Op("multiply", np.multiply, [lambda g, out, x, y: ..., lambda g, out, x, y: ...])
tanh = Op("tanh", np.tanh, [lambda g, out, x: ...])
relu = Op("relu", lambda x: np.maximum(x, 0), [lambda g, out, x: ...])


# Step 3


def ancestors(root):
    """List the root and every node that it came from, once each, with parents before children."""
    raise NotImplementedError


def chain_rule(node, g):
    """Given the gradient g of a node that an op made, list a (parent, part) for each parent.

    A part is what that parent's rule returns, passed through unbroadcast.
    """
    raise NotImplementedError


def backpropagate(root):
    """Return a dict from each of the root's ancestors, and the root itself, to its gradient."""
    raise NotImplementedError


# Step 4


def unbroadcast(g, shape):
    """Bring a gradient down to the shape of an operand that was broadcast to g's shape."""
    return g  # this will do until step 4


total = Op("total", np.sum, [lambda g, out, x: ...])
mean = Op("mean", np.mean, [lambda g, out, x: ...])
