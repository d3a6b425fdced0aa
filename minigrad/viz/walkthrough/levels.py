"""Cutting a graph into levels. A level is one call, and its boxes are the ops and calls in it."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from minigrad.checks.place import Call
from minigrad.viz import formatting
from minigrad.viz.snapshot import Item, Snapshot
from minigrad.viz.walkthrough.names import Names

SMALL_GRAPH = 32  # A graph of up to this many ops is shown whole, on one level.
SMALL_IF_NESTED = 16  # the same, if its layers hold layers
BRIEF = 3  # A function of up to this many ops shows their arithmetic in its own step.


@dataclass(eq=False)
class Box:
    """An op, or a call with boxes of its own. Either is one step forward, and one step back."""

    results: list[Item]
    call: Call | None = None  # None for an op, and for the whole graph
    children: list["Box"] = field(default_factory=list)
    # A Module that only runs one op, or makes one call, shares that box and gives it its name.
    named_by: Call | None = None
    hides: Call | None = None  # The weights and constants inside this call get no boxes.

    @property
    def is_level(self) -> bool:
        """Whether it can be stepped into."""
        is_function = self.call is not None and self.call.kind == "function"
        return bool(self.children) and not (is_function and len(self.results) <= BRIEF)

    def given(self) -> list[Item]:
        """List the values that its ops use but do not make."""
        own = set(self.results)
        used = (x for item in self.results for x in item.needs)
        return list(dict.fromkeys(x for x in used if x not in own))

    def shown_sources(self) -> list[Item]:
        """List the values that have an arrow to this box."""
        found = []
        for item in self.given():
            found += item.also_from if self.hides in item.calls else [item]
        return list(dict.fromkeys(found))

    def outputs(self) -> list[Item]:
        """List its results that are used outside it."""
        own = set(self.results)
        return [x for x in self.results if not x.users or not own.issuperset(x.users)]


def _boxes(results: list[Item], depth: int, opens_modules: bool) -> Iterator[Box]:
    """Yield the boxes for some results, which share their first `depth` calls."""
    for key, group in itertools.groupby(results, lambda x: (*x.calls, x)[depth]):
        inside = list(group)
        if isinstance(key, Item):
            yield Box(inside)
            continue
        children = list(_boxes(inside, depth + 1, opens_modules))
        is_open = opens_modules and key.kind != "function"
        if len(children) > 1 and is_open:
            yield from children
            continue
        box = children[0] if len(children) == 1 else Box(inside, key, children)
        if key.label or key.path or box.call is key:
            box.named_by = key
        if not is_open:
            box.hides = key
        yield box


class Level:
    """The boxes that the page shows together: those of one call, and what that call was given."""

    def __init__(self, box: Box, outer: "Level | None", names: Names) -> None:
        self.box = box
        self.outer = outer
        self.names = names
        self.holder = {item: child for child in box.children for item in child.results}
        # Each entry is a child, or a value that the children use but do not make.
        self.entries: dict[Box | Item, int] = {}
        for child in box.children:
            for source in child.shown_sources():
                # A constant that the model computed comes after the inputs that it was made from.
                earlier = [] if source.role == "result" else source.also_from
                for item in (*earlier, source):
                    self.entries.setdefault(self.holder.get(item, item), len(self.entries))
            self.entries[child] = len(self.entries)
        self._titles = self._numbered_titles()
        self.inner = {x: Level(x, self, names) for x in box.children if x.is_level}

    def place_of(self, item: Item) -> int | None:
        """Return the number of the box that shows a value, or None if it has none here."""
        return self.entries.get(self.holder.get(item, item))

    def all(self) -> Iterator["Level"]:
        """Yield this level and all those inside it."""
        yield self
        for level in self.inner.values():
            yield from level.all()

    def relative(self, name: str) -> str:
        """Drop from a name what the path to this level says already."""
        call = self.box.call
        if call and call.path and name.startswith(f"{call.path}."):
            return name[len(call.path) + 1 :]
        return self.outer.relative(name) if self.outer else name

    def name_of(self, box: Box) -> str:
        """Return a box's title: the user's name for it, or else what it does."""
        call = box.named_by
        last = box.results[-1]
        if not call or (last.name and not box.is_level):
            return self._plain_title(last)
        name = call.label or self.relative(call.path)
        if not any(c.isalpha() for c in name):  # A Sequential's layers have only numbers.
            kind = type(call.module).__name__
            name = f"{name}: {kind}" if name else kind
        return formatting.printable(self.names.numbered(name, call))

    def title(self, item: Item) -> str:
        """Return what a value is called on this level."""
        return self._titles.get(item) or self._title(item, self)

    def _title(self, item: Item, reader: "Level") -> str:
        """Find the title on the level that made the value, and word it for the `reader` level."""
        call = self.box.call
        if self is reader and call and item not in self.holder and item.node in call.operands:
            return call.operands[item.node]
        box = self.holder.get(item)
        if box and item is box.results[-1] and not item.node.meaning:
            return reader.name_of(box)
        if not box and self.outer and item.role == "result":
            return self.outer._title(item, reader)
        return reader._plain_title(item)

    def _plain_title(self, item: Item) -> str:
        if item.name:
            return formatting.printable(self.relative(item.name))
        return self.names.of_value(item)

    def _numbered_titles(self) -> dict[Item, str]:
        """Number the operands of one op that would read alike."""
        ops = [item for box in self.box.children if not box.is_level for item in box.results]
        titles = {x: self._title(x, self) for item in ops for x in (*item.sources, item)}
        alike = set()
        for item in ops:
            counts = Counter(titles[x] for x in set(item.sources))
            alike |= {x for x in item.sources if counts[titles[x]] > 1}
        counts = Counter()
        for item in filter(alike.__contains__, list(titles)):
            counts[titles[item]] += 1
            titles[item] += f" ({counts[titles[item]]})"
        return titles


def is_small(snapshot: Snapshot) -> bool:
    """Tell whether a graph is shown on one level, with all its Modules open."""
    is_nested = any(len(item.node.call.scope) > 2 for item in snapshot.results)
    return len(snapshot.results) <= (SMALL_IF_NESTED if is_nested else SMALL_GRAPH)


def top_level(snapshot: Snapshot) -> Level:
    """Return the level of the whole graph. If that holds just one model, the model is open."""
    boxes = list(_boxes(snapshot.results, 0, is_small(snapshot)))
    models = [box for box in boxes if box.call and box.call.kind == "module"]
    whole = Box(snapshot.results, children=boxes)
    if len(models) == 1:
        whole.call = models[0].call
        at = boxes.index(models[0])
        boxes[at : at + 1] = models[0].children
    return Level(whole, None, Names(snapshot))
