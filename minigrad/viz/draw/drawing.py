"""`draw`: the graph as a picture."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import graphviz

from minigrad.checks.place import Call
from minigrad.tensors import Tensor
from minigrad.viz.draw import labels
from minigrad.viz.draw.folding import WIDEST, Box, Layout, fold, inside_of
from minigrad.viz.draw.rendering import Drawing
from minigrad.viz.formatting import gradient_colour, printable
from minigrad.viz.snapshot import Snapshot

FONT = "Arial"
SLIDE = 1500 / 72 - 0.05  # inches each way, less a little for rounding


def draw(
    loss: Tensor | Sequence[Tensor] | Mapping[str, Tensor],
    depth: int | None = None,
    *,
    inside: str | None = None,
) -> Drawing:
    """Draw how a tensor was computed, with the gradients too once `backward()` has run.

    Give a list, tuple or dict of tensors to draw several outputs together.

    `depth=0` shows each model as one box, `depth=1` each of its layers, and so on. With no depth,
    a large model is folded to fit a slide. `inside="blocks.0"` draws only that Module.

    Returns a `graphviz.Digraph` that shows in Jupyter, and whose `save` writes .svg, .png, .pdf
    and .dot or .gv files.

    >>> w = minigrad.tensor(2.0, requires_grad=True, name="w")
    >>> "tanh" in minigrad.draw(w.tanh()).source
    True
    """
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"depth must be None or a whole number from 0, not {depth!r}.")
    snapshot = Snapshot(loss, "draw()", takes_several=True)
    items = snapshot.items if inside is None else inside_of(snapshot, str(inside))
    layout = fold(items, depth)
    fault = snapshot.fault and snapshot.fault.sentence
    notes = [note for note in (layout.note, snapshot.note, fault) if note]
    painter = _Painter(snapshot, layout)
    is_long = layout.length >= WIDEST

    drawing = Drawing("minigrad")
    drawing.attr(rankdir="TB" if is_long and not layout.breaks else "LR", newrank="true")
    drawing.attr(ranksep="0.28", nodesep="0.25", pad="0.15", fontname=FONT)
    legend = labels.legend(snapshot, items, notes, is_long)
    drawing.attr(label=legend, labelloc="t" if is_long else "b")
    if depth is None:
        drawing.attr(size=f"{SLIDE:.2f}")
    drawing.attr("node", shape="box", fontname=FONT, margin="0.07,0.05")
    drawing.attr("edge", color=labels.GREY, arrowsize="0.7", fontname=FONT)
    painter.add_boxes(drawing, layout.boxes, level=0)
    painter.add_edges(drawing)
    return drawing


class _Painter:
    """Places a layout's boxes: in a row, in rows like text if it is a long chain, or downwards."""

    def __init__(self, snapshot: Snapshot, layout: Layout) -> None:
        self.snapshot = snapshot
        self.layout = layout
        self.ids = {box: f"n{i}" for i, box in enumerate(layout.boxes)}
        self.cluster_numbers = itertools.count()

    def add_edges(self, drawing: Drawing) -> None:
        self._add_main_edges(drawing)
        self._add_side_edges(drawing)

    def _add_main_edges(self, drawing: Drawing) -> None:
        layout = self.layout
        row_start = self.ids[layout.main_edges[0][0]] if layout.breaks else ""
        for source, target in layout.main_edges:
            tail = self.ids[source]
            head = self.ids[target]
            if (source, target) in layout.breaks:
                # The arrow leaves this row at a numbered mark, and comes back at its twin.
                leaves = f"{tail}_end"
                returns = f"{head}_start"
                number = layout.breaks.index((source, target)) + 1
                for mark in (leaves, returns):
                    drawing.node(mark, str(number), **labels.ROW_MARK)
                drawing.edge(tail, leaves, weight="4")
                drawing.edge(row_start, returns, style="invis")
                drawing.body.append(f"\t{{rank=same; {row_start}; {returns}}}\n")
                tail = row_start = returns
            # In x * x, one arrow stands for two uses.
            uses = target.items[0].sources.count(source.items[-1]) if len(target.items) == 1 else 1
            label = f"<{labels.font(f'{uses} uses', labels.GREY)}>" if uses > 1 else None
            weight = "4" if source.items[-1].role == "result" else "2"
            drawing.edge(tail, head, label, weight=weight)

    def _add_side_edges(self, drawing: Drawing) -> None:
        """Add the arrows from the weights and targets that stand beside their op."""
        flanks = Counter[Box]()
        for source, target in self.layout.beside.items():
            tail = self.ids[source]
            head = self.ids[target]
            flanks[target] += 1
            if flanks[target] <= 2:  # There is room for one on each side. Any others stand before.
                drawing.body.append(f"\t{{rank=same; {tail}; {head}}}\n")
            if flanks[target] == 1:  # An arrow declared backwards puts its box on the other side.
                drawing.edge(head, tail, dir="back")
            else:
                drawing.edge(tail, head)

    def add_boxes(self, graph: graphviz.Digraph, boxes: list[Box], level: int) -> None:
        inner: dict[Call, list[Box]] = {}
        for box in boxes:
            if len(box.calls) > level:
                inner.setdefault(box.calls[level], []).append(box)
            else:
                self._add_box(graph, box)
        for call, members in inner.items():
            cluster = graphviz.Digraph(f"cluster{next(self.cluster_numbers)}")
            cluster.attr(label=f"<{labels.font(printable(call.title), labels.GREY)}>")
            cluster.attr(style="rounded,filled", color="#c3c9d3", labelloc="t", labeljust="l")
            cluster.attr(fillcolor="#ffffff" if level % 2 else "#f4f6f9", margin="6")
            self.add_boxes(cluster, members, level + 1)
            graph.subgraph(cluster)

    def _add_box(self, graph: graphviz.Digraph, box: Box) -> None:
        item = box.items[-1]
        fault = self.snapshot.fault
        alarm = fault.label if fault and self.layout.box_of.get(fault.item) is box else ""
        style = labels.BORDERS[item.shown_as] | {"fillcolor": gradient_colour(item.gradient)}
        if box.is_gap:
            style = {"style": "dotted", "color": labels.GREY}
        elif box.folded:
            style |= {"shape": "box3d", "style": "filled", "margin": "0.12,0.09"}
        if alarm:
            style |= {"color": labels.ALARM, "penwidth": "3"}
        graph.node(self.ids[box], labels.box_label(box, alarm), **style)
