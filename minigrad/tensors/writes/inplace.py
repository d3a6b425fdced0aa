"""In-place writes to tensors.

A write that needs no gradient changes the memory, and stamps it. A write that must be recorded
leaves older nodes the values that they saved: `loss += penalty` points the tensor at the new
result, and memory.py has the writes to part of a tensor.
"""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from minigrad.checks.errors import ShapeError
from minigrad.checks.floats import quietly
from minigrad.checks.stamps import end_watches, owner, stamp
from minigrad.core.engine import Array, Value
from minigrad.ops import elementwise, shapes
from minigrad.ops.op import unwrap
from minigrad.tensors import dtypes
from minigrad.tensors.graph.grad_mode import grad_enabled
from minigrad.tensors.graph.tape import Overwrote, note, spoil
from minigrad.tensors.tensor import Tracked, node_of, wrap
from minigrad.tensors.writes import snapshots
from minigrad.tensors.writes.memory import WrittenMemory, family, move_to


def write(target: Tracked, key: shapes.Key, value: Value) -> None:
    """Do `target[key] = value`."""
    value_requires_grad = isinstance(value, Tracked) and value._requires_grad
    if not (grad_enabled.get() and (target._requires_grad or value_requires_grad)):
        _write_memory(target._array, key, unwrap(value))
        return
    spoil("part of a tensor is changed in place")
    dtype = target._array.dtype
    if dtype.kind != "f":
        raise TypeError(
            f"Writing into a tensor of {dtype} would cut the value's gradient. "
            "Make the tensor a float one, or detach() the value."
        )
    base = _writable_base(target)
    piece = _for_writing(value, dtype) if value_requires_grad else dtypes.to_array(value, dtype)
    space = np.empty_like(target._array[key])
    _write_memory(space, (...,), unwrap(piece))  # this raises if the value does not fit
    if piece.ndim > space.ndim:  # NumPy lets it have extra lengths of 1 in front
        piece = piece.reshape(piece.shape[piece.ndim - space.ndim :])
    memory = base._memory if base._memory and base._memory.belongs_to(base) else WrittenMemory(base)
    memory.write(base, target, key, piece if value_requires_grad else wrap(piece))
    snapshots.pass_on(target._array)


def _for_writing(value: Any, dtype: dtypes.DType) -> Any:
    """Convert a value, and copy it, since it may be a view of what is about to be written."""
    value = value.to(dtype)
    return wrap(value._array.copy(), node_of(value))


def overwrite(target: Tracked, result: Tracked) -> None:
    """Make `target` hold `result`, the outcome of an op that was asked for in place."""
    old = target._array
    new = result._array
    if new.shape != old.shape:
        raise ShapeError(f"A result of shape {new.shape} does not fit in place into {old.shape}.")
    if not np.can_cast(new.dtype, old.dtype, "same_kind"):
        raise TypeError(
            f"A {new.dtype} result does not fit in place into {old.dtype}. Use .float()."
        )
    if not result._requires_grad:
        _write_memory(old, (...,), new)
        return
    base = _writable_base(target)
    # An alias is written in place, so the op must keep a copy of the values that it read.
    if base._is_alias:
        node = node_of(result)
        node.inputs = [x.copy() if _overlap(x, old) else x for x in node.inputs]
    if base._is_alias or base is not target or (base._views and len(family(base)) > 1):
        write(target, (...,), result)
    else:
        result = result if new.dtype == old.dtype else elementwise.cast(result, dtype=old.dtype)
        end_watches(old)
        target._array = result._array
        target._memory = None
        move_to(target, result)


def reshape(target: Tracked, view: Tracked) -> None:
    """Give a tensor the shape of a view of itself. The memory stays the same."""
    if view._requires_grad:
        _writable_base(target)
        move_to(target, view)
    else:
        target._node = None
        target._grad = None
    target._array = view._array


def _overlap(value: Value, array: Array) -> bool:
    return isinstance(value, np.ndarray) and owner(value) is owner(array)


def _writable_base(target: Tracked) -> Tracked:
    _check_writable(target._array)
    base = target if target._base is None else target._base
    if base._requires_grad and not node_of(base).op:
        raise RuntimeError(
            "A leaf tensor that requires grad cannot be changed in place while ops are recorded. "
            "Put the update inside `with minigrad.no_grad():`."
        )
    return base


@quietly
def _write_memory(array: Array, key: shapes.Key, value: Value) -> None:
    _check_writable(array)
    try:
        array[key] = value
    except ValueError as error:
        raise ShapeError(f"Cannot write into a tensor of shape {array.shape}: {error}") from None
    stamp(array)
    snapshots.pass_on(array)
    note(Overwrote(array, key, value))


def _check_writable(array: Array) -> None:
    if not array.flags.writeable:
        raise RuntimeError(
            "This tensor is read-only, as the result of expand() is. clone() it before writing."
        )
    snapshots.check_write(array)


def alias(tensor: Tracked) -> Value:
    """Return a tensor outside the graph that shares this one's memory."""
    twin = wrap(tensor._array)
    twin._is_alias = True
    twin._memory = tensor._memory
    if tensor._memory:
        tensor._memory.aliases[id(twin)] = twin
    return twin


def cut_off(tensor: Tracked) -> None:
    """Make a tensor a constant, as `detach_()` does. What was computed from it keeps its graph."""
    if (node := node_of(tensor)).op:
        for member in family(tensor):
            set_free(member)
        tensor._node = None
        node.tensor = None
        node_of(tensor).name = node.name
    tensor._requires_grad = False


def replace_array(target: Tracked, array: Array) -> None:
    """Give a tensor new memory, as `t.data = ...` does. Its views keep the old."""
    node = node_of(target)
    if node.op and (array.shape, array.dtype) != (node.value.shape, node.value.dtype):
        raise ShapeError("New .data for a computed tensor must keep its shape and dtype.")
    if (array.shape, array.dtype) != (target._array.shape, target._array.dtype):
        target._grad = None
    for member in family(target):
        set_free(member)
    end_watches(target._array)
    target._array = array
    target._is_alias = False
    target._memory = None
    # Earlier graphs need a node of the old shape, so the tensor gets a new node.
    if array.shape != node.value.shape:
        target._node = None
        node_of(target).name = node.name
        node_of(target).hooks = node.hooks
    elif not node.op:
        node.value = array
    stamp(array)


@contextlib.contextmanager
def holding(tensor: Tracked, array: Array) -> Iterator[None]:
    """Let a tensor have other values for a while, with no write to its own memory."""
    own = tensor._array, tensor._memory
    try:
        tensor._array = array
        tensor._memory = None
        yield
    finally:
        tensor._array, tensor._memory = own


def set_free(view: Tracked) -> None:
    """Make a view a tensor in its own right, which recorded writes to its base leave alone."""
    if view._base is not None and view._base._views:
        if view._memory:
            node_of(view)  # this brings it up to date with the writes so far
            view._memory.aliases[id(view)] = view
        views = view._base._views
        views -= {weak for weak in weakref.getweakrefs(view) if weak.__callback__ == views.discard}
        view._base = None
        view._is_alias = True
