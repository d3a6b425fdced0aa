"""On a tensor, a NumPy function must mean what NumPy means, or refuse."""

import itertools
import warnings

import numpy as np
import pytest

import minigrad as mg
from minigrad.tensors import namespace
from minigrad.tensors.numpy_dispatch import _TRANSLATIONS, FOR_GRAPHS
from minigrad.trees import leaves
from tests.helpers import assert_close, leaf

SHAPES = [(), (3,), (1, 3), (2, 1, 3)]
AXES = [None, 0, 1, -1, 3, -4, (), (0,), (0, -1), (1, 0), (0, 0), (0, 1, 2)]
ALONG = [f"axis={axis}{rest}" for axis in AXES for rest in ("", ", keepdims=True")]
BY_AXIS = ["", *map(str, AXES), *[f"axis={axis}" for axis in AXES]]
NEW_SHAPES = ["3", "-1", "(3, 1)", "(1, -1)", "(2, 3)", "(4, 2, 2, 3)", "()", "shape=(3, -1)"]
CALLS = {
    **dict.fromkeys(["sum", "mean", "prod", "max", "min", "amax", "amin"], (*BY_AXIS, *ALONG)),
    "add.reduce": ["", *ALONG],
    **dict.fromkeys(["var", "std"], (*ALONG, "ddof=1", "correction=1", "ddof=1, correction=1")),
    "linalg.norm": [
        f"{p}, {rest}" for p in (None, 0, 1, 2, 3, -1, "np.inf", "'fro'") for rest in ("", *ALONG)
    ],
    **dict.fromkeys(["cumsum", "flip", "squeeze", "expand_dims"], BY_AXIS),
    "transpose": ["", "(1, 0)", "(0,)", "(2, 0, 1)", "(0, 0)", "axes=(-1, 0, 1)", "()"],
    "swapaxes": ["0, 0", "0, -1", "1, 2", "0, 5"],
    "reshape": [*NEW_SHAPES, "(3, -1), order='F'", "(3, -1), 'F'"],
    "broadcast_to": NEW_SHAPES,
    "ravel": ["", "order='F'"],
    "clip": [
        "0, 1",
        "None, 0",
        "0, None",
        "min=0",
        "max=0",
        "min=0, max=1",
        "1, 0",
        "0",
        "x / 2, 1",
    ],
    **dict.fromkeys(["cumprod", "sort", "median", "unstack"], BY_AXIS),
    **dict.fromkeys(["diag", "diagonal", "trace", "tril", "triu"], ("", "1", "-1")),
    **dict.fromkeys(["copy", "fliplr", "flipud", "matrix_transpose", "unique"], ("",)),
    **dict.fromkeys(["atleast_1d", "atleast_2d", "meshgrid"], ("", "2 * x")),
    **dict.fromkeys(["hstack", "vstack", "column_stack"], ("",)),
    **dict.fromkeys(["round", "around"], ("", "1", "decimals=-1")),
    **dict.fromkeys(["repeat", "roll", "take"], ("2", "[1, 0, 2], -1", "1, axis=0")),
    **dict.fromkeys(["split", "array_split"], ("1", "3, -1", "[1, 2], axis=-1")),
    **dict.fromkeys(["hsplit", "vsplit", "tile"], ("1", "(2, 1)")),
    **dict.fromkeys(["inner", "vdot", "outer", "append"], ("x", "[1, 2, 3]", "np.ones(3)")),
    "quantile": ["0.3", "[0, 0.7], axis=-1", "0.5, 0, keepdims=True", "0.5, (0, 1)"],
    "percentile": ["30", "[0, 70], axis=-1"],
    "pad": ["1", "(1, 2), 'edge'", "2, mode='reflect'", "1, constant_values=(4, 5)", "1, 'mean'"],
    "astype": ["np.float64"],
    "moveaxis": ["0, -1"],
    "take_along_axis": ["np.argsort(x), -1"],
    "dot": ["x", "x.T", "2", "np.ones(3)", "np.ones((3, 2))"],
}
CODE = {name: [f"np.{name}(x, {rest})" for rest in calls] for name, calls in CALLS.items()}
CODE |= {
    name: [f"np.{name}([x, 2 * x], {rest})" for rest in BY_AXIS] + [f"np.{name}(x)"]
    for name in ("concatenate", "stack")
}
CODE["hstack"] += ["np.hstack([x, 1, [2.5, 3]])", "np.hstack([[], x])"]
CODE["append"] += ["np.append(x, values=[1, 2])", "np.append([], values=x)"]
CODE["pad"] += ["np.pad(x, 1, 'edge', constant_values=3)"]
CODE["einsum"] = [f"np.einsum('{spec}', x, x)" for spec in ("i,i", "...i,...j->...ij", "ij,kj")]
CODE = {name: calls for name, calls in CODE.items() if name != "unstack" or hasattr(np, name)}
CODE["where"] = ["np.where(x > 0, x, 2)", "np.where(x, 1, x)", "np.where([1, 0, 1], x, -x)"]
for ufunc in filter(lambda f: isinstance(f, np.ufunc), _TRANSLATIONS | FOR_GRAPHS):
    others = ["x", "x, dtype=complex"] if ufunc.nin == 1 else ["x, 2", "-1.5, x", "x, x.T", "x, x"]
    CODE[ufunc.__name__] = [f"np.{ufunc.__name__}({rest})" for rest in others]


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
    **dict.fromkeys(["softmax", "topk"]),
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
