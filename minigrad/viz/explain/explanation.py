"""`explain`: the forward and backward pass as the NumPy code that one would write by hand."""

import builtins
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from minigrad.checks.floats import quietly
from minigrad.core.engine import Value
from minigrad.ops.function import FunctionOp
from minigrad.ops.symbols import Symbol, Writer, as_symbol
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.graph.careful import CarefulVisit, intact_values
from minigrad.tensors.graph.node import NotedNode
from minigrad.viz.explain.quoting import quote
from minigrad.viz.formatting import printable
from minigrad.viz.snapshot import Item, Snapshot

MAX_OPS = 5000

# Users' names must not hide anything that the text itself needs.
_RESERVED = {"np", "math", "forward_and_backward", *keyword.kwlist, *vars(builtins)}


class Explanation(str):
    """Source text. To run it, call the function that it defines with `**inputs`."""

    inputs: dict[str, Any]

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@quietly
def explain(loss: Tensor) -> Explanation:
    """Write out the forward and backward pass as NumPy source, from the ops' real rules.

    The text holds for these shapes, and for the branches that these values took. It leaves hooks
    out, and takes graphs of up to 5,000 ops.

    >>> w = minigrad.tensor(0.5, requires_grad=True, name="w")
    >>> print(minigrad.explain(w.tanh()).splitlines()[-2].strip())
    d_w = d_loss * (1 - loss * loss)  # ()
    """
    return _Listing(Snapshot(loss, "explain()", MAX_OPS)).text()


class _Listing:
    """The source as it is being written: its names, its arguments and its helper functions."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.taken = set(_RESERVED)
        self.counts = Counter[str]()
        self.inputs: dict[str, Any] = {}
        self.input_lines: list[str] = []
        self.helpers: list[str] = []  # the source of functions that the text calls
        self.constants: dict[int, str] = {}  # the name of each array and function, by its id
        self.writer = Writer(self._constant, lambda: self.new_name("t", numbered=True))

        # The user's own names get first pick.
        items = sorted(snapshot.items, key=lambda item: (item.name is None, not item.users))
        self.names = {item: self._name_for(item) for item in items}
        self.symbols = {item: Symbol(item.value, self.names[item]) for item in items}
        for item in snapshot.items:
            if item.role != "result" and item.users:
                self.add_input(self.names[item], item.value.copy(), self._remark(item))

    # Names

    def _name_for(self, item: Item) -> str:
        if item.name:
            return self.new_name(item.name)
        if item is self.snapshot.output:
            return self.new_name("result" if item.value.ndim else "loss")
        if item.role == "result":
            return self.new_name(item.op.name, numbered=True)
        return self.new_name("x" if item.purpose == "data" or item.node.origin else item.title)

    def new_name(self, wish: str, numbered: bool = False) -> str:
        """Make an identifier, free both as it is and with "d_" in front."""
        letters = unicodedata.normalize("NFKC", wish[:60])
        stem = re.sub("_+", "_", "".join(c if f"_{c}".isidentifier() else "_" for c in letters))
        stem = stem.strip("_") or "value"
        if not stem.isidentifier():  # It starts with a digit, as a Sequential's layers do.
            stem = f"layer{stem}"
        separator = "_" if stem[-1].isdigit() else ""
        name = stem
        while numbered or name in self.taken or f"d_{name}" in self.taken:
            self.counts[stem] += 1
            name = f"{stem}{separator}{self.counts[stem]}"
            numbered = False
        self.taken |= {name, f"d_{name}"}
        return name

    def _remark(self, item: Item) -> str:
        own_name = item.name if item.name and item.name != self.names[item] else ""
        calls = item.calls if item.role == "result" else ()
        # Name the innermost Module, and then any function or time step inside it.
        first = max((i for i, call in enumerate(calls) if call.kind == "module"), default=0)
        layer = ", ".join(call.title for call in calls[first:])
        notes = str(item.value.shape), printable(own_name), printable(layer)
        return "  ".join(filter(None, notes))

    def add_input(self, name: str, value: Any, remark: str) -> str:
        self.inputs[name] = value
        self.constants[id(value)] = name
        self.input_lines.append(f"{name},  # {remark}")
        return name

    def _constant(self, value: Any) -> str:
        """Name an array or a function. A function is quoted if it can be, or else is an input."""
        if id(value) in self.constants:
            return self.constants[id(value)]
        if isinstance(value, np.ndarray):
            wish = {"b": "used", "f": "constant"}.get(value.dtype.kind, "indices")
            return self.add_input(self.new_name(wish, numbered=True), value, str(value.shape))
        name = self.new_name(getattr(value, "__name__", "function"))
        self.constants[id(value)] = name
        if source := quote(value, name, self._constant):
            self.helpers.append(source)
            return name
        return self.add_input(name, value, "a function")

    # The two passes

    def operands(self, item: Item) -> list[Any]:
        """Return an op's operands as Symbols, converted as the engine converted them."""
        operands: list[Any] = []
        for operand, used in zip(item.operands, item.node.inputs):
            if isinstance(operand, Item):
                symbol = self.symbols[operand]
                operands.append(symbol if symbol.dtype == used.dtype else symbol.astype(used.dtype))
            else:
                operands.append(operand)
        return operands

    def assign(self, name: str, symbol: Symbol, remark: str) -> list[str]:
        *temporaries, last = self.writer.lines(f"{name} = ", symbol)
        return [*temporaries, f"{last}  # {remark}"]

    def _forward(self, item: Item) -> list[str]:
        op = item.op
        name = self.names[item]
        if isinstance(op, FunctionOp):
            self.add_input(name, item.value.copy(), f"what {printable(op.name)}.forward returned")
            return []
        return self.assign(name, op(*self.operands(item), **item.node.options), self._remark(item))

    def _body(self) -> list[str]:
        snapshot = self.snapshot
        output = self.names[snapshot.output]
        of = f"the sum of {output}" if snapshot.output.value.ndim else output
        lines = ["# Forward"]
        for item in snapshot.results:
            lines += self._forward(item)
        lines += ["", f"# Backward: d_x is the gradient of {of} with respect to x"]
        lines += snapshot.visit(_WritingVisit).lines(self)
        entries = [f'"{self.names[item]}": d_{self.names[item]}' for item in snapshot.parameters]
        if len(entries) <= 3:
            return [*lines, f"return {output}, {{{', '.join(entries)}}}"]
        return [*lines, f"return {output}, {{", *(f"    {entry}," for entry in entries), "}"]

    def text(self) -> Explanation:
        body = self._body()  # This comes first, because it adds inputs and helpers.
        function = f"def forward_and_backward(\n{_indent(self.input_lines)}\n):\n{_indent(body)}"
        imports = "import numpy as np"
        if any("math." in helper for helper in self.helpers):
            imports = f"import math\n\n{imports}"
        explanation = Explanation("\n\n\n".join([imports, *self.helpers, function]) + "\n")
        explanation.inputs = self.inputs
        return explanation


class _WritingVisit(CarefulVisit):
    """A `visit` that runs the rules on Symbols, and writes down their text."""

    def lines(self, listing: _Listing) -> list[str]:
        output = listing.names[listing.snapshot.output]
        self.listing = listing
        self.written = [f"d_{output} = np.ones_like({output})"]
        self.reached: set[NotedNode] = set()
        self.walk()
        return self.written

    def _gradient(self, node: NotedNode, numbers: Value) -> Symbol:
        item = self.listing.snapshot.item_of[node]
        return Symbol(numbers, f"d_{self.listing.names[item]}")

    def __call__(self, node: NotedNode, g: Value) -> Iterator[tuple[Any, Value]]:
        for parent, part in super().__call__(node, self._gradient(node, g)):
            total = self._gradient(parent, unwrap(part))
            remark = f"{total.shape}{', before its hooks' if parent.hooks else ''}"
            sum_so_far = total + part if parent in self.reached else as_symbol(part)
            self.written += self.listing.assign(total.template, sum_so_far, remark)
            self.reached.add(parent)
            yield parent, unwrap(part)

    def after_hooks(self, node: NotedNode, g: Value) -> Value:
        return g

    def values(self, node: NotedNode) -> list[Value]:
        item = self.listing.snapshot.item_of[node]
        return [self.listing.symbols[item], *self.listing.operands(item)]

    def function_parts(self, node: NotedNode, g: Value, values: list[Value]) -> list[Value] | None:
        op = node.op
        if not isinstance(op, FunctionOp):
            return None

        def backward(g: Any, position: int) -> Any:
            return op.rules[position](g, *intact_values(node))

        name = self.listing.new_name(f"{op.name}_backward")
        self.listing.add_input(name, backward, f"calls {printable(op.name)}.backward")
        return [
            Symbol(backward(unwrap(g), i), f"{name}({{}}, {i})", g) if parent else None
            for i, parent in enumerate(node.parents)
        ]


def _indent(lines: list[str]) -> str:
    return "\n".join(f"    {line}".rstrip() for line in lines)
