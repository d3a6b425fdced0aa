"""Deciding which values share a box, so that any graph makes a drawing of readable size."""

import difflib
import itertools
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from minigrad.checks.place import Call
from minigrad.viz.snapshot import Item, Snapshot

MAX_BOXES = 120
MAX_EDGES = 180  # layout time grows steeply with long edges
KEPT_AT_EACH_END = 16
WIDEST = 10
ROW_LENGTH = 8  # columns
TALLEST = 14  # boxes, one above another, that fit on a slide


@dataclass(eq=False)
class Box:
    """One value, a function of several ops, folded Modules, or the gap in a long graph."""

    calls: tuple[Call, ...]  # the open Modules around it
    items: list[Item] = field(default_factory=list)
    folded: list[Call] = field(default_factory=list)  # one call, or several like ones in a row
    is_gap: bool = False


class Layout:
    """Boxes in the order of computation, the edges between them, and a note on what is hidden."""

    def __init__(self, items: list[Item], key: Callable[[Item], tuple[Hashable, Box]]) -> None:
        """Items with the same key share a box: the one that `key` offers for the first of them."""
        boxes: dict[Hashable, Box] = {}
        self.box_of = {item: boxes.setdefault(*key(item)) for item in items}
        for item, box in self.box_of.items():
            box.items.append(item)
        self.boxes = list(boxes.values())
        pairs = ((self.box_of[x], box) for item, box in self.box_of.items() for x in item.needs)
        self.edges = list(dict.fromkeys((a, b) for a, b in pairs if a is not b))
        self.note = ""
        self.beside = self._standing_beside()
        self.main_edges = [edge for edge in self.edges if edge[0] not in self.beside]
        self.columns = dict.fromkeys(self.boxes, 0)
        for source, target in self.main_edges:
            self.columns[target] = max(self.columns[target], self.columns[source] + 1)
        self.length = max(self.columns.values())
        self.breaks = self._breaks() if self.length >= WIDEST and self.is_drawable() else []

    def _standing_beside(self) -> dict[Box, Box]:
        """Pair a layer's parameters, and a loss's target, with their op. That saves a column."""
        uses = Counter(source for source, _ in self.edges)
        fed = {box for _, box in self.edges}
        beside = {}
        for source, target in self.edges:
            item = source.items[-1]
            is_lone_leaf = uses[source] == 1 and source not in fed and item.role != "result"
            if is_lone_leaf and (source.calls or item.purpose == "target"):
                beside[source] = target
        return beside

    def _breaks(self) -> list[tuple[Box, Box]]:
        """Choose the arrows at which a long graph goes on in a new row. No other may pass those."""
        crossing: list[list[tuple[Box, Box]]] = [[] for _ in range(self.length)]
        for source, target in self.main_edges:
            for column in range(self.columns[source], self.columns[target]):
                crossing[column].append((source, target))
        lone = {column: edges[0] for column, edges in enumerate(crossing) if len(edges) == 1}
        # A layer's frame cannot go on in the next row.
        ends = [column for column, (a, b) in lone.items() if not {*a.calls[1:]} & {*b.calls}]
        breaks = []
        start = 0
        while self.length - start > ROW_LENGTH:
            near = [column for column in ends if start < column <= start + ROW_LENGTH]
            if not near:
                return []
            start = near[-1]
            breaks.append(lone[start])
        return breaks

    def is_drawable(self) -> bool:
        return len(self.boxes) <= MAX_BOXES and len(self.edges) <= MAX_EDGES

    def fits_a_slide(self) -> bool:
        """Estimate this from the count of boxes each way, since only Graphviz knows their sizes."""
        placed = [self.columns[self.beside.get(box, box)] for box in self.boxes]
        across = max(Counter(placed).values())
        if self.breaks:
            return (len(self.breaks) + 1) * across <= TALLEST
        room = TALLEST if self.length < WIDEST else WIDEST  # A long graph is drawn downwards.
        return self.is_drawable() and across <= room and self.length < TALLEST


def inside_of(snapshot: Snapshot, path: str) -> list[Item]:
    """List the values in the first call of a Module, after stand-ins for its inputs."""
    calls = {call.path: call for item in reversed(snapshot.results) for call in item.calls[::-1]}
    if path not in calls:
        close = difflib.get_close_matches(path, list(filter(None, calls)), cutoff=0)
        raise ValueError(f"No Module called {path!r} made part of this graph. There are: {close}.")
    call = calls[path]
    own = [item for item in snapshot.items if call in item.calls]
    if any(x.module is call.module and x is not call for y in snapshot.results for x in y.calls):
        snapshot.note += " This is its first call. The weights' gradients come from all its calls."
    given = dict.fromkeys(s for x in own for s in x.needs if call not in s.calls)
    twins = {x: replace(x, operands=[], also_from=[], calls=()) for x in given}
    for item in twins.values():
        if item.role == "result":
            item.role = "input"
            item.title = item.name or "input"
    for item in own:  # The snapshot is this drawing's own, so it may be changed.
        item.calls = item.calls[item.calls.index(call) :]
        item.title = item.title.removeprefix(f"{path}.")
        item.operands = [twins.get(x, x) if isinstance(x, Item) else x for x in item.operands]
        item.also_from = [twins.get(x, x) for x in item.also_from]
    return [*twins.values(), *own]


def fold(items: list[Item], depth: int | None) -> Layout:
    """Fold the Modules that lie `depth` or more levels inside the model, and more if need be."""
    deepest = max(len(item.calls) for item in items)
    asked = deepest if depth is None else min(depth, deepest)
    fits = Layout.fits_a_slide if depth is None else Layout.is_drawable
    layout = _folded(items, asked, {})
    rows = {} if depth is not None or fits(layout) else _like_calls_in_a_row(items)
    notes = []
    shallowest = min(asked, 1)  # At depth 0 the whole model is one box, which shows nothing.
    for level in range(asked, shallowest - 1, -1):
        if fits(layout):
            break
        layout = _folded(items, level, rows)
        if level < asked:
            notes = [f"Modules are folded to depth={level}"]
    if any(len(box.folded) > 1 for box in layout.boxes):
        notes.append("like blocks in a row are drawn once")
    if not layout.is_drawable():
        layout = _with_gap(items, layout)
        notes.append("the middle is left out")
    if notes and len(layout.boxes) < len(items):
        layout.note = f"{len(items):,} values are too many to draw, so {' and '.join(notes)}."
    return layout


def _like_calls_in_a_row(items: list[Item]) -> dict[Call, list[Call]]:
    """Find the calls that run the same ops as the call before, on that call's result."""
    inside: dict[Call, list[Item]] = {}
    for item in items:
        for call in item.calls:
            if item.role == "result" and call.kind != "function":
                inside.setdefault(call, []).append(item)

    def form(call: Call) -> object:
        return call.outer, type(call.module), [(x.op, x.value.shape) for x in inside[call]]

    rows: dict[Call, list[Call]] = {}
    for call, results in inside.items():
        made_by = {c for x in results for s in x.sources if s.role == "result" for c in s.calls}
        for other in made_by & inside.keys() - {call}:
            row = rows.get(other, [other])
            if row[-1] is other and call not in rows and form(other) == form(call):
                row.append(call)
                rows[other] = rows[call] = row
    return rows


def _folded(items: list[Item], depth: int, rows: dict[Call, list[Call]]) -> Layout:
    def key(item: Item) -> tuple[Hashable, Box]:
        for level, call in enumerate(item.calls):
            if call.kind == "function":
                return call, Box(item.calls[:level])
            if call in rows or level == depth:
                row = rows.get(call, [call])
                return row[0], Box(item.calls[:level], folded=row)
        return item, Box(item.calls)

    return Layout(items, key)


def _with_gap(items: list[Item], whole: Layout) -> Layout:
    """Keep as many boxes at each end as can be drawn, and put all the others into one."""

    def keeping(count: int) -> Layout:
        kept = {*whole.boxes[:count], *whole.boxes[-count:]}

        def key(item: Item) -> tuple[Hashable, Box]:
            box = whole.box_of[item]
            if box in kept:
                return box, Box(box.calls, folded=box.folded)
            return 0, Box((), is_gap=True)

        return Layout(items, key)

    attempts = (keeping(KEPT_AT_EACH_END >> halvings) for halvings in itertools.count())
    return next(layout for layout in attempts if layout.is_drawable())
