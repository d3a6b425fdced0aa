"""Ops that move elements without changing them. Each rule moves the gradient back."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops.elementwise import cast, clone
from minigrad.ops.op import Op

Shape: TypeAlias = tuple[int, ...]
Key: TypeAlias = tuple[Any, ...]


reshape = Op(
    "reshape",
    lambda x, shape: x.reshape(shape),
    rules=[lambda g, out, x, shape: np.reshape(g, x.shape)],
)
permute = Op(
    "permute",
    lambda x, axes: np.transpose(x, axes),
    rules=[lambda g, out, x, axes: np.transpose(g, tuple(axes.index(i) for i in range(x.ndim)))],
    label="transpose",
)
expand = Op(
    "expand",
    lambda x, shape: np.broadcast_to(x, shape),
    rules=[lambda g, out, x, shape: g],  # the engine unbroadcasts it
)


def may_repeat(key: Key) -> bool:
    return any(isinstance(part, np.ndarray) and part.dtype != bool for part in key)


def add_at(array: Array, key: Key, values: Value) -> None:
    """Do `array[key] += values`, but count a repeated index each time."""
    if array.dtype == np.float32 and _may_repeat_often(key, values, array):
        precise = array.astype(np.float64)
        add_at(precise, key, values.astype(np.float64))
        array[...] = precise
        return
    if _is_rows(array, key) and array.ndim > 1:  # as for an embedding
        width = math.prod(array.shape[1:])
        positions = key[0].reshape(-1, 1) * width + np.arange(width)
    else:
        positions = _flat_positions(array, key)
    if positions is not None:  # One axis is much quicker.
        np.add.at(array.reshape(-1), positions.reshape(-1), values.reshape(-1))
    elif may_repeat(key):
        np.add.at(array, key, values)
    else:
        array[key] += values


def _may_repeat_often(key: Key, values: Value, array: Array) -> bool:
    """Tell whether one element may get so many values that a float32 sum would lose digits."""
    is_long = any(may_repeat((part,)) and part.size > 10_000 for part in key)
    return is_long and values.size > array.size


def _flat_positions(x: Value, key: Key) -> Any:
    """If a key has indices for every axis of a large x, as in `gather`, join them into one."""
    if not (type(x) is np.ndarray and len(key) == x.ndim > 1 and x.size > 1000):
        return None
    if not (all(may_repeat((part,)) and part.size for part in key) and x.flags.c_contiguous):
        return None
    try:
        return np.ravel_multi_index(key, x.shape)
    except ValueError:  # Negative indices, and faulty ones, are left to plain indexing.
        return None


def _index(x: Value, key: Key) -> Value:
    if _is_rows(x, key):
        return x.take(key[0], 0)
    return x[key] if (positions := _flat_positions(x, key)) is None else x.take(positions)


def _scatter_add(values: Array, key: Key, shape: Shape) -> Array:
    result = np.zeros(shape, values.dtype)
    add_at(result, key, values)
    return result


def _is_rows(x: Value, key: Key) -> bool:
    """For a batch's rows, `take` is three times as quick as indexing."""
    return len(key) == 1 and type(x) is np.ndarray and may_repeat(key) and x.flags.c_contiguous


# These two are each other's derivative.
index: Op = Op(
    "index",
    lambda x, key: _index(x, key),  # as a lambda, `explain` writes it out in place
    rules=[lambda g, out, x, key: scatter_add(g, key=key, shape=x.shape)],
)
scatter_add: Op = Op(
    "scatter_add", _scatter_add, rules=[lambda g, out, x, key, shape: index(g, key=key)]
)


def _write(x: Array, values: Value, at: Array) -> Array:
    result = np.array(x, order="C")
    result.reshape(-1)[at] = values
    return result


def _read_rule(g: Value, out: Value, x: Value, at: Array) -> Value:
    return np.reshape(scatter_add(g, key=(at,), shape=(math.prod(x.shape),)), x.shape)


# A write to part of a tensor, and a view that is used again after one. `at` holds positions in the
# flattened tensor. A write's positions are all different.
write: Op = Op(
    "write",
    _write,
    rules=[
        lambda g, out, x, values, at: write(g, 0, at=at),
        lambda g, out, x, values, at: read(g, at=at),
    ],
)
read: Op = Op("read", lambda x, at: np.take(x, at), rules=[_read_rule])

MOST_PARTS = 128  # each part's rule is handed all the parts, so longer lists are joined in rounds


def _part_rule(position: int, g: Value, out: Value, *parts: Value, axis: int | None) -> Value:
    shapes = [part.shape for part in parts[: position + 1]]
    lengths = [math.prod(shape) if axis is None else shape[axis] for shape in shapes]
    own = slice(sum(lengths[:-1]), sum(lengths))
    return np.reshape(g[own], shapes[-1]) if axis is None else g[(slice(None),) * axis + (own,)]


concatenate = Op(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis=axis),
    rules=[functools.partial(_part_rule, position) for position in range(MOST_PARTS)],
)


def _stack(*parts: Array, axis: int) -> Array:
    return np.stack(parts, axis) if axis else np.array(parts)  # the same, and quicker


def _stacked_rule(position: int, g: Value, out: Value, *parts: Value, axis: int) -> Value:
    return g[(slice(None),) * axis + (position, ...)]


stack = Op("stack", _stack, [functools.partial(_stacked_rule, i) for i in range(MOST_PARTS)])

# Only these can give a result that shares its operand's memory.
VIEWS = {reshape, permute, expand, index, read}
# These only move elements, so their rules need no values, only shapes.
MOVES = {*VIEWS, write, scatter_add, concatenate, stack, clone, cast}


def join(parts: Sequence[Value], axis: int | None) -> Value:
    """Concatenate any number of parts along an axis or, with None, flattened."""
    if len(parts) > MOST_PARTS:
        starts = range(0, len(parts), MOST_PARTS)
        return join([join(parts[start : start + MOST_PARTS], axis) for start in starts], axis)
    return concatenate(*parts, axis=axis)


def stacked(parts: Sequence[Value], axis: int) -> Value:
    """Stack any number of parts along a new axis."""
    starts = range(0, len(parts), MOST_PARTS)
    stacks = [stack(*parts[start : start + MOST_PARTS], axis=axis) for start in starts]
    return stacks[0] if len(stacks) == 1 else join(stacks, axis)
