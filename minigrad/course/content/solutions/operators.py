import numpy as np
from engine import Node, Op, add, backpropagate, multiply
from layers import matmul
from slopes import slopes


def gradient_error(f, x):
    leaf = Node(x)
    computed = backpropagate(f(leaf))[leaf]
    measured = slopes(lambda nudged: f(Node(nudged)).value, x)
    return np.abs(computed - measured).max()


own_op = Op("sigmoid", lambda x: 1 / (1 + np.exp(-x)), [lambda g, out, x: g * out * (1 - out)])


def power(x, n):
    op = Op("power", lambda x: x**n, [lambda g, out, x: g * n * x ** (n - 1)])
    return op(x)


def add_to_node(methods):
    for name, method in vars(methods).items():
        if callable(method):
            setattr(Node, name, method)
    Node.__array_ufunc__ = None
    return methods


@add_to_node
class BasicOperators:
    def __add__(self, other):
        return add(self, other)

    def __radd__(self, other):
        return add(other, self)

    def __mul__(self, other):
        return multiply(self, other)

    def __rmul__(self, other):
        return multiply(other, self)

    def __matmul__(self, other):
        return matmul(self, other)

    def __rmatmul__(self, other):
        return matmul(other, self)

    def __pow__(self, n):
        return power(self, n)


@add_to_node
class DerivedOperators:
    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return other + -self

    def __truediv__(self, other):
        return self * power(other, -1)

    def __rtruediv__(self, other):
        return other * self**-1
