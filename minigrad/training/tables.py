"""Reading the data that `fit` is given: tensors, arrays, lists or pandas objects."""

from typing import Any

import numpy as np

from minigrad.checks.floats import all_finite
from minigrad.core.engine import Array
from minigrad.nn import Module
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.columns import check_parts, columns_of, in_order
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.dtypes import DType
from minigrad.utils.data import TensorDataset

_ENCODE = {
    "x": "encode any text columns, as with pandas.get_dummies(x)",
    "y": "number the classes from 0, as with numpy.unique(y, return_inverse=True)[1]",
}


def dataset(x: Any, y: Any, dtype: DType, which: str = "") -> TensorDataset:
    """Pair inputs with targets, with their floats in the model's `dtype`."""
    x = _numbers(x, dtype, f"{which}x")
    y = _numbers(y, dtype, f"{which}y")
    if len(x) != len(y):
        raise ValueError(
            f"{which}x has {len(x)} rows but {which}y has {len(y)}. Give one y for each x."
        )
    return TensorDataset(x, y)


def table_columns(data: Any) -> list[Any] | None:
    """Return a table's column names. As training data, a Series is one column and has none."""
    return columns_of(data) if getattr(data, "ndim", 2) == 2 else None


def matched(data: Any, wanted: list[Any] | None) -> Any:
    """Put a table's columns in the `wanted` order."""
    return in_order(data, wanted) if table_columns(data) else data


def as_read_by(model: Any, x: Any) -> Any:
    """Put a table's columns in the order that the model was fitted on, if it has been."""
    x = matched(x, getattr(model, "_columns", None))
    if isinstance(model, Module) and table_columns(x):
        check_parts(model, x)
    return x


def remember_columns(model: Module, x: Any, y: Any) -> None:
    """Have a model read later tables by the names in those that it is being trained on."""
    model._columns = table_columns(x) or model._columns
    model._target_columns = table_columns(y) or model._target_columns


def are_0_or_1(y: Array) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def is_one_hot(y: Tensor) -> bool:
    """Tell whether each row has a single 1, and otherwise zeros."""
    rows = unwrap(y)
    is_table = rows.ndim == 2 and rows.shape[1] > 1
    return is_table and are_0_or_1(rows) and bool((rows.sum(1) == 1).all())


def _numbers(data: Any, float_dtype: DType, name: str) -> Tensor:
    try:
        values = as_tensor(data).detach()
    except TypeError as error:
        raise TypeError(
            f"{name} must be a table of numbers with no gaps. If it holds text, {_ENCODE[name[-1]]}"
            f", before any split. {str(error).partition('. ')[0].rstrip('.')}."
        ) from None
    except ValueError as error:
        raise ValueError(
            f"{name} must be a table of numbers, with rows of one length: {error} If sequences "
            "differ in length, fill them up with nn.utils.rnn.pad_sequence."
        ) from None
    if values.ndim == 0 or len(values) == 0:
        raise ValueError(f"{name} needs at least one row, but has shape {values.shape}.")
    if not values.is_floating_point():
        return values
    if values.dtype != float_dtype:  # from the original, since lists were rounded to float32
        values = as_tensor(data, float_dtype).detach()
    if not all_finite(values):
        where = np.argwhere(~np.isfinite(unwrap(values)))[0].tolist()
        what = "NaN" if values[tuple(where)].isnan() else "inf"
        raise ValueError(
            f"{name} has {what} at {name[-1]}{where}. Drop or fill in such rows first."
        )
    return values
