"""The steps of a walkthrough, as plain data: what each one says, and the numbers that it shows."""

import linecache
from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np

from minigrad.checks import place
from minigrad.core.engine import Array
from minigrad.ops import shapes
from minigrad.tensors.graph.careful import CarefulVisit
from minigrad.viz import formatting
from minigrad.viz.snapshot import Item, Snapshot
from minigrad.viz.walkthrough import layer_words
from minigrad.viz.walkthrough.arithmetic import Arithmetic
from minigrad.viz.walkthrough.focus import Focus
from minigrad.viz.walkthrough.levels import Box, Level
from minigrad.viz.walkthrough.tiles import Json, Tiles

MOST_SHOWN = 64  # of a call's inputs, outputs or weights, and of the parts of one gradient
MANY_READS = 8  # If a value is indexed more often, only the indexed elements' gradients are shown.

Parts: TypeAlias = dict[Item, Array]  # what a box adds to the gradient of each value that it used


class Arrived(NamedTuple):
    """How many parts of a value's gradient have arrived, and their sum if it is shown."""

    parts: int = 0
    total: Array | None = None


class Steps:
    """For each level, a forward step for each box, and then a backward step for each.

    Every upstream gradient and every final gradient is the one that the engine's own pass found.
    The steps go through the ops in the engine's order, and show how it got from one to the other.
    """

    def __init__(self, snapshot: Snapshot, top: Level) -> None:
        self._visit = snapshot.visit(CarefulVisit)
        snapshot.compute_gradients(self._visit)
        self.tiles = Tiles(Focus(snapshot))
        self._term = self.tiles.term
        self._names = {item.name for item in snapshot.items if item.name}
        self._arithmetic: dict[Item, Arithmetic] = {}

        # Showing the whole gradient after each of n reads would cost n² in all.
        self._read_in_pieces = {x for x in snapshot.items if len(_reads(x)) > MANY_READS}
        self._expected: dict[Item, int] = defaultdict(int)  # the number of parts of each gradient
        for item in snapshot.results:
            for _, operand in _reached_operands(item):
                self._expected[operand] += 1
        self._arrived: dict[Item, Arrived] = defaultdict(Arrived)
        self._part_terms: dict[Item, list[Json]] = defaultdict(list)
        self.final_rows: dict[Item, tuple[Level, int, Json]] = {}  # each with its step's number

        self.of = {
            level: [self._forward(level, x) for x in level.box.children] for level in top.all()
        }
        self.of[top].append(self._seed(top, snapshot.output))
        self._go_back(top)

    def _step(self, phase: str, level: Level, box: Box, rows: list[Json]) -> Json:
        step = {"phase": phase, "node": level.entries[box], "rows": rows}
        step["title"] = formatting.printable(_step_title(level, box), 200, is_name=False)
        step["formula"] = "" if box.call else self._arithmetic[box.results[-1]].formula
        return step | _source_line(box)

    def _listing(self, heading: str, arrays: list[tuple[str, Array]], role: str = "") -> list[Json]:
        """Return a row that sets some captioned arrays side by side, if there are any."""
        if not arrays:
            return []
        terms = [
            self._term("," if i else "", caption, array, role)
            for i, (caption, array) in enumerate(arrays[:MOST_SHOWN])
        ]
        note = ""
        if len(arrays) > MOST_SHOWN:
            note = f"These are the first {MOST_SHOWN} of {len(arrays):,}."
        return [{"heading": heading, "note": note, "terms": terms}]

    def _pieces(self, level: Level, box: Box, item: Item) -> list[Item]:
        """List the pieces that a box reads of a value, if that value is shown in pieces."""
        if item not in self._read_in_pieces:
            return []
        return [read for read in _reads(item) if level.holder.get(read) is box]

    # Forward

    def _forward(self, level: Level, box: Box) -> Json:
        rows = self._in_and_out(level, box) if box.is_level else self._worked_out(level, box)
        rows[0]["edges"] = [level.place_of(source) for source in box.shown_sources()]
        return self._step("forward", level, box, rows)

    def _in_and_out(self, level: Level, box: Box) -> list[Json]:
        inputs = []
        for source in box.shown_sources():
            pieces = self._pieces(level, box, source)
            shown = pieces[0] if len(pieces) == 1 else source  # A time step needs only its own.
            if not source.is_weight:
                inputs.append((level.inner[box].title(shown), shown.value))
        outputs = [(level.title(item), item.value) for item in box.outputs()]
        rows = self._listing("What went in", inputs)
        rows += self._listing("What came out", outputs, "value")
        for item in box.results:
            if item.in_layer == "heads" and item.node.call is box.call:
                rows += layer_words.head_rows(self.tiles, item)
        return rows

    def _worked_out(self, level: Level, box: Box) -> list[Json]:
        rows = []
        for item in box.results:
            op = self._arithmetic[item] = Arithmetic(item, level.title, self.tiles, self._names)
            first, *others = op.forward_rows()
            if box.call:  # The step holds several ops, so each row says which one it is.
                first |= {"heading": formatting.operation(item), "rule": op.formula}
            rows += [first, *others]
        return rows

    # Backward

    def _seed(self, top: Level, output: Item) -> Json:
        ones = np.ones_like(output.value)
        heading = "Going back starts from the result's derivative with respect to itself."
        if ones.size != 1:
            heading = "Going back starts from ones, which gives the gradient of the result's sum."
        row = {"heading": heading, "terms": [self._term("", "gradient", ones, "total")]}
        self._finish(top, row, output)
        return self._step("seed", top, top.holder[output], [row])

    def _go_back(self, level: Level) -> Parts:
        """Add a level's backward steps. Return what it adds to the values that it was given."""
        leaving: Parts = {}
        for box in reversed(level.box.children):
            rows, parts = self._over(level, box) if box.is_level else self._through(level, box)
            if rows:
                self.of[level].append(self._step("backward", level, box, rows))
            for item, part in parts:
                if level.outer and item not in level.holder:
                    leaving[item] = leaving[item] + part if item in leaving else part
        return leaving

    def _through(self, level: Level, box: Box) -> tuple[list[Json], list[tuple[Item, Array]]]:
        """Work out the rules of a box's ops."""
        rows = []
        parts = []
        for item in reversed(box.results):
            g = item.gradient
            if g is None:
                continue
            for position, operand in _reached_operands(item):
                if item.op is shapes.index and operand in self._read_in_pieces:
                    terms = [self._term("", "upstream gradient g", g, "upstream")]
                    row: Json = {"rule": "g is added at the place that was read", "terms": terms}
                    part = None
                else:
                    row, part = self._arithmetic[item].backward_row(position, g, self._visit)
                    parts.append((operand, part))
                row["heading"] = f"to {level.title(operand)}"
                if box.call:
                    row["heading"] = f"{formatting.operation(item)}: {row['heading']}"
                before = self._arrived[operand]
                self._arrive(operand, part, level.names.place_of_use(item))
                rows += self._with_sum(level, row, operand, part, before)
                if self._is_final(operand):
                    self.final_rows[operand] = level, len(self.of[level]), rows[-1]
            rows += layer_words.backward_rows(self.tiles, item, g)
        return rows, parts

    def _over(self, level: Level, box: Box) -> tuple[list[Json], list[tuple[Item, Array]]]:
        """Step over a call: show the gradient that arrives, those that leave, and its weights'."""
        rows = self._listing("The gradient that arrived", self._upstream(level, box), "upstream")
        inner = level.inner[box]
        before = {item: self._arrived[item] for item in box.given()}
        parts = self._go_back(inner)
        own_weights = []  # Only this call uses them, and they have no box of their own here.
        others = []
        for item, earlier in before.items():
            if item.gradient is None or self._arrived[item].parts == earlier.parts:
                continue
            is_own = not earlier.parts and self._is_final(item) and level.place_of(item) is None
            if item.is_weight and is_own:
                own_weights.append((inner.title(item), item.gradient))
            else:
                others.append(item)
        others.sort(key=lambda item: item.is_weight)  # The inputs come first.
        for item in others[:MOST_SHOWN]:
            row = self._leaving_row(level, box, item, parts.get(item))
            rows += self._with_sum(level, row, item, parts.get(item), before[item])
        rows += self._listing("Its parameters' gradients", own_weights, "contribution")
        return rows, list(parts.items())

    def _upstream(self, level: Level, box: Box) -> list[tuple[str, Array]]:
        """List the gradient that has reached each of a call's outputs, before going into it."""
        found = []
        for item in box.outputs():
            so_far = self._arrived[item].total
            if self._is_final(item) and item.gradient is not None:
                found.append((level.title(item), item.gradient))
            elif so_far is not None:  # The call uses it too, as an LSTM's step uses its new c.
                found.append((f"{level.title(item)}, only the part from outside", so_far))
        return found

    def _leaving_row(self, level: Level, box: Box, item: Item, part: Array | None) -> Json:
        """Show what a call adds to a value's gradient: in pieces, as one part, or both."""
        inner = level.inner[box]
        pieces = [
            (f"the gradient of {inner.title(piece)}", piece.gradient)
            for piece in self._pieces(level, box, item)
            if piece.gradient is not None
        ]
        heading = f"to {inner.title(item)}"
        if not pieces:
            term = self._term("", "this call's part", part, "contribution")
            return {"heading": heading, "terms": [term]}
        (row,) = self._listing(heading, pieces, "piece")
        if part is not None:
            row["terms"].append(self._term(",", "this call's other uses", part, "contribution"))
        return row | {"rule": "each piece's gradient is added at the place that was read"}

    # Where the parts of a gradient meet. An op's step and a call's step share all of this.

    def _is_final(self, item: Item) -> bool:
        return self._arrived[item].parts == self._expected[item]

    def _arrive(self, item: Item, part: Array | None, source: str) -> None:
        """Note one more part of a value's gradient. Only an op's step calls this."""
        count, total = self._arrived[item]
        if part is not None and item not in self._read_in_pieces:
            self._part_terms[item].append(self._term("+" if count else "", f"from {source}", part))
            if count + 1 == self._expected[item] and not item.node.hooks:
                total = item.gradient
            else:
                total = part if total is None else np.asarray(total + part)
        self._arrived[item] = Arrived(count + 1, total)

    def _with_sum(
        self, level: Level, row: Json, item: Item, part: Array | None, before: Arrived
    ) -> list[Json]:
        """Add to a row how its part joins those before. After the last, add a row of them all."""
        name = level.title(item)
        count, total = self._arrived[item]
        each = self._part_terms[item]
        if before.total is not None:
            earlier = each[0]["caption"] if before.parts == 1 else "arrived earlier"
            if len(row["terms"]) > 1:  # The row works the part out, so the sum needs a new line.
                row["terms"].append(self._term("", "this path's part", part, "again"))
            row["terms"] += [
                self._term("+", earlier, before.total, "earlier"),
                self._term("=", "running sum", total, "total"),
            ]
            why = f"{name} reaches the result by several paths, so their parts add up."
            row["note"] = f"{row.get('note', '')} {why}".strip()
        self._finish(level, row, item)
        if not (item.is_weight and self._is_final(item) and len(each) > 2):
            return [row]
        note = f"{name} was used {count:,} times, and each use adds a part."
        if count > MOST_SHOWN:
            note += f" Only the first {MOST_SHOWN} are shown."
        terms = [*each[:MOST_SHOWN], self._term("=", "their sum", total, "total")]
        heading = f"All the parts of {name}"
        return [row, {"heading": heading, "note": note, "terms": terms, "to": row["to"]}]

    def _finish(self, level: Level, row: Json, item: Item) -> None:
        """Say at what value a row leaves a gradient, whether that is final, and in which box."""
        is_final = self._is_final(item)
        gradient = item.gradient if is_final else self._arrived[item].total
        if is_final and item in self._read_in_pieces:
            caption = "all the parts, after hooks" if item.node.hooks else "all the parts together"
            row["terms"].append(self._term("→", caption, gradient, "again"))
        elif is_final and item.node.hooks:
            row["terms"].append(self._term("→", "after hooks", gradient, "total"))
        row["gradient"] = None if gradient is None else self.tiles.position(gradient)
        row["partial"] = not is_final
        row["edges"] = [level.place_of(item)]
        box = level.holder.get(item)
        is_on_a_box = not box or item is box.results[-1]  # A box shows only its last result.
        row["to"] = level.place_of(item) if is_on_a_box else None


def _reached_operands(item: Item) -> list[tuple[int, Item]]:
    """List the operands to whose gradient an op adds a part, each with its position."""
    if item.gradient is None:
        return []
    return [
        (position, operand)
        for position, operand in enumerate(item.operands)
        if isinstance(operand, Item) and operand.gradient is not None
        if item.node.parents[position]
    ]


def _reads(item: Item) -> list[Item]:
    return [user for user in item.users if user.op is shapes.index]


def _step_title(level: Level, box: Box) -> str:
    """Say what a box does, and in which layer and time step."""
    item = box.results[-1]
    call = box.call
    around = (call.outer if call else item.node.call) or place.OUTSIDE
    if call:
        title = level.names.numbered(call.title, call)
    elif item.function not in (None, level.box.call):  # The op is all that its function runs.
        title = around.title
    else:
        title = formatting.operation(item)
    if around.scope and not (call and call.kind == "module"):
        title += f", in {around.describe_layer()}"
    if around.kind == "time step":
        title += f", {around.title}"
    return title


def _source_line(box: Box) -> Json:
    """Quote the line of the user's code that made a box, if one line made all of it."""
    (path, number), *others = {result.node.line for result in box.results}
    if others or not path:
        return {"place": "", "code": ""}
    code = linecache.getline(path, number).strip()
    return {
        "place": formatting.printable(place.describe_line(path, number)),
        "code": formatting.printable(code, 200, is_name=False),
    }
