"""Turning numbers and users' names into short text."""

import math
import unicodedata

import numpy as np

from minigrad.checks.floats import quietly
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array
from minigrad.ops.op import label_of
from minigrad.viz.snapshot import Item

LONGEST_NAME = 60

# Blue through pale to orange: light enough for dark text, and safe for colour-blind readers.
COLOUR_BY_EXPONENT = {
    -10: (130, 175, 228), -8: (160, 200, 238), -6: (191, 221, 243), -4: (221, 238, 242),
    -2: (253, 246, 205), 0: (254, 220, 146), 2: (252, 171, 104), 4: (240, 122, 90),
}  # fmt: skip
NO_GRADIENT = "#ffffff"
ZERO_GRADIENT = "#d5d7dc"
BAD_GRADIENT = "#f6b8d8"

# What an op is called when its first, or its second, operand is a plain number.
_WITH_NUMBER = {
    core_ops.add: ("add {}", "add {}"),
    core_ops.subtract: ("subtract from {}", "subtract {}"),
    core_ops.multiply: ("multiply by {}", "multiply by {}"),
    core_ops.divide: ("{} divided by", "divide by {}"),
    core_ops.power: ("{} to the power of", "raise to the power {}"),
}


def printable(text: str, longest: int = LONGEST_NAME, is_name: bool = True) -> str:
    """Keep text to one short line, with control characters spelled out.

    A name loses its front, because its end is what tells it from its neighbours.
    """
    shown = text
    if len(text) > longest:
        shown = "…" + text[1 - longest :] if is_name else text[: longest - 1] + "…"
    unsafe = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unsafe else c for c in shown)


def number(value: float, digits: int = 3) -> str:
    """Write a number briefly, as 0.123 or 1.2e-7."""
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".replace("nan", "NaN").partition("e")
    if exponent and 0 < int(exponent) < 6:
        return f"{value:.0f}"
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


@quietly
def size(array: Array) -> float:
    """Return the root mean square: how large a typical element is."""
    flat = np.ravel(array, "K")
    total = float(flat.dot(flat)) if flat.dtype.kind == "f" else 0
    if not 1e-20 < total < math.inf:  # The quick sum may have left float32's range.
        total = np.square(flat, dtype=float).sum()
    return math.sqrt(total / max(array.size, 1))


def is_tiny(array: Array) -> bool:
    """Tell whether an array is small enough to be written out in full."""
    return array.ndim <= 2 and 0 < array.size <= 12 and max(array.shape, default=0) <= 4


def rows(array: Array) -> list[str]:
    """Write out a tiny array, one string for each row."""
    if array.ndim == 0:
        return [number(array.item(), 4)]
    return [f"[{', '.join(map(number, row))}]" for row in np.atleast_2d(array).tolist()]


def value_range(array: Array) -> str:
    """Summarize an array by its least and greatest elements."""
    if not array.size:
        return "empty"
    least = array.min().item()
    greatest = array.max().item()
    if math.isnan(least):
        return f"{np.count_nonzero(np.isnan(array)):,} of {array.size:,} NaN"
    if least == greatest:
        return f"all {number(least)}"
    return f"{number(least, 2)} to {number(greatest, 2)}"


def size_text(array: Array | None) -> str:
    """Write an array's size to two digits, or nothing if there is no array."""
    return "" if array is None else number(size(array), 2)


def gradient_colour(gradient: Array | None) -> str:
    """Return the colour for a gradient's size, blended from the two nearest on the scale."""
    if gradient is None:
        return NO_GRADIENT
    found = size(gradient)
    if found == 0:
        return ZERO_GRADIENT
    if not math.isfinite(found):
        return BAD_GRADIENT
    channels = np.transpose(list(COLOUR_BY_EXPONENT.values()))
    mixed = (np.interp(math.log10(found), list(COLOUR_BY_EXPONENT), c) for c in channels)
    return "#" + "".join(f"{round(channel):02x}" for channel in mixed)


def operation(item: Item) -> str:
    """Say what an op does, with any plain numbers that it takes, as in "multiply by 2"."""
    numbers = [number(value, 4) for value in item.operands if not isinstance(value, Item)]
    if numbers and item.op in _WITH_NUMBER:
        number_first, number_second = _WITH_NUMBER[item.op]
        words = number_second if isinstance(item.operands[0], Item) else number_first
        return words.format(*numbers)
    return f"{label_of(item.op)} {', '.join(numbers)}".strip()


def heading(item: Item) -> str:
    """Call a value by its name, or failing that by what it is or the op that made it."""
    return printable(operation(item) if item.role == "result" and not item.name else item.title)


def brief(array: Array) -> str:
    """Write out an array of a number or two. For anything larger, return nothing."""
    if array.size == 1:
        return number(array.item(), 4)
    return rows(array)[0] if array.shape == (2,) else ""
