"""Choosing the rows and columns to show of an array that is too large to show whole."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from minigrad.checks.floats import all_finite
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array
from minigrad.ops import shapes
from minigrad.viz.snapshot import Item, Snapshot

ROWS = 0
COLUMNS = 1
MOST_PICKS = 32  # No tile shows more rows or columns.
MOST_SAMPLES = 1000  # whose picks are looked at


class Focus:
    """The places that matter: where the first inf or NaN arose, and those that an op picks out.

    All axes of one length show the same places. So a value, its gradient and the other terms of
    an equation line up, and can be checked against each other.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        faulty = snapshot.fault.array if snapshot.fault else np.zeros(())
        at = _first_spoilt(faulty)
        if at is None:  # The fault is a -inf, or there is none.
            at = int(faulty.argmin())
        # The fault's place, as pairs of a length and an index: in its array, and in its matrix.
        self._faulty_axes = list(zip(faulty.shape, map(int, np.unravel_index(at, faulty.shape))))
        shape = _matrix_shape(faulty.shape)
        self._faulty_sides = list(zip(shape, divmod(at, shape[COLUMNS])))

        by_op = defaultdict(list)
        for item in snapshot.results:
            for axis, indices in _picks_of(item):
                length = item.node.inputs[0].shape[axis]
                by_op[axis, length].append(self._of_shown_samples(indices.ravel() % length))
        # The places to show, for rows or columns of each length. Ops take turns, so each has some.
        self._picks: dict[tuple[int, int], list[int]] = {}
        for key, lists in by_op.items():
            in_turns = itertools.chain.from_iterable(itertools.zip_longest(*lists))
            self._picks[key] = _first((i for i in in_turns if i is not None), MOST_PICKS)

    def _of_shown_samples(self, picks: Array) -> list[int]:
        """Keep the picks of the first samples, or of those around the fault."""
        if not picks.size:
            return []
        samples = _filled([self._place_along(ROWS, picks.size)], picks.size, MOST_SAMPLES)
        return _first(picks[samples], MOST_PICKS)

    def _place_along(self, axis: int, length: int) -> int:
        """Return the fault's row or column if its matrix has this length, and otherwise 0."""
        sides = self._faulty_sides[axis], self._faulty_sides[1 - axis]
        return next((place for its_length, place in sides if its_length == length), 0)

    def index_in(self, array: Array) -> tuple[int, ...]:
        """Return the index in an array that goes with the fault: of the same sample, and so on."""
        unmatched = self._faulty_axes.copy()
        index = []
        for length in array.shape:
            match = next((pair for pair in unmatched if pair[0] == length), None)
            if match:
                unmatched.remove(match)
            index.append(match[1] if match else 0)
        return tuple(index)

    def _centre(self, array: Array) -> tuple[int, int]:
        """Return the row and column of an array that go with the fault."""
        height, width = _matrix_shape(array.shape)
        row = self._place_along(ROWS, height)
        if not row and array.ndim > 1:  # Its samples have more rows than the fault's, or fewer.
            row = int(np.ravel_multi_index(self.index_in(array)[:-1], array.shape[:-1]))
        return row, self._place_along(COLUMNS, width)

    def places(self, array: Array, most: int, at: int | None = None) -> list[list[int]]:
        """List up to `most` rows and then as many columns, with the most important first.

        The element at the flat position `at` comes before all others. By default that is any NaN.
        """
        shape = _matrix_shape(array.shape)
        if not array.size:
            return [list(range(min(length, most))) for length in shape]
        if at is None:
            at = _first_spoilt(array)
        centre = self._centre(array) if at is None else divmod(at, shape[COLUMNS])
        found = []
        for axis, length in enumerate(shape):
            # Rows match columns too, as those of a weight do in its transpose.
            picks = self._picks.get((axis, length), []) + self._picks.get((1 - axis, length), [])
            if not picks or centre[axis] or at is not None:
                picks.insert(0, centre[axis])
            found.append(_filled(picks, length, most))
        return found


def _picks_of(item: Item) -> Iterator[tuple[int, Array]]:
    """Yield the rows or columns that an op picks out of its first operand, if it picks any."""
    if item.op is core_ops.cross_entropy:
        yield COLUMNS, item.node.inputs[1]
    elif item.op is shapes.index and item.node.inputs[0].ndim == 2:  # as in an embedding, or NLL
        for axis, indices in zip((ROWS, COLUMNS), item.node.options["key"]):
            if not (isinstance(indices, np.ndarray) and indices.dtype.kind in "iu"):
                return
            yield axis, indices


def as_matrix(array: Array) -> Array:
    """Lay an array out as the page does, with all but its last axis running down the rows."""
    return array.reshape(_matrix_shape(array.shape))


def _first_spoilt(array: Array) -> int | None:
    """Return the flat position of the first NaN, or else +inf. A -inf may be only a mask."""
    if not all_finite(array):
        for is_bad in (np.isnan(array), np.isposinf(array)):
            if is_bad.any():
                return int(is_bad.argmax())
    return None


def _matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def _first(places: Iterable[int], count: int) -> list[int]:
    """Return the first so many different places."""
    found: dict[int, None] = {}
    for place in places:
        if len(found) == count:
            break
        found[int(place)] = None
    return list(found)


def _filled(wanted: list[int], length: int, count: int) -> list[int]:
    """List `count` places on an axis: those wanted, and then the neighbours of the first."""
    around = (wanted[0] + sign * gap for gap in range(length) for sign in (1, -1))
    return _first(itertools.chain(wanted, (i for i in around if 0 <= i < length)), count)
