"""Train a network with nothing but the core. A copy of minigrad/core/ runs this too, as `core`."""

import numpy as np

from minigrad.core import Adam, Tensor, cross_entropy

# Two classes that no straight line can separate: the points inside a circle, and those outside.
rng = np.random.default_rng(0)
points = rng.uniform(-1, 1, (400, 2))
labels = (points**2).sum(1) > 0.6

w1 = Tensor(rng.normal(size=(2, 16)), requires_grad=True)
b1 = Tensor(np.zeros(16), requires_grad=True)
w2 = Tensor(rng.normal(size=(16, 2)) / 4, requires_grad=True)
b2 = Tensor(np.zeros(2), requires_grad=True)


def model(x):
    return (x @ w1 + b1).relu() @ w2 + b2


optimizer = Adam([w1, b1, w2, b2], lr=0.05)
for step in range(301):
    loss = cross_entropy(model(points[:300]), labels[:300])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step}: loss {loss.item():.3f}")

predicted = model(points[300:]).numpy().argmax(1)
print(f"held out: {(predicted == labels[300:]).mean():.0%} right")
