"""A walkthrough's words and extra rows for the ops of an LSTM, and for attention's weights."""

import numpy as np

from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Op
from minigrad.ops.linalg import linear
from minigrad.ops.recurrent import lstm_gates, lstm_memory, lstm_output
from minigrad.viz.snapshot import Item
from minigrad.viz.walkthrough.tiles import Json, Tiles

GATES = "input gate i", "forget gate f", "new content n", "output gate o"
MOST_HEADS = 16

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


def operand_names(item: Item) -> list[str]:
    """A time step's linear op takes the last h as its input, and often x's part as its bias."""
    if item.op is lstm_memory:
        return ["gates", "c_before"]
    if item.op is not linear or item.node.call.kind != "time step":
        return []
    return ["h_before", "weight", "x_part" if item.sources[-1].in_layer == "one time" else "bias"]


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
    is_known = item.in_layer == "heads"
    if not (is_known or item.op is core_ops.softmax) or item.value.ndim != 4 or not item.value.size:
        return []
    sample = tiles.focus.index_in(item.value)[0]
    terms = []
    for i, block in enumerate(item.value[sample, :MOST_HEADS]):
        caption = f"head {i}" if is_known else f"out[{sample}, {i}]"
        terms.append(tiles.term("," if i else "", caption, block))
    which = f"sample {sample}" if sample else "the first sample"
    if not is_known:
        return [{"heading": f"Each block, for {which}", "terms": terms}]
    note = "Each row is a query, each column a key, and each row that sees a key adds up to 1."
    return [{"heading": f"The weights of each head, for {which}", "note": note, "terms": terms}]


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
    i, f, n, o = _gate_terms(tiles, gates)
    if item.op is lstm_output:
        terms = [o | {"sign": ""}, tiles.term("×", "tanh(c)", np.tanh(c))]
        heading = "The output gate lets part of the memory out"
        name = "h"
    else:
        kept = [f | {"sign": ""}, tiles.term("×", "c before", c)]
        terms = [*kept, i | {"sign": "+"}, n | {"sign": "×"}]
        heading = "The memory keeps part of the old, and takes in part of the new"
        name = "c"
    return [{"heading": heading, "terms": [*terms, tiles.term("=", name, item.value, "value")]}]
