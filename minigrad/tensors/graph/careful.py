"""The chain rule with care: it runs hooks, and handles overwritten values and unused elements."""

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks.floats import all_finite
from minigrad.checks.stamps import Overwritten, written_since
from minigrad.checks.unused import Marked, marks_where, operand_marks, without_unused
from minigrad.core.engine import Array, Node, Op, Value, chain_rule
from minigrad.ops import elementwise, reductions
from minigrad.ops.function import FunctionOp
from minigrad.ops.op import unwrap
from minigrad.ops.partial import Partial, PartialRules
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.graph.tape import spoil
from minigrad.tensors.graph.walk import Gradients, backpropagate_keeping

Lift: TypeAlias = Callable[[Array, NotedNode | None], Value]  # makes a Tensor with that node
_CONES = (reductions.norm, elementwise.hypot)


def walk_carefully(
    root: NotedNode,
    seed: Value,
    nodes: Sequence[NotedNode],
    targets: Collection[NotedNode] | None,
    lift: Lift | None,
    keep_all: bool,
) -> tuple[Gradients, dict[NotedNode, NotedNode]]:
    """Return the gradients, and the node to blame for each bad one.

    A gradient that goes to a `.grad` or a target is finite, unless it is among those blamed.
    """
    visit = CarefulVisit(root, seed, nodes, targets, lift)
    chosen = targets or ()
    gradients = visit.walk(chosen, keep_all)
    bad = [n for n, g in gradients.items() if (n.tensor or n in chosen) and not all_finite(g)]
    return gradients, dict.fromkeys(bad, root) | visit.culprits


class CarefulVisit:
    """A `visit` for `backpropagate`. It hands `chain_rule` a copy of each node, with checked rules.

    Only `nodes` and `ends` get a gradient. With `lift` the rules run on Tensors, so that the pass
    is itself recorded. Tools such as `explain` subclass this, to take notes.
    """

    def __init__(
        self,
        root: NotedNode,
        seed: Value,
        nodes: Sequence[NotedNode],
        ends: Collection[NotedNode] | None = None,
        lift: Lift | None = None,
    ) -> None:
        self.root = root
        self.seed = seed
        self.nodes = nodes
        self.lift = lift
        self.wanted = None if ends is None else {*nodes, *ends}
        self.hooked: Gradients = {}
        # Recording the pass, or taking notes of it, needs the plain rules for reads and writes too.
        self.uses_plain_rules = bool(lift) or type(self) is not CarefulVisit
        self._partial_rules = PartialRules()
        self.culprits: dict[NotedNode, NotedNode] = {}  # whose rule first spoiled each gradient

    def walk(self, needed: Collection[NotedNode] = (), keep_all: bool = True) -> Gradients:
        """Run the backward pass."""
        shortcut = None if self.uses_plain_rules else lambda: self._visit_in_parts
        found = backpropagate_keeping(
            self.root, self.seed, self.nodes, needed, keep_all, self, shortcut
        )
        for end in found.keys() - set(self.nodes):
            self.after_hooks(end, found[end])
        return found | self.hooked

    def _visit_in_parts(self, node: NotedNode, g: Value) -> Iterable[tuple[Any, Value]]:
        """Reads and writes only move a gradient, so they need no check, and pass the blame on."""
        for parent, part in self._partial_rules(node, g):
            if self.wanted is None or parent in self.wanted:
                if node in self.culprits and (type(part) is Partial or not all_finite(part)):
                    self.culprits.setdefault(parent, self.culprits[node])
                yield parent, part

    def __call__(self, node: NotedNode, g: Value) -> Iterable[tuple[Any, Value]]:
        g = self.after_hooks(node, g)
        values = self.values(node)
        parents = self.parents(node)
        parts = self.function_parts(node, g, values)
        if parts is not None:
            parents = [None if part is None else parent for parent, part in zip(parents, parts)]

        def checked(position: int) -> Value:
            rule = node.op.rules[position]  # type: ignore[union-attr]
            part = rule(g, *values, **node.options) if parts is None else parts[position]
            return self.check(node, position, g, values, part)

        return chain_rule(_with_parts(node, parents, checked), g)

    def after_hooks(self, node: NotedNode, g: Value) -> Value:
        for hook in tuple(node.hooks):  # one may remove itself
            g = self.hooked[node] = hook(g)
        return g

    def parents(self, node: NotedNode) -> list[Any]:
        return [p if self.wanted is None or p in self.wanted else None for p in node.parents]

    def values(self, node: NotedNode) -> list[Value]:
        """Return the node's result and then its operands, as its rules should see them."""
        values = intact_values(node)
        if not self.lift:
            return values
        pairs = zip(values, (node, *node.parents))
        return [self.lift(x, own) if isinstance(x, np.ndarray) else x for x, own in pairs]

    def function_parts(self, node: NotedNode, g: Value, values: list[Value]) -> list[Value] | None:
        return node.op.parts(g, *values) if isinstance(node.op, FunctionOp) else None

    def check(
        self, node: NotedNode, position: int, g: Value, values: list[Value], part: Value
    ) -> Value:
        """Put 0 in a part for any NaN that the loss does not use, and blame any that is left."""
        parent = node.parents[position]
        if self.lift and node.op in _CONES and not node.value.all():
            # The slope at the tip is finite, but its own derivative is NaN. So cut it off now.
            part = np.where(operand_marks(node, self._marks_of(node, g), position) != 0, part, 0)
        if not all_finite(part):
            part = without_unused(node, position, Marked(g, self._marks_of(node, g)), values, part)
            if not all_finite(part) and parent not in self.culprits:
                self.culprits[parent] = node if all_finite(g) else self.culprits.get(node, node)
        return part

    def _marks_of(self, node: NotedNode, g: Value) -> Array:
        """A hook may have added to g where the loss does not use it."""
        spoil("a gradient meets an inf or a NaN")
        return marks_where((self._marks[node] != 0) | (unwrap(g) != 0))

    @functools.cached_property
    def _marks(self) -> dict[NotedNode, Array]:
        """Find the elements that the loss uses, by a backward pass of marks alone."""

        def visit(node: NotedNode, marks: Array) -> Iterable[tuple[Any, Value]]:
            used = functools.partial(operand_marks, node, marks)
            return chain_rule(_with_parts(node, self.parents(node), used), marks)

        seed_varies = getattr(self.seed, "requires_grad", False)
        start = marks_where((unwrap(self.seed) != 0) | seed_varies)
        shortcut = None if self.uses_plain_rules else PartialRules
        return backpropagate_keeping(self.root, start, self.nodes, (), True, visit, shortcut)


def _with_parts(node: Node, parents: list[Any], part: Callable[[int], Value]) -> Node:
    """Copy a node, with `part(position)` in the place of each rule."""
    rules = [lambda g, out, position=position: part(position) for position in range(len(parents))]
    return Node(node.value, Op("careful", part, rules), (), parents)


def intact_values(node: NotedNode) -> list[Value]:
    """Return a node's result and operands, with a stand-in that raises for any that has changed."""
    return [
        Overwritten(value, node.describe) if written_since(value, node.number) else value
        for value in (node.value, *node.inputs)
    ]
