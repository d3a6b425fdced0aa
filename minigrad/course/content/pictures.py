"""Pictures of the student's own graph and network. They are plain SVG, so they need no extra."""

import html
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

COLOURS = "#0072b2", "#d55e00"
BOX = np.array([112, 70])  # a node's width and height, in pixels
GAP = np.array([26, 22])  # between the nodes
CELLS = 120  # along each side of the picture of a boundary
SIDE = 480  # of that picture, in pixels


def _save(path: str | Path, size: Any, shapes: list[str]) -> None:
    Path(path).write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size[0]} {size[1]}" '
        f'width="{size[0]}" font-family="Arial, sans-serif" font-size="12" text-anchor="middle">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(shapes)}</svg>\n',
        "utf-8",
    )


def _brief(value: Any) -> str:
    array = np.asarray(value, float)
    return f"size {np.sqrt(np.mean(array**2)):.2g}" if array.ndim else f"{array:.4g}"


def _layout(nodes: Collection[Any]) -> dict[Any, Any]:
    """Return the top left corner of each node's box. A node stands left of all that use it."""
    users = Counter(parent for node in nodes for parent in node.parents)
    ready = [node for node in nodes if not users[node]]
    steps_back = Counter[Any]()  # the longest path from each node to the root
    for node in ready:  # the list grows, so that each node comes after all that use it
        for parent in node.parents:
            steps_back[parent] = max(steps_back[parent], steps_back[node] + 1)
            users[parent] -= 1
            if not users[parent]:
                ready.append(parent)
    last = max(steps_back.values(), default=0)
    rows = Counter[int]()
    corners = {}
    for node in sorted(ready, key=lambda node: node.op is None):
        column = last - steps_back[node]
        corners[node] = GAP + (BOX + GAP) * (column, rows[column])
        rows[column] += 1
    return corners


def draw_graph(gradients: Mapping[Any, Any], path: str | Path) -> None:
    """Draw the graph, given what the student's `backpropagate` returned for it."""
    corners = _layout(gradients)
    shapes = []
    for node, (x, y) in corners.items():
        for parent in node.parents:
            x1, y1 = corners[parent] + BOX * (1, 0.5)
            y2 = y + BOX[1] / 2
            shapes.append(
                f'<path d="M{x1},{y1} C{x},{y1} {x1},{y2} {x - 7},{y2}" '
                'fill="none" stroke="#566070"/>'
                f'<path d="M{x},{y2} l-8,-4 v8 z" fill="#566070"/>'
            )
        look = 'rx="12" fill="#fdf6cd"' if node.op else 'fill="#f4f6f9"'
        shapes.append(
            f'<rect x="{x}" y="{y}" width="{BOX[0]}" height="{BOX[1]}" {look} stroke="#1c2430"/>'
        )
        title = node.op.name if node.op else "leaf"
        shape = np.shape(node.value) or ""
        lines = title, shape, f"value {_brief(node.value)}", f"grad {_brief(gradients[node])}"
        for i, line in enumerate(lines):
            place = f'x="{x + BOX[0] / 2}" y="{y + 17 + 15 * i}" font-weight="{400 if i else 700}"'
            shapes.append(f"<text {place}>{html.escape(str(line))}</text>")
    _save(path, np.max(list(corners.values()), axis=0) + BOX + GAP, shapes)


def draw_boundary(predict: Callable[[Any], Any], x: Any, labels: Any, path: str | Path) -> None:
    """Shade the plane by the class, 0 or 1, that `predict` gives, under the points `x`."""
    reach = 1.1 * np.abs(x).max()
    centres = (np.arange(CELLS) + 0.5) / CELLS * 2 * reach - reach
    grid = np.stack(np.meshgrid(centres, -centres), axis=-1).reshape(-1, 2)
    cell = SIDE // CELLS
    shapes = []
    for i, row in enumerate(np.reshape(predict(grid), (CELLS, CELLS)).astype(int)):
        starts = [0, *np.flatnonzero(np.diff(row)) + 1]
        shapes += [
            f'<rect x="{a * cell}" y="{i * cell}" width="{(b - a) * cell}" height="{cell}" '
            f'fill="{COLOURS[row[a]]}" opacity="0.2"/>'
            for a, b in zip(starts, [*starts[1:], CELLS])
        ]
    for (across, down), label in zip((x * (1, -1) / reach + 1) * SIDE / 2, labels):
        shapes.append(  # a dot or a square, for readers who cannot tell the colours apart
            f'<rect x="{across - 3:.0f}" y="{down - 3:.0f}" width="6" height="6" '
            f'rx="{0 if label else 3}" fill="{COLOURS[label]}"/>'
        )
    _save(path, (SIDE, SIDE), shapes)


def draw_attention(shares: Any, tokens: Any, path: str | Path) -> None:
    """Draw a square table of attention.

    It has a row for each position, and a column for each that it looks at. `tokens` labels both.
    """
    cell = 40
    margin = 70
    count = len(tokens)
    middle = margin + count * cell / 2
    shapes = [
        f'<text x="{middle}" y="22" font-size="14">looks at this token</text>',
        f'<text transform="translate(22 {middle}) rotate(-90)" font-size="14">this token</text>',
    ]
    for i, token in enumerate(tokens):
        along = margin + (i + 0.5) * cell
        label = html.escape(str(token))
        for x, y in [(along, margin - 12), (margin - 18, along + 5)]:
            shapes.append(f'<text x="{x}" y="{y}" font-size="16" font-weight="700">{label}</text>')
    for (row, column), share in np.ndenumerate(np.asarray(shares, float)):
        x = margin + column * cell
        y = margin + row * cell
        shapes.append(
            f'<rect x="{x}" y="{y}" width="{cell}" height="{cell}" fill="{COLOURS[0]}" '
            f'fill-opacity="{share:.3f}" stroke="#d5dae1"/>'
        )
        if share >= 0.05:
            place = f'x="{x + cell / 2}" y="{y + cell / 2 + 4}"'
            ink = "#fff" if share > 0.7 else "#000"
            shapes.append(f'<text {place} fill="{ink}">{share:.0%}</text>')
    side = margin + count * cell + 10
    _save(path, (side, side), shapes)
