"""The usual backward pass: the engine's own walk, which here also keeps gradients for drawings.

A graph that needs more than the plain chain rule goes to `careful.py` instead.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks import stamps
from minigrad.core.engine import Value, Visit, backpropagate, chain_rule
from minigrad.ops import partial
from minigrad.ops.function import FunctionOp
from minigrad.ops.partial import Partial, PartialRules, deferring_products
from minigrad.ops.shapes import MOVES
from minigrad.tensors.graph.node import NotedNode

Gradients: TypeAlias = dict[NotedNode, Value]


def walk_plainly(
    root: NotedNode,
    seed: Value,
    nodes: Sequence[NotedNode],
    targets: Collection[NotedNode] | None,
    keep_all: bool,
) -> Gradients | None:
    """Return the gradients, or None if the graph needs care or a gradient may not be finite.

    `deferring_products` is `chain_rule`, but adds up a large weight's parts with a single product.
    """
    if not nodes or not _is_plain(nodes, targets):
        return None
    chosen = targets or ()
    gradients = backpropagate_keeping(root, seed, nodes, chosen, keep_all, deferring_products)
    wanted = []
    for node, g in gradients.items():
        if node.tensor or node in chosen:
            # A `.grad` is in row order. Copying it now saves `vdot` two copies of its own.
            g = gradients[node] = np.asarray(g, order="C")
            wanted.append(g)
    # A single inf or NaN anywhere spoils the sum of squares.
    return gradients if math.isfinite(sum(map(np.vdot, wanted, wanted))) else None


def _is_plain(nodes: Sequence[NotedNode], targets: Collection[NotedNode] | None) -> bool:
    """Tell whether there is no hook, Function, overwritten value or parent to skip."""
    wanted = None if targets is None else {*nodes, *targets}
    for node in nodes:
        if node.hooks or isinstance(node.op, FunctionOp):
            return False
        for parent in node.parents:
            if parent and (parent.hooks or (wanted and parent not in wanted)):
                return False
        if stamps.latest > node.number and node.op not in MOVES and stamps.is_overwritten(node):
            return False
    return True


def backpropagate_keeping(
    root: NotedNode,
    seed: Value,
    nodes: Sequence[NotedNode],
    needed: Collection[NotedNode],
    keep_all: bool,
    visit: Visit = chain_rule,
    make_shortcut: Callable[[], Visit] | None = PartialRules,
) -> Gradients:
    """Return the gradients of the root, the leaves, the `needed` nodes and those that retain one.

    With `keep_all`, return also every other that was made as a whole array.

    The plain rule for `x[i]` makes a gradient as large as x, which is slow in a loop over a large
    tensor. The shortcut is another `visit` for such reads and writes. It gives a `Partial`, which
    holds only the pieces of a gradient until `whole()` is called. See ops/partial.py.
    """
    kept = {root: seed}
    shortcut = None  # Most graphs need none, so it is made at its first use.

    def keeping(node: NotedNode, g: Value) -> Iterable[tuple[Any, Value]]:
        """Visit one node: note its gradient, and then apply the chain rule."""
        nonlocal shortcut
        is_large_access = node.op in partial.OPS and node.inputs[0].size > partial.SMALL
        suits_shortcut = is_large_access and not node.hooks  # A hook needs the whole gradient.
        must_keep = node.tensor or node in needed
        if type(g) is Partial and (must_keep or not suits_shortcut):
            g = g.whole()
        if must_keep or (keep_all and type(g) is not Partial):
            kept[node] = g
        if suits_shortcut and make_shortcut:
            if shortcut is None:
                shortcut = make_shortcut()
            return shortcut(node, g)
        return visit(node, g)

    for leaf, g in backpropagate(root, seed, keeping, nodes).items():
        kept[leaf] = g.whole() if type(g) is Partial else g
    return kept
