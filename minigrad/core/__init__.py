"""A whole autodiff library, on NumPy alone. Copy this folder anywhere, and it trains a network.

Read the files in this order:

    engine.py        what an op and a node are, and the chain rule
    ops.py           each op's forward function, beside its derivatives
    tensor.py        the Tensor, which builds the graph as you compute
    optimizers.py    SGD and Adam, which use the gradients to change the weights

One training step uses all four:

>>> from minigrad.core import SGD, Tensor  # in a copy: from core import ...
>>> w = Tensor(3.0, requires_grad=True)
>>> optimizer = SGD([w], lr=0.25)
>>> loss = w * w  # runs an op, and remembers it in a node
>>> loss.backward()  # goes back through the nodes, and fills in w.grad
>>> optimizer.step()  # adds -lr * w.grad to w
>>> optimizer.zero_grad()  # forgets w.grad, ready for the next step
>>> w.item()
1.5

The rest of minigrad runs this same engine, and the same `update` for SGD and Adam. It adds more
ops, layers and safety checks around them. The core has no such checks, so look out for inf and NaN
yourself.
"""

from .engine import Op
from .optimizers import SGD, Adam, Optimizer
from .tensor import Tensor, cross_entropy

__all__ = ["SGD", "Adam", "Op", "Optimizer", "Tensor", "cross_entropy"]
