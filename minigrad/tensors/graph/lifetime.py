"""How long a graph lives after backward: until a later pass reaches one of its parameters.

Until then it can be drawn. Releasing it then keeps `losses.append(loss)` from holding every
step's activations. A large graph goes sooner, so that two of them never fill memory at once.
"""

import array
import weakref
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

from minigrad.checks.place import OUTSIDE
from minigrad.checks.stamps import is_view, written_since
from minigrad.core.engine import Array, Options, ancestors, tick
from minigrad.ops.shapes import MOVES, write
from minigrad.tensors.graph.node import NotedNode

MOST_KEPT = 8  # for a loop whose steps share no parameter
LARGE = 16 << 20  # bytes in a graph's values

_REPEATABLE = MOVES - {write}
_NO_OPTIONS: Options = {}
_kept: dict[int, weakref.ref["BackwardPass"]] = {}  # by their times
large_passes: dict[int, weakref.ref["BackwardPass"]] = {}  # those of them whose graphs are large


def is_large(nodes: Sequence[NotedNode]) -> bool:
    """Tell whether a graph is too large to keep its inner gradients for drawings."""
    return sum(map(attrgetter("value.nbytes"), nodes)) > LARGE


class BackwardPass:
    """What one pass found, by node number. Its nodes own it, so it goes when they do."""

    def __init__(
        self,
        gradients: Mapping[NotedNode, Array],
        culprits: Mapping[NotedNode, NotedNode],
        walked: Sequence[NotedNode],
        retain_graph: bool,
        is_large: bool,
    ) -> None:
        """Mark the walked nodes as spent, and release the graph of the step before."""
        self.time = tick()
        self.gradients = {node.number: g for node, g in gradients.items()}
        self.culprits = {node.number: culprits[node].number for node in culprits}
        self._walked = list(map(weakref.ref, walked))
        for node in walked:
            node.backward_pass = self
            node.spent = not retain_graph
        if retain_graph:
            return
        for time, reference in sorted(_kept.items()):
            old = reference()
            if not old or len(_kept) >= MOST_KEPT or self.gradients.keys() & old.gradients.keys():
                _release(time)
        _kept[self.time] = weakref.ref(self)
        if is_large:
            large_passes[self.time] = weakref.ref(self)


def release_large_graphs(new_node: NotedNode) -> None:
    """Release a large graph once one of its weights has been updated, and is used again."""
    for time, reference in list(large_passes.items()):
        old = reference()
        if not old or any(
            leaf and leaf.number in old.gradients and written_since(leaf.value, time)
            for leaf in new_node.parents
        ):
            _release(time)


def _release(time: int) -> None:
    """Cut a pass's nodes off from their operands, so that those can be freed."""
    large_passes.pop(time, None)
    if not (reference := _kept.pop(time, None)) or not (old := reference()):
        return
    nodes = [node for weak in old._walked if (node := weak()) and node.backward_pass is old]
    links = array.array("q")
    numbers = {node.number for node in nodes}
    for node in nodes:
        parents = [parent for parent in node.parents if parent]
        node.backward_pass = None
        for parent in parents:
            is_known = not parent.op or parent.number in numbers
            links.extend((node.number, parent.number if is_known else 0))
        if node.op not in _REPEATABLE or any(parent.released for parent in parents):
            node.released = True
            node.former_links = links
            node.options = _NO_OPTIONS
            node.inputs = node.parents = node.sources = ()
            node.call = OUTSIDE
    old.gradients = {}
    old._walked = []


def nodes_to_walk(root: NotedNode, targets: Collection[NotedNode] | None) -> list[NotedNode]:
    """List the nodes whose rules must run to reach the targets, or else every leaf.

    Raise if an earlier pass has spent one of them.
    """
    if targets is None:
        nodes = [node for node in ancestors(root) if node.op]
    else:
        on_path = set(targets)
        nodes = []
        for node in ancestors(root, since=min((target.number for target in targets), default=0)):
            if not on_path.isdisjoint(node.parents) or (node.released and _led_to(node, targets)):
                on_path.add(node)
                nodes.append(node)
    for node in reversed(nodes):
        if node.spent and not _can_run_again(node):
            raise RuntimeError(
                f"This is a second backward pass through {node.describe()}. Compute the result "
                "again, or pass retain_graph=True to the first pass. If a value is carried over "
                "from an earlier step, detach() it; if it is a weight, make it an nn.Parameter."
            )
    return nodes


def _can_run_again(node: NotedNode) -> bool:
    """An op that only moves elements can, unless its result is now out of date."""
    if node.released or node.op not in _REPEATABLE:
        return False
    pairs = [(value, parent) for value, parent in zip(node.inputs, node.parents) if parent]
    if any(not parent.op and parent.value is not value for value, parent in pairs):
        return False  # a weight has been given new .data
    return is_view(node) or not any(written_since(value, node.number) for value, _ in pairs)


def _led_to(released: NotedNode, targets: Collection[NotedNode]) -> bool:
    """Tell whether a released node may have been computed from one of the targets."""
    reached = {target.number for target in targets if target.number < released.number}
    if reached:
        # A parent from an earlier pass is recorded as 0. It may have come from a target too.
        reached.add(0)
        for node, parent in zip(released.former_links[::2], released.former_links[1::2]):
            if parent in reached:
                reached.add(node)
    return released.number in reached
