"""How a NumPy call on stand-ins gets its value and its graph.

NumPy itself computes the value, from the plain arrays and numbers. So the dtype, the errors, and
whether the result is a view are all NumPy's own. Our ops supply only the graph.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.checks import cuts
from minigrad.checks.by_id import ById
from minigrad.checks.stamps import owner
from minigrad.core.engine import Array, Node, Op, Value, tick
from minigrad.ops import elementwise, shapes
from minigrad.ops.op import unwrap
from minigrad.tensors import dtypes
from minigrad.tensors.arrays import dispatch
from minigrad.tensors.graph.grad_mode import grad_enabled
from minigrad.tensors.graph.tape import current_tape, note_copy, peek, taped
from minigrad.tensors.tensor import StandIn, Tracked, link_view, node_of, record, wrap
from minigrad.tensors.writes import inplace
from minigrad.trees import leaves, map_leaves

# When each running derivative began. They are not kept by thread, because f may start threads.
_starts = [math.inf]
# The memory of any stand-in that has been handed out as a plain array.
_handed_out = ById[None]()
_FLOATS = (dtypes.float64, dtypes.float32)
_NUMPYS = (np.ndarray, np.generic)
_USUAL_TYPES = {float, int, np.ndarray, np.float64}


@contextlib.contextmanager
def derivative_running() -> Iterator[None]:
    """A stand-in that outlives this block, as in a list of losses, acts as its plain value."""
    _starts.append(start := tick())
    try:
        yield
    finally:
        _starts.remove(start)


def is_in_derivative(node: Node) -> bool:
    """Tell whether a node was made during a derivative that is still running."""
    return node.number > min(_starts)


def is_followed(tensor: Tracked) -> bool:
    """Tell whether a running derivative needs to know what is done with a tensor."""
    return tensor._requires_grad and node_of(tensor).number > min(_starts) and grad_enabled.get()


def tensor_behind(x: Any) -> Any:
    """Return a stand-in's own tensor, with no copy. A tensor comes back as it is."""
    return x._tensor if isinstance(x, StandIn) else x


def has_gradient(x: Any) -> bool:
    """Tell whether x is a stand-in whose gradient must not be lost."""
    return isinstance(x, StandIn) and is_followed(x._tensor)


def holds_integers(x: Any) -> bool:
    """An integer argument keeps its own value for NumPy, beside floats for the graph."""
    return isinstance(x, StandIn) and x._integers is not None


def stand_in_for(value: Any, tensor: Tracked) -> Any:
    """Return what acts as `value` does. The tensor has the same numbers, as floats."""
    kind = type(value)
    result = object.__new__(StandIn._array_type if kind is np.ndarray else StandIn._scalar_type)
    result._tensor = tensor
    result._kind = kind
    result._integers = None if kind is np.float64 or _is_float(value) else value
    return result


def value_of(x: Any) -> Any:
    """Return the array or number that f would have here, if it were not being differentiated."""
    if isinstance(x, StandIn):
        peek(x._tensor)
    return _value(x)


def _value(x: Any) -> Any:
    """This is `value_of` for a caller that puts what it does on the tape."""
    if not isinstance(x, StandIn):
        return x
    if x._integers is not None:
        return x._integers
    return x._tensor._array if x._kind is np.ndarray else x._kind(x._tensor._array)


def hand_out(x: StandIn) -> Any:
    """Return a stand-in's value to code that knows nothing of gradients."""
    if has_gradient(x):
        raise cuts.plain_array()
    _handed_out.put(owner(x._tensor._array), None)
    return value_of(x)


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, _NUMPYS) and value.dtype in _FLOATS)


def run_op(op: Op, function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    """Call a function that computes what `op` does. This is the short way, for usual operands."""
    values = []
    for operand in operands:
        if type(operand) in _USUAL_TYPES:
            values.append(operand)
        elif isinstance(operand, StandIn) and operand._integers is None:
            values.append(_value(operand))
        else:
            return call(function, operands, {}, functools.partial(op, **options) if options else op)
    value = function(*values)
    if not op.rules:
        if current_tape.get() is not None:  # A replay must check that a mask is still the same.
            taped(_outcome, op, *map(tensor_behind, operands))
        return value
    array = np.asarray(value)
    if array.dtype not in _FLOATS:
        return call(function, operands, {}, functools.partial(op, **options))

    is_recorded = False
    for i, operand in enumerate(operands):
        if isinstance(operand, StandIn) and is_followed(operand._tensor):
            is_recorded = True
            values[i] = _in_dtype(operand._tensor, array.dtype)
        elif type(operand) is not float or op in shapes.MOVES:
            values[i] = _as_constant(value_of(operand), array.dtype, op)
    if not is_recorded:
        return _joined(value, None, operands)
    tensor = record(array, op, values, **options)
    if op in shapes.VIEWS and shares_memory(array, operands[0]._tensor._array):
        link_view(tensor, operands[0]._tensor)
    return stand_in_for(value, tensor)


def _outcome(op: Op, *operands: Value) -> bytes:
    return np.asarray(op.forward(*operands)).tobytes()


def _in_dtype(tensor: Tracked, dtype: dtypes.DType) -> Value:
    return tensor if tensor._array.dtype == dtype else elementwise.cast(tensor, dtype=dtype)


def _as_constant(value: Any, dtype: dtypes.DType, op: Op) -> Value:
    """An array is copied, because no write to it could be noticed."""
    if type(value) is np.ndarray or op in shapes.MOVES:
        return np.array(value, dtype)
    return value if type(value) is int else float(value)


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    translation: Callable[..., Value] | None = None,
) -> Any:
    """Call any function of NumPy's. `translation` does the same to tensors, if it is known."""
    operands = leaves([*args, *kwargs.values()])
    for operand in operands:
        if not isinstance(operand, StandIn) and type(operand) not in _USUAL_TYPES:
            cuts.check_kind(operand)
    result = function(*map_leaves(_value, args), **map_leaves(_value, kwargs))

    graph = None
    if any(map(has_gradient, operands)) and function not in dispatch.SHAPE_ONLY:
        if any(map(holds_integers, operands)):
            graph = _graph_with_integers(function, args, kwargs, translation, result)
        elif _is_float(result) or not all(map(dispatch.has_no_slope, leaves(result))):
            graph = _graph_of(function, args, kwargs, translation, result)
    if graph is None and function not in dispatch.SHAPE_ONLY:
        map_leaves(value_of, operands)  # This tells the tape that their numbers have been read.
    if not isinstance(result, list | tuple):
        return _joined(result, graph, operands)
    parts = iter(leaves(graph)) if graph is not None else itertools.repeat(None)
    return map_leaves(lambda value: _joined(value, next(parts), operands), result)


def _graph_of(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any], translation: Any, result: Any
) -> Value:
    """Do the call again, on tensors."""
    translation = translation or dispatch.translation_of(function)
    if translation and not _is_float(result) and any(map(_is_not_real, leaves(result))):
        raise cuts.CutsGraph(
            "This result is complex, or an array of objects, and only real numbers have a "
            "gradient. Keep the real and imaginary parts in two arrays of floats."
        )
    args = map_leaves(_for_translation, args)
    kwargs = map_leaves(_for_translation, kwargs)
    if isinstance(translation, Op) or isinstance(function, np.ufunc):
        args = list(map(dispatch.gathered, args))
    kwargs.pop("dtype", None)  # NumPy has given the result its dtype already.
    graph = dispatch.translate(translation, args, kwargs)
    if graph is NotImplemented:
        raise cuts.no_rule(function, kwargs)
    return graph


def _is_not_real(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "cO"


def _graph_with_integers(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any], translation: Any, result: Any
) -> Value:
    """Here a whole number may be arithmetic on the argument, which needs a gradient too."""
    translation = translation or dispatch.translation_of(function)
    has_no_rules = isinstance(translation, Op) and not translation.rules
    are_masks = all(np.asarray(value).dtype == bool for value in leaves(result))
    if has_no_rules or (are_masks and not translation):
        return None
    try:
        return _graph_of(function, args, kwargs, translation, result)
    except (TypeError, IndexError) as error:
        if isinstance(error, cuts.CutsGraph) and any(map(_is_float, leaves(result))):
            raise
        raise cuts.integers_used_as_such("this operation") from None


def _for_translation(x: Any) -> Any:
    return x._tensor if has_gradient(x) else value_of(x)


def _joined(value: Any, graph: Value, operands: Sequence[Any]) -> Any:
    """Put one of NumPy's results at its place in the graph, and link it to what it is a view of.

    A constant float becomes a stand-in too, so that a value with a gradient can be written into it.
    """
    node = node_of(graph) if isinstance(graph, Tracked) and graph._requires_grad else None
    if not _is_float(value):
        if node is None:
            return value
        if np.asarray(value).dtype.kind == "f":
            dtypes.checked(value.dtype)  # This refuses float16.
        if not np.allclose(np.asarray(value, float), unwrap(graph), rtol=1e-12, atol=0):
            raise cuts.integers_used_as_such("this operation")
        return stand_in_for(value, graph)
    array = np.asarray(value)
    node = node and node_of(_in_dtype(graph, array.dtype))
    viewed = next((x for x in operands if shares_memory(array, _value(x))), None)
    if type(viewed) is np.ndarray or (viewed is None and len(_starts) == 1):
        return value
    tensor = wrap(note_copy(graph, array) if isinstance(graph, Tracked) else array, node)
    if viewed is not None:
        link_view(tensor, viewed._tensor)
    return stand_in_for(value, tensor)


def shares_memory(array: Array, other: Any) -> bool:
    return isinstance(other, np.ndarray) and owner(array) is owner(other)


def as_stand_in(x: Any) -> Any:
    """Treat a tensor as an array, where NumPy would read it as one."""
    if not isinstance(x, Tracked):
        return x
    return stand_in_for(x._array, x) if x._array.dtype in _FLOATS else x._array


def write(target: StandIn, key: Any, value: Any) -> None:
    """Do `target[key] = value`."""
    value = map_leaves(as_stand_in, value)
    _check_write(target, value)
    inplace.write(target._tensor, key, dispatch.gathered(map_leaves(_as_written, value)))


def _as_written(x: Any) -> Any:
    cuts.check_kind(x)
    return x._tensor if isinstance(x, StandIn) and x._tensor._requires_grad else value_of(x)


def overwrite(target: StandIn, result: Any) -> None:
    """Make an array hold the result of an in-place operator."""
    _check_write(target, result)
    is_stand_in = isinstance(result, StandIn)
    inplace.overwrite(target._tensor, result._tensor if is_stand_in else wrap(result))


def _check_write(target: StandIn, value: Any) -> None:
    if holds_integers(target):
        raise cuts.integers_used_as_such("a write")
    is_handed_out = id(owner(target._tensor._array)) in _handed_out
    if is_handed_out and any(map(has_gradient, leaves(value))):
        raise cuts.CutsGraph(
            "This array has been turned into a plain one, as by np.asarray, which would not get "
            "the gradient of this write. Write to a copy() of it."
        )
