"""Symbols: stand-ins for arrays that write down what is done to them, as NumPy source.

Running an op's real rule on Symbols gives that rule's text. Each Symbol also carries its numbers,
so a rule takes the same branches as it does in a backward pass.
"""

import ast
import contextlib
import inspect
import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minigrad.core.engine import Array, Op
from minigrad.ops.op import Wrapper, unwrap
from minigrad.trees import leaves, map_leaves

_OPERATORS: dict[Any, str] = {
    np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.floor_divide: "//",
    np.remainder: "%", np.power: "**", np.matmul: "@", np.bitwise_and: "&", np.bitwise_or: "|",
    np.equal: "==", np.not_equal: "!=", np.less: "<", np.less_equal: "<=", np.greater: ">",
    np.greater_equal: ">=", np.negative: "-", np.invert: "~",
}  # fmt: skip


class Symbol(Wrapper, NDArrayOperatorsMixin):
    """An expression: `template`, with each {} filled in by one of `parts`."""

    def __init__(self, value: Any, template: str, *parts: Any) -> None:
        self._array = np.asarray(value)
        self.shape = self._array.shape
        self.ndim = self._array.ndim
        self.dtype = self._array.dtype
        self.template = template
        self.parts = parts

    @property
    def T(self) -> "Symbol":
        return Symbol(self._array.T, "{}.T", self)

    @property
    def mT(self) -> "Symbol":
        return self.T if self.ndim == 2 else Symbol(self._array.mT, "{}.mT", self)

    def astype(self, dtype: Any) -> "Symbol":
        return Symbol(self._array.astype(dtype), "{}.astype({})", self, np.dtype(dtype))

    def reshape(self, *shape: Any) -> "Symbol":
        return _call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), {})

    def sum(self, axis: Any = None, keepdims: bool = False) -> "Symbol":
        return _call(np.sum, (self,), {"axis": axis, "keepdims": keepdims})

    def __bool__(self) -> bool:
        return bool(self._array)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"An op with .{name} cannot be written out. Use an np.* function.")

    def __getitem__(self, key: Any) -> "Symbol":
        key = key if isinstance(key, tuple) else (key,)
        if len(key) > 1 and key[-1] is ...:
            key = key[:-1]
        slots = ", ".join(["{}"] * len(key)) or "()"
        return Symbol(self._array[_numbers(key)], f"{{}}[{slots}]", self, *map(Index, key))

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> "Symbol":
        if method == "reduce" and ufunc is np.add:
            return _call(np.sum, args, kwargs)
        if method != "__call__":
            return _call(getattr(ufunc, method), args, kwargs)
        if ufunc not in _OPERATORS:
            return _call(ufunc, args, kwargs)
        if ufunc is np.power and type(args[1]) in (int, float) and args[1] == 1:
            return self
        if ufunc is np.negative and self.template == "-{}":
            return as_symbol(self.parts[0])
        sign = _OPERATORS[ufunc]
        template = f"{{}} {sign} {{}}" if len(args) == 2 else f"{sign}{{}}"
        return Symbol(ufunc(*_numbers(args)), template, *args)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "Symbol":
        return _call(function, args, kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A rule that makes an array of g or an operand cannot be written out.")

    def _apply(self, op: Op, /, *operands: Any, **options: Any) -> Any:
        """Write out a one-line forward in place, and call any other by name."""
        forward = getattr(op, "unchecked_forward", op.forward)
        if not inspect.isfunction(forward) or forward.__name__ == "<lambda>":
            with contextlib.suppress(TypeError, AttributeError):
                return forward(*operands, **options)
        return _call(forward, operands, options)


def as_symbol(part: Any) -> Symbol:
    """A rule that ignores g and its operands gives a plain array."""
    return part if isinstance(part, Symbol) else Symbol(part, "{}", np.asarray(part))


class Index:
    """A part of a subscript, where a slice is written with colons."""

    def __init__(self, part: Any) -> None:
        self.part = part


def _numbers(value: Any) -> Any:
    return map_leaves(unwrap, value)


def _call(function: Any, args: Any, kwargs: dict[str, Any]) -> Symbol:
    value = function(*_numbers(args), **_numbers(kwargs))
    if numpy_name(function):
        if isinstance(axis := kwargs.get("axis"), tuple) and len(axis) == 1:
            kwargs = kwargs | {"axis": axis[0]}
        usual = {"keepdims": False, "axis": 0 if function is np.concatenate else None}
        kwargs = {key: v for key, v in kwargs.items() if v is not usual.get(key, ...)}  # defaults
    slots = ["{}"] * len(args) + [f"{key}={{}}" for key in kwargs]
    return Symbol(value, f"{{}}({', '.join(slots)})", function, *args, *kwargs.values())


def numpy_name(function: Any) -> str:
    name = getattr(function, "__name__", "")
    homes = {"np": np, "np.linalg": np.linalg}
    return next(
        (f"{k}.{name}" for k, home in homes.items() if vars(home).get(name) is function), ""
    )


def _inside(value: Any) -> list[Symbol]:
    """List the Symbols that an argument consists of."""
    return [leaf for leaf in leaves(value) if isinstance(leaf, Symbol)]


class Writer:
    """Turns Symbols into lines of source.

    `name_constant` is asked for a name for a function that is not NumPy's, or for an array too
    large to write out. `name_temporary` is asked for one for a part that is needed twice.
    """

    def __init__(
        self, name_constant: Callable[[Any], str], name_temporary: Callable[[], str]
    ) -> None:
        self.name_constant = name_constant
        self.name_temporary = name_temporary

    def lines(self, prefix: str, symbol: Symbol) -> list[str]:
        """Return the assignments to any temporaries, and then `prefix` and the expression."""
        uses = Counter([id(symbol)])
        unexplored = [symbol]
        while unexplored:
            for part in _inside(unexplored.pop().parts):
                uses[id(part)] += 1
                if uses[id(part)] == 1:
                    unexplored.append(part)
        lines: list[str] = []
        written: dict[int, str] = {}

        def write(value: Any) -> str:
            if not isinstance(value, Symbol):
                return self._literal(value, write)
            if id(value) not in written:
                text = f"({value.template.format(*map(write, value.parts))})"
                if value.parts and uses[id(value)] > 1:
                    name = self.name_temporary()
                    lines.append(f"{name} = {_tidy(text)}")
                    text = name
                written[id(value)] = text
            return written[id(value)]

        last = prefix + _tidy(write(symbol))
        return [*lines, last]

    def _literal(self, value: Any, write: Callable[[Any], str]) -> str:
        match value:
            case Index(part=slice() as part):
                ends = [
                    "" if end is None else str(end) for end in (part.start, part.stop, part.step)
                ]
                return ":".join(ends).removesuffix(":")
            case Index():
                return write(value.part)
            case tuple() | list():
                return f"({''.join(f'{write(item)}, ' for item in value)})"
            case slice():
                return f"np.s_[{write(Index(value))}]"
            case np.dtype():
                return f"np.{value.name}"
            case np.generic():
                return write(value.item())
            case np.ndarray() if value.dtype.kind == "i" and value.size > 1 and _counts_up(value):
                reshape = f".reshape{value.shape}" if value.ndim > 1 else ""
                return f"np.arange({value.size}){reshape}"
            case np.ndarray() if value.dtype.kind in "bi" and 0 < value.size <= 8:
                return f"np.array({value.tolist()})"
            case np.ndarray():
                return self.name_constant(value)
            case _ if callable(value):
                return numpy_name(value) or self.name_constant(value)
            case float() if not math.isfinite(value):
                return f"({value})".replace("inf", "np.inf").replace("nan", "np.nan")
        return "..." if value is ... else f"({value!r})"


def _counts_up(array: Array) -> bool:
    return np.array_equal(array.ravel(), np.arange(array.size))


def _tidy(source: str) -> str:
    """Drop the brackets that are not needed."""
    return ast.unparse(ast.parse(source))
