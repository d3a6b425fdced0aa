"""Putting a gradient together from many small parts, with no whole array for each of them.

The plain rule for `x[t]` makes zeros as large as x, so a loop over n rows would cost n². Here x has
one gradient array. A read adds into its own elements, and a write takes its elements out and
leaves zeros. Likewise, a weight that is used at every time step gets one matrix product for many
steps, and not one for each. The results equal those of the plain rules, so this file can be
skipped.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from minigrad.core.engine import Array, Node, Value, chain_rule, unbroadcast
from minigrad.ops import shapes
from minigrad.ops.linalg import linear

SMALL = 1024  # elements. Up to this size, the plain rules are as quick.
MOST_FACTORS = 16  # This many make an efficient product, and more would only take memory.
OPS = {*shapes.VIEWS, shapes.write}


class Partial:
    """A gradient that is being put together. No one else holds its array, so `+` works in place.

    Each of its `pieces` is a place and the values to add there. A place is a key for indexing, or
    an array of positions in the flattened gradient. Each of its `factors` is the g and the x of
    one `linear`, and stands for g.T @ x.
    """

    __array_ufunc__ = None  # so that `array + partial` is left to this class

    def __init__(self, like: Array, place: Any = None, values: Value = None) -> None:
        self.shape = like.shape
        self.dtype = like.dtype
        self.pieces = [] if values is None else [(place, values)]
        self.count: int = 0 if values is None else values.size
        self.factors: list[tuple[Array, Array]] = []
        self.array: Array | None = None

    def __add__(self, other: Value) -> "Partial":
        if not isinstance(other, Partial):
            other = Partial(other, (...,), other)
        larger, smaller = (self, other) if self.count >= other.count else (other, self)
        larger.pieces += smaller.pieces if smaller.array is None else [((...,), smaller.whole())]
        larger.count += smaller.count
        larger.factors += smaller.factors
        if (larger.pieces and larger._is_dense()) or len(larger.factors) >= MOST_FACTORS:
            larger.whole()
        return larger

    __radd__ = __add__

    def _is_dense(self) -> bool:
        return 16 * self.count >= math.prod(self.shape)

    def is_sparse(self) -> bool:
        return self.array is None and not self.factors and not self._is_dense()

    def whole(self) -> Array:
        """Return the gradient as an array."""
        if self.factors:
            g, x = (np.concatenate(s) if len(s) > 1 else s[0] for s in zip(*self.factors))
            self.array = g.T @ x if self.array is None else self.array + g.T @ x
            self.factors = []
        if self.array is None:
            self.array = np.zeros(self.shape, self.dtype)
        self.count = max(self.count, self.array.size)
        for place, values in self.pieces:
            if isinstance(place, tuple):
                shapes.add_at(self.array, place, values)
            else:
                shapes.add_at(self.array.reshape(-1), (place,), values)
        self.pieces = []
        return self.array


def deferring_products(node: Node, g: Value) -> Iterable[tuple[Any, Value]]:
    """A `visit`, which leaves a weight's part as two factors if they are smaller than it is."""
    if node.op is not linear or not node.parents[1] or g.ndim != 2:
        return chain_rule(node, g)
    x, weight, *_ = node.inputs
    if weight.size < max(g.size + x.size, 4 * SMALL):
        return chain_rule(node, g)
    others = Node(node.value, linear, node.inputs, [node.parents[0], None, *node.parents[2:]])
    (part := Partial(weight)).factors.append((g, x))
    return [(node.parents[1], part), *chain_rule(others, g)]


class PartialRules:
    """A `visit` for `backpropagate`, for the nodes of the `OPS`."""

    def __init__(self) -> None:
        self._counting = np.arange(0)  # 0, 1, 2, ... as far as has been needed

    def __call__(self, node: Any, g: Value) -> Iterator[tuple[Any, Value]]:
        x = node.inputs[0]
        parent, *others = node.parents
        if node.op is shapes.write:
            g = g if isinstance(g, Partial) else Partial(x, (...,), g)
            flat = g.whole().reshape(-1)
            at = node.options["at"]
            taken = flat[at]
            flat[at] = 0
            if parent:
                yield parent, g
            if others[0]:
                yield others[0], unbroadcast(taken, others[0].value.shape)
        elif isinstance(g, Partial) and g.is_sparse():
            yield parent, Partial(x, *self._in_operand(node, g))
        else:
            g = g.whole() if isinstance(g, Partial) else g
            place = node.options.get("key", node.options.get("at"))
            yield from chain_rule(node, g) if place is None else [(parent, Partial(x, place, g))]

    def _in_operand(self, node: Any, g: Partial) -> tuple[Array, Array]:
        """Find where a view's pieces lie in its operand, by taking that view of 0, 1, 2, ..."""
        x = node.inputs[0]
        positions = node.options.get("at")
        if positions is None:
            if self._counting.size < x.size:
                self._counting = np.arange(2 * x.size)
            positions = node.op.forward(self._counting[: x.size].reshape(x.shape), **node.options)
        places = [positions[p] if isinstance(p, tuple) else positions.flat[p] for p, _ in g.pieces]
        return np.concatenate(places, axis=None), np.concatenate([v for _, v in g.pieces], None)
