"""Reverse-mode autodiff: ops, the graph that they leave behind, and the walk back through it.

Running an op on tensors makes a Node (see `apply` in tensor.py). `loss.backward()` hands the
loss's Node to `backpropagate`, and adds what that returns to each weight's `.grad`.

A node's "gradient", `g`, is the derivative of the loss with respect to that node's value. It has
the value's shape.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[tuple[int, ...], np.dtype[Any]]
Value: TypeAlias = Any  # an array or a number, or something that holds one, such as a Tensor
Options: TypeAlias = dict[str, Any]
Rule: TypeAlias = Callable[..., Value]
Axes: TypeAlias = tuple[int, ...] | None  # None stands for all of them

tick = itertools.count(1).__next__  # gives 1, 2, 3, ...


class Op:
    """A function of arrays, together with its derivatives.

    `forward(*operands, **options)` computes the result, `out`. There is one rule for each operand:
    `rule(g, out, *operands, **options)` is given the gradient `g` of `out`, and returns what this
    op adds to that operand's gradient, called its "part". It is g times the derivative of `out`
    with respect to the operand, summed over all the elements of `out` that an element affects.

    Operands past the last rule, such as labels, get no gradient. Options are settings, such as
    the axis of a sum. Neither `forward` nor a rule may write to its arguments.
    """

    def __init__(self, name: str, forward: Callable[..., Any], rules: Sequence[Rule] = ()) -> None:
        self.name = name
        self.forward = forward
        self.rules = rules

    def __call__(self, *operands: Value, **options: Any) -> Value:
        """Run the op. Given a Tensor, return a Tensor. Given only arrays, return an array."""
        for operand in operands:
            if hasattr(operand, "_apply"):  # a Tensor, which adds the op to the graph
                return operand._apply(self, *operands, **options)
        return self.forward(*operands, **options)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class Node:
    """A value, and how it was computed. A leaf, such as a weight, has no op and no parents."""

    # A leaf's weak reference to its Tensor: `node.tensor()` returns it, or None once it is gone.
    tensor: Callable[[], Any] | None = None

    def __init__(
        self,
        value: Value,
        op: Op | None = None,
        inputs: Sequence[Value] = (),
        parents: Sequence[Any] = (),
        options: Options | None = None,
    ) -> None:
        self.value = value
        self.op = op
        self.inputs = inputs  # the value of each operand
        self.parents = parents  # the Node of each operand, or None if it needs no gradient
        self.options = options or {}
        self.number = tick()  # so a node's number is higher than its parents'

    def __repr__(self) -> str:
        return f"<node {self.number}: {self.op.name if self.op else 'leaf'} = {self.value}>"


def ancestors(root: Node, since: int = 0) -> list[Any]:
    """List the root and the nodes that it came from, oldest first.

    Only the full library passes `since`, to leave out the nodes that are older than that.
    """
    found = {root}
    unexplored = [root]
    while unexplored:
        for parent in unexplored.pop().parents:
            if parent and parent not in found and parent.number >= since:
                found.add(parent)
                unexplored.append(parent)
    return sorted(found, key=attrgetter("number"))


def chain_rule(node: Node, g: Value) -> Iterator[tuple[Node, Value]]:
    """Given a node's gradient, yield each parent with its part: g times a local derivative."""
    assert node.op is not None
    for parent, rule in zip(node.parents, node.op.rules):
        if parent:
            part = rule(g, node.value, *node.inputs, **node.options)
            yield parent, unbroadcast(part, parent.value.shape)


Visit: TypeAlias = Callable[[Any, Value], Iterable[tuple[Node, Value]]]


def backpropagate(
    root: Node, seed: Value, visit: Visit = chain_rule, nodes: Sequence[Node] | None = None
) -> dict[Any, Value]:
    """Return each leaf's gradient, given the root's own: the `seed`, an array of 1 for a loss.

    Whatever used a value was made after it. So if the newest nodes go first, then by a node's turn
    all the parts of its gradient have arrived.

    The core leaves the last two arguments alone. The full library passes a `visit` that wraps
    `chain_rule`, and the `nodes` that it has listed already.
    """
    gradients = {root: seed}
    for node in reversed(ancestors(root) if nodes is None else nodes):
        if node.op and node in gradients:
            g = gradients.pop(node)  # it is complete, and is not needed after this turn
            for parent, part in visit(node, g):
                # A value that was used several times gets a part from each use.
                gradients[parent] = gradients[parent] + part if parent in gradients else part
    return gradients


def unbroadcast(g: Value, shape: tuple[int, ...]) -> Value:
    """Sum a gradient down to `shape`, since broadcasting uses an element many times.

    A bias of shape (3,) that was added to 32 rows gets a part of shape (32, 3), and sums the rows.
    """
    if g.shape == shape:
        return g
    if g.ndim > len(shape):  # axes that broadcasting put in front
        g = add_up(g, axis=tuple(range(g.ndim - len(shape))))
    if g.ndim == len(shape) and g.shape != shape:  # axes that it stretched from a length of 1
        stretched = tuple(i for i, n in enumerate(shape) if n == 1 and g.shape[i] != 1)
        g = add_up(g, axis=stretched, keepdims=True)
    if g.shape != shape:
        raise ValueError(f"A rule returned shape {g.shape} for an operand of shape {shape}.")
    return g


def count(shape: tuple[int, ...], axis: Axes) -> int:
    """Return how many elements go into each element of a sum."""
    return math.prod(shape if axis is None else [shape[i] for i in axis])


def add_up(x: Value, axis: Axes, keepdims: bool = False) -> Value:
    """Sum along some axes, as `np.sum` does.

    The core needs only the last line. The full library has float32 arrays, whose long sums are
    more accurate in float64. It may also pass a Tensor, which is left to the op for sums.
    """
    if loses_digits(x, axis) and hasattr(x, "astype"):
        return np.sum(x, axis=axis, dtype=np.float64, keepdims=keepdims).astype(np.float32)
    return np.add.reduce(x, axis=axis, keepdims=keepdims)  # type: ignore[call-overload]


def loses_digits(x: Value, axis: Axes) -> bool:
    """Tell whether a sum in float32 would grow too large to notice its next term.

    NumPy avoids that along a row, but it adds whole rows one by one.
    """
    if x.dtype != np.float32 or count(x.shape, axis) <= 1024:
        return False
    is_stored_by_rows = isinstance(x, np.ndarray) and x.flags.c_contiguous
    return not (is_stored_by_rows and axis in (None, (x.ndim - 1,)))
