"""The core's Tensor and `apply`, with dtypes, grad mode and the checks' notes around them.

`Tensor`, in methods.py, adds PyTorch's vocabulary to this.
"""

import weakref
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from minigrad.checks import history, place
from minigrad.checks.errors import ShapeError
from minigrad.checks.floats import QUIET
from minigrad.checks.mistakes import check_pixels
from minigrad.checks.stamps import owner
from minigrad.core import ops as core_ops
from minigrad.core import tensor as core
from minigrad.core.engine import Array, Op, Options, Value
from minigrad.ops import elementwise, linalg, shapes, windows
from minigrad.ops.op import Wrapper, is_floating, label_of, unwrap
from minigrad.tensors import dtypes
from minigrad.tensors.graph import lifetime
from minigrad.tensors.graph.grad_mode import grad_enabled
from minigrad.tensors.graph.node import DEEP, DeepNode, NotedNode, Origin
from minigrad.tensors.graph.tape import Ran, current_tape

_PRODUCTS = (linalg.linear, core_ops.matmul, windows.convolution)


def apply(op: Op, /, *operands: Value, **options: Any) -> Any:
    """Run an op through the core's `apply`, which gives the result a node if it needs one."""
    operands, inputs = _read(operands)
    is_recorded = _needs_a_node(op, operands)
    if _needs_conversion(op, inputs):
        operands, inputs = _in_one_dtype(op, operands, inputs, is_recorded)

    if is_recorded:
        given, sources, depth = _for_the_graph(op, operands, inputs)
        result = _run_in_core(op, given, options, depth)
        _settle_memory(result, op, operands[0], inputs[0])
        _note(result, sources, depth)
    else:
        result = _run_in_core(op, inputs, options)
        _settle_memory(result, op, operands[0], inputs[0])
        note_origin(result, op, operands)

    if (tape := current_tape.get()) is not None:
        tape.append(Ran(op, [*map(unwrap, operands)], inputs, options, result._array, result._node))
    return result


def _read(operands: tuple[Value, ...]) -> tuple[tuple[Value, ...], list[Value]]:
    """Return the operands, with a tensor for any stand-in, and the array or number in each."""
    inputs = []
    for operand in operands:
        if isinstance(operand, Tracked):
            inputs.append(operand._array)
        elif isinstance(operand, StandIn):
            return _read(_without_stand_ins(operands))
        else:
            inputs.append(dtypes.from_outside(operand))
    return operands, inputs


def _needs_a_node(op: Op, operands: Sequence[Value]) -> bool:
    for operand in operands:
        if isinstance(operand, Tracked) and operand._requires_grad:
            return bool(op.rules) and grad_enabled.get()
    return False


def _needs_conversion(op: Op, inputs: list[Value]) -> bool:
    """Tell whether the arrays differ in dtype, or have one that the op may not take as it is."""
    # Operands past the last rule, such as labels, keep their own dtype.
    compared = inputs[: len(op.rules)] if op.rules else inputs
    dtype = None
    for value in compared:
        if type(value) is np.ndarray:
            if dtype is not None and value.dtype is not dtype:
                return True
            dtype = value.dtype
    if dtype is dtypes.float32 or dtype is dtypes.float64:
        return False
    return op not in shapes.MOVES  # An op that only moves elements takes any dtype.


def _run_in_core(op: Op, operands: list[Value], options: Options, depth: int = 0) -> Any:
    """NumPy's warnings are off meanwhile, because we report only an inf or NaN that does harm."""
    node_type = NotedNode if depth < DEEP else DeepNode
    try:
        return QUIET.copy().run(core.apply, op, operands, options, Tracked._result_type, node_type)
    except np.linalg.LinAlgError:
        raise
    except ValueError as error:
        sizes = " and ".join(str(np.shape(unwrap(operand))) for operand in operands[:4])
        raise ShapeError(f"{label_of(op)} cannot take shape {sizes}: {error}") from None


def _settle_memory(result: "Tracked", op: Op, operand: Value, operands_array: Value) -> None:
    """Link a view to its first operand. Give any other result memory of its own, in row order."""
    out = result._array
    is_shared = out.base is not None and owner(out) is owner(operands_array)
    if is_shared and op in shapes.VIEWS:
        link_view(result, operand)
    elif is_shared or not out.flags.c_contiguous:
        result._array = out.copy()


class Tracked(core.Tensor, Wrapper):
    """The state of a tensor. Only this folder touches it."""

    _node: NotedNode | None = None  # a leaf or a constant gets its node when it is first used
    _requires_grad = False
    _grad: Any = None
    _origin: Origin | None = None

    # For writes; see inplace.py and memory.py.
    _base: "Tracked | None" = None  # the tensor that this one is a view of
    _views: "set[weakref.ref[Tracked]] | None" = None  # as a WeakSet, which is slower to add to
    _is_alias = False  # shares memory with a tensor outside its own graph, as after detach()
    _memory: Any = None  # a WrittenMemory, if recorded writes change this tensor's memory

    _result_type: ClassVar[type["Tracked"]]  # Tensor
    _apply = staticmethod(apply)
    # This undoes the core's way of copying, so that `__getstate__` keeps the name and `.grad`.
    __reduce__ = object.__reduce__


class StandIn:
    """The state of what `grad` gives f in the place of an array or a number. See arrays/.

    It is no Wrapper, so code that does not know it gets an error, and never its bare numbers.
    """

    __slots__ = ("_integers", "_kind", "_tensor")
    _tensor: Tracked  # always of floats
    _kind: type  # of what it stands for, such as np.ndarray or float
    _integers: Any  # what it stands for, if that is made of integers or bools, and otherwise None

    _scalar_type: ClassVar[type["StandIn"]]
    _array_type: ClassVar[type["StandIn"]]


def tensor_of(stand_in: StandIn, dtype: Any = None) -> Any:
    """Copy a stand-in into a tensor, as an array would be copied, but with its graph."""
    if dtype is None or dtype == stand_in._tensor._array.dtype:
        return apply(elementwise.clone, stand_in._tensor)
    return stand_in._tensor.to(dtype)  # type: ignore[attr-defined]


def _without_stand_ins(operands: Sequence[Value]) -> tuple[Value, ...]:
    """Like an array, a stand-in takes the float dtype of the tensors beside it."""
    tensors = [x._array for x in operands if isinstance(x, Tracked) and x._array.ndim]
    floats = [array.dtype for array in tensors if array.dtype.kind == "f"]
    dtype = np.result_type(*floats) if floats else None
    return tuple(tensor_of(x, dtype) if isinstance(x, StandIn) else x for x in operands)


def _for_the_graph(
    op: Op, operands: Sequence[Value], inputs: list[Value]
) -> tuple[list[Value], Sequence[NotedNode | None], int]:
    """Return the operands for the core, each one's node, and the longest way back to a leaf.

    The core takes any tensor with a node to need a gradient, so a constant goes as a plain array.
    """
    given = inputs.copy()
    depth = 0
    sources: list[NotedNode | None] = []
    for i, operand in enumerate(operands):
        if not isinstance(operand, Tracked):
            sources.append(None)
            continue
        node = node_of(operand)
        sources.append(node)
        if operand._requires_grad:
            given[i] = operand
            if node.depth > depth:
                depth = node.depth
        # This memory is written in place, which would change the values that the op's rules need.
        # The rule of an op that only moves elements needs no values.
        if operand._memory and op not in shapes.MOVES:
            copy = operand._memory.copy_of(inputs[i])
            given[i] = wrap(copy, node) if operand._requires_grad else copy
    return given, sources, depth


def _note(result: Any, sources: Sequence[NotedNode | None], depth: int) -> None:
    """Add to a result's new node what the checks and the drawings need."""
    result._requires_grad = True
    node = result._node
    node.value = result._array
    node.sources = sources
    node.depth = depth + 1
    node.call = place.running.call
    frame = place.user_frame(3)
    node.made_at = (frame.f_code, frame.f_lasti)
    history.last_op_at = node.number
    if lifetime.large_passes:
        lifetime.release_large_graphs(node)


def record(out: Array, op: Op, operands: Sequence[Value], **options: Any) -> Any:
    """Return a tensor for `out`, which `op` has made of the operands without `apply`."""
    inputs = [x._array if isinstance(x, Tracked) else x for x in operands]
    given, sources, depth = _for_the_graph(op, operands, inputs)
    parents = []
    for i, operand in enumerate(given):
        needs_gradient = isinstance(operand, Tracked)
        inputs[i] = operand._array if needs_gradient else operand
        parents.append(operand._node if needs_gradient else None)
    node_type = NotedNode if depth < DEEP else DeepNode
    result = wrap(out, node_type(out, op, inputs, parents, options))
    _note(result, sources, depth)
    if (tape := current_tape.get()) is not None:
        tape.append(Ran(op, inputs, inputs, options, out, result._node))
    return result


def wrap(array: Array, node: NotedNode | None = None) -> Any:
    """Make a Tensor around an array that the library owns, with no copy and no checks.

    Given a node, the tensor requires grad and stands at that place in the graph.
    """
    tensor = object.__new__(Tracked._result_type)
    tensor._array = array
    tensor._node = node
    tensor._requires_grad = node is not None
    return tensor


def node_of(tensor: Tracked) -> NotedNode:
    """Return a tensor's node."""
    if tensor._memory:
        tensor._memory.catch_up(tensor)
    if tensor._node is None:
        tensor._node = NotedNode(tensor._array)
        tensor._node.tensor = weakref.ref(tensor)
        if tensor._origin:
            tensor._node.origin = tensor._origin
    return tensor._node


def op_of(tensor: Tracked) -> Op | None:
    """Return the recorded op that made a tensor. Unlike `node_of`, this makes no node."""
    if not tensor._requires_grad:
        return None
    if tensor._memory and tensor._memory.is_behind(tensor):
        return shapes.read
    return tensor._node.op if tensor._node else None


def note_origin(result: Tracked, op: Op, operands: Sequence[Value]) -> None:
    """Note which of a model's inputs a constant came from, so that a drawing can start at those."""
    if not (place.running.given and grad_enabled.get()):
        return
    model = place.running.call.chain()[0]
    inputs: list[NotedNode] = []
    earlier: list[Origin] = []
    for operand in operands:
        if not isinstance(operand, Tracked):
            continue
        if any(operand is given for given in place.running.given):
            inputs.append(node_of(operand))
        elif operand._origin and operand._origin.model is model:
            inputs.extend(operand._origin.inputs)
            earlier.append(operand._origin)
    if inputs:
        distinct = tuple(dict.fromkeys(inputs))
        layer = _last_layer_with_weights(model, earlier)
        result._origin = Origin(model, distinct, op, layer or model)


def _last_layer_with_weights(model: place.Call, earlier: list[Origin]) -> place.Call | None:
    """Find the layer that a drawing names a constant after, as in "from encoder: Linear".

    It is the running layer if that has weights, or else the one that an operand came from.
    """
    call = place.running.call
    if call is not model and call.scope[-1]._parameters:
        return call
    for origin in earlier:
        if origin.layer is not model:
            return origin.layer
    return None


def note_index(result: Tracked, indexed: Tracked, index: Tracked) -> None:
    """An index, such as token ids, is an option of its op. Drawings show it as an operand."""
    if result._node:
        result._node.sources = (*result._node.sources, node_of(index))
    else:
        note_origin(result, shapes.index, (indexed, index))


def link_view(view: Tracked, viewed: Value) -> None:
    """Note that two tensors share memory, so that a recorded write to either reaches the other."""
    if not isinstance(viewed, Tracked):
        return
    base = viewed if viewed._base is None else viewed._base
    if base._views is None:
        base._views = set()
    base._views.add(weakref.ref(view, base._views.discard))
    view._base = base
    view._memory = base._memory


def row_of(tensor: Tracked, i: int) -> Any:
    """Return `tensor[i]`. Datasets and loops do this so often that it skips `apply` if it can."""
    if tensor._requires_grad or place.running.given or current_tape.get() is not None:
        return apply(shapes.index, tensor, key=(i, ...))
    row = object.__new__(Tracked._result_type)
    row._array = tensor._array[i, ...]
    link_view(row, tensor)
    return row


def _in_one_dtype(
    op: Op, operands: Sequence[Value], inputs: list[Value], is_recorded: bool
) -> tuple[tuple[Value, ...], list[Value]]:
    """Convert the operands. Where a gradient must come back, the conversion is an op too."""
    count = len(op.rules) or len(inputs)
    is_tensor = [isinstance(operand, Tracked) for operand in operands]
    values = dtypes.promote(inputs[:count], is_tensor, is_floating(op))
    converted = list(operands)
    for i, value in enumerate(values):
        if is_recorded and op in _PRODUCTS and getattr(inputs[i], "dtype", None) == dtypes.uint8:
            check_pixels(inputs[i])
        if is_recorded and is_tensor[i] and operands[i]._requires_grad and value is not inputs[i]:
            converted[i] = record(value, elementwise.cast, [operands[i]], dtype=value.dtype)
    return tuple(converted), values + inputs[count:]
