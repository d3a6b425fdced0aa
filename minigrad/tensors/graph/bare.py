"""Letting the views read the graph of the core's own Tensor, whose nodes carry no notes."""

from typing import Any

import numpy as np

from minigrad.core import tensor as core
from minigrad.core.engine import ancestors
from minigrad.tensors.graph.node import NotedNode


def noted_copy(tensor: core.Tensor, copies: dict[Any, NotedNode]) -> NotedNode | None:
    """Return a copy of a tensor's graph that shares its arrays, or None if no op made it.

    `copies` collects each node's copy, and a node for each constant array, by the array's id.
    So a value that is used twice, or by two outputs, is shown once.
    """
    root = tensor._node
    if root is None or root.op is None:
        return None
    for node in ancestors(root):
        if node in copies:
            continue
        parents = [parent and copies[parent] for parent in node.parents]
        sources = parents.copy()
        for i, value in enumerate(node.inputs):
            if not parents[i] and isinstance(value, np.ndarray):
                sources[i] = copies.setdefault(id(value), NotedNode(value))
        copy = copies[node] = NotedNode(node.value, node.op, node.inputs, parents, node.options)
        copy.sources = sources
        copy.tensor = node.tensor
    return copies[root]
