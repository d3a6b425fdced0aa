"""`walkthrough`: a page that steps through the forward pass, and then the backward pass."""

import html
import json
from collections import Counter
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from string import Template

from minigrad.checks.floats import quietly
from minigrad.files import PathLike, write_whole
from minigrad.tensors import Tensor
from minigrad.viz import formatting
from minigrad.viz.snapshot import Item, Snapshot
from minigrad.viz.walkthrough.levels import Box, Level, is_small, top_level
from minigrad.viz.walkthrough.narration import Steps
from minigrad.viz.walkthrough.tiles import Json

SCRIPTS = "numbers.js", "placing.js", "graph.js", "outline.js", "walkthrough.js"
MAX_OPS = 5000
# A notebook that is not trusted drops the frame, and shows the text inside it.
UNTRUSTED = "To see this walkthrough, run the cell again or trust the notebook."


class Walkthrough:
    """A self-contained page, in `html`. It shows in Jupyter, or `save` writes it."""

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: PathLike) -> str:
        """Write the page to an HTML file, and return its path."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"A walkthrough is a web page, so end '{path}' in .html.")
        return str(write_whole(path, self.html.encode()))

    def __repr__(self) -> str:
        return "<a walkthrough page: show it in a notebook that is trusted, or call .save(path)>"

    def _repr_html_(self) -> str:
        # A frame keeps each page's styles and arrow keys to itself.
        frame = 'title="minigrad walkthrough" style="width: 100%; height: 720px; border: 0"'
        page = self.html.replace("<body>", "<body data-inline>", 1)  # it then sets its own height
        return f'<iframe {frame} srcdoc="{html.escape(page)}">{UNTRUSTED}</iframe>'


@quietly
def walkthrough(loss: Tensor) -> Walkthrough:
    """Make a page that shows each step of the chain rule, with the real numbers.

    It works before or after `backward()`, but not after `step()`, and changes no `.grad`. A large
    graph is shown one Module at a time, to step over or into. It may have up to 5,000 ops.

    >>> w = minigrad.tensor(2.0, requires_grad=True, name="w")
    >>> minigrad.walkthrough(w * w).save("square.html")
    'square.html'
    """
    snapshot = Snapshot(loss, "walkthrough()", MAX_OPS)
    data = _data(snapshot)
    folder = resources.files("minigrad.viz.walkthrough") / "page"
    names = "walkthrough.html", "walkthrough.css", *SCRIPTS
    page, style, *scripts = ((folder / name).read_text("utf-8") for name in names)
    # With no "<" left in the data, no name can end its <script> element.
    encoded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    filled = Template(page).substitute(style=style, script="\n".join(scripts), data=encoded)
    return Walkthrough(filled)


def _data(snapshot: Snapshot) -> Json:
    top = top_level(snapshot)
    steps = Steps(snapshot, top)
    numbers = {level: i for i, level in enumerate(top.all())}
    levels = [_level(level, numbers, steps) for level in numbers]
    counts = Counter[str]()
    for listed in levels:  # The page's address names a level by its key, so no two may share one.
        key = listed["key"]
        counts[key] += 1
        if counts[key] > 1:
            listed["key"] = f"{key}~{counts[key]}"
    outline = list(_outline(top, numbers, steps, snapshot.other_names()))
    data: Json = {"levels": levels, "outline": outline}
    data |= {"tiles": steps.tiles.listed(), "isSmall": is_small(snapshot)}
    if fault := snapshot.fault:
        item = fault.item
        user = item if item.role == "result" else next(iter(item.users), snapshot.output)
        around = [level for level in numbers if user in level.holder]
        for level in around:
            at = level.place_of(item)
            levels[numbers[level]]["fault"] = level.place_of(user) if at is None else at
        data["fault"] = {
            "level": numbers[around[-1]],
            "sentence": fault.sentence,
            "isForward": fault.is_forward,
        }
    return data


def _level(level: Level, numbers: dict[Level, int], steps: Steps) -> Json:
    nodes = []
    for entry in level.entries:
        item = entry.results[-1] if isinstance(entry, Box) else entry
        node: Json = {"role": item.shown_as, "title": level.title(item), "from": []}
        node["value"] = steps.tiles.position(item.value)
        if item.gradient is not None:
            node["gradient"] = steps.tiles.position(item.gradient)
        if isinstance(entry, Box):
            node["from"] = list(dict.fromkeys(map(level.place_of, entry.shown_sources())))
            if entry.is_level:
                node |= {"title": level.name_of(entry), "into": numbers[level.inner[entry]]}
        elif item.role == "result":  # Here it is an input, made on another level.
            node["role"] = "input"
        else:
            node["from"] = list(map(level.place_of, item.also_from))
        nodes.append(node)
    call = level.box.call
    outer = level.outer
    found = {"nodes": nodes, "steps": steps.of[level], "key": ""}
    if not (outer and level.box.named_by):
        return found | {"name": type(call.module).__name__ if call else "the whole graph"}
    return found | {
        "name": outer.name_of(level.box),
        "key": level.names.in_full(level.box.named_by),
        "outer": [numbers[outer], outer.entries[level.box]],
    }


def _outline(
    level: Level, numbers: dict[Level, int], steps: Steps, aliases: dict[Item, list[str]]
) -> Iterator[Json]:
    """List each named box, and under it any weights whose gradient it completes."""

    def entry(name: str, title: str, item: Item) -> Json:
        size = formatting.size_text(item.gradient)
        found = {"name": name, "title": title, "size": size, "level": numbers[level]}
        return found | {"colour": formatting.gradient_colour(item.gradient)}

    for box in level.box.children:
        if call := box.named_by:
            found = entry(level.names.in_full(call), level.name_of(box), box.results[-1])
            if call.kind == "module":
                found["kind"] = formatting.printable(type(call.module).__name__)
            yield found | {"node": level.entries[box]}
        if box.is_level:
            yield from _outline(level.inner[box], numbers, steps, aliases)
            continue
        for weight in box.given():
            home, number, row = steps.final_rows.get(weight, (None, 0, {}))
            step = steps.of[level][number] if home is level else {}
            if weight.is_weight and step.get("node") == level.entries[box]:
                name = formatting.printable(weight.title, 200)
                at = {"step": number, "row": [x is row for x in step["rows"]].index(True)}
                found = entry(name, level.title(weight), weight) | at
                if weight in aliases:
                    found["aliases"] = [formatting.printable(x, 200) for x in aliases[weight]]
                yield found
