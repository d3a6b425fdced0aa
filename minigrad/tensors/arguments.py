"""Reading PyTorch-style arguments (sizes, dims, indices) into the plain forms that ops take."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks.errors import ShapeError, not_integers
from minigrad.ops.op import unwrap
from minigrad.ops.shapes import Key, Shape
from minigrad.tensors.graph.tape import note_copy, taped

Dims: TypeAlias = int | Sequence[int] | None
Size: TypeAlias = int | Sequence[int]


def data_or_sizes(args: tuple[Any, ...]) -> Any:
    """Read the arguments of `Tensor(data)` or `Tensor(2, 3)`, and return the data."""
    if len(args) != 1:
        return np.zeros(shape_of(args) or 0)
    (data,) = args
    if isinstance(data, int | np.integer) or (
        type(data) is tuple and all(type(n) is int for n in data)
    ):
        raise TypeError(f"{data} is ambiguous. Use tensor({data}) for data, or zeros({data}).")
    return data


def shape_of(sizes: Sequence[Any]) -> Shape:
    """Read both `f(2, 3)` and `f((2, 3))`."""
    if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
        sizes = sizes[0]
    return tuple(operator.index(size) for size in sizes)


def number_of(value: Any, name: str) -> float:
    """Read a setting that gets no gradient, such as an activation's slope."""
    if getattr(value, "requires_grad", False) or np.size(unwrap(value)) != 1:
        raise TypeError(
            f"{name} must be one fixed number. To learn it, or to give each element its own, "
            "write the formula with tensor ops, such as `where`."
        )
    return float(value)


def axis_of(dim: int, ndim: int) -> int:
    """Turn a dim, which may be negative, into an axis. A 0-d tensor counts as having one."""
    limit = max(ndim, 1)
    if not -limit <= operator.index(dim) < limit:
        raise IndexError(f"dim {dim} is out of range: choose from {-limit} to {limit - 1}.")
    return operator.index(dim) % limit


def axes_of(dim: Dims, ndim: int) -> tuple[int, ...] | None:
    """Turn the `dim` of a reduction into sorted axes, or None for all of them."""
    if dim is None:
        return None
    axes = sorted(axis_of(d, ndim) for d in shape_of([dim]))
    if len(set(axes)) != len(axes):
        raise ShapeError(f"dim={dim} names a dimension twice.")
    return tuple(axes) if axes and ndim else None


def index_steps(index: Any) -> list[Key]:
    """Turn what stands between square brackets into keys to apply one after the other.

    There are two when integers and arrays are mixed, because PyTorch applies the integers first
    while NumPy would move the arrays' axes to the front.
    """
    key = [_index_part(part) for part in (index if isinstance(index, tuple) else (index,))]
    integers = [type(part) is int for part in key]
    if all(integers):
        return [(*key, ...)]  # with the dots, NumPy returns a view even of one element
    if not any(integers) or not any(isinstance(part, np.ndarray) for part in key):
        return [tuple(key)]
    first: list[Any] = []
    for part in key:
        if isinstance(part, np.ndarray):
            first += [slice(None)] * (part.ndim if part.dtype == bool else 1)
        elif part is not None:
            first.append(slice(None) if isinstance(part, slice) else part)
    return [tuple(first), tuple(part for part in key if type(part) is not int)]


def _index_part(part: Any) -> Any:
    """Copy one part of an index, so that a later change to it cannot reach the backward pass."""
    if part is None or part is ... or type(part) is int:
        return part
    if isinstance(part, slice):
        ends = (part.start, part.stop, part.step)
        return slice(*[None if end is None else operator.index(end) for end in ends])
    array = np.asarray(unwrap(part))
    if array.dtype == bool:
        return note_copy(array, array.copy())
    if array.dtype == np.uint8 and unwrap(part) is not part:  # PyTorch would read it as a mask
        raise IndexError("A uint8 tensor could be indices or a mask. Use .long() or .bool().")
    if array.size and array.dtype.kind not in "iu":
        raise IndexError(not_integers("An index that is no bool mask", array))
    return note_copy(array, array.astype(np.intp)) if array.ndim else taped(int, array)
