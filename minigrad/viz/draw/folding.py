"""Deciding which values share a box, so that any graph makes a drawing of readable size."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from minigrad.viz.snapshot import Call, Item, Snapshot

MAX_BOXES = 120
MAX_EDGES = 180  # layout time grows steeply with long edges
KEPT_AT_EACH_END = 16


@dataclass(eq=False)
class Box:
    """One value, a convolution or the like, a folded Module, or the gap in a long graph."""

    calls: tuple[Call, ...]  # the open Modules around it
    items: list[Item] = field(default_factory=list)
    folded: Call | None = None
    is_gap: bool = False


class Layout:
    """Boxes in the order of computation, the edges between them, and a note on what is hidden."""

    def __init__(self, snapshot: Snapshot, key: Callable[[Item], tuple[Hashable, Box]]) -> None:
        boxes: dict[Hashable, Box] = {}
        self.box_of = {item: boxes.setdefault(*key(item)) for item in snapshot.items}
        for item, box in self.box_of.items():
            box.items.append(item)
        self.boxes = list(boxes.values())
        pairs = (
            (self.box_of[s], self.box_of[item]) for item in snapshot.results for s in item.sources
        )
        self.edges = list(dict.fromkeys(pair for pair in pairs if pair[0] is not pair[1]))
        self.note = ""

    def fits(self) -> bool:
        return len(self.boxes) <= MAX_BOXES and len(self.edges) <= MAX_EDGES


def fold(snapshot: Snapshot, depth: int | None) -> Layout:
    """Fold the Modules that lie `depth` or more levels inside the model, and more if need be."""
    deepest = max(len(item.calls) for item in snapshot.items)
    asked = deepest if depth is None else min(depth, deepest)
    for level in range(asked, min(asked, 1) - 1, -1):
        layout = _folded(snapshot, level)
        if layout.fits():
            break
    notes = [f"Modules are folded to depth={level}"] if level < asked else []
    if not layout.fits():
        layout = _with_gap(snapshot, layout)
        notes.append("the middle is left out")
    if notes:
        limit = f"the limit of {MAX_BOXES} boxes and {MAX_EDGES} arrows"
        layout.note = f"{len(snapshot.items):,} values pass {limit}, so {' and '.join(notes)}."
    return layout


def _folded(snapshot: Snapshot, depth: int) -> Layout:
    def key(item: Item) -> tuple[Hashable, Box]:
        if len(item.calls) <= depth:
            return (item.role == "result" and item.node.box) or item, Box(item.calls)
        return item.calls[depth], Box(item.calls[:depth], folded=item.calls[depth])

    return Layout(snapshot, key)


def _with_gap(snapshot: Snapshot, whole: Layout) -> Layout:
    def keeping(count: int) -> Layout:
        kept = {*whole.boxes[:count], *whole.boxes[-count:]}

        def key(item: Item) -> tuple[Hashable, Box]:
            box = whole.box_of[item]
            return (
                (box, Box(box.calls, folded=box.folded))
                if box in kept
                else (0, Box((), is_gap=True))
            )

        return Layout(snapshot, key)

    attempts = (keeping(KEPT_AT_EACH_END >> halvings) for halvings in itertools.count())
    return next(layout for layout in attempts if layout.fits())
