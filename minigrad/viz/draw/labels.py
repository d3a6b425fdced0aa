"""What is written in a drawing's boxes and legend, as Graphviz's HTML-like labels."""

import html
import math
import textwrap

import numpy as np

from minigrad.core.engine import Array
from minigrad.viz import formatting
from minigrad.viz.draw.folding import Box
from minigrad.viz.snapshot import Item, Snapshot

INK, GREY, ALARM = "#1c2430", "#434d5c", "#b0005a"

# Blue through pale to orange: light enough for dark text, and safe for colour-blind readers.
COLOUR_BY_EXPONENT = {
    -10: (130, 175, 228), -8: (160, 200, 238), -6: (191, 221, 243), -4: (221, 238, 242),
    -2: (253, 246, 205), 0: (254, 220, 146), 2: (252, 171, 104), 4: (240, 122, 90),
}  # fmt: skip
NO_GRADIENT, ZERO_GRADIENT, BAD_GRADIENT = "#ffffff", "#d5d7dc", "#f6b8d8"

BORDERS = {
    "input": {"style": "filled,dashed", "color": GREY, "penwidth": "1"},
    "parameter": {"style": "filled", "color": INK, "penwidth": "2.2"},
    "result": {"style": "filled,rounded", "color": GREY, "penwidth": "1"},
}
ROW_MARK = {"shape": "circle", "width": "0.3", "margin": "0", "fontsize": "11", "color": GREY}


def escape(text: str) -> str:
    """Make any text show as itself. Graphviz also gives a meaning to backslashes and brackets."""
    escaped = html.escape(formatting.printable(text, 200)).replace("\\", "\\\\")
    return escaped.replace("[", "&#91;").replace("]", "&#93;") or " "


def font(text: str, colour: str = INK, points: int = 11, bold: bool = False) -> str:
    shown = f"<b>{escape(text)}</b>" if bold else escape(text)
    return f'<font color="{colour}" point-size="{points}">{shown}</font>'


def table(rows: list[str], spacing: int = 0) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="{spacing}" cellpadding="1">{body}</table>'


def gradient_colour(gradient: Array | None) -> str:
    if gradient is None:
        return NO_GRADIENT
    size = formatting.size(gradient)
    if size == 0 or not math.isfinite(size):
        return ZERO_GRADIENT if size == 0 else BAD_GRADIENT
    channels = np.transpose(list(COLOUR_BY_EXPONENT.values()))
    mixed = (np.interp(math.log10(size), list(COLOUR_BY_EXPONENT), c) for c in channels)
    return "#" + "".join(f"{round(channel):02x}" for channel in mixed)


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
        rows += _entry("grad", [formatting.gradient_size(item.gradient)])
    return rows


def box_label(box: Box, alarm: str) -> str:
    """Describe a box: a single value in full, and a group by its last value."""
    item, ops = box.items[-1], sum(item.role == "result" for item in box.items)
    if box.is_gap:
        rows = [_centered(f"… {len(box.items):,} values left out …", GREY, 12, bold=True)]
    else:
        title, details = formatting.heading(item), [str(item.value.shape)] * (item.value.ndim > 0)
        lines = [title]
        if box.folded:
            weights = sum(i.value.size for i in box.items if i.role == "parameter")
            lines = [formatting.printable(box.folded.title)]
            details += [f"{ops:,} ops"] * (ops > 1) + [f"{weights:,} weights"] * (weights > 0)
        elif item.role == "result" and item.node.box:
            lines = [title if item.name else item.node.box.label]
        elif item.role == "result" and item.name:
            details.insert(0, formatting.operation(item))
        elif item.role == "result":
            lines = textwrap.wrap(title, 20)
        rows = [_centered(line, INK, 13, bold=True) for line in lines]
        rows += [_centered(" · ".join(details), GREY)] if details else []
        rows += _numbers(item)
    return f"<{table(rows + [_centered(alarm, ALARM, 12, bold=True)] * bool(alarm))}>"


def _swatch(colour: str, text: str) -> str:
    return f'<td bgcolor="{colour}" width="32">{font(text, INK, 10)}</td>'


def legend(snapshot: Snapshot, notes: list[str], is_long: bool) -> str:
    """Explain the borders and colours. A long graph also gets its gradients as one strip."""
    cells = [
        f'<td border="1" style="dashed" color="{GREY}">{font(" input ", points=10)}</td>',
        f'<td border="2" color="{INK}">{font(" parameter ", points=10)}</td>',
        f'<td border="1" style="rounded" color="{GREY}">{font("  result  ", points=10)}</td>',
    ]
    gradients = [item.gradient for item in snapshot.results if item.gradient is not None]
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
        picks = np.linspace(0, len(gradients) - 1, min(len(gradients), 48)).round().astype(int)
        strip = "".join(
            f'<td bgcolor="{gradient_colour(gradients[i])}" width="{440 // len(picks)}"></td>'
            for i in picks
        )
        first, last = (f"<td>{font(text, GREY, 10)}</td>" for text in ("first op ", " last op"))
        parts.append(table([first + strip + last]))
    parts += [font(note, GREY) for note in notes]
    return f"<{table([f'<td>{part}</td>' for part in parts], spacing=2)}>"
