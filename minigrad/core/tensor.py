"""The Tensor: an array, and its node in the graph.

`a * b` calls `__mul__`, which passes the op `multiply` on to `apply`, near the end of this file.
That computes the product, and makes a node that points back at the nodes of a and b.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import ops
from .engine import Array, Node, Op, Options, Value, backpropagate


class Tensor:
    """An array that remembers how it was computed, so that gradients can flow back through it.

    With `requires_grad=True` it is a leaf of the graph, and `backward()` fills in its `.grad`.
    A result such as `w * 0.1` is no leaf, and gets no `.grad`. Scale the array instead, and
    then make the Tensor.
    """

    _array: Array
    _node: Any = None  # only a tensor that needs a gradient has a Node
    grad: Any = None  # NumPy numbers in this tensor's shape, once backward() has reached it

    def __init__(self, data: Any, requires_grad: bool = False) -> None:
        self._array = np.array(data, dtype=float)
        if requires_grad:
            self._node = Node(self._array)
            self._node.tensor = weakref.ref(self)  # weak, or the two would keep each other alive

    def _apply(self, op: Op, /, *operands: Value, **options: Any) -> Tensor:
        """Every op on a tensor passes through here, so that a subclass can add checks."""
        return apply(op, operands, options)

    def backward(
        self, seed: Value = None, walk: Callable[[Any, Value], dict[Any, Value]] = backpropagate
    ) -> None:
        """Add to each leaf's `.grad` the derivative of this tensor with respect to that leaf.

        Call it with no arguments, on a loss. The full library passes a `seed` array to start
        from, and a `walk` that wraps `backpropagate` in checks.
        """
        if self._node is None:
            raise RuntimeError("This tensor has no graph. Give the weights requires_grad=True.")
        if seed is None:
            if self._array.size != 1:
                raise RuntimeError("backward() needs a single number. Use sum() or mean() first.")
            seed = np.ones_like(self._array)  # the derivative of the loss with respect to itself
        for leaf, g in walk(self._node, seed).items():
            if (tensor := leaf.tensor()) is not None:
                tensor._add_to_grad(g)

    def _add_to_grad(self, g: Value) -> None:
        """Gradients add up over calls to backward(), which is why training calls zero_grad()."""
        self.grad = np.array(g) if self.grad is None else self.grad + g

    # Looking at a tensor

    @property
    def requires_grad(self) -> bool:
        """Whether this tensor is in a graph."""
        return self._node is not None

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
        return self._array.shape

    def item(self) -> Any:
        """Return the only element as a Python number."""
        return self._array.item()

    def numpy(self) -> Array:
        """Return a copy of the elements, as an array."""
        return self._array.copy()

    def __repr__(self) -> str:
        return f"Tensor({self._array})"

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("NumPy functions know nothing of the graph. Give them tensor.numpy().")

    def __reduce__(self) -> Any:
        """A copy needs a node of its own, or its gradient would go to the original."""
        if self._node and self._node.op:
            raise RuntimeError("A copy of a result would lose its graph. Copy tensor.numpy().")
        return Tensor, (self._array, self.requires_grad)

    # Each operator and method runs one op. Python calls `__rmul__` and the like for `2 * tensor`.

    __array_ufunc__: Any = None  # so that `array * tensor` calls our `__rmul__` too

    def __add__(self, other: Value) -> Tensor:
        return self._apply(ops.add, self, other)

    def __radd__(self, other: Value) -> Tensor:
        return self._apply(ops.add, other, self)

    def __sub__(self, other: Value) -> Tensor:
        return self._apply(ops.subtract, self, other)

    def __rsub__(self, other: Value) -> Tensor:
        return self._apply(ops.subtract, other, self)

    def __mul__(self, other: Value) -> Tensor:
        return self._apply(ops.multiply, self, other)

    def __rmul__(self, other: Value) -> Tensor:
        return self._apply(ops.multiply, other, self)

    def __truediv__(self, other: Value) -> Tensor:
        return self._apply(ops.divide, self, other)

    def __rtruediv__(self, other: Value) -> Tensor:
        return self._apply(ops.divide, other, self)

    def __pow__(self, other: Value) -> Tensor:
        return self._apply(ops.power, self, other)

    def __rpow__(self, other: Value) -> Tensor:
        return self._apply(ops.power, other, self)

    def __matmul__(self, other: Value) -> Tensor:
        return self._apply(ops.matmul, self, other)

    def __rmatmul__(self, other: Value) -> Tensor:
        return self._apply(ops.matmul, other, self)

    def __neg__(self) -> Tensor:
        return self._apply(ops.negate, self)

    def exp(self) -> Tensor:
        """Raise e to each element."""
        return self._apply(ops.exp, self)

    def log(self) -> Tensor:
        """Take natural logarithms."""
        return self._apply(ops.log, self)

    def tanh(self) -> Tensor:
        """Squash each element into (-1, 1)."""
        return self._apply(ops.tanh, self)

    def relu(self) -> Tensor:
        """Replace negative elements by 0. The slope at 0 is 0."""
        return self._apply(ops.relu, self)

    def sum(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Add up the elements along `dim`, or all of them."""
        axis = None if dim is None else (dim,)
        return self._apply(ops.total, self, axis=axis, keepdims=keepdim)

    def mean(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Average the elements along `dim`, or all of them."""
        axis = None if dim is None else (dim,)
        return self._apply(ops.mean, self, axis=axis, keepdims=keepdim)


def apply(
    op: Op,
    operands: Sequence[Value],
    options: Options,
    tensor_type: type[Tensor] = Tensor,
    node_type: type[Node] = Node,
) -> Tensor:
    """Run an op. If any operand needs a gradient, the result gets a node that says how it was made.

    The full library passes its own subclasses as the last two arguments.
    """
    inputs = []
    parents = []
    for operand in operands:
        if isinstance(operand, Tensor):
            inputs.append(operand._array)
            parents.append(operand._node)
        else:  # a constant. An array is used as it is, so leave it unchanged until backward().
            inputs.append(np.array(operand) if isinstance(operand, (list, tuple)) else operand)
            parents.append(None)
    if any(parents[len(op.rules) :]):
        raise TypeError(
            f"{op.name} got {len(operands)} operands but has a rule for only {len(op.rules)}. "
            "Give it one rule for each operand that requires grad."
        )
    value = np.asarray(op.forward(*inputs, **options))

    result = object.__new__(tensor_type)  # this skips __init__, which would copy the value
    result._array = value
    result._node = node_type(value, op, inputs, parents, options) if any(parents) else None
    return result


def cross_entropy(scores: Tensor, labels: Any) -> Tensor:
    """Return the mean loss of scores of shape (rows, classes), given each row's class number."""
    labels = labels.numpy() if isinstance(labels, Tensor) else np.asarray(labels)
    if len(scores.shape) != 2 or labels.shape != scores.shape[:1]:
        raise ValueError(f"Give one label for each row, not shapes {scores.shape}, {labels.shape}.")
    if not np.isin(labels, range(scores.shape[1])).all():
        raise ValueError(f"Each label must be a whole number from 0 to {scores.shape[1] - 1}.")
    return scores._apply(ops.cross_entropy, scores, labels.astype(int), mean=True)
