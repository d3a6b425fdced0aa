"""Keeping the gradients on the way, for drawings and `retain_grad()`. The engine drops them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias

from minigrad.checks.notes import NotedNode
from minigrad.core.engine import Value, Visit, backpropagate, chain_rule
from minigrad.ops import partial
from minigrad.ops.partial import Partial, PartialRules

Gradients: TypeAlias = dict[NotedNode, Value]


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

    With `keep_all`, return also every other that was made as a whole array. The shortcut, if there
    is one, visits the reads and writes of large tensors.
    """
    kept, shortcut = {root: seed}, None

    def keeping(node: NotedNode, g: Value) -> Iterable[tuple[Any, Value]]:
        nonlocal shortcut
        is_quick = node.op in partial.OPS and node.inputs[0].size > partial.SMALL and not node.hooks
        if type(g) is Partial and (not is_quick or node.tensor or node in needed):
            g = g.whole()
        if (keep_all and type(g) is not Partial) or node.tensor or node in needed:
            kept[node] = g
        if is_quick and make_shortcut:
            return (shortcut := shortcut or make_shortcut())(node, g)
        return visit(node, g)

    for leaf, g in backpropagate(root, seed, keeping, nodes).items():
        kept[leaf] = g.whole() if type(g) is Partial else g
    return kept
