"""Step 8: training, with nothing but your own code. To see the result: python train.py"""

import numpy as np
from engine import backpropagate
from layers import cross_entropy, make_layer, mlp  # noqa: F401
from optimizers import Adam, compute_gradient  # noqa: F401


def predict(x, weights):
    """Return an array with the class, 0 or 1, that the network chooses for each row of x."""
    raise NotImplementedError


def train(x, targets, rng):
    """Make a network, train it, and return its weights as a list of arrays: [w1, b1, w2, ...].

    x has a row for each point in the plane. targets has a row of [1, 0] or [0, 1] for each.
    """
    raise NotImplementedError


if __name__ == "__main__":
    from minigrad import course

    rng = np.random.default_rng(0)
    (x, labels), (new_x, new_labels) = course.spirals(rng), course.spirals(rng)
    targets = np.eye(2)[labels]
    weights = train(x, targets, rng)
    print(f"{np.mean(predict(new_x, weights) == new_labels):.1%} right on new points")

    loss = cross_entropy(mlp(x[:8], weights), targets[:8])
    course.draw_graph(backpropagate(loss), "graph.svg")
    course.draw_boundary(lambda points: predict(points, weights), new_x, new_labels, "boundary.svg")
    print("Open graph.svg and boundary.svg in a browser.")
