"""Refusing NumPy code that would cut the graph, in words that name the user's own call."""

import dis
import itertools
import linecache
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

import numpy as np

from minigrad.checks.place import user_frame
from minigrad.ops.special import is_scipys

# These packages turn their arguments into plain arrays, on behalf of the user's call.
_PACKAGES = {
    "numpy": "NumPy", "scipy": "SciPy", "pandas": "pandas", "sklearn": "scikit-learn",
    "matplotlib": "matplotlib",
}  # fmt: skip
_HOW_TO_FILL = (
    "Make the array with np.zeros_like(w) or np.zeros(shape, like=w), where w is an array that "
    "depends on f's argument, or collect the values in a list and np.stack them."
)
_NUMPYS_OWN_WAYS = (
    "The usual cases are these. For np.asarray(w) or np.array(w), write w or w.copy(). For "
    "np.array([a, b]), or any list of such values, write np.stack([a, b]), at each level of a "
    "nested list. For a plain array's method, as in X.dot(w), write np.dot(X, w). For a function "
    "that takes a setting, as np.full(3, a) and rng.normal(a) do, use arithmetic: a * np.ones(3), "
    "a + rng.normal(). To pick or shuffle at random, draw positions: w[rng.permutation(len(w))]."
)
_WAYS_ROUND = (
    "Write that part with NumPy's functions, or give it a rule with minigrad.Op. If it needs no "
    "gradient, pass it w.detach().numpy() in the place of w."
)
_MASKED = "A masked array has no gradient. Use its .filled(0), and np.where with its mask."
FLOAT_CUTS = (
    "float() and the math module cut the gradient. Use NumPy's or minigrad's functions "
    "(np.sin, not math.sin), or detach().item() for a number that needs no gradient."
)


class CutsGraph(TypeError):
    """Going on would lose a gradient."""


def name_of(function: Any) -> str:
    """Write a function's name as a program does, such as "np.linalg.svd" or "np.add.reduceat"."""
    name = function.__name__
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(ufunc)}.{name}"
    if is_scipys(function):
        return f"scipy.special.{name}"
    if function is getattr(np, name, None):
        return f"np.{name}"
    module = getattr(function, "__module__", None) or ""
    return f"{module.replace('numpy', 'np')}.{name}".removeprefix(".")


def no_rule(function: Any, keywords: Iterable[str] = ()) -> CutsGraph:
    given = ", ".join(f"{name}=" for name in keywords)
    call = f"this call, with {given}" if given else "this call"
    return CutsGraph(
        f"{name_of(function)} has no derivative rule for {call}. {_users_call()[0]} would cut the "
        "graph. See 'What is refused' in docs/numpy.md for ways round, or give it a rule with "
        "minigrad.Op. If it needs no gradient, pass it w.detach().numpy() in the place of w."
    )


def write_to_plain_array() -> CutsGraph:
    return CutsGraph(
        f"{_users_call()[0]} writes into a plain array, which would cut the graph. For "
        f"`a += x`, write `a = a + x`. {_HOW_TO_FILL}"
    )


def plain_array() -> CutsGraph:
    """Make the error for a value with a gradient that is being turned into an ndarray."""
    call, frame, module = _users_call()
    if module.startswith("numpy.ma"):
        return CutsGraph(f"{call} makes a masked array. {_MASKED}")
    if _instruction(frame).opname in ("STORE_SUBSCR", "STORE_SLICE"):
        return write_to_plain_array()
    package = _PACKAGES.get(module.partition(".")[0], "NumPy")
    fix = _NUMPYS_OWN_WAYS if package == "NumPy" else _WAYS_ROUND
    return CutsGraph(f"{call} has {package} make a plain array, which would cut the graph. {fix}")


def check_float() -> None:
    """Refuse to turn a value with a gradient into a Python float, except to format it with %."""
    call, frame, module = _users_call()
    instruction = _instruction(frame)
    if module or instruction.opname in ("STORE_SUBSCR", "STORE_SLICE"):
        raise plain_array()
    if instruction.argrepr != "%":
        raise CutsGraph(
            f"{call} needs a Python float. {FLOAT_CUTS} If it writes into an array, make that one "
            "with np.zeros(shape, like=w), where w is an array that depends on f's argument."
        )


def check_row_move() -> None:
    """NumPy's shuffle swaps rows through views unless it has an ndarray, and so would lose some."""
    frame = user_frame()
    if "CALL" in dis.opname[frame.f_code.co_code[frame.f_lasti]]:  # A statement is no call.
        raise CutsGraph(
            f"{_users_call()[0]} would lose some rows as it moves them. To shuffle, write "
            "w = w[rng.permutation(len(w))]."
        )


def integers_used_as_such(what: str) -> CutsGraph:
    return CutsGraph(
        f"f's argument holds integers or bools, and {what} treats those unlike floats, which a "
        "derivative needs. Pass floats, as in 3.0 or w.astype(float). Pass a count, an index or a "
        "mask after w, as in compute_gradient(f, w, n)."
    )


def check_kind(value: Any) -> None:
    """Refuse the kinds of array whose arithmetic differs from an ndarray's."""
    if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
        if hasattr(value, "mask"):
            raise CutsGraph(_MASKED)
        name = "np.matrix" if isinstance(value, np.matrix) else type(value).__name__
        raise CutsGraph(f"{name} has no gradient. Use np.asarray on it, and @ for matrix products.")
    if type(value).__module__.partition(".")[0] == "pandas" or hasattr(value, "iloc"):
        raise CutsGraph(
            f"A pandas {type(value).__name__} has no gradient, and it matches labels and skips "
            "gaps where an array does not. Drop any gaps, and use its .to_numpy()."
        )


def _users_call() -> tuple[str, FrameType, str]:
    """Return the user's running expression, its frame, and the library module that it called."""
    frame = sys._getframe()
    called = ""
    while frame.f_back:
        module = frame.f_globals.get("__name__", "")
        package = module.partition(".")[0]
        if package != "minigrad" and package not in _PACKAGES:
            break
        called = called if package == "minigrad" else module
        frame = frame.f_back
    positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    first_line, last_line, start, end = next(positions)
    line = linecache.getline(frame.f_code.co_filename, first_line or 0).encode()
    source = line[start:end].decode().strip() if first_line == last_line else ""
    return f"`{source}`" if source else "This call", frame, called


def _instruction(frame: FrameType) -> dis.Instruction:
    steps = dis.get_instructions(frame.f_code)
    return [step for step in steps if step.offset <= frame.f_lasti][-1]
