"""Errors for inputs that do not fit, and for slips in an op's rules.

An error states the facts. It gives a fix only where they support one, and else the likely causes.
"""

from typing import Any

from minigrad.checks import place
from minigrad.ops.op import Wrapper, unwrap


class ShapeError(RuntimeError, ValueError):
    """Shapes that do not fit. PyTorch raises the first base class for this, NumPy the second."""


def broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(n in (1, m) for n, m in zip(shape[::-1], target[::-1]))


def check_part(who: str, position: int, part: Any, wanted: tuple[int, ...]) -> None:
    """Raise unless a part has its operand's shape, or one that the operand broadcasts to."""
    if not hasattr(part, "shape"):
        raise TypeError(
            f"{who} for operand {position} returned {type(part).__name__}. It must return one "
            "array, such as g times the local derivative."
        )
    if not broadcasts_to(wanted, part.shape):
        raise ShapeError(
            f"{who} returned shape {part.shape} for input {position}, which has shape {wanted}. "
            "Look for a missing sum, transpose, reshape or expand."
        )


def running_layer(function: str) -> str:
    """Name the layer that is running, or else this function."""
    scope = place.running.scope
    if scope and next(scope[-1].children(), None) is None:
        return place.running.call.describe_layer().replace("layer '", "Layer '", 1)
    return function


def wrong_input(function: str, expected: str, shape: tuple[int, ...], fix: str = "") -> ShapeError:
    """Make the error for an input that does not fit the running layer, or else this function."""
    causes = "Either the layer's size is wrong, or the input's dimensions are not as you meant."
    return ShapeError(
        f"{running_layer(function)} expects {expected}, but its input has shape {shape}. "
        + (fix or causes)
    )


def not_integers(what: str, values: Any) -> str:
    """Say that floats were given for integers. Converting them is a fix only if they are whole."""
    are_whole = values.dtype.kind != "f" or (values == values.round()).all()
    fix = "Use .long()." if are_whole else "These are not whole numbers, so .long() would cut them."
    return f"{what} must be integers, not {values.dtype}. {fix}"


def refuse_result_tuple(value: tuple[Any, ...]) -> None:
    """Raise if an op is given all that a recurrent layer, or a function like max(dim), returned."""
    first: Any = value[0] if value else None
    first = first[0] if hasattr(first, "_fields") else first  # as for a packed input
    if not isinstance(first, Wrapper):
        return
    who = running_layer("This operation")
    if fields := getattr(value, "_fields", None):
        fix = ", or use pad_packed_sequence" if "batch_sizes" in fields else ""
        raise TypeError(
            f"{who} takes a tensor, but got a {type(value).__name__}, which is a tuple of "
            f"({', '.join(fields)}). Pick one, as in .{fields[0]}{fix}."
        )
    if unwrap(first).ndim > 1 and (len(value) == 2 or getattr(first, "requires_grad", False)):
        note = " A recurrent layer, for one, returns (output, state)." if len(value) == 2 else ""
        raise TypeError(
            f"{who} takes a tensor, but got a tuple of {len(value)}. Pick the one to pass on, or "
            f"join them with stack().{note}"
        )
