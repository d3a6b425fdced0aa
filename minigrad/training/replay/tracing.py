"""A tracing compiler: watch one training step, and write it down as a function of NumPy calls.

Every step builds the same graph and walks it in the same way. Only the numbers differ, and on a
small model the building takes far longer than the arithmetic. As in JAX's `jit`, the cure has
three stages:

1. Trace. The step that ran has left a tape of its ops (tensors/graph/tape.py). Run those again,
   and then their rules, on Symbols, which remember what is done to them.
2. Simplify. Compute each distinct expression once, and drop those that nothing needs.
3. Emit. Write what is left as source, for Python to compile.

    numbered lines           the source
    0: x + a0                v0 = x + a0
    1: np.sum($0)            return np.exp(v0) * v0
    2: np.exp($0)
    3: return $2 * $0        Line 1 is never used. Line 2 is used once, so it needs no name.

A trace follows one path through the code. So wherever the code looked at its data to choose a
path, the function gets a guard: if the answer is ever different, it gives up and returns None.
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.core.engine import Array, Node, Value, backpropagate, chain_rule
from minigrad.ops.op import unwrap
from minigrad.ops.symbols import Index, Symbol, as_symbol, numpy_name
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.graph.tape import Called, Copied, Overwrote, Ran
from minigrad.training.replay.recording import CannotReplay, Recording
from minigrad.trees import leaves, map_leaves

_REFERENCE = re.compile(r"\$(\d+)")  # to the value of an earlier line
_CHAIN = re.compile(r"[\w$.]+([(\[].*)?")  # such as f(a) or a.T, which needs no brackets


class SymbolicPass:
    """Stage 1: a forward pass from its recording, and then the backward pass, on Symbols."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        names = ["x", "y"][: len(recording.batch)]
        self.program = Program(names)
        self.symbols = {id(x): Symbol(x, name) for x, name in zip(recording.batch, names)}
        self.twins: dict[NotedNode | None, Node] = {}  # each node again, with Symbols for values
        self.writes: dict[int, tuple[Array, Value]] = {}  # put off until every guard has passed
        for event in recording.events:
            match event:
                case Ran():
                    self._run(event)
                case Called():
                    self._call(event)
                case Copied(source, out):
                    self.symbols[id(out)] = self.symbol_of(source).astype(out.dtype)
                case Overwrote(array, _, value):
                    self._write(array, value)

    def _run(self, event: Ran) -> None:
        values = list(map(self._as_used, event.operands, event.inputs))
        options = map_leaves(self.symbol_of, event.options)
        result = self.symbols[id(event.out)] = as_symbol(event.op(*values, **options))
        if event.node:
            self.twins[event.node] = Node(result, event.op, values, event.node.parents, options)
        self.program.offer(result)

    def _call(self, event: Called) -> None:
        slots = ", ".join(["{}"] * len(event.args))
        args = map(self.symbol_of, event.args)
        call = Symbol(event.answer, f"{{}}({slots})", event.function, *args)
        if isinstance(event.answer, np.ndarray):
            self.symbols[id(event.answer)] = call
            self.program.pin(call, is_repeatable=not event.is_random)
        else:
            self.program.statement("if {} != {}: return", call, event.answer)

    def _write(self, array: Array, value: Value) -> None:
        new = self.symbol_of(np.asarray(value))
        if (new.shape, new.dtype) != (array.shape, array.dtype):
            new = np.broadcast_to(new, array.shape).astype(array.dtype)
        self.symbols[id(array)] = new
        if self.recording.lasts(array):
            self.writes[id(array)] = array, self.to_keep(new)

    def to_keep(self, symbol: Symbol) -> Symbol:
        """Copy a value that is a view of a weight or a buffer, since the step will change those."""
        array = unwrap(symbol)
        return Symbol(array.copy(), "{}.copy()", symbol) if self.recording.lasts(array) else symbol

    def symbol_of(self, value: Value) -> Value:
        """An array that the step did not make, such as a weight, is read afresh by every step."""
        if not isinstance(value, np.ndarray):
            return value
        return self.symbols[id(value)] if id(value) in self.symbols else as_symbol(value)

    def _as_used(self, operand: Value, used: Value) -> Value:
        """Repeat any change of dtype that an op made to an operand."""
        if not isinstance(operand, np.ndarray) or id(operand) == id(used):
            return self.symbol_of(used)
        symbol = self.symbol_of(operand)
        return symbol if symbol.dtype == used.dtype else symbol.astype(used.dtype)

    def gradients(self, loss: NotedNode) -> dict[NotedNode, Symbol]:
        """Run the engine's own walk. A part that is the same for any batch is worked out now."""

        def visit(node: NotedNode, g: Value) -> Iterator[tuple[Node, Value]]:
            if node not in self.recording.nodes:
                raise CannotReplay("it uses a result that was computed before the step")
            if node not in self.twins:  # It is the same in every step, so no weight lies behind it.
                return iter(())
            self.program.offer(g)
            # An op is traced only if an operand is a Symbol. An index, such as y, is no operand.
            has_index = any(isinstance(x, Symbol) for x in leaves(self.twins[node].options))
            return chain_rule(self.twins[node], as_symbol(g) if has_index else g)

        found = backpropagate(loss, np.ones_like(loss.value), visit)
        return {node: as_symbol(g) for node, g in found.items()}


class Program:
    """Stages 2 and 3. Each distinct expression becomes a line, and later ones refer to its number.

    The text is made of the Symbols' templates, whole numbers, and names that are made up here.
    Any other value goes into `constants`, so nothing of a user's can reach it as code.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = [*arguments, "t"]  # `t` is the optimizer's count of steps.
        self.constants: dict[str, Any] = {}
        self._names: dict[Any, str] = {}  # of the constants
        self._lines: list[str] = []
        self._numbers: dict[str, int] = {}  # of the lines, by their text
        self._texts: dict[int, tuple[Symbol, str]] = {}  # by the id of a Symbol
        self._statements: set[int] = set()
        self._uses = Counter[int]()

    def offer(self, value: Value) -> None:
        """Put a value's line here, in case anything turns out to need it."""
        self._text(value)

    def pin(self, symbol: Symbol, is_repeatable: bool = True) -> None:
        """Have a value worked out here and no later. A random draw is not the same twice."""
        if not is_repeatable:
            self._numbers.pop(self._expression(symbol), None)
        for number in _REFERENCE.findall(self._text(symbol)):
            self._uses[int(number)] += 2  # what is used twice keeps a line of its own

    def store(self, array: Array, symbol: Symbol) -> None:
        """Put a value into an array. A product can be written straight there."""
        template, parts = _with_less_overhead(symbol)
        if template == "{}.dot({})" and symbol.dtype == array.dtype:
            self.statement("{}.dot({}, out={})", *parts, array)
        else:
            self.statement("{}[...] = {}", array, symbol)

    def statement(self, template: str, *parts: Value) -> None:
        """Add a statement."""
        text = template.format(*map(self._text, parts))
        self._statements.add(len(self._lines))
        self._lines.append(text)

    def _line_for(self, symbol: Symbol) -> str:
        """Return a reference to a Symbol's line. Equal expressions share one."""
        if (text := self._expression(symbol)).isidentifier():
            return text
        if text not in self._numbers:
            self._numbers[text] = len(self._lines)
            self._lines.append(text)
        return f"${self._numbers[text]}"

    def _text(self, value: Value) -> str:
        if isinstance(value, Symbol):
            if id(value) not in self._texts:  # it is kept too, so that its id stays its own
                self._texts[id(value)] = value, self._line_for(value)
            return self._texts[id(value)][1]
        if isinstance(value, Index):
            return self._text(value.part)
        if type(value) in (tuple, list):
            items = ", ".join(map(self._text, value))
            return f"({items},)" if len(value) == 1 else f"({items})"
        if value is None or (type(value) in (int, bool) and value >= 0):
            return str(value)
        return numpy_name(value) or self._constant(value)

    def _expression(self, symbol: Symbol) -> str:
        template, parts = _with_less_overhead(symbol)
        return template.format(*map(self._text, parts))

    def _constant(self, value: Any) -> str:
        key = (type(value), str(value)) if isinstance(value, float | np.generic) else id(value)
        if key not in self._names:
            stem = "a" if isinstance(value, np.ndarray) and value.ndim else "c"
            if inspect.isroutine(value):  # always one of ours
                stem = re.sub("[^a-z_]", "", value.__name__).strip("_") + "_"
            self._names[key] = name = f"{stem}{len(self.constants)}"
            self.constants[name] = np.array(value) if isinstance(value, np.floating) else value
        return self._names[key]

    def source(self) -> str:
        """Drop what is never used, write what is used once in its place, and name the rest."""
        uses = self._uses.copy()
        for number, line in reversed(list(enumerate(self._lines))):
            if uses[number] or number in self._statements:
                uses.update(map(int, _REFERENCE.findall(line)))
        body: list[str] = []
        written: dict[str, str] = {}
        for number, line in enumerate(self._lines):
            if uses[number] or number in self._statements:
                text = _REFERENCE.sub(lambda reference: written[reference[1]], line)
                if number in self._statements:
                    body.append(text)
                elif uses[number] == 1 and len(text) < 40:
                    written[str(number)] = text if _CHAIN.fullmatch(line) else f"({text})"
                else:
                    written[str(number)] = name = f"v{len(body)}"
                    body.append(f"{name} = {text}")
        return "\n    ".join([f"def step({', '.join(self.arguments)}):", *body])


def _with_less_overhead(symbol: Symbol) -> tuple[str, Sequence[Any]]:
    """Swap an expression for an equal one that NumPy starts on sooner. This is only tuning."""
    template = symbol.template
    parts = symbol.parts
    arrays = [part for part in parts if isinstance(part, Symbol) and part.ndim]
    if not arrays or arrays[0].dtype.kind != "f":
        return template, parts
    if template == "{} @ {}" and [array.ndim for array in arrays] == [2, 2]:
        return "{}.dot({})", parts
    is_sum = parts[0] is np.sum and re.fullmatch(r"{}\({}, axis={}(, keepdims={})?\)", template)
    if is_sum and arrays[0].ndim == 2 and parts[2] == 0:  # as for a bias
        ones = np.ones((*symbol.shape[:-1], arrays[0].shape[0]), symbol.dtype)
        return "{}.dot({})", (ones, arrays[0])
    if parts[0] is np.maximum and type(parts[2]) is int:  # only two whole arrays get vector code
        return template, (*parts[:2], np.full(symbol.shape, parts[2], symbol.dtype))
    if re.fullmatch(r"{} [-+*/<>=]=? {}", template) or isinstance(parts[0], np.ufunc):
        number = arrays[0].dtype.type  # NumPy would convert a Python number every time
        return template, [number(x) if type(x) in (int, float) else x for x in parts]
    return template, parts
