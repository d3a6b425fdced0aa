"""Reading a typed f(x) or f(x, y). It may come from a stranger, so it is never run as code."""

import ast
import functools
import math
import operator
import re
import warnings
from collections.abc import Callable
from typing import Any

import minigrad

LONGEST = 200
DEEPEST = 30
LARGEST_EXPONENT = 100
FUNCTIONS = [
    "abs",
    "atan",
    "cos",
    "cosh",
    "exp",
    "log",
    "relu",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]
CONSTANTS = {"e": math.e, "pi": math.pi}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: operator.pow,
    ast.Div: operator.truediv, ast.USub: operator.neg, ast.UAdd: operator.pos,
}  # fmt: skip
_AS_PYTHON = str.maketrans(
    {"^": "**", "²": "**2", "³": "**3", "−": "-", "×": "*", "·": "*", "π": "pi"}
)
_HOW = f"Use x, y, numbers, + - * / ^, e, pi and {', '.join(FUNCTIONS)}. "
_HOW += "Write 2*x for 2x, and sin(x) for sin x."

_number = functools.partial(minigrad.tensor, dtype=minigrad.float64)


class Formula:
    """Call it with a point. `count` is its number of variables."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            raise ValueError(f"f may have up to {LONGEST} characters. Shorten it.")
        text = re.sub(r"^\s*f\s*\([xy, ]*\)\s*=", "", text.lower()).translate(_AS_PYTHON)
        text = re.sub(r"\bln\b", "log", text).strip()
        try:
            with warnings.catch_warnings(action="error"):
                self._tree = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError):
            raise ValueError(f"f cannot be read. {_HOW}") from None
        self._names: set[str] = set()
        self._function = self._read(self._tree, 0)
        if self._names.isdisjoint("xy"):
            raise ValueError("f must use x, or x and y.")
        self.count = 2 if "y" in self._names else 1

    def __call__(self, point: Any) -> Any:
        return self._function(point)

    def _read(self, node: ast.expr, depth: int) -> Callable[[Any], Any]:
        """Return the function that a part of the formula stands for, or refuse it."""
        if depth > DEEPEST:
            raise ValueError(f"f may be {DEEPEST} operations deep. Simplify it.")
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                # As an int, 9**9**9 would take the exported script for ever to compute.
                node.value = min(float(value), 1e308)
                constant = _number(node.value)
                return lambda _: constant
            case ast.Name(id=name) if name in CONSTANTS:
                self._names.add(name)
                return lambda _: _number(CONSTANTS[name])
            case ast.Name(id=name) if name in ("x", "y"):
                self._names.add(name)
                index = "xy".index(name)
                return lambda point: point[index]
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int() | float() as power)) if (
                power > LARGEST_EXPONENT
            ):
                raise ValueError(f"An exponent may be up to {LARGEST_EXPONENT}. Lower it.")
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                function = _OPERATORS[type(op)]
                parts = [left, right]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                function = _OPERATORS[type(op)]
                parts = [operand]
            case ast.Call(ast.Name(id=name), [argument], []) if name in FUNCTIONS:
                self._names.add(name)
                function = getattr(minigrad, name)
                parts = [argument]
            case _:
                raise ValueError(f"f cannot have “{ast.unparse(node)[:30]}”. {_HOW}")
        operands = [self._read(part, depth + 1) for part in parts]
        return lambda point: function(*(operand(point) for operand in operands))

    def source(self) -> str:
        """Write it as a Python function called f, from the checked tree and not from the text."""
        variables = "x, y = p" if self.count == 2 else "x = p[0]"
        function = f"\n\ndef f(p):\n    {variables}\n    return {ast.unparse(self._tree)}\n"
        imported = sorted(self._names - {"x", "y"})
        if not imported:
            return function
        return f"from minigrad import {', '.join(imported)}\n{function}"
