"""What is written in a drawing's boxes and legend, as Graphviz's HTML-like labels."""

import html
import textwrap

import numpy as np

from minigrad.checks.place import Call
from minigrad.core.engine import Array
from minigrad.viz import formatting
from minigrad.viz.draw.folding import Box
from minigrad.viz.formatting import COLOUR_BY_EXPONENT, ZERO_GRADIENT, gradient_colour
from minigrad.viz.snapshot import Item, Snapshot

INK = "#1c2430"
GREY = "#434d5c"
ALARM = "#b0005a"

BORDERS = {
    "input": {"style": "filled,dashed", "color": GREY, "penwidth": "1"},
    "parameter": {"style": "filled", "color": INK, "penwidth": "2.2"},
    "result": {"style": "filled,rounded", "color": GREY, "penwidth": "1"},
}
MOST_NAMES = 5  # lines for the named values in a folded box
MOST_SIZES = 60  # of the gradients of like blocks
ROW_MARK = {"shape": "circle", "width": "0.3", "margin": "0", "fontsize": "11", "color": GREY}


def escape(text: str) -> str:
    """Make any text show as itself. Graphviz also gives a meaning to backslashes and brackets."""
    escaped = html.escape(formatting.printable(text, 200, is_name=False)).replace("\\", "\\\\")
    return escaped.replace("[", "&#91;").replace("]", "&#93;") or " "


def font(text: str, colour: str = INK, points: int = 11, bold: bool = False) -> str:
    shown = f"<b>{escape(text)}</b>" if bold else escape(text)
    return f'<font color="{colour}" point-size="{points}">{shown}</font>'


def table(rows: list[str], spacing: int = 0) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="{spacing}" cellpadding="1">{body}</table>'


def _centered(text: str, colour: str = INK, points: int = 11, bold: bool = False) -> str:
    return f'<td colspan="2">{font(text, colour, points, bold)}</td>'


def _entry(key: str, lines: list[str]) -> list[str]:
    keys = [key] + [" "] * (len(lines) - 1)
    return [
        f'<td align="left">{font(k + " ", GREY, 10)}</td><td align="right">{font(line)}</td>'
        for k, line in zip(keys, lines)
    ]


def _numbers(item: Item) -> list[str]:
    tiny = formatting.is_tiny(item.value)
    if item.overwritten or item.is_lost:
        rows = [_centered("overwritten later", ALARM)]
    else:
        shown = formatting.rows(item.value) if tiny else [formatting.value_range(item.value)]
        rows = _entry("value", shown)
    if item.gradient is not None and tiny:
        rows += _entry("grad", formatting.rows(item.gradient))
    elif item.gradient is not None:
        rows += _entry("grad", [f"size {formatting.size_text(item.gradient)}"])
    return rows


def _folded_title(calls: list[Call]) -> list[str]:
    first = calls[0]
    last = calls[-1]
    if first is last:
        return [formatting.printable(first.title)]
    kind = "time step" if first.kind == "time step" else type(first.module).__name__
    lines = [f"{kind} × {len(calls):,}"]
    span = first.path if first.path == last.path else f"{first.path} to {last.path}"
    if span:
        lines.append(formatting.printable(span))
    return lines


def _some(gradients: list[Array], most: int) -> list[Array]:
    """Pick up to so many, evenly spaced from the first to the last."""
    picks = np.linspace(0, len(gradients) - 1, min(len(gradients), most))
    return [gradients[round(i)] for i in picks]


def _each_gradient(box: Box) -> list[str]:
    """For like blocks in a row, give the size of the gradient at each one's output."""
    outputs = {call: item for item in box.items if item.role == "result" for call in item.calls}
    gradients = [outputs[call].gradient for call in box.folded]
    found = [g for g in gradients if g is not None]
    if len(found) < 2:
        return []
    cells = [_swatch(gradient_colour(g), formatting.size_text(g)) for g in _some(found, MOST_SIZES)]
    strip = table(["".join(cells[i : i + 6]) for i in range(0, len(cells), 6)], spacing=1)
    which = "each" if len(found) <= MOST_SIZES else f"{MOST_SIZES}, evenly spaced"
    return [_centered(f"grad size of {which}", GREY, 10), f'<td colspan="2">{strip}</td>']


def _title(box: Box) -> list[str]:
    """Return the bold lines at the top of a box."""
    item = box.items[-1]
    if box.folded:
        names = [f"→ {formatting.heading(x)}" for x in box.items if x.name and x.sources]
        if len(names) > MOST_NAMES:
            names = ["→ …", *names[1 - MOST_NAMES :]]
        return _folded_title(box.folded) + names
    if item.name:
        return [formatting.heading(item)]
    if item.function:
        return [item.function.label]
    if item.role == "result":
        return textwrap.wrap(formatting.heading(item), 20)
    return [formatting.heading(item)]


def _details(box: Box) -> list[str]:
    """Return the facts for the line under a box's title."""
    item = box.items[-1]
    details = []
    if item.name and item.role == "result" and not (box.folded or item.function):
        details.append(formatting.operation(item))  # The name has taken its place as the title.
    if item.value.ndim:
        details.append(str(item.value.shape))
    if box.folded:
        ops = sum(x.role == "result" for x in box.items)
        if ops > 1:
            details.append(f"{ops:,} ops")
        weights = sum(x.value.size for x in box.items if x.is_weight)
        if weights:
            details.append(f"{weights:,} weights")
    return details


def box_label(box: Box, alarm: str) -> str:
    """Describe a box: a single value in full, and a group by its last value."""
    if box.is_gap:
        rows = [_centered(f"… {len(box.items):,} values left out …", GREY, 12, bold=True)]
    else:
        rows = [_centered(line, INK, 13, bold=True) for line in _title(box)]
        if details := _details(box):
            rows.append(_centered(" · ".join(details), GREY))
        rows += _numbers(box.items[-1]) + _each_gradient(box)
    if alarm:
        rows.append(_centered(alarm, ALARM, 12, bold=True))
    return f"<{table(rows)}>"


def _swatch(colour: str, text: str) -> str:
    return f'<td bgcolor="{colour}" width="32">{font(text, INK, 10)}</td>'


def _strip(gradients: list[Array]) -> str:
    """Show the gradients' sizes as one band of colour, from the first op to the last."""
    colours = list(map(gradient_colour, _some(gradients, 48)))
    band = "".join(f'<td bgcolor="{x}" width="{440 // len(colours)}"></td>' for x in colours)
    first = font("first op ", GREY, 10)
    last = font(" last op", GREY, 10)
    return table([f"<td>{first}</td>{band}<td>{last}</td>"])


def legend(snapshot: Snapshot, items: list[Item], notes: list[str], is_long: bool) -> str:
    """Explain the borders and colours. A long graph also gets its gradients as one strip."""
    cells = [
        f'<td border="1" style="dashed" color="{GREY}">{font(" input ", points=10)}</td>',
        f'<td border="2" color="{INK}">{font(" parameter ", points=10)}</td>',
        f'<td border="1" style="rounded" color="{GREY}">{font("  result  ", points=10)}</td>',
    ]
    gradients = [x.gradient for x in items if x.role == "result" and x.gradient is not None]
    if gradients:
        cells.append(f"<td>{font('   gradient size (RMS)', GREY, 10)}</td>")
        cells.append(_swatch(ZERO_GRADIENT, "0"))
        for exponent in COLOUR_BY_EXPONENT:
            colour = gradient_colour(np.array(10.0**exponent))
            cells.append(_swatch(colour, f"1e{exponent}" if exponent else "1"))
    elif not snapshot.is_stale:
        notes = [*notes, "Call backward() first to see the gradients too."]
    parts = [table(["".join(cells)], spacing=2)]
    if gradients and is_long:
        parts.append(_strip(gradients))
    parts += [font(note, GREY) for note in notes]
    return f"<{table([f'<td>{part}</td>' for part in parts], spacing=2)}>"
