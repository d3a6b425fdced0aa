"""A backward pass: walk plainly, and walk with care only when that is needed."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from minigrad.checks import stamps
from minigrad.checks.careful import CarefulVisit, FunctionOp, Lift
from minigrad.checks.floats import all_finite
from minigrad.checks.keeping import Gradients, backpropagate_keeping
from minigrad.checks.notes import NotedNode
from minigrad.core.engine import Value
from minigrad.ops.shapes import MOVES


def walk(
    root: NotedNode,
    seed: Value,
    nodes: Sequence[NotedNode],
    targets: Collection[NotedNode] | None = None,
    lift: Lift | None = None,
    keep_all: bool = False,
) -> tuple[Gradients, dict[NotedNode, NotedNode]]:
    """Go back through `nodes`. Return the gradients, and the node to blame for each bad one.

    A gradient that goes to a `.grad` or a target is finite, unless it is among those blamed.
    """
    chosen = targets or ()
    if nodes and not lift and _is_plain(nodes, targets):
        gradients = backpropagate_keeping(root, seed, nodes, chosen, keep_all)
        found = [g for node, g in gradients.items() if node.tensor or node in chosen]
        if math.isfinite(sum(map(np.vdot, found, found))):  # all_finite's quick test
            return gradients, {}

    visit = CarefulVisit(root, seed, nodes, targets, lift)
    gradients = visit.walk(chosen, keep_all)
    bad = [n for n, g in gradients.items() if (n.tensor or n in chosen) and not all_finite(g)]
    return gradients, dict.fromkeys(bad, root) | visit.culprits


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
