"""Step 7: going downhill."""

import numpy as np  # noqa: F401
from engine import Node, backpropagate  # noqa: F401


def compute_gradient(f, weights):
    """Return a list with the gradient of a loss for each array in the list `weights`.

    f takes a list of Nodes, one for each weight, and returns the loss as a Node. A weight that
    f does not use has a gradient of zeros.
    """
    raise NotImplementedError


class Optimizer:
    """What all optimizers share. Each subclass adds update(g, state)."""

    def __init__(self, weights):
        """Keep the list of arrays as self.weights, and make an empty dict, a state, for each."""
        raise NotImplementedError

    def step(self, gradients):
        """Add self.update(g, state) to each weight in place, with its own g and its own state."""
        raise NotImplementedError


class SGD(Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights)
        self.lr = lr

    def update(self, g, state):
        """Return what to add to a weight whose gradient is g."""
        raise NotImplementedError


class Momentum(Optimizer):
    def __init__(self, weights, lr, momentum=0.9):
        super().__init__(weights)
        self.lr, self.momentum = lr, momentum

    def update(self, g, state):
        """Return what to add to a weight. Keep its velocity in `state`, which starts empty."""
        raise NotImplementedError


class Adam(Optimizer):
    def __init__(self, weights, lr, beta1=0.9, beta2=0.999, eps=1e-8):
        super().__init__(weights)
        self.lr, self.beta1, self.beta2, self.eps = lr, beta1, beta2, eps

    def update(self, g, state):
        """Return what to add to a weight. Keep its m, v and step count in `state`."""
        raise NotImplementedError
