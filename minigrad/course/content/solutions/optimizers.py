import numpy as np
from engine import Node, backpropagate


def compute_gradient(f, weights):
    leaves = [Node(w) for w in weights]
    found = backpropagate(f(leaves))
    return [found.get(leaf, np.zeros(leaf.value.shape)) for leaf in leaves]


class Optimizer:
    def __init__(self, weights):
        self.weights = weights
        self.states = [{} for _ in weights]

    def step(self, gradients):
        for w, g, state in zip(self.weights, gradients, self.states):
            w += self.update(g, state)


class SGD(Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights)
        self.lr = lr

    def update(self, g, state):
        return -self.lr * g


class Momentum(Optimizer):
    def __init__(self, weights, lr, momentum=0.9):
        super().__init__(weights)
        self.lr, self.momentum = lr, momentum

    def update(self, g, state):
        velocity = state["velocity"] = self.momentum * state.get("velocity", 0) + g
        return -self.lr * velocity


class Adam(Optimizer):
    def __init__(self, weights, lr, beta1=0.9, beta2=0.999, eps=1e-8):
        super().__init__(weights)
        self.lr, self.beta1, self.beta2, self.eps = lr, beta1, beta2, eps

    def update(self, g, state):
        beta1, beta2 = self.beta1, self.beta2
        t = state["step"] = state.get("step", 0) + 1
        m = state["m"] = beta1 * state.get("m", 0) + (1 - beta1) * g
        v = state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * g * g
        m_hat = m / (1 - beta1**t)
        v_hat = v / (1 - beta2**t)
        return -self.lr * m_hat / (np.sqrt(v_hat) + self.eps)
