"""`draw`: the graph as a picture."""

import itertools
from collections import Counter
from collections.abc import Sequence

import graphviz

from minigrad.tensors import Tensor
from minigrad.viz.draw import labels
from minigrad.viz.draw.folding import Box, Layout, fold
from minigrad.viz.draw.rendering import Drawing
from minigrad.viz.formatting import printable
from minigrad.viz.snapshot import Call, Snapshot

WIDEST, ROW_LENGTH = 10, 8  # columns
FONT = "Arial"


def draw(loss: Tensor | Sequence[Tensor], depth: int | None = None) -> Drawing:
    """Draw how a tensor was computed, with the gradients too once `backward()` has run.

    Give a list or tuple of tensors to draw several outputs together.

    `depth=0` shows each model as one box, `depth=1` each of its layers, and so on. Past 120 boxes
    or 180 arrows, the drawing folds Modules and then leaves out its middle, and says so.

    Returns a `graphviz.Digraph` that shows in Jupyter, and whose `save` writes .svg, .png, .pdf
    and .dot or .gv files.

    >>> w = minigrad.tensor(2.0, requires_grad=True, name="w")
    >>> "tanh" in minigrad.draw(w.tanh()).source
    True
    """
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"depth must be None or a whole number from 0, not {depth!r}.")
    snapshot = Snapshot(loss, "draw()", takes_several=True)
    layout = fold(snapshot, depth)
    notes = [x for x in (layout.note, snapshot.note, snapshot.fault and snapshot.fault[2]) if x]
    painter = _Painter(snapshot, layout)
    is_long = max(painter.columns.values()) >= WIDEST

    drawing = Drawing("minigrad")
    drawing.attr(rankdir="TB" if is_long and not painter.wraps else "LR", newrank="true")
    drawing.attr(ranksep="0.28", nodesep="0.25", pad="0.15", fontname=FONT)
    drawing.attr(label=labels.legend(snapshot, notes, is_long), labelloc="t" if is_long else "b")
    drawing.attr("node", shape="box", fontname=FONT, margin="0.07,0.05")
    drawing.attr("edge", color=labels.GREY, arrowsize="0.7", fontname=FONT)
    painter.add_boxes(drawing, layout.boxes, level=0)
    painter.add_edges(drawing)
    return drawing


class _Painter:
    """Places a layout's boxes: in a row, in rows like text if it is a long chain, or downwards."""

    def __init__(self, snapshot: Snapshot, layout: Layout) -> None:
        self.snapshot, self.layout = snapshot, layout
        self.ids = {box: f"n{i}" for i, box in enumerate(layout.boxes)}
        self.cluster_numbers = itertools.count()

        # A layer's parameters, and a loss's target, stand beside their op, which saves a column.
        uses = Counter(source for source, _ in layout.edges)
        self.beside = {
            source: target
            for source, target in layout.edges
            if uses[source] == 1 and (item := source.items[-1]).role != "result"
            if source.calls or item.title == "target"
        }
        self.main_edges = [edge for edge in layout.edges if edge[0] not in self.beside]
        self.columns = dict.fromkeys(layout.boxes, 0)
        for source, target in self.main_edges:
            self.columns[target] = max(self.columns[target], self.columns[source] + 1)
        length = max(self.columns.values())
        self.wraps = length >= WIDEST and length == len(self.main_edges)

    def add_edges(self, drawing: Drawing) -> None:
        previous_row = self.ids[self.main_edges[0][0]] if self.wraps else ""
        for source, target in self.main_edges:
            tail, head = self.ids[source], self.ids[target]
            column = self.columns[source]
            if self.wraps and column and column % ROW_LENGTH == 0:
                # The arrow leaves this row at a numbered mark, and comes back at its twin.
                leaves, returns = f"{tail}_end", f"{head}_start"
                for mark in (leaves, returns):
                    drawing.node(mark, str(column // ROW_LENGTH), **labels.ROW_MARK)
                drawing.edge(tail, leaves, weight="4")
                drawing.edge(previous_row, returns, style="invis")
                drawing.body.append(f"\t{{rank=same; {previous_row}; {returns}}}\n")
                tail = previous_row = returns
            # In x * x, one arrow stands for two uses.
            uses = target.items[0].sources.count(source.items[-1]) if len(target.items) == 1 else 1
            label = f"<{labels.font(f'{uses} uses', labels.GREY)}>" if uses > 1 else None
            weight = "4" if source.items[-1].role == "result" else "2"
            drawing.edge(tail, head, label, weight=weight)
        flanked: set[Box] = set()
        for source, target in self.beside.items():
            tail, head = self.ids[source], self.ids[target]
            drawing.body.append(f"\t{{rank=same; {tail}; {head}}}\n")
            if target in flanked:
                drawing.edge(tail, head)
            else:
                drawing.edge(head, tail, dir="back")
            flanked ^= {target}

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
        item, fault = box.items[-1], self.snapshot.fault
        alarm = fault[1] if fault and self.layout.box_of[fault[0]] is box else ""
        style = labels.BORDERS[item.role] | {"fillcolor": labels.gradient_colour(item.gradient)}
        if box.is_gap:
            style = {"style": "dotted", "color": labels.GREY}
        elif box.folded:
            style |= {"shape": "box3d", "style": "filled", "margin": "0.12,0.09"}
        if alarm:
            style |= {"color": labels.ALARM, "penwidth": "3"}
        graph.node(self.ids[box], labels.box_label(box, alarm), **style)
