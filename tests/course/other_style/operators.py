import engine
import layers
import numpy as np
from engine import Node
from slopes import slopes


def gradient_error(f, x):
    node = Node(x)
    gaps = slopes(lambda w: float(f(Node(w)).value), x) - engine.backpropagate(f(node))[node]
    return max(abs(gap) for gap in gaps.flat)


own_op = engine.Op("log", np.log, (lambda g, o, x: g / x,))


def power(x, n):
    def rule(g, o, base):
        return np.power(base, n - 1.0) * g * n

    return engine.Op(f"power {n}", lambda base: np.power(base, n), [rule])(x)


def add_to_node(methods):
    for name in dir(methods):
        if name in vars(methods) and callable(getattr(methods, name)):
            setattr(Node, name, getattr(methods, name))
    Node.__array_ufunc__ = None
    return methods


@add_to_node
class BasicOperators:
    def __add__(self, b):
        return engine.add(self, b)

    def __mul__(self, b):
        return engine.multiply(self, b)

    def __matmul__(self, b):
        return layers.matmul(self, b)

    def __rmatmul__(self, a):
        return layers.matmul(a, self)

    __radd__, __rmul__, __pow__ = __add__, __mul__, power


minus = engine.Op("minus", np.subtract, [lambda g, *_: g, lambda g, *_: -g])
over = engine.Op("over", np.divide, [lambda g, o, a, b: g / b, lambda g, o, a, b: -g * o / b])


@add_to_node
class DerivedOperators:
    def __neg__(self):
        return minus(0, self)

    def __sub__(self, b):
        return minus(self, b)

    def __rsub__(self, a):
        return minus(a, self)

    def __truediv__(self, b):
        return over(self, b)

    def __rtruediv__(self, a):
        return over(a, self)
