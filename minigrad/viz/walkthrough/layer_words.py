"""A walkthrough's words for the values inside recurrent layers and attention."""

import itertools

import numpy as np

from minigrad.checks.place import Call
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Op
from minigrad.nn.cells import GRUStep, LSTMStep, Recurrence, RNNStep
from minigrad.ops import elementwise, shapes
from minigrad.ops.linalg import linear
from minigrad.ops.recurrent import lstm_gates, lstm_memory, lstm_output
from minigrad.viz.snapshot import Item, Snapshot
from minigrad.viz.walkthrough.tiles import Json, Tiles

ALL_OF_X = "x's part, all times"
GATES = "input gate i", "forget gate f", "new content n", "output gate o"
MOST_HEADS = 16

# What a call's values are called, by their op and in the order in which they are made.
_IN_A_TIME_STEP: dict[type, dict[Op, list[str]]] = {
    RNNStep: {linear: ["sum"]},
    LSTMStep: {linear: ["sums"], lstm_gates: ["gates"], lstm_memory: ["c"]},
    GRUStep: {
        linear: ["sums from h"],
        elementwise.sigmoid: ["reset gate r", "update gate z"],
        core_ops.tanh: ["new content n"],
    },
}
_IN_ATTENTION: dict[Op, list[str]] = {
    shapes.permute: ["key, transposed"],
    core_ops.matmul: ["scores"],
    core_ops.multiply: ["scaled scores", "after dropout"],
    core_ops.add: ["masked scores"],
    elementwise.where: ["masked scores"],
    core_ops.softmax: ["weights"],
}
FORMULAS: dict[Op, str] = {
    lstm_gates: "i, f, o = sigmoid(their sums);  n = tanh(its sum)",
    lstm_memory: "c = f * c_before + i * n",
    lstm_output: "h = o * tanh(c)",
}
# In the place of a rule's code, which cuts and joins the four gates.
RULES: dict[tuple[Op, int], str] = {
    (lstm_gates, 0): "g * out * (1 - out) for i, f and o;  g * (1 - out**2) for n",
    (lstm_memory, 0): "i gets g * n;  f gets g * c_before;  n gets g * i;  o gets 0",
    (lstm_memory, 1): "g * f",
    (lstm_output, 0): "o gets g * tanh(c);  i, f and n get 0",
    (lstm_output, 1): "g * o * (1 - tanh(c)**2)",
}


def titles_in(snapshot: Snapshot) -> dict[Item, str]:
    """Return a title for each value that has a usual name in its layer."""
    titles: dict[Item, str] = {}
    for call, group in itertools.groupby(snapshot.results, lambda item: item.node.call):
        *inner, last = results = list(group)
        if call.label == "attention" and inner:
            # If the scores need no gradient, they were not recorded, and the order is no guide.
            is_whole = any(item.op is core_ops.matmul for item in inner)
            titles |= _named_in_order(inner, _IN_ATTENTION) if is_whole else {}
        elif call.kind == "time step":
            kind = next(kind for kind in _IN_A_TIME_STEP if isinstance(call.scope[-1], kind))
            found = _named_in_order(results, _IN_A_TIME_STEP[kind]) | {last: "h"}
            if results[0].op is shapes.index and results[0].sources[0].node not in call.operands:
                found[results[0]] = "x's part"
                titles[whole := results[0].sources[0]] = ALL_OF_X
                sums = [x for x in whole.sources[2:] if x.node.op is core_ops.add]
                titles |= dict.fromkeys(sums, "the biases' sum")
            titles |= {item: f"{name} at time {time_of(call)}" for item, name in found.items()}
            for source in (x for item in results for x in item.sources if x.role == "input"):
                if name := call.operands.get(source.node):
                    titles[source] = name.replace("before", "at the start")
    for item in snapshot.results:
        if item.op is shapes.stack and isinstance(item.node.call.module, Recurrence):
            states = [f"h at time {time + 1}" for time in range(len(item.sources))]
            if list(map(titles.get, item.sources)) == states:
                titles[item] = "h at all times"
    return titles


def _named_in_order(results: list[Item], table: dict[Op, list[str]]) -> dict[Item, str]:
    unused = {op: iter(names) for op, names in table.items()}
    return {x: name for x in results if x.op in unused and (name := next(unused[x.op], ""))}


def time_of(call: Call) -> str:
    """Return a time step's number, as in "2"."""
    return call.label.split()[-3]


def operand_names(item: Item) -> list[str]:
    """A time step's linear op takes the last h as its input, and often x's part as its bias."""
    if item.op is lstm_memory:
        return ["gates", "c_before"]
    if item.op is not linear or item.node.call.kind != "time step":
        return []
    is_gru = isinstance(item.node.call.scope[-1], GRUStep)
    return ["h_before", "weight", "bias" if is_gru else "x_part"]


def _gate_terms(tiles: Tiles, gates: Array, prefix: str = "") -> list[Json]:
    """Show the four parts of an LSTM's gates, or of their gradient, side by side."""
    parts = zip(["", ",", ",", ","], GATES, np.split(gates, 4, axis=-1))
    return [tiles.term(sign, prefix + name, part) for sign, name, part in parts]


def backward_rows(tiles: Tiles, item: Item, g: Array) -> list[Json]:
    if item.op is not lstm_gates:
        return []
    terms = _gate_terms(tiles, g, "g for the ")
    return [{"heading": "The upstream gradient, gate by gate", "terms": terms}]


def head_rows(tiles: Tiles, item: Item) -> list[Json]:
    """Show attention's weights head by head. Written by hand, it is a softmax with four axes."""
    if item.op is not core_ops.softmax or item.value.ndim != 4 or not item.value.size:
        return []
    is_known = item.node.call.label == "attention"
    caption = "head {}" if is_known else "out[0, {}]"
    blocks = enumerate(item.value[0, :MOST_HEADS])
    terms = [tiles.term("," if i else "", caption.format(i), block) for i, block in blocks]
    note = "Each row is a query, each column a key, and each row adds up to 1." * is_known
    heading = "The weights of each head" if is_known else "Each block"
    return [{"heading": f"{heading}, for the first sample", "note": note, "terms": terms}]


def forward_rows(tiles: Tiles, item: Item) -> list[Json]:
    if item.op is lstm_gates:
        note = (
            "A gate lies between 0 and 1. i says how much of the new content n to take in, f how "
            "much of the memory to keep, and o how much of it to put out."
        )
        terms = _gate_terms(tiles, item.value)
        return [{"heading": "The four parts", "note": note, "terms": terms}]
    if item.op not in (lstm_memory, lstm_output):
        return head_rows(tiles, item)
    gates, c = (source.value for source in item.sources)
    i, f, n, o = (term | {"sign": "×"} for term in _gate_terms(tiles, gates))
    if item.op is lstm_output:
        terms = [o | {"sign": ""}, tiles.term("×", "tanh(c)", np.tanh(c))]
        heading = "The output gate lets part of the memory out"
        name = "h"
    else:
        terms = [f | {"sign": ""}, tiles.term("×", "c before", c), i | {"sign": "+"}, n]
        heading = "The memory keeps part of the old, and takes in part of the new"
        name = "c"
    return [{"heading": heading, "terms": [*terms, tiles.term("=", name, item.value, "value")]}]
