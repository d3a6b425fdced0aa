"""What all the plots share."""

from typing import Any

import numpy as np

from minigrad.extras import require

# Okabe and Ito's colours for colour-blind readers. Dashes and markers repeat what colour says.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
DASHES = ["-", "--", "-.", ":"]
MARKERS = "os^Dv<>pP*"


def matplotlib(part: str) -> Any:
    return require(f"matplotlib.{part}", "minigrad.plot", extra="viz")


def line_style(i: int) -> dict[str, Any]:
    return {"color": COLOURS[i % len(COLOURS)], "linestyle": DASHES[i % len(DASHES)]}


def run_style(i: int) -> dict[str, Any]:
    """No two of the first 70 runs look alike."""
    return {"color": COLOURS[i % len(COLOURS)], "marker": MARKERS[i % len(MARKERS)]}


def panels(ax: Any, count: int = 1, rows: int = 1, margin: float = 0) -> list[Any]:
    """Return the axes that were given, or else new rows of them, with some inches to spare."""
    if ax is None:
        width = 6.4 if count == 1 else 4.2 * count
        size = width + margin, 1 + 3 * rows
        _, ax = matplotlib("pyplot").subplots(rows, count, figsize=size, layout="constrained")
    return list(np.ravel(ax))


def legend(ax: Any, title: str | None = None, lines: Any = None, **place: Any) -> None:
    """Add a legend that shows labels as they are: matplotlib would hide _x and typeset $x$."""
    # matplotlib calls a line "_child0" and so on, if it was given no label.
    lines = lines or [line for line in ax.get_lines() if not line.get_label().startswith("_child")]
    box = ax.legend(
        lines, [""] * len(lines), title=title, fontsize="small", framealpha=0.9, **place
    )
    for text, line in zip(box.get_texts(), lines):
        text.set(text=line.get_label(), parse_math=False)
