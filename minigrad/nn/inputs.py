"""Turning the arrays and tables that a Module is called with into tensors."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.tensors.arrays.stand_ins import ArrayStandIn
from minigrad.tensors.creation import tensor

if TYPE_CHECKING:
    from minigrad.nn.module import Module

_ARRAYS = (np.ndarray, ArrayStandIn)


def read_inputs(
    module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments for `forward`, in a call that does not start with a tensor."""
    if not args and any(map(_has_labels, kwargs.values())):
        first = next(iter(inspect.signature(module.forward).parameters), "")
        if _has_labels(kwargs.get(first)):
            args = (kwargs.pop(first),)
    if args and _has_labels(args[0]):
        args = (_read_table(module, args[0]), *args[1:])
    if args and isinstance(args[0], _ARRAYS):
        args = tuple(_as_input(module, value) for value in args)
    return args, kwargs


def _as_input(module: Module, value: Any) -> Any:
    """Make a tensor of an array. Floats get the dtype of the Module's weights."""
    parameter = next(module.parameters(), None)
    if parameter is None or not isinstance(value, _ARRAYS):
        return value
    return tensor(value, parameter.dtype if value.dtype.kind == "f" else None)


def _has_labels(value: Any) -> bool:
    """Tell whether this is a table, as from pandas, or one of its rows or columns."""
    kind = type(value)
    return hasattr(kind, "__array__") and (hasattr(kind, "columns") or hasattr(kind, "iloc"))


def _read_table(module: Module, table: Any) -> Any:
    """Read a table by the names that `fit` saw, or refuse it.

    Reading it by position would give wrong predictions, in silence, if its columns had moved.
    """
    if module._mg_columns:
        return module._mg_columns.read(table)
    if any(part._mg_columns for part in module.modules()):
        return table  # The part that `forward` gives it to will read it, or refuse it.
    is_series = not hasattr(type(table), "columns")
    if is_series and not any(isinstance(label, str) for label in table.index):
        return table  # With no names for labels, it is a single column and not a row.
    raise TypeError(
        f"This {type(module).__name__} does not know the names of the table's columns. Only fit "
        "tells a model those, and they do not go with a state_dict or a slice. Put the columns in "
        "the order that it was trained on, and pass table.to_numpy(float). If forward picks the "
        "columns itself, pass dict(table)."
    )
