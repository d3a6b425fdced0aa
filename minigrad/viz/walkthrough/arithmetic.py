"""One op's arithmetic, as rows of a walkthrough: its formula and rules, with their numbers."""

import inspect
import keyword
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.checks.errors import broadcasts_to
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, unbroadcast
from minigrad.ops.function import FunctionOp
from minigrad.ops.op import unwrap
from minigrad.ops.recurrent import lstm_memory, lstm_output
from minigrad.ops.symbols import Symbol, Writer, as_symbol
from minigrad.tensors.graph.careful import CarefulVisit
from minigrad.viz import formatting
from minigrad.viz.snapshot import Item
from minigrad.viz.walkthrough import image_steps, layer_words
from minigrad.viz.walkthrough.tiles import Json, Tiles

LARGEST_JACOBIAN = 8


class Arithmetic:
    """Works out the op that made `item`. `title` says what each value is called."""

    def __init__(
        self, item: Item, title: Callable[[Item], str], tiles: Tiles, users_names: set[str]
    ) -> None:
        self.item = item
        self.title = title
        self.tiles = tiles
        self.term = tiles.term
        self.symbols = _operand_symbols(item, users_names, layer_words.operand_names(item))
        self.image = image_steps.ImageStep(item, tiles) if item.op in image_steps.FORMULAS else None
        words = self.image.formula if self.image else layer_words.FORMULAS.get(item.op)
        self.formula = words or _formula(item, self.symbols)

    def forward_rows(self) -> list[Json]:
        item = self.item
        image = self.image
        names = [symbol.template for symbol in self.symbols if isinstance(symbol, Symbol)]
        terms = [
            self.term("," if i else "", _caption(name, self.title(operand)), operand.value)
            for i, (name, operand) in enumerate(zip(image.roles if image else names, item.sources))
        ]
        if image:
            terms[0] = self.term("", terms[0]["caption"], image.x, marked=image.marked())
        terms += [self.term(",", self.title(x), x.value) for x in item.also_from]
        terms.append(self.term("→", _caption("out", self.title(item)), item.value, "value"))
        more = image.forward_rows() if image else layer_words.forward_rows(self.tiles, item)
        # The rows for an LSTM's memory and output show these same values, with the gates apart.
        return more if item.op in (lstm_memory, lstm_output) else [{"terms": terms}, *more]

    def backward_row(self, position: int, g: Array, visit: CarefulVisit) -> tuple[Json, Array]:
        """Return the row that works out an operand's part of its gradient, and that part."""
        node = self.item.node
        op = self.item.op
        operand = self.item.operands[position]
        values = [node.value, *node.inputs]
        assert isinstance(operand, Item)
        g_symbol = Symbol(g, "g")
        shape = operand.value.shape
        rule = self._rule(position, g_symbol)
        # The numbers come from the rule as it is shown, so the two cannot disagree.
        found = np.asarray(visit.check(node, position, g, values, unwrap(rule)))
        if self.image:
            text, terms, *notes = self.image.backward(position, g, found)
        else:
            terms = self._product(position, g_symbol, rule, found)
            text = layer_words.RULES.get((op, position)) or _text("", unbroadcast(rule, shape))
            if isinstance(op, FunctionOp):
                text = f"{formatting.printable(op.name)}.backward(ctx, g)"
            notes = []
            bad = [self.tiles.count_bad(term) for term in terms]
            if terms[1]["role"] == "slopes" and bad[1] > bad[2]:
                notes.append(_ZERO_TIMES_INF)
            if position == 1 and self.item.in_layer == "all times":
                notes.append(f"{self.title(operand)} {_AT_ALL_TIMES}")
        part = np.asarray(unbroadcast(found, shape))
        if found.shape != shape:
            axes = _broadcast_axes(found.shape, shape)
            caption = f"summed over broadcast {'axis' if len(axes) == 1 else 'axes'}"
            terms.append(self.term("→", f"{caption} {str(axes)[1:-1]}", part, "summed"))
            notes.append(_why_a_sum(self.title(operand), found.shape, axes))
        return {"rule": text, "note": " ".join(filter(None, notes)), "terms": terms}, part

    def _rule(self, position: int, g: Symbol) -> Symbol:
        node = self.item.node
        rule = self.item.op.rules[position]
        if isinstance(node.op, FunctionOp):  # A Function's backward cannot run on Symbols.
            return as_symbol(rule(unwrap(g), node.value, *node.inputs))
        return as_symbol(rule(g, Symbol(self.item.value, "out"), *self.symbols, **node.options))

    def _factor(self, sign: str, factor: Symbol, g: Symbol) -> Json:
        """Return one side of a matrix product."""
        text = _text("", factor)
        if any(symbol is g for symbol in _names_in(factor)):
            return self.term(sign, f"upstream gradient {text}", unwrap(factor), "upstream")
        return self.term(sign, f"local derivative {text}", unwrap(factor), "local")

    def _product(self, position: int, g_symbol: Symbol, rule: Symbol, found: Array) -> list[Json]:
        """Return the terms that give a part: if it can be, as g times the local derivative."""
        g = unwrap(g_symbol)
        upstream = self.term("", "upstream gradient g", g, "upstream")
        result = self.term("=", "contribution", found, "contribution")
        if rule.template == "{} @ {}" and all(isinstance(part, Symbol) for part in rule.parts):
            left, right = rule.parts
            return [self._factor("", left, g_symbol), self._factor("@", right, g_symbol), result]

        def applied_to(seed: Array) -> Array:
            return np.asarray(unwrap(self._rule(position, Symbol(seed, "g"))))

        # Is the rule g times a slope for each element? A second, uneven g rules out a coincidence.
        for shape in _ways_to_line_up(self.item, found.shape):
            slopes = applied_to(np.ones_like(g))
            uneven = np.linspace(0.5, 1.5, g.size, dtype=g.dtype).reshape(g.shape)
            pairs = (g, found), (uneven, applied_to(uneven))
            if all(_agree(seed.reshape(shape) * slopes, part) for seed, part in pairs):
                lined_up = self.tiles.position(g if shape == g.shape else g.reshape(shape))
                local = self.term("×", "local derivative", slopes, "slopes")
                return [upstream | {"tile": lined_up}, local, result]
        if 0 < g.size <= LARGEST_JACOBIAN and found.size <= LARGEST_JACOBIAN:
            units = np.eye(g.size, dtype=g.dtype).reshape(g.size, *g.shape)
            jacobian = np.array([applied_to(unit).ravel() for unit in units])
            if _agree(g.ravel() @ jacobian, found.ravel()):
                flat = self.term("", "upstream gradient g, flat", g.ravel(), "upstream")
                return [flat, self.term("@", "local derivatives", jacobian, "local"), result]
        symbols = [x for x in _names_in(rule) if x is not g_symbol]
        used = [self.term(",", x.template, unwrap(x)) for x in symbols]
        return [upstream, *used, result | {"sign": "→"}]


_ZERO_TIMES_INF = (
    "Where g is 0, the result does not use that element. So it gets 0, even though its local "
    "derivative is inf or NaN, which plain arithmetic would turn into NaN."
)
_AT_ALL_TIMES = "was used at all the time steps at once, so this product sums their parts."


def _agree(product: Array, found: Array) -> bool:
    """A rule need not be a product with g: it may clip g, for instance."""
    product = np.asarray(product)
    found = np.asarray(found)
    known = np.isfinite(product) & np.isfinite(found)
    scale = formatting.size(found[known])
    return np.allclose(product[known], found[known], rtol=1e-3, atol=1e-4 * scale)


def _ways_to_line_up(item: Item, part: tuple[int, ...]) -> list[tuple[int, ...]]:
    """List the shapes in which an upstream gradient could broadcast against an operand's part."""
    g = item.value
    options = item.node.options
    shapes = [g.shape, (*g.shape, 1)]
    if "keepdims" in options:
        shapes = [core_ops.restore_axes(g, options.get("axis"), options["keepdims"]).shape]
    return [shape for shape in shapes if broadcasts_to(shape, part)]


def _names_in(expression: Any) -> list[Symbol]:
    """List the named arrays that an expression uses, each once."""
    if not isinstance(expression, Symbol):
        return []
    found = [x for part in expression.parts for x in _names_in(part)]
    return list({id(x): x for x in found}.values()) if expression.parts else [expression]


def _operand_symbols(item: Item, users_names: set[str], usual: list[str]) -> list[Any]:
    """Call the operands by the user's names where those read as code, or else as the rule does."""
    if not usual:
        listed = inspect.signature(item.op.rules[0]).parameters.values()
        usual = [p.name for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD][2:]  # after g and out
    usual += [f"x{i}" for i in range(len(usual), len(item.operands))]
    names: dict[Item, str] = {}
    for operand, name in zip(item.operands, usual):
        if not isinstance(operand, Item) or operand in names:
            continue
        if operand.name and _reads_as_code(operand.name):
            name = operand.name
        else:  # "x" must not come to mean two things
            free = (n for n in (name, "h", "u") if n not in (*users_names, *names.values()))
            name = next(free, f"{name}_")
        while name in ("g", "out", "np", *names.values()):
            name += "_"
        names[operand] = name
    used = zip(item.operands, item.node.inputs)
    return [Symbol(x, names[operand]) if isinstance(operand, Item) else x for operand, x in used]


def _reads_as_code(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w{0,19}", name, re.ASCII)) and not keyword.iskeyword(name)


def _formula(item: Item, symbols: list[Any]) -> str:
    op = item.op
    if isinstance(op, FunctionOp):
        return f"out = {formatting.printable(op.name)}.forward(…)"
    return _text("out = ", op(*symbols, **item.node.options))


def _caption(name: str, title: str) -> str:
    return title if title == name else f"{name}: {title}"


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
