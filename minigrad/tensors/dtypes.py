"""Which dtypes exist, how outside data gets one, and how operands agree on one."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks.errors import refuse_result_tuple
from minigrad.checks.floats import quietly
from minigrad.core.engine import Array, Value
from minigrad.ops.op import unwrap
from minigrad.tensors.graph.tape import note_copy

DType: TypeAlias = np.dtype[Any]

float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
uint8: DType = np.dtype("uint8")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
boolean: DType = np.dtype("bool")

_default_float = float32
_RANK = {"b": 0, "u": 1, "i": 1, "f": 2}


def get_default_dtype() -> DType:
    """Return the dtype that Python floats and new layers get."""
    return _default_float


def set_default_dtype(dtype: DType) -> None:
    """Make float32 or float64 the dtype that Python floats and new layers get."""
    global _default_float
    if checked(dtype).kind != "f":
        raise TypeError(f"The default dtype must be float32 or float64, not {dtype}.")
    _default_float = checked(dtype)


@functools.cache
def checked(dtype: Any) -> DType:
    """Return a dtype in native byte order, or raise if minigrad does not support it."""
    native: DType = np.dtype(dtype).newbyteorder("=")
    if native.kind not in "biu" and native not in (float32, float64):
        raise TypeError(
            f"A tensor holds float32, float64, integers or bool, but this data is {native.name}. "
            "Convert it to numbers of one of those types first, as with .astype('float32')."
        )
    return np.dtype(native.name)


@quietly
def to_array(data: Any, dtype: Any = None) -> Array:
    """Copy outside data into a new array. Python floats get the default dtype."""
    array = np.array(unwrap(data), order="C")
    if array.dtype == object and hasattr(data, "dtypes"):  # pandas, with mixed column types
        if any(issubclass(kind, str | bytes) for kind in set(map(type, array.flat))):
            # astype would read "01" as a number.
            at, text = next(x for x in np.ndenumerate(array) if isinstance(x[1], str | bytes))
            column = f"Column {data.columns[at[1]]!r}" if array.ndim > 1 else "This data"
            raise TypeError(f"{column} holds text, such as {text!r}. Convert it to numbers.")
        array = np.array(data.astype(float), order="C")
    if dtype is None:
        sample = data
        while isinstance(sample, list | tuple) and sample:
            sample = sample[0]
        from_python = type(sample) in (bool, int, float, list, tuple)
        dtype = _default_float if from_python and array.dtype == float64 else array.dtype
    elif array.dtype.kind not in _RANK:
        checked(array.dtype)
    array = array.astype(checked(dtype), copy=False)
    return note_copy(data, array) if isinstance(unwrap(data), np.ndarray) else array


def from_outside(operand: Any) -> Value:
    """Read an op's operand that is not a tensor."""
    if type(operand) in (float, int, bool):
        return operand
    if callable(operand) and inspect.isroutine(operand):
        raise TypeError(f"An op got the function {operand.__name__} itself. Call it, with ().")
    if operand is None or isinstance(operand, str):
        raise TypeError(f"An op takes tensors, arrays and numbers, but got {operand!r}.")
    if isinstance(operand, tuple):
        refuse_result_tuple(operand)
    # Arrays are copied, because no write to one could be noticed. Lists keep full precision
    # until the tensor beside them has chosen the dtype.
    array = to_array(np.asarray(operand))
    return array.item() if isinstance(operand, np.generic) else array


def promote(values: Sequence[Value], is_tensor: Sequence[bool], floating: bool) -> list[Value]:
    """Bring an op's operands to one dtype, by PyTorch's rules rather than NumPy's.

    The highest kind wins (bool < integer < float). Within it, tensors with axes choose the width,
    or failing those 0-d tensors, then arrays. Python numbers never do, and stay as they are.
    """
    candidates = []
    for value, from_tensor in zip(values, is_tensor):
        if isinstance(value, np.ndarray):
            dtype = value.dtype
            say = 1
            if from_tensor:
                say = 2 if value.ndim == 0 else 3
        else:
            dtype = _default_float if isinstance(value, float) else np.dtype(type(value))
            say = 0
        candidates.append(((_RANK[dtype.kind], say), dtype))
    strongest = max(strength for strength, _ in candidates)
    dtype = np.result_type(*[dtype for strength, dtype in candidates if strength == strongest])
    if floating and dtype.kind != "f":
        dtype = _default_float
    if not any(isinstance(value, np.ndarray) for value in values):
        return [np.array(value, dtype) for value in values]
    return [v.astype(dtype, copy=False) if isinstance(v, np.ndarray) else v for v in values]


class device(str):
    """Where tensors live. minigrad runs on NumPy, so the only device is "cpu"."""

    type = "cpu"

    def __new__(cls, type: object = "cpu") -> "device":
        if type is not None and str(type) not in ("cpu", "cpu:0"):
            raise ValueError(f"minigrad runs on the CPU only, not on {type!r}. Use device='cpu'.")
        return super().__new__(cls, "cpu")

    def __repr__(self) -> str:
        return "device(type='cpu')"


def conversion_target(targets: Sequence[Any], dtype: Any, place: Any) -> DType | None:
    """Read the arguments of a `to()` call, and return the dtype asked for, if any."""
    for target in targets:
        if isinstance(target, str | int):
            place = target
        else:
            dtype = target.dtype if isinstance(unwrap(target), np.ndarray) else target
    device(place)
    return None if dtype is None else checked(dtype)


def set_default_device(place: object) -> None:
    """Accept "cpu", which is the default already."""
    device(place)
