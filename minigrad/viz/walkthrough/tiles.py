"""The arrays that a walkthrough shows, each as a small tile of text."""

import math
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks.by_id import ById
from minigrad.checks.floats import all_finite
from minigrad.core.engine import Array
from minigrad.viz import formatting
from minigrad.viz.walkthrough.focus import Focus, as_matrix

Json: TypeAlias = dict[str, Any]

SIDES = (32, 24, 16, 12, 8)  # The rows and columns to show of a larger array, if there is room.
MOST_NUMBERS = 700_000  # on a page, which makes about 7 MB
MOST_RUNS = 3  # of rows or columns that a caption lists


class Tiles:
    """Each array is listed once, and the steps refer to it by its position.

    A tile holds its rows and columns in order of importance, until it is known how many will fit.
    """

    def __init__(self, focus: Focus) -> None:
        self.focus = focus
        self._tiles: list[tuple[Json, Array]] = []
        self._positions = ById[int]()

    def position(self, value: Any, at: int | None = None) -> int:
        """Return the number of an array's tile, which shows the flat position `at` if given."""
        array = np.asarray(value)
        if at is None and id(array) in self._positions:
            return self._positions[id(array)]
        self._tiles.append(self._tile(array, at))
        position = len(self._tiles) - 1
        return self._positions.put(array, position) if at is None else position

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
        rows, columns = self.focus.places(array, SIDES[0], at)
        summary = formatting.value_range(array)
        tile = {
            "shape": str(array.shape) if array.ndim else "",
            "dims": array.shape,
            "places": (rows, columns),
            "scale": formatting.number(_largest_finite(array), 4),
            "layout": _layout(array.shape),
            "brief": formatting.brief(array) or summary,
            "size": formatting.brief(array) or f"size {formatting.size_text(array)}",
        }
        return tile, as_matrix(array)[np.ix_(rows, columns)]

    def listed(self) -> list[Json]:
        """Write out the tiles, each as large as the page has room for."""
        shapes = np.array([numbers.shape for _, numbers in self._tiles])
        fitting = (n for n in SIDES if np.minimum(shapes, n).prod(1).sum() <= MOST_NUMBERS)
        side = next(fitting, SIDES[-1])
        return [_written(tile, numbers, side) for tile, numbers in self._tiles]


def _written(tile: Json, numbers: Array, side: int) -> Json:
    """Keep the rows and columns that matter most, and put them back in the array's own order."""
    rows, columns = (places[:side] for places in tile["places"])
    shown = numbers[np.ix_(np.argsort(rows), np.argsort(columns))]
    dims = tile["dims"]
    cuts = []
    if len(rows) < math.prod(dims[:-1]):
        cuts.append(_which("rows", sorted(rows), math.prod(dims[:-1])))
    if len(columns) < math.prod(dims[-1:]):
        cuts.append(_which("columns", sorted(columns), dims[-1]))
    return tile | {
        "places": [sorted(rows), sorted(columns)],
        "focus": rows[:1] + columns[:1],
        "cut": f"only {' and '.join(cuts)}" if cuts else "",
        "rows": [" ".join(formatting.number(x, 4) for x in row) for row in shown.tolist()],
    }


def _which(what: str, places: list[int], length: int) -> str:
    """Say which rows or columns are shown, as in "rows 0 to 29, 57 of 80"."""
    starts = [i for i in places if i - 1 not in places]
    ends = [i for i in places if i + 1 not in places]
    if len(starts) > MOST_RUNS:
        return f"{len(places)} chosen {what} of {length:,}"
    runs = [f"{start}" if start == end else f"{start} to {end}" for start, end in zip(starts, ends)]
    return f"{what} {', '.join(runs)} of {length:,}"


def _largest_finite(array: Array) -> float:
    """Return the magnitude that gets the deepest colour."""
    is_finite = True if all_finite(array) else np.isfinite(array)
    least = float(array.min(initial=0, where=is_finite))
    greatest = float(array.max(initial=0, where=is_finite))
    return max(-least, greatest)


def _layout(shape: tuple[int, ...]) -> str:
    count = math.prod(shape[:-2])
    if count == 1:
        return ""
    return f"{count:,} tables of {shape[-2]} × {shape[-1]}, one under another"
