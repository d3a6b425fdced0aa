"""Values nested in lists, tuples and dicts."""

import copy
from collections.abc import Callable
from typing import Any, TypeAlias

Tree: TypeAlias = Any
_NESTS = (list, tuple, dict)


def map_leaves(function: Callable[[Any], Any], tree: Tree) -> Tree:
    """Build the same nest, with `function` applied to each value in it."""
    if not isinstance(tree, _NESTS):
        return function(tree)
    if isinstance(tree, dict):
        mapped = {} if type(tree) is dict else copy.copy(tree)  # A defaultdict keeps its default.
        for key, branch in tree.items():
            mapped[key] = map_leaves(function, branch)
        return mapped
    build = getattr(tree, "_make", type(tree))  # A named tuple has `_make`.
    return build([map_leaves(function, branch) for branch in tree])


def leaves(tree: Tree) -> list[Any]:
    """List the values in a nest, in order."""
    if not isinstance(tree, _NESTS):
        return [tree]
    found = []
    for branch in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(branch)
    return found
