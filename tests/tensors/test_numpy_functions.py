"""On a tensor, a NumPy function must mean what NumPy means, or refuse."""

import itertools
import warnings

import numpy as np
import pytest

import minigrad as mg
from minigrad.tensors import namespace
from minigrad.tensors.arrays.dispatch import _TRANSLATIONS, FOR_GRAPHS
from minigrad.trees import leaves
from tests.helpers import assert_close, leaf
from tests.numpy_calls import CODE, SHAPES


def outcome(code, x):
    try:
        with warnings.catch_warnings(action="ignore"):
            return eval(code, {"np": np, "x": x})
    except (TypeError, ValueError, IndexError) as error:
        return error


def test_no_function_is_left_out():
    assert {eval(f"np.{name}") for name in CODE} >= {*_TRANSLATIONS, *FOR_GRAPHS}


@pytest.mark.parametrize("name", CODE)
def test_against_numpy(name):
    agreed, is_bitwise = 0, "bitwise" in name or name == "invert"
    for code, shape in itertools.product(CODE[name], SHAPES):
        array = np.asarray(np.random.default_rng(0).normal(size=shape) * 2)
        array = array.astype(int) if is_bitwise else array
        x = mg.tensor(array) if is_bitwise else leaf(array)
        expected, found = outcome(code, array), outcome(code, x)
        if isinstance(found, Exception):
            is_refusal = "no derivative rule" in str(found) or not shape
            assert isinstance(expected, Exception) or is_refusal, (code, shape, found)
        elif isinstance(expected, Exception):
            assert "min=" in code or "max=" in code or "shape=" in code, (code, shape)  # NumPy 2.0
        else:
            for pair in zip(leaves(found), leaves(expected), strict=True):
                assert_close(*pair, atol=1e-12)
            agreed += 1
    assert agreed


# NumPy's name for each op that it does not call what PyTorch does. None means that it lacks it.
OTHER_NAMES = {
    "acos": "arccos", "asin": "arcsin", "atan": "arctan", "atan2": "arctan2", "bmm": "matmul",
    "cat": "concatenate", "chunk": "array_split", "clamp": "clip", "clone": "copy", "div": "divide",
    "flatten": "ravel", "gather": "take_along_axis", "masked_fill": "where", "mm": "matmul",
    "mul": "multiply", "mv": "matmul", "narrow": "take", "neg": "negative", "norm": "linalg.norm",
    "permute": "transpose", "pow": "power", "repeat_interleave": "repeat", "sub": "subtract",
    "t": "transpose", "unbind": "split", "unsqueeze": "expand_dims", "abs": "absolute",
    **dict.fromkeys(["log_softmax", "logsumexp", "relu", "rsqrt", "scatter", "sigmoid"]),
    **dict.fromkeys(["addcdiv", "addcmul", "lerp", "softmax", "topk"]),
}  # fmt: skip
NO_GRADIENT = """all allclose any argmax argmin argsort eq equal ge gt histogram is_tensor isclose
    isfinite isinf isnan le logical_and logical_not logical_or logical_xor lt ne nonzero numel"""


@pytest.mark.parametrize("op", sorted({*namespace.__all__, "einsum"} - {*NO_GRADIENT.split()}))
def test_numpys_spelling_of_each_op_keeps_the_graph(op):
    if (name := OTHER_NAMES.get(op, op)) is None:
        assert not hasattr(np, op)
        return
    assert name in CODE, f"Give np.{name} a translation, or list NumPy's name in OTHER_NAMES."
    checked = 0
    for code, shape in itertools.product(CODE[name][:3], [(3,), (2, 3)]):
        x = leaf(np.random.default_rng(0).uniform(0.1, 0.9, shape))
        if not isinstance(found := outcome(code, x), Exception):
            assert all(part.requires_grad for part in leaves(found)), code
            if np.isfinite(leaves(found)[0]).all():
                assert mg.autograd.gradcheck(lambda x, code=code: leaves(outcome(code, x))[0], x)
                checked += 1
    assert checked


def test_on_plain_data_the_further_spellings_give_arrays_as_other_libraries_expect():
    assert type(np.column_stack([mg.ones(2), mg.ones(2)])) is np.ndarray
