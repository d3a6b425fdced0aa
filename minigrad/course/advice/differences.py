"""Saying how a wrong result relates to the right one.

Any two numbers differ by some factor. So a relation is named only if it holds for several draws of
the same case, each with other numbers.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.course.checking.running import are_equal, is_numeric, show

Relation: TypeAlias = tuple[str, str]  # a name, and a sentence or two for the student


class Sample(NamedTuple):
    got: Any
    right: Any
    inputs: dict[str, Any]  # the case's numbers and arrays, by name


def relation(samples: Sequence[Sample], tolerance: float) -> Relation | None:
    """Describe the first sample's result, in a way that is true of all the samples."""
    got, right, _ = samples[0]
    if found := _of_kinds(got, right):
        return found
    samples = [sample for sample in samples if not _of_kinds(sample.got, sample.right)]
    if isinstance(right, tuple | list):
        return _of_items(samples, tolerance)
    if not is_numeric(right) or np.asarray(right).dtype == bool:
        return None
    samples = [
        Sample(np.asarray(sample.got, float), np.asarray(sample.right, float), sample.inputs)
        for sample in samples
        if (np.shape(sample.got), np.shape(sample.right)) == (np.shape(got), np.shape(right))
    ]
    relations = _of_values if np.shape(got) == np.shape(right) else _of_shapes
    return next(relations(samples), None)


def _of_kinds(got: Any, right: Any) -> Relation | None:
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
    wanted = "an array" if is_numeric(right) and np.ndim(right) else "a number"
    wanted = f"a {type(right).__name__}" if isinstance(right, tuple | list) else wanted
    if type(got).__name__ == "Node":
        return "node-for-array", f"You give a Node, and not {wanted}. A Node's array is its .value."
    if callable(got):
        return "not-called", "You give a function or an op itself. Call it, with brackets."
    kind = f"a {type(got).__name__}" if is_list else show(got)
    if is_numeric(got):
        kind = "an array" if np.ndim(got) else "one number"
    return "wrong-type", f"You give {kind}, where {wanted} is needed."


def _of_items(samples: Sequence[Sample], tolerance: float) -> Relation | None:
    got, right, _ = samples[0]
    are_right = [are_equal(*pair, tolerance) for pair in zip(got, right)]
    if len(right) > 1 and all(are_equal(s.got[::-1], s.right, tolerance) for s in samples):
        return "reversed", "The items are right, but in the reverse order."
    i = are_right.index(False)
    items = [Sample(s.got[i], s.right[i], s.inputs) for s in samples if len(s.right) > i]
    name, words = relation(items, tolerance) or ("", "")
    words = f"In item {i + 1}: {words}" if words and len(right) > 1 else words
    if i and isinstance(right, list) and not any(are_right[i:]):
        start = f"It is right at first, and goes wrong from item {i + 1} on. Look at what each "
        return "right-at-first", f"{start}call or turn stores for the next. {words}".strip()
    return (name, words) if name else None


def _holds(samples: Sequence[Sample], test: Callable[[Sample], tuple[Any, Any]]) -> bool:
    """Tell whether the two sides that `test` returns are equal, and finite, in every sample."""
    try:
        sides = [np.broadcast_arrays(*test(sample)) for sample in samples]
    except (ValueError, IndexError, KeyError):  # the shapes do not allow this relation
        return False
    return all(np.isfinite(b).all() and np.allclose(a, b, 1e-4, 1e-7 * _size(b)) for a, b in sides)


def _of_shapes(samples: Sequence[Sample]) -> Iterator[Relation]:
    got, right, _ = samples[0]
    shapes = f"Its shape is {got.shape}, and should be {right.shape}."
    if got.shape == right.shape[::-1] and _holds(samples, lambda s: (s.got.T, s.right)):
        yield "transposed", f"Your result is the transpose of the right one. {shapes}"
    if got.size == right.size and _holds(samples, lambda s: (s.got.ravel(), s.right.ravel())):
        yield "reshaped", f"The numbers are right, but the shape is not. {shapes}"
    if not (got.size and right.size):
        yield "wrong-shape", shapes
    if _holds(samples, lambda s: (s.got, s.right)):
        which = "are not repeated to fill the shape" if got.size < right.size else "are repeated"
        yield "not-broadcast", f"The numbers are right, but they {which}. {shapes}"
    for word, reduce in [("sum", np.sum), ("mean", np.mean), ("largest", np.max)]:
        for axis in [None, *range(max(got.ndim, right.ndim))]:
            over = "its elements" if axis is None else f"axis {axis}"

            def test(small: Any, large: Any, axis: Any = axis, reduce: Any = reduce) -> Any:
                return small.ravel(), np.ravel(reduce(large, axis)).reshape(small.size)

            if _holds(samples, lambda s: test(s.right, s.got)):
                yield "not-reduced", f"The right result is the {word} of yours, over {over}."
            if _holds(samples, lambda s: test(s.got, s.right)):
                yield "reduced", f"Yours is the {word} of the right result, over {over}. {shapes}"
    for word, end in [("first", 0), ("last", -1)]:
        if _holds(samples, lambda s, end=end: (s.got, s.right.flat[end])):  # type: ignore[misc]
            yield "one-element", f"You return only the {word} element of the right result."
    yield from _of_inputs(samples)
    yield "wrong-shape", f"{shapes} Print the shape after each line, and see where it goes wrong."


_FUNCTIONS: list[tuple[str, Callable[[Any], Any], str]] = [
    ("all-zeros", np.zeros_like, "You get 0 everywhere, whatever the input is."),
    ("wrong-sign", np.negative, "The size is right, but the sign is not."),
    ("transposed", np.transpose, "Your result is the transpose of the right one."),
    ("reversed", np.flip, "The numbers are right, but in the reverse order."),
    ("sign-lost", np.abs, "The size is right, but the minus signs are lost."),
    ("whole-numbers", np.trunc, "Everything after the point is cut off, as in an array of ints."),
    ("upside-down", np.reciprocal, "You get 1 divided by the right result."),
    ("squared", np.square, "You get the square of the right result."),
    ("rooted", np.sqrt, "You get the square root of the right result."),
    ("no-log", np.exp, "The right result is the log of yours."),
    ("no-log", lambda x: -np.exp(-x), "The right result is minus the log of minus yours."),
    ("logged", np.log, "You get the log of the right result."),
    ("one-minus", lambda x: 1 - x, "You get 1 minus the right result."),
]


def _of_values(samples: Sequence[Sample]) -> Iterator[Relation]:
    got, right, _ = samples[0]
    if not np.isfinite(got).all():
        causes = "dividing by 0, exp of a large number, or the log or root of one that is too small"
        yield "not-finite", f"Your result has inf or NaN in it. Those come from {causes}."
    if len(samples) < 2:
        return
    for name, function, words in _FUNCTIONS:
        if _holds(samples, lambda s, f=function: (s.got, f(s.right))):  # type: ignore[misc]
            yield name, words
    yield from _of_inputs(samples)
    largest = np.abs(right).argmax()
    factor, offset = got.flat[largest] / right.flat[largest], (got - right).flat[0]
    if all(_size(s.got - s.right) < 0.01 * _size(s.right) for s in samples):
        yield "nearly", "You are within 1%. Look for a small constant, or for an approximation."
    varies = not _holds(samples, lambda s: (s.right, right.flat[0]))
    if varies and _holds(samples, lambda s: (s.got, factor * s.right)):
        yield (
            "constant-factor",
            f"For inputs like this, you get {_fraction(factor)} times the right result.",
        )
    if varies and _holds(samples, lambda s: (s.got, s.right + offset)):
        way = "high" if offset > 0 else "low"
        yield "constant-offset", f"For inputs like this, you are too {way} by {abs(offset):.4g}."
    if varies and _holds(samples, lambda s: (s.got, got)):
        yield "input-ignored", "You get the same result whatever numbers the input has."
    if np.ptp(right) if right.size else False:
        yield from _of_elements(samples)


def _of_inputs(samples: Sequence[Sample]) -> Iterator[Relation]:
    tests: list[tuple[str, Callable[[Any, Any], Any], str]] = [
        ("input-returned", lambda right, x: x, "You get {} itself, unchanged."),
        ("factor-missing", lambda right, x: right / x, "Yours times {} is the right result."),
        ("extra-factor", lambda right, x: right * x, "Yours is the right result times {}."),
        ("divided-by", lambda right, x: right / x**2, "Yours times {}**2 is the right result."),
        ("multiplied-by", lambda right, x: right * x**2, "Yours is the right result times {}**2."),
        ("term-missing", lambda right, x: right - x, "Yours plus {} is the right result."),
        ("extra-term", lambda right, x: right + x, "Yours is the right result plus {}."),
    ]
    for name, function, words in tests:
        for key, value in samples[0].inputs.items():
            # An input that is the same in every draw cannot be told from a constant.
            varies = not _holds(samples, lambda s: (s.inputs[key], value))  # noqa: B023
            if varies and _holds(samples, lambda s: (s.got, function(s.right, s.inputs[key]))):  # noqa: B023
                yield name, words.format(key)


def _of_elements(samples: Sequence[Sample]) -> Iterator[Relation]:
    got, right, _ = samples[0]
    if _holds(samples, lambda s: (np.sort(s.got, None), np.sort(s.right, None))):
        yield "misplaced", "You have the right numbers, but in the wrong places."
    if _holds(samples, lambda s: (s.got, s.got.flat[0])):
        yield "all-alike", "All your elements are equal, and the right ones differ."
    if _holds(samples, lambda s: (s.got * _size(s.right), s.right * _size(s.got))):
        factor = _size(got) / _size(right)
        yield (
            "common-factor",
            f"All your elements are off by one factor, which here is {factor:.4g}.",
        )
    if right.ndim > 1 and right.shape[-1] > 1 and _holds(samples, _rows_scaled):
        yield "row-factor", "Each row has the right proportions, but is off by a factor of its own."
    if _holds(samples, lambda s: (s.got - s.right, (s.got - s.right).flat[0])):
        offset = (got - right).flat[0]
        yield "common-offset", f"All your elements are off by one amount, here {offset:.4g}."
    are_right = np.all([np.isclose(s.got, s.right, 1e-4) for s in samples], axis=0)
    if are_right.any() and not are_right.all():
        rest = "are 0" if _holds(samples, lambda s: (s.got[~are_right], 0)) else "are wrong"
        places = ", ".join(str(place.tolist()) for place in np.argwhere(are_right)[:6])
        places += ", ..." if are_right.sum() > 6 else ""
        words = f"You are right only at {places}. The other elements {rest}."
        if rest == "are 0" and are_right.sum() == 1 and are_right.flat[0]:
            words += " That is what a loop leaves if it ends after its first turn."
        yield "right-in-places", words


def _rows_scaled(s: Sample) -> tuple[Any, Any]:
    return s.got * s.right[..., :1], s.right * s.got[..., :1]


def _size(array: Any) -> float:
    return float(np.abs(array).max(initial=0))


def _fraction(number: float) -> str:
    simple = Fraction(number).limit_denominator(12)
    return str(simple) if np.isclose(float(simple), number, 1e-4, 0) else f"{number:.4g}"
