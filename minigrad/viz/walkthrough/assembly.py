"""`walkthrough`: a page that steps through the forward pass, and then the backward pass."""

import html
import json
from importlib import resources
from pathlib import Path
from string import Template

from minigrad.checks.floats import quietly
from minigrad.files import PathLike, write_whole
from minigrad.tensors import Tensor
from minigrad.viz.snapshot import Snapshot
from minigrad.viz.walkthrough.narration import Steps
from minigrad.viz.walkthrough.placing import place
from minigrad.viz.walkthrough.tiles import Json

MAX_OPS, MAX_ARROWS = 100, 200


class Walkthrough:
    """A self-contained page, in `html`. It shows in Jupyter, or `save` writes it."""

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: PathLike) -> str:
        """Write the page to an HTML file, and return its path."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"A walkthrough is a web page, so end '{path}' in .html.")
        return str(write_whole(path, self.html.encode()))

    def _repr_html_(self) -> str:
        # A frame keeps each page's styles and arrow keys to itself.
        frame = 'title="minigrad walkthrough" style="width: 100%; height: 720px; border: 0"'
        page = self.html.replace("<body>", "<body data-inline>", 1)  # it then sets its own height
        return f'<iframe {frame} srcdoc="{html.escape(page)}"></iframe>'


@quietly
def walkthrough(loss: Tensor) -> Walkthrough:
    """Make a page that shows each step of the chain rule, with the real numbers.

    It works before or after `backward()`, but not after `step()`, and changes no `.grad`. The
    graph may have up to 100 ops and 200 arrows.

    >>> w = minigrad.tensor(2.0, requires_grad=True, name="w")
    >>> minigrad.walkthrough(w * w).save("square.html")
    'square.html'
    """
    snapshot = Snapshot(loss, "walkthrough()", MAX_OPS)
    if (arrows := sum(len(item.sources) for item in snapshot.results)) > MAX_ARROWS:
        raise ValueError(
            f"walkthrough() takes up to {MAX_ARROWS} arrows, and this graph has {arrows:,}. "
            "Give it a smaller graph, or use draw(), which folds large ones."
        )
    steps = Steps(snapshot)
    data = _graph(snapshot, steps) | {"steps": steps.steps, "tiles": steps.tiles.listed}
    folder = resources.files("minigrad.viz.walkthrough") / "page"
    names = "walkthrough.html", "walkthrough.css", "numbers.js", "walkthrough.js"
    page, style, *scripts = ((folder / name).read_text("utf-8") for name in names)
    # With no "<" left in the data, no name can end its <script> element.
    encoded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Walkthrough(
        Template(page).substitute(style=style, script="\n".join(scripts), data=encoded)
    )


def _graph(snapshot: Snapshot, steps: Steps) -> Json:
    graph = place(snapshot)
    graph["nodes"] = [
        {
            "role": item.role,
            "title": steps.titles[item],
            "value": steps.tiles.position(item.value),
            "at": at,
        }
        for item, at in zip(snapshot.items, graph.pop("centres"))
    ]
    if snapshot.fault:
        item, label, sentence = snapshot.fault
        graph["fault"] = {"node": steps.ids[item], "label": label, "sentence": sentence}
    return graph
