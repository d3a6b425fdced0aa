"""The steps of a walkthrough, as plain data: what each one says, and the numbers that it shows."""

import collections
import functools
import inspect
import keyword
import linecache
import math
import os
import re
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks import place
from minigrad.checks.careful import CarefulVisit, FunctionOp
from minigrad.checks.notes import NotedNode
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Value, unbroadcast
from minigrad.ops.op import unwrap
from minigrad.viz import formatting
from minigrad.viz.snapshot import Item, Snapshot
from minigrad.viz.symbols import Symbol, Writer, as_symbol

Json: TypeAlias = dict[str, Any]

LARGEST_TILE = 32  # rows and columns shown of a larger array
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
        self.ids = {item: i for i, item in enumerate(snapshot.items)}
        self._names = {item.name for item in snapshot.items if item.name}
        self.tiles: list[Json] = []  # each array once; steps refer to them by position
        self._tile_of: dict[int, tuple[int, Any]] = {}
        self._sums: dict[Item, Array] = {}
        self._arrived = dict.fromkeys(snapshot.items, 0)
        self.steps = [self._forward(item) for item in snapshot.results]
        self.steps.append(self._seed(snapshot.output))
        self.steps += [
            self._backward(i) for i in reversed(snapshot.results) if i.gradient is not None
        ]

    def tile(self, value: Any) -> int:
        if id(value) not in self._tile_of:
            array = np.asarray(value)
            matrix = array.reshape(math.prod(array.shape[:-1]), math.prod(array.shape[-1:]))
            corner = matrix[:LARGEST_TILE, :LARGEST_TILE].tolist()
            self._tile_of[id(value)] = len(self.tiles), value  # kept, so that its id stays its own
            self.tiles.append(
                {
                    "shape": str(array.shape) if array.ndim else "",
                    "dims": array.shape,
                    "layout": _layout(array.shape),
                    "cut": _left_out(*matrix.shape),
                    "rows": [" ".join(formatting.number(x, 4) for x in row) for row in corner],
                    "brief": formatting.brief(array) or formatting.value_range(array),
                    "size": formatting.brief(array) or formatting.gradient_size(array),
                }
            )
        return self._tile_of[id(value)][0]

    def _term(self, sign: str, caption: str, value: Any, role: str = "") -> Json:
        return {"sign": sign, "caption": caption, "tile": self.tile(value), "role": role}

    def _step(self, phase: str, item: Item, rows: list[Json]) -> Json:
        path, number = item.node.line
        code = formatting.printable(linecache.getline(path, number).strip(), 200)
        layer = f", in {place.describe_layer(item.node.scope)}" if item.calls else ""
        return {
            "phase": phase,
            "node": self.ids[item],
            "title": formatting.printable(formatting.operation(item) + layer, 200),
            "formula": _formula(item, self._names),
            "place": formatting.printable(f"{os.path.basename(path)}:{number}"),
            "code": code,
            "rows": rows,
        }

    def _forward(self, item: Item) -> Json:
        symbols = _operand_symbols(item, self._names)
        terms = [
            self._term("," if i else "", _caption(symbol, operand), operand.value)
            for i, (symbol, operand) in enumerate(zip(symbols, item.operands))
            if isinstance(operand, Item)
        ]
        terms[0]["sign"] = ""
        terms.append(self._term("→", _caption(Symbol(0, "out"), item), item.value, "value"))
        sources = [self.ids[source] for source in item.sources]
        rows = [{"terms": terms, "edges": sources}]
        if (
            item.node.box
            and item.node.box.kernel
            and item.op is core_ops.matmul
            and item.value.size
        ):
            rows.append(self._one_patch(item, item.node.box.kernel))
        return self._step("forward", item, rows)

    def _one_patch(self, item: Item, shape: tuple[int, ...]) -> Json:
        """Show a convolution's first output, as its patch times its kernel."""
        kernels, patches = item.node.inputs
        kernel = kernels[(0,) * (kernels.ndim - 1)].reshape(shape[shape[0] == 1 :])
        patch = patches[(0,) * (patches.ndim - 2)][:, 0].reshape(kernel.shape)
        terms = [
            self._term("", "first patch", patch),
            self._term("×", "first kernel", kernel),
            self._term("=", "products", patch * kernel),
            self._term("→", "their sum, before any bias", item.value.flat[0], "value"),
        ]
        return {"heading": "One output of the convolution: a patch times a kernel", "terms": terms}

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
            rule, terms = self._chain_rule(item, position, g, found)
            total = unbroadcast(found, operand.value.shape)
            name, notes = formatting.heading(operand), []
            if found.shape != total.shape:
                axes = _broadcast_axes(found.shape, total.shape)
                caption = f"summed over broadcast {'axis' if len(axes) == 1 else 'axes'}"
                terms.append(self._term("→", f"{caption} {str(axes)[1:-1]}", total, "summed"))
                notes.append(_why_a_sum(name, found.shape, axes))
            if operand in self._sums:  # an equation of its own, on a new line
                terms.append(self._term("", "this path's part", total, "again"))
                terms.append(self._term("+", "arrived earlier", self._sums[operand], "earlier"))
                total = self._sums[operand] + total
                terms.append(self._term("=", "running sum", total, "total"))
                notes.append(f"{name} reaches the result by several paths, so their parts add up.")
            self._sums[operand] = total
            self._arrived[operand] += 1
            row = {"heading": f"to {name}", "rule": rule, "note": " ".join(notes)}
            rows.append(
                self._finish(row | {"terms": terms, "edges": [self.ids[operand]]}, operand, total)
            )
        return self._step("backward", item, rows)

    def _finish(self, row: Json, item: Item, total: Array) -> Json:
        """Say which node's gradient the row leaves at what value."""
        is_partial = self._arrived[item] < len(item.users)
        if item.node.hooks and not is_partial and item.gradient is not None:
            total = item.gradient
            row["terms"].append(self._term("→", "after hooks", total, "total"))
        return row | {"to": self.ids[item], "gradient": self.tile(total), "partial": is_partial}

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
            operands = _operand_symbols(item, self._names)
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
                lined_up = self.tile(g if shape == g.shape else g.reshape(shape))
                local = self._term("×", "local derivative", slopes, "local")
                return text, [upstream | {"tile": lined_up}, local, result]
        if 0 < g.size <= LARGEST_JACOBIAN and found.size <= LARGEST_JACOBIAN:
            units = np.eye(g.size, dtype=g.dtype).reshape(g.size, *g.shape)
            jacobian = np.array([applied_to(unit).ravel() for unit in units])
            if _agree(g.ravel() @ jacobian, found.ravel()):
                flat = self._term("", "upstream gradient g, flat", g.ravel(), "upstream")
                return text, [flat, self._term("@", "local derivatives", jacobian, "local"), result]
        return text, [upstream, result | {"sign": "→"}]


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


def _operand_symbols(item: Item, users_names: set[str]) -> list[Any]:
    """Call the operands by the user's names where those read as code, or else as the rule does."""
    op = item.op
    listed = inspect.signature(op.rules[0]).parameters.values()
    usual = [p.name for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD][2:]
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


def _formula(item: Item, users_names: set[str]) -> str:
    op = item.op
    if isinstance(op, FunctionOp):
        return f"out = {formatting.printable(op.name)}.forward(…)"
    return _text("out = ", op(*_operand_symbols(item, users_names), **item.node.options))


def _caption(symbol: Symbol, item: Item) -> str:
    title = formatting.heading(item)
    return title if title == symbol.template else f"{symbol.template}: {title}"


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
    if axes == [0] and len(stretched) > 1:
        uses = f"{name} was used for each of the {count:,} rows of the batch"
    else:
        uses = f"Broadcasting used each element of {name} {count:,} times"
    return f"{uses}. Every use changes the result, so its gradient is the sum over them."


def _layout(shape: tuple[int, ...]) -> str:
    if len(shape) < 3:
        return ""
    count, block = math.prod(shape[:-2]), f"{shape[-2]} × {shape[-1]}"
    return (
        f"1 block of {block}" if count == 1 else f"{count:,} blocks of {block}, one under another"
    )


def _left_out(rows: int, columns: int) -> str:
    counts = {"rows": rows, "columns": columns}
    cuts = [
        f"{n - LARGEST_TILE:,} of {n:,} {what}" for what, n in counts.items() if n > LARGEST_TILE
    ]
    return f"the last {' and '.join(cuts)} are left out" if cuts else ""
