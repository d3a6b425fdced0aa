"""Every NumPy function that we accept, and every name that an ndarray has, under `grad`."""

import itertools
import re
import warnings

import numpy as np
import pytest
from scipy import special

import minigrad
from tests.numpy_calls import CODE, SHAPES
from tests.one_rule import as_one_number, check


def as_function(code):
    """The last statement gives the result, and x is returned too, in case it was written to."""
    *statements, last = code.split("; ")
    names = {"np": np, "special": special, "minigrad": minigrad}
    exec("\n    ".join(["def f(x):", *statements, f"return {last}, x"]), names)
    return names["f"]


def example(shape):
    return np.asarray(np.random.default_rng(0).normal(size=shape) * 2)


def works_in_numpy(f, x):
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.isrealobj(as_one_number(f(x.copy())))
    except (TypeError, ValueError, IndexError, AttributeError, ZeroDivisionError):
        return False


# These arguments have no rule. Any other call that NumPy takes must work.
REFUSED = (
    "'mean'", "0.5, (0, 1)", "np.linalg.norm(", "np.median(x, (", "np.median(x, axis=(",
)  # fmt: skip


@pytest.mark.parametrize("name", CODE)
def test_each_function(name):
    checked = 0
    for (i, code), shape in itertools.product(enumerate(CODE[name]), SHAPES):
        f, x = as_function(code), example(shape)
        if "bitwise" in name or name == "invert":
            f = as_function(re.sub(r"\bx\b", "(x > 0)", code))
        if works_in_numpy(f, x):
            try:
                check(f, x, order=2 if i < 2 else 1)
                checked += 1
            except TypeError as error:
                assert "no derivative rule" in str(error), (code, shape)
                assert any(text in code for text in REFUSED), (code, shape)
    assert checked


@pytest.mark.parametrize("name", ["expit", "logit", "gammaln", "digamma", "erf", "erfc"])
def test_scipys_functions_to_third_order(name):
    check(getattr(special, name), np.array([0.2, 0.7]), order=3)
    check(getattr(special, name), 0.4, order=2)
    single = minigrad.hessian(getattr(special, name))(np.array(0.4, np.float32))
    assert single.dtype == np.float32


REDUCTIONS = ["()", "(0)", "(axis=-1, keepdims=True)", "((0, 1))"]
ALONG = ["()", "(0)", "(axis=-1)"]
METHODS = {
    **dict.fromkeys(["all", "any", "max", "min", "prod"], REDUCTIONS),
    **dict.fromkeys(["sum", "mean"], (*REDUCTIONS, "(dtype=float)", "(out=None)")),
    **dict.fromkeys(["std", "var"], (*REDUCTIONS, "(ddof=1)")),
    **dict.fromkeys(["argmax", "argmin", "argsort", "cumprod", "cumsum"], ALONG),
    **dict.fromkeys(["T", "mT", "real", "imag", "shape", "ndim", "size"], ("",)),
    **dict.fromkeys(["itemsize", "nbytes", "strides"], ("",)),
    **dict.fromkeys(["conj", "conjugate", "nonzero", "tolist", "squeeze", "view"], ("()",)),
    **dict.fromkeys(["copy", "flatten", "ravel"], ("()", "('F')", "(order='K')")),
    **dict.fromkeys(["diagonal", "trace"], ("()", "(1)", "(axis1=-1, axis2=0)")),
    "argpartition": ["(1)"],
    "astype": ["(float)", "(int)", "(bool)", "('float64', copy=False)"],
    "clip": ["(0)", "(-1, 1)", "(max=0.5)"],
    "compress": ["([True, False], axis=0)"],
    "device": [" == 'cpu'"],
    "dot": ["(x.T)", "(2)", "([1, 2, 4])"],
    "dtype": [" == float"],
    "fill": ["(x.sum()); x"],
    "flags": [".c_contiguous"],
    "flat": ["[1]", "[::2]", "[[0, 0, 2]] * 2", "[::2] += x.sum(); x", "; sum(x.flat)"],
    "item": ["()", "(1)", "(1, 2)", "((1, 2))"],
    "partition": ["(1); x"],
    "put": ["([0, 2], x.max()); x"],
    "repeat": ["(2)", "([1, 2], axis=0)"],
    "reshape": ["(-1)", "(3, 2)", "((3, 2))", "(3, 2, order='F')", "([1, -1])"],
    "round": ["()", "(1)"],
    "searchsorted": ["(0.1)"],
    "sort": ["(); x", "(0); x"],
    "swapaxes": ["(0, 1)"],
    "take": ["([0, 2])", "(1, axis=-1)"],
    "to_device": ["('cpu')"],
    "transpose": ["()", "(1, 0)", "((1, 0))", "(None)"],
}
# These give away, or change, the memory behind the numbers.
MEMORY = """base byteswap ctypes data dump dumps getfield resize setfield setflags tobytes tofile
    tostring"""


def test_no_name_of_an_array_is_left_out():
    names = {name for name in dir(np.ndarray) if not name.startswith("_")}
    gone = {"itemset", "newbyteorder", "ptp"}  # NumPy 2.0 lists them, only to raise.
    for_integers = {"choose"}  # See test_limits.py.
    assert names - gone - for_integers <= METHODS.keys() | set(MEMORY.split())


@pytest.mark.parametrize("name", METHODS)
def test_each_method_and_attribute(name):
    checked = 0
    arguments = [example(()), example(3), example((2, 3)), example((3, 2)).T, np.float64(0.7)]
    for rest, x in itertools.product(METHODS[name], arguments):
        f = as_function(f"x.{name}{rest}")
        if works_in_numpy(f, x) and not (name in ("flat", "fill") and np.isscalar(x)):
            check(f, x)
            checked += 1
    assert checked


@pytest.mark.parametrize("name", [name for name in MEMORY.split() if hasattr(np.ndarray, name)])
def test_the_memory_is_refused_by_name(name):
    with pytest.raises(AttributeError, match=rf"\.{name} reaches the memory"):
        minigrad.grad(lambda x: getattr(x, name))(np.ones(2))


def test_resize_names_reshape():
    with pytest.raises(AttributeError, match=r"w = w\.reshape"):
        minigrad.grad(lambda x: x.resize((2, 1)))(np.ones(2))


WRITES = [
    "np.fill_diagonal(x, x.sum()); 0",
    "np.fill_diagonal(x[:, 1:], [1, x[0, 0]]); 0",
    "np.copyto(x, x[::-1] * 2, where=x > 0); 0",
    "np.put(x, [4, 0, 4], x[1]); 0",
    "np.putmask(x, x > 0, x * x); 0",
    "np.put_along_axis(x, x.argsort(), x * 3, 1); 0",
    "np.add.at(x, [0, 0, 1], x[1] ** 2); 0",
    "y = np.zeros_like(x); np.add.at(y, ([0, 0], [1, 1]), x[:, 0]); y",
    "np.exp(x[0], out=x[1])",
    "np.multiply(x, x, x)",
    "np.sqrt(x, out=np.ones_like(x), where=x > 0)",
    "np.sum(x, 0, out=x[0])",
    "np.clip(x, 0, 1, out=x)",
    "x @= np.eye(3) * x[0]; x",
    "y = np.zeros(4, like=x); y[1:] = x[0]; y[0] += x[1, 1]; y",
    "y = np.full(3, x[0, 0], float, like=x); y[1] *= x[1, 1]; y",
    "y = np.array(x, dtype=float, like=x); y[0] *= x[1]; y",
    "y = np.ones_like(x); z = y.T; y *= x; z",
    "x[0] = [x[1, 1], 2, x[0, 0]]; 0",
]


@pytest.mark.parametrize("code", WRITES)
def test_each_way_to_write(code):
    check(as_function(code), example((2, 3)), order=2)


# These read or write files, or print.
LEFT_OUT = {"save", "savez", "savez_compressed", "savetxt", "info", "test"}


@pytest.mark.slow
def test_any_other_function_is_right_or_refused():
    kinds = type(np.sum), np.ufunc
    names = [f"np.{k}" for k, f in vars(np).items() if isinstance(f, kinds) and k not in LEFT_OUT]
    names += [f"np.linalg.{name}" for name in np.linalg.__all__]
    arguments = ["x", "x, 1", "x, x * x", "x, 0, 1", "[1, 2, 4], x", "x, x > 0, 2"]
    outcomes = []
    for name, given, shape in itertools.product(names, arguments, [(3,), (3, 3)]):
        f, x = as_function(f"{name}({given})"), example(shape)
        if "empty" not in name and works_in_numpy(f, x):
            try:
                check(f, x)
                outcomes.append("right")
            except (TypeError, RuntimeError) as error:
                assert "graph" in str(error) or "gradient" in str(error), (name, given)
                outcomes.append("refused")
            except AssertionError as error:
                raise AssertionError(f"{name}({given}) for shape {shape}") from error
    assert outcomes.count("right") > 500 and outcomes.count("refused") > 50
