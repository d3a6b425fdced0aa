"""Step 10: a gradient check, ops of your own, and a * b + c."""

import numpy as np  # noqa: F401
from engine import Node, Op, add, backpropagate, multiply  # noqa: F401
from layers import matmul  # noqa: F401
from slopes import slopes  # noqa: F401


def gradient_error(f, x):
    """Return the largest difference between two gradients of f at the array x.

    One comes from backpropagate, and the other from slopes. f takes a Node, and returns a Node
    that holds one number.
    """
    raise NotImplementedError


own_op = ...  # an Op with one operand, for a function of your choice


def power(x, n):
    """Return a Node for x**n. x is an operand like any other, and n is a plain number."""
    raise NotImplementedError


def add_to_node(methods):
    """Copy the methods of a class to Node. This one is done."""
    for name, method in vars(methods).items():
        if callable(method):
            setattr(Node, name, method)
    Node.__array_ufunc__ = None  # in array * node, this tells NumPy to leave the work to the Node
    return methods


@add_to_node
class BasicOperators:
    """In each method, self is a Node. other is a Node, an array or a number."""

    def __add__(self, other):  # self + other
        raise NotImplementedError

    def __radd__(self, other):  # other + self
        raise NotImplementedError

    def __mul__(self, other):  # self * other
        raise NotImplementedError

    def __rmul__(self, other):  # other * self
        raise NotImplementedError

    def __matmul__(self, other):  # self @ other
        raise NotImplementedError

    def __rmatmul__(self, other):  # other @ self
        raise NotImplementedError

    def __pow__(self, n):  # self ** n
        raise NotImplementedError


@add_to_node
class DerivedOperators:
    """These need no new op. Write them with the operators above."""

    def __neg__(self):  # -self
        raise NotImplementedError

    def __sub__(self, other):  # self - other
        raise NotImplementedError

    def __rsub__(self, other):  # other - self
        raise NotImplementedError

    def __truediv__(self, other):  # self / other
        raise NotImplementedError

    def __rtruediv__(self, other):  # other / self
        raise NotImplementedError
