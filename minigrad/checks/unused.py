"""Giving 0 to the elements that the loss does not use, where the chain rule meets 0 * inf.

Unused is not the same as zero. `where(x > 0, sqrt(x), 0)` does not use the root of -4, so that NaN
must not spread. But in `sqrt(x) ** 2` at 0, the root's gradient only happens to be 0, and there
the NaN is the honest answer.

To tell them apart, a rule is run on values that each carry *marks*: an array that holds the true
number where that is fixed, and NaN where it could vary. NumPy spreads NaN through any formula, so
what is still marked 0 at the end has been cut off. This works for any rule, with no help from it.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minigrad.checks.floats import all_finite
from minigrad.checks.stamps import Overwritten
from minigrad.core.engine import Array, Node, Op, Value
from minigrad.ops import linalg, windows
from minigrad.ops.op import Wrapper, unwrap
from minigrad.trees import map_leaves

_SUMS_OF_PRODUCTS = (
    np.matmul,
    np.dot,
    linalg.einsum,
    windows.convolution,
    windows.transposed_convolution,
    windows.kernel_sums,
)


class Marked(Wrapper, NDArrayOperatorsMixin):
    """An array, Tensor or Symbol with its marks. Whatever is done to one is done to the other."""

    def __init__(self, value: Value, marks: Array) -> None:
        self.value = value
        self.marks = marks
        self._array = unwrap(value)
        self.shape = value.shape
        self.ndim = value.ndim
        self.dtype = value.dtype

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "mT"):
            return _call(operator.attrgetter(name), self)
        if name in ("reshape", "sum"):
            return lambda *args, **kwargs: _call(operator.methodcaller(name, *args, **kwargs), self)
        raise AttributeError(name)

    def __getitem__(self, key: Any) -> Any:
        return _call(operator.getitem, self, key)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if "out" in kwargs or method == "at":
            return NotImplemented
        return _call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call(function, *args, **kwargs)

    def _apply(self, op: Op, /, *operands: Value, **options: Any) -> Value:
        return _call(op, *operands, **options)

    def __bool__(self) -> bool:
        return bool(self._array)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("The marks would be lost.")


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def take(side: str) -> Any:
        return map_leaves(lambda x: getattr(x, side) if type(x) is Marked else x, (args, kwargs))

    values, settings = take("value")
    marks, marked_settings = take("marks")
    result = function(*values, **settings)
    if not hasattr(result, "shape"):
        return result
    # A comparison's result has no gradient, so its own values serve as its marks.
    if result.dtype.kind != "f":
        return Marked(result, np.asarray(unwrap(result)))
    found = function(*marks, **marked_settings)
    if function is np.multiply:
        found = np.where((marks[0] == 0) | (marks[1] == 0), 0, found)
    elif function is np.divide:
        found = np.where(marks[0] == 0, 0, found)
    elif function in _SUMS_OF_PRODUCTS:
        product = functools.partial(function, **settings)
        live = [np.not_equal(m, 0) for m in marks]
        found = np.where(product(*live), np.nan, 0)
        result = result if all_finite(result) else _live_terms(product, values, live, result)
    return Marked(_cleared(result, found), np.asarray(found))


def _live_terms(product: Any, factors: Sequence[Value], live: list[Array], plain: Value) -> Value:
    """Redo the sums in which every inf or NaN is multiplied by a cut-off zero."""
    finite = [np.isfinite(unwrap(x)) for x in factors]
    spoiled = product(~finite[0], live[1]) | product(live[0], ~finite[1])
    cleaned = product(*[np.where(np.isfinite(x), x, 0) for x in factors])
    return np.where(spoiled, plain, cleaned)


def _cleared(value: Value, marks: Array) -> Value:
    used = marks != 0
    return np.where(used, value, 0) if (np.isnan(unwrap(value)) & ~used).any() else value


def marks_where(used: Any) -> Array:
    """Return the marks of a gradient: NaN where it is `used`, and 0 elsewhere."""
    return np.where(used, np.float32(np.nan), np.float32(0))


def operand_marks(node: Node, marks: Array, position: int) -> Array:
    """Given the marks of a node's gradient, return those of an operand's part."""
    g = Marked(marks.astype(node.value.dtype), marks)
    part = _run_marked(node, position, g, [node.value, *node.inputs])
    return _by_trial(node, position, marks) if part is None else marks_where(part.marks != 0)


def without_unused(
    node: Node, position: int, g: Marked, values: list[Value], plain: Value
) -> Value:
    """Redo an operand's part, `plain`, with no inf or NaN from what the loss does not use."""
    part = _run_marked(node, position, g, values)
    return _cleared(plain, _by_trial(node, position, g.marks)) if part is None else part.value


def _run_marked(node: Node, position: int, g: Marked, values: list[Value]) -> Marked | None:
    """Return None for a rule that leaves what Marked can follow, as a Function's does."""
    assert node.op is not None
    try:
        marked = map(_mark, values, (node, *node.parents))
        part = node.op.rules[position](g, *marked, **node.options)
    except (TypeError, AttributeError):
        return None
    return part if isinstance(part, Marked) else None


def _mark(value: Value, varies: Node | None) -> Value:
    if isinstance(value, int | float | Overwritten):
        return value
    return Marked(value, np.full(value.shape, np.nan, value.dtype) if varies else unwrap(value))


def _by_trial(node: Node, position: int, marks: Array) -> Array:
    """Run a rule on the marks of g alone. Whatever still comes out as 0 is cut off."""
    assert node.op is not None
    found: Value = np.ones(node.parents[position].value.shape)
    used = np.isnan(marks)
    if used.any() and not used.all():
        with contextlib.suppress(Exception):  # a user's own code may refuse NaN
            g = marks.astype(node.value.dtype)
            found = node.op.rules[position](g, node.value, *node.inputs, **node.options)
    return marks_where((found != 0) & used.any())
