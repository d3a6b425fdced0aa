"""The arrays that a walkthrough shows, each as a small tile of text."""

import math
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks.by_id import ById
from minigrad.core.engine import Array
from minigrad.viz import formatting

Json: TypeAlias = dict[str, Any]

SIDES = (32, 24, 16, 12, 8)  # The rows and columns to show of a larger array, if there is room.
MOST_NUMBERS = 700_000  # on a page, which makes about 7 MB


class Tiles:
    """Each array is listed once, and the steps refer to it by its position.

    `faulty` is the array with the first inf or NaN. Every array with as many rows, or columns, is
    shown at the same place as its first bad element, so that the cause can be read beside it.
    """

    def __init__(self, faulty: Array | None) -> None:
        self._tiles: list[tuple[Json, Array]] = []  # each with the numbers around its focus
        self._positions = ById[int]()
        matrix = _as_matrix(np.zeros(0) if faulty is None else faulty)
        self._bad = list(zip(matrix.shape, _first_bad(matrix)))  # a length and a place, by axis

    def position(self, value: Any, focus: int | None = None) -> int:
        """Return the number of an array's tile, which shows the flat position `focus` if given."""
        array = np.asarray(value)
        if focus is None and id(array) in self._positions:
            return self._positions[id(array)]
        self._tiles.append(self._tile(array, focus))
        position = len(self._tiles) - 1
        return self._positions.put(array, position) if focus is None else position

    def term(self, sign: str, caption: str, value: Any, role: str = "", marked: Any = None) -> Json:
        """Return one term of an equation. `marked` lists the flat positions to outline."""
        listed = [] if marked is None else np.ravel(marked)[:4096].tolist()
        tile = self.position(value, listed[0] if len(listed) == 1 else None)
        term = {"sign": sign, "caption": caption, "tile": tile, "role": role}
        return term | {"marked": listed} if listed else term

    def count_bad(self, term: Json) -> int:
        """Count the infs and NaNs that a term shows."""
        return int(np.count_nonzero(~np.isfinite(self._tiles[term["tile"]][1])))

    def _tile(self, array: Array, at: int | None) -> tuple[Json, Array]:
        matrix = _as_matrix(array)
        summary = formatting.value_range(array)
        if at is not None:
            focus = list(divmod(at, matrix.shape[1]))
        elif "inf" in summary or "NaN" in summary:
            focus = _first_bad(matrix)
        else:  # Match rows with rows and columns with columns, or else the one with the other.
            orders = self._bad, self._bad[::-1]
            pairs = zip(matrix.shape, orders)
            focus = [next((i for n, i in bad if n == length), 0) for length, bad in pairs]
        tile = {
            "shape": str(array.shape) if array.ndim else "",
            "dims": array.shape,
            "focus": focus,
            "layout": _layout(array.shape),
            "brief": formatting.brief(array) or summary,
            "size": formatting.brief(array) or f"size {formatting.size_text(array)}",
        }
        top, left = (i - i % SIDES[0] for i in focus)
        return tile, matrix[top : top + SIDES[0], left : left + SIDES[0]].copy()

    def listed(self) -> list[Json]:
        """Write out the tiles, each as large as the page has room for."""
        shapes = np.array([numbers.shape for _, numbers in self._tiles])
        fitting = (n for n in SIDES if np.minimum(shapes, n).prod(1).sum() <= MOST_NUMBERS)
        side = next(fitting, SIDES[-1])
        return [_written(tile, numbers, side) for tile, numbers in self._tiles]


def _written(tile: Json, numbers: Array, side: int) -> Json:
    within = [i % SIDES[0] for i in tile["focus"]]
    top, left = corner = [i - i % side for i in within]
    start = [i - j + k for i, j, k in zip(tile["focus"], within, corner)]
    shown = numbers[top : top + side, left : left + side]
    dims = tile["dims"]
    whole = math.prod(dims[:-1]), math.prod(dims[-1:])
    cuts = [
        f"{what} {first:,} to {first + count - 1:,} of {length:,}"
        for what, first, count, length in zip(("rows", "columns"), start, shown.shape, whole)
        if count < length
    ]
    return tile | {
        "start": start,
        "cut": f"only {' and '.join(cuts)}" if cuts else "",
        "rows": [" ".join(formatting.number(x, 4) for x in row) for row in shown.tolist()],
    }


def _as_matrix(array: Array) -> Array:
    return array.reshape(math.prod(array.shape[:-1]), math.prod(array.shape[-1:]))


def _first_bad(matrix: Array) -> list[int]:
    places: list[list[int]] = np.argwhere(~np.isfinite(matrix))[:1].tolist()
    return places[0] if places else []


def _layout(shape: tuple[int, ...]) -> str:
    if len(shape) < 3 or (count := math.prod(shape[:-2])) == 1:
        return ""
    return f"{count:,} tables of {shape[-2]} × {shape[-1]}, one under another"
