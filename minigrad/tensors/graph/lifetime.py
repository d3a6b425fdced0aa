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
_OUTSIDE_THE_PASS = 0  # In `former_links`, this stands for any result that the pass did not walk.
_kept: dict[int, weakref.ref["BackwardPass"]] = {}  # by their times
large_passes: dict[int, weakref.ref["BackwardPass"]] = {}  # those of them whose graphs are large


def is_large(nodes: Sequence[NotedNode]) -> bool:
    """Tell whether a graph is so large that it keeps no inner gradients, and is released early."""
    return sum(map(attrgetter("value.nbytes"), nodes)) > LARGE


class BackwardPass:
    """What one pass found, by node number. Its nodes own it, so it goes when they do."""

    def __init__(
        self,
        gradients: Mapping[NotedNode, Array],
        culprits: Mapping[NotedNode, NotedNode],
        walked: Sequence[NotedNode],
    ) -> None:
        self.time = tick()
        self.gradients = {node.number: g for node, g in gradients.items()}
        self.culprits = {node.number: culprits[node].number for node in culprits}
        self._walked = list(map(weakref.ref, walked))


def release_earlier_graphs(new: BackwardPass) -> None:
    """Release the graphs that a new pass takes the place of, such as that of the step before."""
    for time, reference in sorted(_kept.items()):
        old = reference()
        is_gone = old is None
        shares_a_node = old is not None and not new.gradients.keys().isdisjoint(old.gradients)
        is_one_too_many = len(_kept) >= MOST_KEPT  # The oldest come first, so it is they that go.
        if is_gone or shares_a_node or is_one_too_many:
            _release(time)


def release_later(new: BackwardPass, is_large: bool) -> None:
    """List a pass among those whose graphs a later step may release."""
    _kept[new.time] = weakref.ref(new)
    if is_large:
        large_passes[new.time] = weakref.ref(new)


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
    reference = _kept.pop(time, None)
    old = reference() if reference else None
    if old is None:
        return
    nodes = [node for weak in old._walked if (node := weak()) and node.backward_pass is old]
    links = _links(nodes)
    for node in nodes:
        node.backward_pass = None
        # A move, such as `w.T`, may be made once and used by every step, so it keeps its operand.
        if node.op in _REPEATABLE and not any(p and p.released for p in node.parents):
            continue
        node.released = True
        node.former_links = links
        node.options = _NO_OPTIONS
        node.inputs = node.parents = node.sources = ()
        node.call = OUTSIDE
    old.gradients = {}
    old._walked = []


def _links(nodes: Sequence[NotedNode]) -> Sequence[int]:
    """Write down a graph's links by number, which keeps no value alive: node, parent, node, ...

    All its released nodes share this one record, in which `_led_to` traces where they came from.
    """
    links = array.array("q")
    walked = set(nodes)
    for node in nodes:
        for parent in node.parents:
            if not parent:
                continue
            if parent.op and parent not in walked:
                links.extend((node.number, _OUTSIDE_THE_PASS))
            else:
                links.extend((node.number, parent.number))
    return links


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
    """Tell whether a spent node may be walked again.

    The rule of an op that only moves elements, such as `w.T`, needs no saved values. So it may,
    provided that its result still equals what the op would give now.
    """
    if node.released or node.op not in _REPEATABLE:
        return False
    for value, parent in zip(node.inputs, node.parents):
        if not parent:
            continue
        has_new_data = not parent.op and parent.value is not value  # as after `w.data = ...`
        # A view follows a write to its operand, but a copy does not.
        has_missed_a_write = written_since(value, node.number) and not is_view(node)
        if has_new_data or has_missed_a_write:
            return False
    return True


def _led_to(released: NotedNode, targets: Collection[NotedNode]) -> bool:
    """Tell whether a released node may have been computed from one of the targets."""
    reached = {target.number for target in targets if target.number < released.number}
    if reached:
        reached.add(_OUTSIDE_THE_PASS)  # Its links are unknown, so it may come from a target too.
        for node, parent in zip(released.former_links[::2], released.former_links[1::2]):
            if parent in reached:
                reached.add(node)
    return released.number in reached
