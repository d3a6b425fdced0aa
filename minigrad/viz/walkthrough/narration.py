"""The steps of a walkthrough, as plain data: what each one says, and the numbers that it shows."""

import linecache
from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks import place
from minigrad.core.engine import Array
from minigrad.ops import shapes
from minigrad.tensors.graph.careful import CarefulVisit
from minigrad.viz import formatting
from minigrad.viz.snapshot import Item, Snapshot
from minigrad.viz.walkthrough import layer_words
from minigrad.viz.walkthrough.arithmetic import Arithmetic
from minigrad.viz.walkthrough.levels import Box, Level
from minigrad.viz.walkthrough.tiles import Json, Tiles

MOST_SHOWN = 64  # of a call's inputs, outputs or weights, and of the parts of one gradient
MANY_READS = 8  # If a value is indexed more often, only the indexed elements' gradients are shown.

Parts: TypeAlias = dict[Item, Array]  # what a box adds to the gradient of each value that it used


class Steps:
    """For each level, a forward step for each box, and then a backward step for each."""

    def __init__(self, snapshot: Snapshot, top: Level) -> None:
        self._visit = snapshot.visit(CarefulVisit)
        snapshot.compute_gradients(self._visit)
        self.tiles = Tiles(_faulty_array(snapshot))
        self._term = self.tiles.term
        self._names = {item.name for item in snapshot.items if item.name}
        self._arithmetic: dict[Item, Arithmetic] = {}
        self._sums: Parts = {}
        self._arrivals: dict[Item, list[Json]] = defaultdict(list)  # a term for each part so far
        self._latest: dict[Item, Json] = {}  # where the last row left each value's gradient
        self.final_rows: dict[Item, tuple[Level, int, Json]] = {}  # each with its step's number

        self.of = {
            level: [self._forward(level, x) for x in level.box.children] for level in top.all()
        }
        self.of[top].append(self._seed(top, snapshot.output))
        self._go_back(top)

    def _step(self, phase: str, level: Level, box: Box, rows: list[Json]) -> Json:
        item = box.results[-1]
        call = box.call
        around = (call.outer if call else item.node.call) or place.OUTSIDE
        if call:
            title = call.title
        else:
            is_whole_function = item.function not in (None, level.box.call)
            title = around.label if is_whole_function else formatting.operation(item)
        if around.scope and not (call and call.kind == "module"):
            title += f", in {around.describe_layer()}"
        title += f", {around.label}" * (around.kind == "time step")
        step = {"phase": phase, "node": level.entries[box], "rows": rows}
        step |= {"title": formatting.printable(title, 200, is_name=False), "formula": ""}
        if not call:
            step["formula"] = self._arithmetic[item].formula
        if len({result.node.line for result in box.results}) > 1:
            return step | {"place": "", "code": ""}
        code = linecache.getline(*item.node.line).strip()
        where = formatting.printable(place.describe_line(*item.node.line))
        return step | {"place": where, "code": formatting.printable(code, 200, is_name=False)}

    def _listing(self, level: Level, heading: str, arrays: Parts, role: str = "") -> list[Json]:
        """Return a row that sets some values' arrays side by side, if there are any."""
        terms = [
            self._term("," if i else "", level.title(item), array, role)
            for i, (item, array) in enumerate(list(arrays.items())[:MOST_SHOWN])
        ]
        note = f"These are the first {MOST_SHOWN} of {len(arrays):,}." * (len(arrays) > MOST_SHOWN)
        return [{"heading": heading, "note": note, "terms": terms}] * bool(terms)

    # Forward

    def _forward(self, level: Level, box: Box) -> Json:
        rows: list[Json] = []
        if box.is_level:
            slices = {x.sources[0]: x for x in box.results if _is_one_of_many_reads(x)}
            given = [slices.get(source, source) for source in box.shown_sources()]
            inputs = {x: x.value for x in given if not x.is_weight}
            outputs = {x: x.value for x in box.outputs()}
            rows += self._listing(level.inner[box], "What went in", inputs)
            rows += self._listing(level, "What came out", outputs, "value")
            if box.call and box.call.label == "attention":
                rows += [row for x in box.results for row in layer_words.head_rows(self.tiles, x)]
        for item in [] if box.is_level else box.results:
            self._arithmetic[item] = op = Arithmetic(item, level.title, self.tiles, self._names)
            first, *others = op.forward_rows()
            if box.call:
                first |= {"heading": formatting.operation(item), "rule": op.formula}
            rows += [first, *others]
        rows[0]["edges"] = [level.place_of(source) for source in box.shown_sources()]
        return self._step("forward", level, box, rows)

    # Backward

    def _seed(self, top: Level, output: Item) -> Json:
        ones = self._sums[output] = np.ones_like(output.value)
        row = {
            "heading": "Going back starts from the result's derivative with respect to itself."
            if ones.size == 1
            else "Going back starts from ones, which gives the gradient of the result's sum.",
            "terms": [self._term("", "gradient", ones, "total")],
        }
        return self._step("seed", top, top.holder[output], [self._finish(top, row, output, ones)])

    def _go_back(self, level: Level) -> Parts:
        """Add a level's backward steps, and return the parts that leave it."""
        leaving: Parts = {}
        for box in reversed(level.box.children):
            rows, parts = self._over(level, box) if box.is_level else self._through(level, box)
            self.of[level] += [self._step("backward", level, box, rows)] * bool(rows)
            for item, part in parts if level.outer else ():
                if item not in level.holder or _is_one_of_many_reads(item):
                    leaving[item] = leaving[item] + part if item in leaving else part
        return leaving

    def _over(self, level: Level, box: Box) -> tuple[list[Json], Any]:
        """Step over a call: show the gradient that arrives, those that leave, and its weights'."""
        sums = {x: self._sums.get(x, x.gradient) for x in box.outputs()}
        arrived = {item: g for item, g in sums.items() if g is not None}
        rows = self._listing(level, "The gradient that arrived", arrived, "upstream")
        inner = level.inner[box]
        parts = dict(reversed(self._go_back(inner).items()))
        for item in [x for x in parts if not x.is_weight][:MOST_SHOWN]:
            row: Json = {"heading": f"to {inner.title(item)}", "note": ""}
            terms = [self._term("", "the gradient that left", parts[item], "contribution")]
            rows.append(row | {"terms": terms} | self._placed(level, item))
        weights = {item: part for item, part in parts.items() if item.is_weight}
        for row in self._listing(inner, "Its parameters' gradients", weights, "contribution"):
            for term, item in zip(row["terms"], weights):
                is_shared = not set(item.users) <= inner.holder.keys()
                term["caption"] += ", this call's part" * is_shared
            rows.append(row)
        return rows, parts.items()

    def _through(self, level: Level, box: Box) -> tuple[list[Json], Any]:
        """Work out the rules of a box's ops."""
        rows = []
        parts = []
        for item in reversed(box.results):
            op = self._arithmetic.pop(item) if box.call else self._arithmetic[item]
            if (g := item.gradient) is None:
                continue
            for position, operand in enumerate(item.operands):
                is_reached = isinstance(operand, Item) and operand.gradient is not None
                if not (isinstance(operand, Item) and is_reached and item.node.parents[position]):
                    continue
                part: Array | None = None
                if _is_one_of_many_reads(item):
                    terms = [self._term("", "upstream gradient g", g, "upstream")]
                    rule = "g is added at the place that was read"
                    row: Json = {"rule": rule, "note": "", "terms": terms}
                else:
                    row, part = op.backward_row(position, g, self._visit)
                through = f"{formatting.operation(item)}: " * bool(box.call)
                row["heading"] = f"{through}to {level.title(operand)}"
                rows += self._added(level, row, item, operand, part)
                parts.append((item, g) if part is None else (operand, part))
            rows += layer_words.backward_rows(self.tiles, item, g)
        return rows, parts

    def _added(
        self, level: Level, row: Json, user: Item, operand: Item, part: Array | None
    ) -> list[Json]:
        """Add a part to a gradient. Return its row, and after the last part a row of them all."""
        name = level.title(operand)
        earlier = self._arrivals[operand]
        total = part
        source = _place_of_use(user)
        if part is None or (earlier and operand not in self._sums):
            self._sums.pop(operand, None)  # There is no running sum of parts that are not shown.
            total = None
        elif earlier:  # an equation of its own, on a new line
            total = np.asarray(self._sums[operand] + part)
            before = earlier[0]["caption"] if len(earlier) == 1 else "arrived earlier"
            row["terms"] += [
                self._term("", "this path's part", part, "again"),
                self._term("+", before, self._sums[operand], "earlier"),
                self._term("=", "running sum", total, "total"),
            ]
            row["note"] += f" {name} reaches the result by several paths, so their parts add up."
        earlier.append(
            {} if part is None else self._term("+" * bool(earlier), f"from {source}", part)
        )
        is_last = len(earlier) == len(operand.users)
        if total is not None:
            self._sums[operand] = total
        elif is_last and operand.gradient is not None:
            total = operand.gradient
            row["terms"].append(self._term("→", "all the parts together", total, "again"))
        rows = [self._finish(level, row, operand, total)]
        if is_last and operand.is_weight and len(earlier) > 2 and all(earlier):
            terms = [*earlier[:MOST_SHOWN], self._term("=", "their sum", total, "total")]
            hidden = f" Only the first {MOST_SHOWN} are shown." * (len(earlier) > MOST_SHOWN)
            note = f"{name} was used {len(earlier):,} times, and each use adds a part.{hidden}"
            rows.append({"heading": f"All the parts of {name}", "note": note, "terms": terms})
        if is_last:
            self.final_rows[operand] = level, len(self.of[level]), rows[-1]
        return rows

    def _finish(self, level: Level, row: Json, item: Item, total: Array | None) -> Json:
        """Say at what value the row leaves a gradient, and whether that is final."""
        is_partial = len(self._arrivals[item]) < len(item.users)
        if item.node.hooks and not is_partial and item.gradient is not None:
            total = self._sums[item] = item.gradient
            row["terms"].append(self._term("→", "after hooks", total, "total"))
        gradient = None if total is None else self.tiles.position(total)
        self._latest[item] = {"gradient": gradient, "partial": is_partial}
        row |= self._placed(level, item)
        return row

    def _placed(self, level: Level, item: Item) -> Json:
        """Say which of a level's boxes a row's gradient goes to."""
        box = level.holder.get(item)
        at = None if box and item is not box.results[-1] else level.place_of(item)
        return self._latest.get(item, {}) | {"to": at, "edges": [level.place_of(item)]}


def _is_one_of_many_reads(item: Item) -> bool:
    """Showing the whole gradient after each of n reads would cost n² in all."""
    return item.node.op is shapes.index and len(item.sources[0].users) > MANY_READS


def _place_of_use(user: Item) -> str:
    """Say where a value was used, as in "time step 3" or "lm_head"."""
    call = user.node.call
    if call.kind == "time step":
        return call.label.partition(" of ")[0]
    return formatting.printable(call.path) or formatting.operation(user)


def _faulty_array(snapshot: Snapshot) -> Array | None:
    if not snapshot.fault:
        return None
    item, label, _ = snapshot.fault
    arrays = [x.gradient for x in item.sources] if label.endswith("gradient") else [item.value]
    return next((x for x in arrays if x is not None and not np.isfinite(x).all()), None)
