"""The steps of a walkthrough, as plain data: what each one says, and the numbers that it shows."""

import collections
import functools
import inspect
import keyword
import linecache
import math
import re
from typing import Any

import numpy as np

from minigrad.checks import place
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Value, unbroadcast
from minigrad.ops import windows
from minigrad.ops.function import FunctionOp
from minigrad.ops.linalg import linear
from minigrad.ops.op import unwrap
from minigrad.ops.recurrent import lstm_gates
from minigrad.ops.symbols import Symbol, Writer, as_symbol
from minigrad.tensors.careful import CarefulVisit
from minigrad.tensors.node import NotedNode
from minigrad.viz import formatting
from minigrad.viz.snapshot import Item, Snapshot
from minigrad.viz.walkthrough import time_steps
from minigrad.viz.walkthrough.image_steps import ImageStep
from minigrad.viz.walkthrough.merging import merge_boxes
from minigrad.viz.walkthrough.tiles import Json, Tiles

LARGEST_JACOBIAN = 8


class _NotingVisit(CarefulVisit):
    """A `visit` for the backward pass that keeps each rule's result, before any sum."""

    @functools.cached_property
    def parts(self) -> dict[NotedNode, dict[int, Array]]:
        return collections.defaultdict(dict)

    def check(
        self, node: NotedNode, position: int, g: Value, values: list[Value], part: Value
    ) -> Value:
        part = self.parts[node][position] = super().check(node, position, g, values, part)
        return part


class Steps:
    """A forward step for each op, and then a backward step for each, newest first."""

    def __init__(self, snapshot: Snapshot) -> None:
        visit = snapshot.visit(_NotingVisit)
        snapshot.compute_gradients(visit)
        self._parts = visit.parts
        self.tiles = Tiles(_faulty_array(snapshot))
        self._term = self.tiles.term
        boxes = merge_boxes(snapshot, self._parts)
        self._images = {
            item: ImageStep(item, boxes.get(item), self.tiles)
            for item in snapshot.results
            if item in boxes or item.op is windows.max_pool
        }
        self._times = time_steps.Times(snapshot)
        self.ids = {item: i for i, item in enumerate(snapshot.items)}
        self._names = {item.name for item in snapshot.items if item.name}
        self.titles = self._titles(snapshot)
        self._sums: dict[Item, Array] = {}
        self._arrived = dict.fromkeys(snapshot.items, 0)
        self.steps = [self._forward(item) for item in snapshot.results]
        self.steps.append(self._seed(snapshot.output))
        self.steps += [
            self._backward(i) for i in reversed(snapshot.results) if i.gradient is not None
        ]

    def _titles(self, snapshot: Snapshot) -> dict[Item, str]:
        """Give each box its title. Number two operands, or two states, that would read alike."""
        titles = {item: formatting.heading(item) for item in snapshot.items}
        titles |= {item: step.label for item, step in self._images.items() if not item.name}
        titles |= {item: title for item, title in self._times.titles.items() if not item.name}
        alike = {
            source
            for item in snapshot.results
            for source in item.sources
            if any(titles[x] == titles[source] for x in item.sources if x is not source)
        }
        timed = collections.Counter(titles[item] for item in self._times.titles)
        alike |= {item for item in self._times.titles if timed[titles[item]] > 1}
        counts = collections.Counter[str]()
        for item in filter(alike.__contains__, snapshot.items):
            counts[titles[item]] += 1
            titles[item] += f" ({counts[titles[item]]})"
        return titles

    def _symbols(self, item: Item) -> list[Any]:
        return _operand_symbols(item, self._names, self._times.operand_names(item))

    def _step(self, phase: str, item: Item, rows: list[Json]) -> Json:
        path, number = item.node.line
        code = formatting.printable(linecache.getline(path, number).strip(), 200)
        layer = f", in {place.describe_layer(item.node.scope)}" if item.calls else ""
        if image := self._images.get(item):
            operation, formula = image.label, image.formula
        else:
            operation = formatting.operation(item)
            formula = time_steps.FORMULAS.get(item.op) or _formula(item, self._symbols(item))
        return {
            "phase": phase,
            "node": self.ids[item],
            "title": formatting.printable(operation + layer + self._times.words(item), 200),
            "formula": formula,
            "place": formatting.printable(place.describe_line(path, number)),
            "code": code,
            "rows": rows,
        }

    def _forward(self, item: Item) -> Json:
        if image := self._images.get(item):
            names, more = image.roles, image.forward_rows()
        else:
            symbols = self._symbols(item)
            names = [symbol.template for symbol in symbols if isinstance(symbol, Symbol)]
            more = time_steps.forward_rows(self.tiles, item)
        terms = [
            self._term("," if i else "", _caption(name, self.titles[operand]), operand.value)
            for i, (name, operand) in enumerate(zip(names, item.sources))
        ]
        if image:
            terms[0] = self._term("", terms[0]["caption"], image.x, marked=image.marked())
        terms.append(self._term("→", _caption("out", self.titles[item]), item.value, "value"))
        rows: list[Json] = [{"terms": terms, "note": self._times.note(item)}, *more]
        if more and not image and item.op is not lstm_gates:
            rows = more  # it shows the same values, with the gates apart
        rows[0]["edges"] = [self.ids[source] for source in item.sources]
        return self._step("forward", item, rows)

    def _seed(self, output: Item) -> Json:
        ones = np.ones_like(output.value)
        row = {
            "heading": "Going back starts from the result's derivative with respect to itself."
            if ones.size == 1
            else "Going back starts from ones, which gives the gradient of the result's sum.",
            "terms": [self._term("", "gradient", ones, "total")],
        }
        return self._step("seed", output, [self._finish(row, output, ones)])

    def _backward(self, item: Item) -> Json:
        g = item.gradient
        assert g is not None
        rows = []
        for position, found in self._parts[item.node].items():
            operand = item.operands[position]
            assert isinstance(operand, Item)
            name, notes = self.titles[operand], list[str]()
            if item in self._images:
                rule, terms, *notes = self._images[item].backward(position, g, found)
            elif item.op is linear and position == 2:  # the rule has summed over the rows already
                rule, terms, found = "g", [self._term("", "upstream gradient g", g, "upstream")], g
            else:
                rule, terms = self._chain_rule(item, position, g, found)
                rule = self._times.rule(item, position) or rule
                if self._hides_an_inf(terms):
                    notes.append(_ZERO_TIMES_INF)
            over_time = self._times.why_a_sum(name, operand, item)
            notes.append(over_time)
            total = unbroadcast(found, operand.value.shape)
            if found.shape != total.shape:
                axes = _broadcast_axes(found.shape, total.shape)
                caption = f"summed over broadcast {'axis' if len(axes) == 1 else 'axes'}"
                terms.append(self._term("→", f"{caption} {str(axes)[1:-1]}", total, "summed"))
                if not over_time:
                    notes.append(_why_a_sum(name, found.shape, axes))
            if operand in self._sums:  # an equation of its own, on a new line
                terms.append(self._term("", "this path's part", total, "again"))
                terms.append(self._term("+", "arrived earlier", self._sums[operand], "earlier"))
                total = self._sums[operand] + total
                terms.append(self._term("=", "running sum", total, "total"))
                if not over_time:
                    notes.append(
                        f"{name} reaches the result by several paths, so their parts add up."
                    )
            self._sums[operand] = total
            self._arrived[operand] += 1
            row = {"heading": f"to {name}", "rule": rule, "note": " ".join(filter(None, notes))}
            rows.append(
                self._finish(row | {"terms": terms, "edges": [self.ids[operand]]}, operand, total)
            )
        if item.op is lstm_gates:
            terms = time_steps.gate_terms(self.tiles, g, "g for the ")
            rows.append({"heading": "The upstream gradient, gate by gate", "terms": terms})
        return self._step("backward", item, rows)

    def _hides_an_inf(self, terms: list[Json]) -> bool:
        """Tell whether a factor shows an inf or NaN that the product does not."""
        counts = [
            len(re.findall("inf|NaN", " ".join(self.tiles.listed[term["tile"]]["rows"])))
            for term in terms
        ]
        return len(terms) == 3 and terms[1]["sign"] == "×" and counts[1] > counts[2]

    def _finish(self, row: Json, item: Item, total: Array) -> Json:
        """Say which node's gradient the row leaves at what value."""
        is_partial = self._arrived[item] < len(item.users)
        if item.node.hooks and not is_partial and item.gradient is not None:
            total = item.gradient
            row["terms"].append(self._term("→", "after hooks", total, "total"))
        return row | {
            "to": self.ids[item],
            "gradient": self.tiles.position(total),
            "partial": is_partial,
        }

    def _chain_rule(
        self, item: Item, position: int, g: Array, found: Array
    ) -> tuple[str, list[Json]]:
        """Return an operand's rule as text, and the product that gives its contribution."""
        node, op = item.node, item.op
        upstream = self._term("", "upstream gradient g", g, "upstream")
        result = self._term("=", "contribution", found, "contribution")
        g_symbol = Symbol(g, "g")
        if isinstance(op, FunctionOp):
            rule, text = g_symbol, f"{formatting.printable(op.name)}.backward(ctx, g)"
        else:
            out = Symbol(item.value, "out")
            operands = self._symbols(item)
            rule = as_symbol(op.rules[position](g_symbol, out, *operands, **node.options))
            text = _text("", rule)

        def applied_to(seed: Array) -> Array:
            return np.asarray(op.rules[position](seed, node.value, *node.inputs, **node.options))

        if rule.template == "{} @ {}" and all(isinstance(part, Symbol) for part in rule.parts):
            terms = [
                self._term(sign, f"{what} {_text('', part)}", unwrap(part), role)
                for sign, part in zip(("", "@"), rule.parts)
                for what, role in [_FACTORS[_mentions(part, g_symbol)]]
            ]
            return text, [*terms, result]
        # Is the rule g times a slope for each element? A second, uneven g rules out a coincidence.
        slopes = applied_to(np.ones_like(g))
        uneven = np.linspace(0.5, 1.5, g.size, dtype=g.dtype).reshape(g.shape)
        for shape in _ways_to_line_up(item, slopes.shape):
            pairs = (g, found), (uneven, applied_to(uneven))
            if all(_agree(seed.reshape(shape) * slopes, part) for seed, part in pairs):
                lined_up = self.tiles.position(g if shape == g.shape else g.reshape(shape))
                local = self._term("×", "local derivative", slopes, "local")
                return text, [upstream | {"tile": lined_up}, local, result]
        if 0 < g.size <= LARGEST_JACOBIAN and found.size <= LARGEST_JACOBIAN:
            units = np.eye(g.size, dtype=g.dtype).reshape(g.size, *g.shape)
            jacobian = np.array([applied_to(unit).ravel() for unit in units])
            if _agree(g.ravel() @ jacobian, found.ravel()):
                flat = self._term("", "upstream gradient g, flat", g.ravel(), "upstream")
                return text, [flat, self._term("@", "local derivatives", jacobian, "local"), result]
        return text, [upstream, result | {"sign": "→"}]


_ZERO_TIMES_INF = (
    "Where g is 0, the result does not use that element. So it gets 0, even though its local "
    "derivative is inf or NaN, which plain arithmetic would turn into NaN."
)
_FACTORS = {True: ("upstream gradient", "upstream"), False: ("local derivative", "local")}


def _agree(product: Array, found: Array) -> bool:
    """A rule need not be a product with g: it may clip g, for instance."""
    product, found = np.asarray(product), np.asarray(found)
    known = np.isfinite(product) & np.isfinite(found)
    scale = formatting.size(found[known])
    return np.allclose(product[known], found[known], rtol=1e-3, atol=1e-4 * scale)


def _ways_to_line_up(item: Item, part: tuple[int, ...]) -> list[tuple[int, ...]]:
    """List the shapes in which an upstream gradient could broadcast against an operand's part."""
    g, options = item.value, item.node.options
    shapes = [g.shape, (*g.shape, 1)]
    if "keepdims" in options:
        shapes = [core_ops.restore_axes(g, options.get("axis"), options["keepdims"]).shape]
    fits = (s for s in shapes if len(s) <= len(part))
    return [s for s in fits if all(n in (1, m) for n, m in zip(s[::-1], part[::-1]))]


def _mentions(expression: Any, symbol: Symbol) -> bool:
    parts = expression.parts if isinstance(expression, Symbol) else ()
    return expression is symbol or any(_mentions(part, symbol) for part in parts)


def _operand_symbols(item: Item, users_names: set[str], usual: list[str]) -> list[Any]:
    """Call the operands by the user's names where those read as code, or else as the rule does."""
    op = item.op
    listed = inspect.signature(op.rules[0]).parameters.values()
    usual = usual or [p.name for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD][2:]
    usual += [f"x{i}" for i in range(len(usual), len(item.operands))]
    names: dict[Item, str] = {}
    for operand, name in zip(item.operands, usual):
        if isinstance(operand, Item) and operand not in names:
            is_plain = re.fullmatch(r"[A-Za-z]\w{0,19}", operand.title, re.ASCII)
            if operand.name and is_plain and not keyword.iskeyword(operand.name):
                name = operand.name
            else:  # "x" must not come to mean two things
                free = (n for n in (name, "h", "u") if n not in (*users_names, *names.values()))
                name = next(free, f"{name}_")
            while name in ("g", "out", "np", *names.values()):
                name += "_"
            names[operand] = name
    used = zip(item.operands, item.node.inputs)
    return [Symbol(x, names[operand]) if isinstance(operand, Item) else x for operand, x in used]


def _formula(item: Item, symbols: list[Any]) -> str:
    op = item.op
    if isinstance(op, FunctionOp):
        return f"out = {formatting.printable(op.name)}.forward(…)"
    return _text("out = ", op(*symbols, **item.node.options))


def _caption(name: str, title: str) -> str:
    return title if title == name else f"{name}: {title}"


def _faulty_array(snapshot: Snapshot) -> Array | None:
    if not snapshot.fault:
        return None
    item, label, _ = snapshot.fault
    arrays = [x.gradient for x in item.sources] if label.endswith("gradient") else [item.value]
    return next((x for x in arrays if x is not None and not np.isfinite(x).all()), None)


def _constant_name(value: Any) -> str:
    name = getattr(value, "__name__", "indices").strip("_")
    return name if name.isidentifier() and not keyword.iskeyword(name) else "forward"


def _text(prefix: str, symbol: Symbol) -> str:
    temporaries = (f"t{i}" for i in range(1, 1000))
    return "\n".join(Writer(_constant_name, temporaries.__next__).lines(prefix, symbol))


def _broadcast_axes(stretched: tuple[int, ...], shape: tuple[int, ...]) -> list[int]:
    padded = (None,) * (len(stretched) - len(shape)) + shape
    return [i for i, (big, small) in enumerate(zip(stretched, padded)) if big != small]


def _why_a_sum(name: str, stretched: tuple[int, ...], axes: list[int]) -> str:
    count = math.prod(stretched[axis] for axis in axes)
    if count == 1:
        return ""
    if axes == [0] and len(stretched) > 1:
        uses = f"{name} was used for each of the {count:,} rows"
    else:
        uses = f"Broadcasting used each element of {name} {count:,} times"
    return f"{uses}. Every use changes the result, so its gradient is the sum over them."
