"""The arrays that a walkthrough shows, each as a small tile of text."""

import math
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.engine import Array
from minigrad.viz import formatting

Json: TypeAlias = dict[str, Any]

LARGEST_TILE = 32  # rows and columns shown of a larger array


class Tiles:
    """Each array is listed once, and the steps refer to it by its position.

    `faulty` is the array with the first inf or NaN. Every array with as many rows, or columns, is
    shown at the same place as its first bad element, so that the cause can be read beside it.
    """

    def __init__(self, faulty: Array | None) -> None:
        self.listed: list[Json] = []
        self._position: dict[int, tuple[int, Any]] = {}
        matrix = _as_matrix(np.zeros(0) if faulty is None else faulty)
        self._focus = dict(zip(matrix.shape[::-1], _first_bad(matrix)[::-1]))

    def position(self, value: Any) -> int:
        if id(value) not in self._position:
            self._position[id(value)] = len(self.listed), value  # kept, so its id stays its own
            self.listed.append(self._tile(np.asarray(value)))
        return self._position[id(value)][0]

    def term(self, sign: str, caption: str, value: Any, role: str = "", marked: Any = None) -> Json:
        """Return one term of an equation. `marked` lists the flat positions to outline."""
        term = {"sign": sign, "caption": caption, "tile": self.position(value), "role": role}
        return term if marked is None else term | {"marked": np.ravel(marked)[:4096].tolist()}

    def _tile(self, array: Array) -> Json:
        matrix = _as_matrix(array)
        focus = _first_bad(matrix) or [self._focus.get(length, 0) for length in matrix.shape]
        top, left = start = [i - i % LARGEST_TILE for i in focus]
        shown = matrix[top : top + LARGEST_TILE, left : left + LARGEST_TILE].tolist()
        return {
            "shape": str(array.shape) if array.ndim else "",
            "dims": array.shape,
            "start": start,
            "focus": focus,
            "layout": _layout(array.shape),
            "cut": _part_shown(start, matrix.shape),
            "rows": [" ".join(formatting.number(x, 4) for x in row) for row in shown],
            "brief": formatting.brief(array) or formatting.value_range(array),
            "size": formatting.brief(array) or formatting.gradient_size(array),
        }


def _as_matrix(array: Array) -> Array:
    return array.reshape(math.prod(array.shape[:-1]), math.prod(array.shape[-1:]))


def _first_bad(matrix: Array) -> list[int]:
    places: list[list[int]] = np.argwhere(~np.isfinite(matrix))[:1].tolist()
    return places[0] if places else []


def _layout(shape: tuple[int, ...]) -> str:
    if len(shape) < 3 or (count := math.prod(shape[:-2])) == 1:
        return ""
    return f"{count:,} blocks of {shape[-2]} × {shape[-1]}, one under another"


def _part_shown(start: list[int], shape: tuple[int, ...]) -> str:
    cuts = [
        f"{what} {first:,} to {min(first + LARGEST_TILE, count) - 1:,} of {count:,}"
        for what, first, count in zip(("rows", "columns"), start, shape)
        if count > LARGEST_TILE
    ]
    return f"only {' and '.join(cuts)}" if cuts else ""
