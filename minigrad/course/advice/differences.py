"""Saying how a wrong result differs from the right one: by its type, shape, sign, factor or NaN.

Any two numbers differ by some factor. So a factor is named only if it holds for several draws of
the same case, each with other numbers.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from minigrad.course.checking.running import are_equal, is_numeric, show

Relation: TypeAlias = tuple[str, str]  # a name, and a sentence or two for the student
Sample: TypeAlias = tuple[Any, Any]  # what the student got, and the right result


def relation(samples: Sequence[Sample], tolerance: float) -> Relation | None:
    """Describe the first sample's result, in a way that is true of all the samples."""
    got, right = samples[0]
    if found := _of_types(got, right):
        return found
    samples = [sample for sample in samples if not _of_types(*sample)]
    if isinstance(right, tuple | list):
        return _of_first_wrong_item(samples, tolerance)
    if not is_numeric(right) or np.asarray(right).dtype == bool:
        return None
    if np.shape(got) != np.shape(right):
        return "wrong-shape", f"Its shape is {np.shape(got)}, and should be {np.shape(right)}."
    if not np.isfinite(got).all() and np.isfinite(right).all():
        causes = "dividing by 0, exp of a large number, or the log or root of one that is too small"
        return "not-finite", f"Your result has inf or NaN in it. Those come from {causes}."
    shape = np.shape(got)
    return _of_factor([(a, b) for a, b in samples if np.shape(a) == np.shape(b) == shape])


def _of_first_wrong_item(samples: Sequence[Sample], tolerance: float) -> Relation | None:
    got, right = samples[0]
    i = [are_equal(own, ours, tolerance) for own, ours in zip(got, right)].index(False)
    items = [(own[i], ours[i]) for own, ours in samples if len(ours) > i]
    found = relation(items, tolerance)
    if not found or len(right) == 1:
        return found
    name, words = found
    return name, f"In item {i + 1}: {words}"


def _of_types(got: Any, right: Any) -> Relation | None:
    is_list = isinstance(got, tuple | list)
    if isinstance(right, tuple | list):
        if is_list and len(got) == len(right):
            return None
        if is_list:
            return "wrong-length", f"It should have {len(right)} items, and yours has {len(got)}."
    elif is_numeric(got) or not is_numeric(right):
        return None
    if got is None:
        return "no-return", (
            "You get None. A function that ends without a `return` gives that, and so does a call "
            "that works in place, such as a list's sort() or np.add.at."
        )
    if isinstance(right, tuple | list):
        wanted = f"a {type(right).__name__}"
    else:
        wanted = "an array" if np.ndim(right) else "a number"
    if type(got).__name__ == "Node":
        return "node-for-array", f"You give a Node, and not {wanted}. A Node's array is its .value."
    if callable(got):
        return "not-called", "You give a function or an op itself. Call it, with brackets."
    if is_numeric(got):
        kind = "an array" if np.ndim(got) else "one number"
    elif is_list:
        kind = f"a {type(got).__name__}"
    else:
        kind = show(got)
    return "wrong-type", f"You give {kind}, where {wanted} is needed."


def _of_factor(samples: Sequence[Sample]) -> Relation | None:
    got, right = (np.array(side, float) for side in zip(*samples))
    largest = np.abs(right).argmax()
    factor = got.flat[largest] / right.flat[largest]
    holds = np.allclose(got, factor * right, 1e-4, 1e-7 * np.abs(got).max())
    if len(samples) < 2 or not (holds and np.isfinite(factor)):
        return None
    if factor == 0:
        return "all-zeros", "For inputs like this, you get 0 everywhere."
    if np.isclose(factor, -1, 1e-4):
        return "wrong-sign", "The size is right, but the sign is not."
    if np.allclose(right, right[0]) or abs(factor - 1) < 0.01:
        return None  # here, many other mistakes would look like a factor too
    simple = Fraction(factor).limit_denominator(12)
    times = simple if np.isclose(float(simple), factor, 1e-4, 0) else f"{factor:.4g}"
    return "constant-factor", f"For inputs like this, you get {times} times the right result."
