"""A walkthrough's words for recurrent layers: which time step an op belongs to, and the gates."""

import numpy as np

from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Op
from minigrad.nn import GRU, LSTM, RNN
from minigrad.ops import elementwise, shapes
from minigrad.ops.linalg import linear
from minigrad.ops.recurrent import lstm_gates, lstm_memory, lstm_output
from minigrad.tensors.node import TimeStep
from minigrad.viz.snapshot import Item, Snapshot
from minigrad.viz.walkthrough.tiles import Json, Tiles

ALL_OF_X = "x's part, all times"
GATES = "input gate i", "forget gate f", "new content n", "output gate o"

# What a cell's values are called, by their op and in the order in which they are made.
_NAMES: dict[type, dict[Op, list[str]]] = {
    RNN: {linear: ["sum"]},
    LSTM: {linear: ["sums"], lstm_gates: ["gates"]},
    GRU: {
        linear: ["sums from h"],
        elementwise.sigmoid: ["reset gate r", "update gate z"],
        core_ops.tanh: ["new content n"],
    },
}
FORMULAS: dict[Op, str] = {
    lstm_gates: "i, f, o = sigmoid(their sums);  n = tanh(its sum)",
    lstm_memory: "c = f * c_before + i * n",
    lstm_output: "h = o * tanh(c)",
}
# In the place of a rule's code, which cuts and joins the four gates.
_RULES: dict[tuple[Op, int], str] = {
    (lstm_gates, 0): "g * out * (1 - out) for i, f and o;  g * (1 - out**2) for n",
    (lstm_memory, 0): "i gets g * n;  f gets g * c_before;  n gets g * i;  o gets 0",
    (lstm_memory, 1): "g * f",
    (lstm_output, 0): "o gets g * tanh(c);  i, f and n get 0",
    (lstm_output, 1): "g * o * (1 - tanh(c)**2)",
}


class Times:
    """Finds the time step of each op in a recurrent layer, and gives its value a title."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.of: dict[Item, int] = {}  # counted from 1
        self.length: dict[Item, int] = {}  # of the sequence, for the ops that belong to one
        self.titles: dict[Item, str] = {}
        self._layers: dict[Item, str] = {}  # in words, if the module has several
        for state in snapshot.results:
            if step := state.node.time_step:
                cell = [
                    x for x in snapshot.results if step.start < x.node.number <= state.node.number
                ]
                self._label_cell(cell, step)
        for item in snapshot.results:
            if item.op is shapes.stack and _is_every_h(item.sources):
                self.titles[item] = "h at all times"
            elif self.titles.get(item) == ALL_OF_X and item.sources[-1].node.op is core_ops.add:
                self.titles |= dict.fromkeys(item.sources[2:], "the biases' sum")

    def _label_cell(self, cell: list[Item], step: TimeStep) -> None:
        """Label the ops of one time step, up to the one that makes the new state."""
        layer = cell[-1].calls and cell[-1].calls[-1].module
        table = next((x for kind, x in _NAMES.items() if isinstance(layer, kind)), {})
        unused = {op: iter(names) for op, names in table.items()}
        for item in cell:
            self.of[item], self.length[item] = step.time, step.length
            if getattr(layer, "num_layers", 1) > 1 or getattr(layer, "bidirectional", False):
                self._layers[item] = step.suffix.replace("_l", ", layer ").replace("_", ", ")
            if item.op in unused and (name := next(unused[item.op], "")):
                self.titles[item] = f"{name} at time {step.time}"
            for source in item.sources:
                if source.node.number == step.input:
                    self.of[source] = step.time
                    self.length |= dict.fromkeys([source, *source.sources], step.length)
                    self.titles[source] = f"x's part at time {step.time}"
                    self.titles |= dict.fromkeys(source.sources, ALL_OF_X)
                elif source.node.number == step.before and source.role == "input":
                    self.titles[source] = f"{step.name} at the start"
        self.titles[cell[-1]] = f"{step.name} at time {step.time}"

    def operand_names(self, item: Item) -> list[str]:
        """A cell's linear op takes the last h as its input, and often x's part as its bias."""
        if item.op is lstm_memory:
            return ["gates", "c_before"]
        if item.op is not linear or item not in self.of:
            return []
        return ["h_before", "weight", "x_part" if item.operands[-1] in self.of else "bias"]

    def rule(self, item: Item, position: int) -> str | None:
        if item in self.of and self.titles.get(item.sources[0]) == ALL_OF_X:
            return "g goes back to this time step's place"
        return _RULES.get((item.op, position))

    def note(self, item: Item) -> str:
        if self.titles.get(item) != ALL_OF_X:
            return ""
        return "x's part does not depend on h, so it is worked out for all the time steps at once."

    def words(self, item: Item) -> str:
        if item not in self.of:
            return ""
        return f"{self._layers.get(item, '')}, time step {self.of[item]} of {self.length[item]}"

    def why_a_sum(self, name: str, operand: Item, user: Item) -> str:
        """Explain the sum in the gradient of an operand that all the time steps share."""
        if user in self.of and operand.role == "parameter":
            uses = sum(other in self.of for other in operand.users)
            if uses > 1:
                return (
                    f"{name} was used at {uses} time steps in all, so its gradient is the sum of "
                    f"a part from each. This is the part from time step {self.of[user]}."
                )
        is_all_at_once = self.titles.get(user) == ALL_OF_X
        if is_all_at_once and operand is not user.operands[0] and self.length[user] > 1:
            return (
                f"{name} was used at all {self.length[user]} time steps at once, so its gradient "
                "is a sum over them."
            )
        return ""


def _is_every_h(items: list[Item]) -> bool:
    steps = [item.node.time_step for item in items]
    expected = [("h", time, len(items)) for time in range(1, len(items) + 1)]
    return [step and (step.name, step.time, step.length) for step in steps] == expected


def gate_terms(tiles: Tiles, gates: Array, prefix: str = "") -> list[Json]:
    """Show the four parts of an LSTM's gates, or of their gradient, side by side."""
    parts = zip(["", ",", ",", ","], GATES, np.split(gates, 4, axis=-1))
    return [tiles.term(sign, prefix + name, part) for sign, name, part in parts]


def forward_rows(tiles: Tiles, item: Item) -> list[Json]:
    if item.op is lstm_gates:
        note = (
            "A gate lies between 0 and 1. i says how much of the new content n to take in, f how "
            "much of the memory to keep, and o how much of it to put out."
        )
        return [{"heading": "The four parts", "note": note, "terms": gate_terms(tiles, item.value)}]
    if item.op not in (lstm_memory, lstm_output):
        return []
    gates, c = (source.value for source in item.sources)
    i, f, n, o = (term | {"sign": "×"} for term in gate_terms(tiles, gates))
    if item.op is lstm_output:
        terms = [o | {"sign": ""}, tiles.term("×", "tanh(c)", np.tanh(c))]
        heading, name = "The output gate lets part of the memory out", "h"
    else:
        terms = [f | {"sign": ""}, tiles.term("×", "c before", c), i | {"sign": "+"}, n]
        heading, name = "The memory keeps part of the old, and takes in part of the new", "c"
    return [{"heading": heading, "terms": [*terms, tiles.term("=", name, item.value, "value")]}]
