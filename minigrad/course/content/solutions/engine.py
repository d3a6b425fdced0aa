import itertools

import numpy as np

tick = itertools.count(1).__next__


class Node:
    def __init__(self, value, op=None, parents=()):
        self.number = tick()
        self.value = np.asarray(value, dtype=float)
        self.op = op
        self.parents = parents


class Op:
    def __init__(self, name, forward, rules):
        self.name, self.forward, self.rules = name, forward, rules

    def __call__(self, *operands):
        parents = [x if isinstance(x, Node) else Node(x) for x in operands]
        value = self.forward(*[parent.value for parent in parents])
        return Node(value, self, parents)


add = Op("add", np.add, [lambda g, out, x, y: g, lambda g, out, x, y: g])
multiply = Op("multiply", np.multiply, [lambda g, out, x, y: g * y, lambda g, out, x, y: g * x])
tanh = Op("tanh", np.tanh, [lambda g, out, x: g * (1 - out * out)])
relu = Op("relu", lambda x: np.maximum(x, 0), [lambda g, out, x: g * (x > 0)])


def ancestors(root):
    found, unexplored = {root}, [root]
    while unexplored:
        for parent in unexplored.pop().parents:
            if parent not in found:
                found.add(parent)
                unexplored.append(parent)
    return sorted(found, key=lambda node: node.number)


def chain_rule(node, g):
    inputs = [parent.value for parent in node.parents]
    return [
        (parent, unbroadcast(rule(g, node.value, *inputs), parent.value.shape))
        for parent, rule in zip(node.parents, node.op.rules)
    ]


def backpropagate(root):
    gradients = {root: np.ones(root.value.shape)}
    for node in reversed(ancestors(root)):
        if node.op:
            for parent, part in chain_rule(node, gradients[node]):
                gradients[parent] = gradients.get(parent, 0) + part
    return gradients


def unbroadcast(g, shape):
    if np.shape(g) == shape:
        return g
    added = tuple(range(g.ndim - len(shape)))
    g = g.sum(axis=added)
    stretched = tuple(i for i, length in enumerate(shape) if length == 1)
    return g.sum(axis=stretched, keepdims=True)


total = Op("total", np.sum, [lambda g, out, x: g * np.ones(x.shape)])
mean = Op("mean", np.mean, [lambda g, out, x: g * np.ones(x.shape) / x.size])
