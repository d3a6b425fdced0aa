"""Placing a walkthrough's boxes in columns, with no need of Graphviz."""

import itertools
from collections import defaultdict
from typing import Any

from minigrad.viz.snapshot import Item, Snapshot

WIDTH, HEIGHT = 132, 62  # of a box, in pixels
ACROSS, DOWN = 30, 10  # between boxes


def place(snapshot: Snapshot) -> dict[str, Any]:
    """Return each item's centre, the curve of each arrow, and the size of the whole.

    An arrow that passes a column gets a thin lane in it, so that it never runs behind a box.
    """
    back = dict.fromkeys(snapshot.items, 0)  # columns, counted from the output
    for item in reversed(snapshot.items):
        back[item] = max((back[user] + 1 for user in item.users), default=0)
    columns: dict[int, list[Item]] = defaultdict(list)
    for item in snapshot.items:
        for column in range(
            min((back[user] + 1 for user in item.users), default=0), back[item] + 1
        ):
            columns[column].append(item)

    y: dict[tuple[Item, int], float] = {}
    for column in range(len(columns)):
        wishes = {}
        for item in columns[column]:
            ends = [item, *(user for user in item.users if back[user] == column - 1)]
            heights = [y[end, column - 1] for end in ends if (end, column - 1) in y]
            wishes[item] = sum(heights) / max(len(heights), 1)
        boxes = {item for item in wishes if back[item] == column}
        y |= {(item, column): height for item, height in _spread(wishes, boxes).items()}

    top = min(y.values()) - HEIGHT / 2

    def centre(item: Item, column: int, shift: float = 0) -> list[float]:
        across = (len(columns) - 1 - column) * (WIDTH + ACROSS) + WIDTH / 2 + shift
        return [across, round(y[item, column] - top, 1)]

    ids, edges = {item: i for i, item in enumerate(snapshot.items)}, []
    for item in snapshot.results:
        sources = sorted(set(item.sources), key=lambda source: y[source, back[item] + 1])
        for rank, source in enumerate(sources):
            lanes = range(back[source] - 1, back[item], -1)
            stops = [centre(source, back[source], WIDTH / 2)]
            stops += [centre(source, lane, side * WIDTH / 2) for lane in lanes for side in (-1, 1)]
            stops.append(centre(item, back[item], -WIDTH / 2))
            stops[-1][1] += ((rank + 0.5) / len(sources) - 0.5) * HEIGHT * 0.7
            points = list(stops[0])
            for (x1, y1), (x2, y2) in itertools.pairwise(stops):
                points += [x1 + ACROSS / 2, y1, x2 - ACROSS * 0.8, y2, x2, y2]
            edges.append({"from": ids[source], "to": ids[item], "points": points})
    size = [len(columns) * (WIDTH + ACROSS) - ACROSS, max(y.values()) + HEIGHT / 2 - top]
    centres = [centre(item, back[item]) for item in snapshot.items]
    return {"centres": centres, "edges": edges, "size": size, "box": [WIDTH, HEIGHT]}


def _spread(wishes: dict[Item, float], boxes: set[Item]) -> dict[Item, float]:
    """Keep the first result where it wishes to be, and push the others clear of each other."""
    order = sorted(
        wishes, key=lambda item: (wishes[item], item not in boxes, item.role != "result")
    )
    first = next((item for item in order if item in boxes and item.role == "result"), order[0])
    found = {first: wishes[first]}
    for sign, side in ((1, order[order.index(first) :]), (-1, order[order.index(first) :: -1])):
        for near, item in itertools.pairwise(side):
            room = DOWN + HEIGHT / 2 * ((near in boxes) + (item in boxes))
            found[item] = sign * max(sign * wishes[item], sign * found[near] + room)
    return found
