"""Choosing the rows and columns to show of an array that is too large to show whole."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from minigrad.checks.floats import all_finite
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array
from minigrad.ops import shapes
from minigrad.viz.snapshot import Snapshot

ROWS = 0
COLUMNS = 1
MOST_PICKS = 32  # that are noted for one op


class Focus:
    """The places that matter: where the first inf or NaN arose, and those that an op picks out.

    All axes of one length show the same places. So a value, its gradient and the other terms of
    an equation line up, and can be checked against each other.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        faulty = snapshot.fault.array if snapshot.fault else np.zeros(())
        self._faulty_shape = faulty.shape
        # The argmax of bools is the first True. A -inf comes last, since it may be only a mask.
        found = np.isnan(faulty), np.isposinf(faulty), np.isneginf(faulty)
        self._faulty_at = int(next((bad for bad in found if bad.any()), found[0]).argmax())

        # For rows or columns of each length, a list from each op of the places that it picks.
        self._picks: dict[tuple[int, int], list[list[int]]] = defaultdict(list)
        for item in snapshot.results:
            table, *others = item.node.inputs
            if item.op is core_ops.cross_entropy:
                self._note_picks(COLUMNS, table.shape[1], others[0])
            elif item.op is shapes.index and table.ndim == 2:  # as in an embedding, or in NLL
                for axis, indices in zip((ROWS, COLUMNS), item.node.options["key"]):
                    if not (isinstance(indices, np.ndarray) and indices.dtype.kind in "iu"):
                        break
                    self._note_picks(axis, table.shape[axis], indices)

    def _note_picks(self, axis: int, length: int, indices: Array) -> None:
        """Keep those of the samples that are shown: the first, or those around the fault."""
        flat = indices.ravel()
        if flat.size:
            samples = _filled([self._place_along(ROWS, flat.size)], flat.size, flat.size)
            self._picks[axis, length].append(_first(flat[samples] % length, MOST_PICKS))

    def _place_along(self, axis: int, length: int) -> int:
        """Return the fault's row or column if its matrix has this length, and otherwise 0."""
        shape = _matrix_shape(self._faulty_shape)
        place = divmod(self._faulty_at, shape[COLUMNS])
        return next((place[i] for i in (axis, 1 - axis) if shape[i] == length), 0)

    def index_in(self, array: Array) -> tuple[int, ...]:
        """Return the index in an array that goes with the fault: of the same sample, and so on."""
        faulty = np.unravel_index(self._faulty_at, self._faulty_shape)
        unmatched = list(zip(self._faulty_shape, map(int, faulty)))
        index = []
        for length in array.shape:
            match = next((pair for pair in unmatched if pair[0] == length), None)
            if match:
                unmatched.remove(match)
            index.append(match[1] if match else 0)
        return tuple(index)

    def _centre(self, array: Array) -> tuple[int, int]:
        """Return the row and column of an array's own first NaN, or else those of the fault."""
        height, width = _matrix_shape(array.shape)
        if not all_finite(array):
            for is_bad in (np.isnan(array), np.isposinf(array)):
                if is_bad.any():
                    return divmod(int(is_bad.argmax()), width)
        row = self._place_along(ROWS, height)
        if not row and array.ndim > 1:  # Its samples have more rows than the fault's, or fewer.
            row = int(np.ravel_multi_index(self.index_in(array)[:-1], array.shape[:-1]))
        return row, self._place_along(COLUMNS, width)

    def places(self, array: Array, most: int, at: int | None = None) -> list[list[int]]:
        """List up to `most` rows and then as many columns, with the most important first.

        The element at the flat position `at` comes before all others.
        """
        shape = _matrix_shape(array.shape)
        if not array.size:
            return [list(range(min(length, most))) for length in shape]
        centre = self._centre(array) if at is None else divmod(at, shape[COLUMNS])
        found = []
        for axis, length in enumerate(shape):
            picks = self._picked(axis, length)
            if not picks or centre[axis] or at is not None or not all_finite(array):
                picks.insert(0, centre[axis])
            found.append(_filled(picks, length, most))
        return found

    def _picked(self, axis: int, length: int) -> list[int]:
        """Ops take turns, so that each has some shown. Rows match columns too, as in `w.T`."""
        found: list[int] = []
        for side in (axis, 1 - axis):
            turns = itertools.zip_longest(*self._picks.get((side, length), []))
            found += _first((i for turn in turns for i in turn if i is not None), MOST_PICKS)
        return found


def as_matrix(array: Array) -> Array:
    """Lay an array out as the page does, with all but its last axis running down the rows."""
    return array.reshape(_matrix_shape(array.shape))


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
