"""Tracing an inf or NaN back to where it first arose. This runs only once one has been found."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from minigrad.checks.floats import all_finite, kind
from minigrad.checks.stamps import is_overwritten, written_since
from minigrad.core import ops as core_ops
from minigrad.core.engine import Value
from minigrad.ops import elementwise, shapes

if TYPE_CHECKING:
    from minigrad.tensors.graph.node import NotedNode

_MASKING_OPS = (elementwise.where, core_ops.add, core_ops.subtract, shapes.write)


class Fault:
    """The op to blame, and what happened there."""

    def __init__(self, node: NotedNode, what: str) -> None:
        self.node = node
        self.what = what

    @functools.cached_property
    def message(self) -> str:
        return f"{self.what} {self.node.describe()}."


class FaultFinder:
    """Traces the faults in one graph, and looks at no node twice."""

    def __init__(self) -> None:
        self._known: dict[NotedNode, Fault | None] = {}

    def gradient(self, gradient: Value, culprit: NotedNode) -> Fault:
        """Explain a gradient that the culprit's rule was the first to spoil."""
        what = f"The first {kind(gradient)} arose in the backward pass of"
        return self.value(culprit) or Fault(culprit, what)

    def value(self, node: NotedNode) -> Fault | None:
        """Find where the infs or NaNs in a node's operands or result came from.

        Return None if there are none, or if they are only a mask that was put there on purpose.
        """
        path: list[tuple[NotedNode, Fault | None]] = []
        earlier: NotedNode | None = node
        while earlier and earlier not in self._known:
            fault, next_earlier = _examine(earlier)
            path.append((earlier, fault))
            earlier = next_earlier
        found = self._known[earlier] if earlier else None
        for later, fault in reversed(path):
            found = self._known[later] = found or fault
        return found


def _examine(node: NotedNode) -> tuple[Fault | None, NotedNode | None]:
    """Return the node's own fault, if it has one, and the earlier node to look at next."""
    arose = Fault(node, f"The first {kind(node.value)} arose in the forward pass of")
    bad = [
        (value, source)
        for value, source in zip(node.inputs, node.sources)
        if not all_finite(value) and not written_since(value, node.number)
    ]
    if not bad and node.op in shapes.MOVES and is_overwritten(node):
        source = node.sources[0]  # a later write has changed the values, so look further back
        return None, source if source and source.op and not source.released else None
    if not bad:
        return None if all_finite(node.value) else arose, None
    value, source = min(bad, key=lambda pair: kind(pair[0]) != "NaN")  # follow a NaN first
    made_nan = arose if kind(node.value) == "NaN" and kind(value) == "inf" else None
    if source and source.op and not source.released:
        return made_nan, source
    if kind(value) == "inf" and node.op in _MASKING_OPS:
        return made_nan, None
    operand = f"'{source.name}'" if source and source.name else "an operand"
    return Fault(node, f"There was already {kind(value)} in {operand} given to"), None
