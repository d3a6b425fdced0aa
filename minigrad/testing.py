"""Comparing tensors in tests."""

from typing import Any

import numpy as np

from minigrad.tensors import unwrap
from minigrad.tensors.creation import as_tensor
from minigrad.trees import leaves

_TOLERANCES = {"float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}  # PyTorch's


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    msg: str | None = None,
) -> None:
    """Raise AssertionError unless shapes, dtypes and values agree, in any lists and dicts."""
    if (rtol is None) != (atol is None):
        raise ValueError("Give both rtol and atol, or neither.")
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys():
        expected = {key: expected[key] for key in actual}
    if len(leaves(actual)) != len(leaves(expected)) or _keys(actual) != _keys(expected):
        raise AssertionError(
            msg or "The two do not hold the same number of values, or the same keys."
        )
    for found, wanted in zip(leaves(actual), leaves(expected)):
        a = _as_array(found)
        b = _as_array(wanted)
        if a.shape != b.shape or (check_dtype and a.dtype != b.dtype):
            raise AssertionError(
                msg or f"{a.dtype} of shape {a.shape} is not {b.dtype} of {b.shape}."
            )
        if rtol is None or atol is None:  # Take the tolerances of the less exact dtype.
            relative, absolute = max(_TOLERANCES.get(x.dtype.name, (0, 0)) for x in (a, b))
        else:
            relative, absolute = rtol, atol
        np.testing.assert_allclose(a, b, relative, absolute, equal_nan, err_msg=msg or "")


def _as_array(value: Any) -> Any:
    """A Python float keeps all its digits, where a tensor would round it to float32."""
    return unwrap(as_tensor(value, np.float64 if type(value) is float else None))


def _keys(tree: Any) -> Any:
    return list(tree) if isinstance(tree, dict) else None
