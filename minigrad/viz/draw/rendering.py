"""Running Graphviz: the `dot` program where there is one, or else the copy inside pygraphviz."""

import base64
import contextlib
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import graphviz

from minigrad.extras import require
from minigrad.files import PathLike, write_whole

SOURCE_FORMATS = ("dot", "gv")
FORMATS = ("svg", "png", "pdf", *SOURCE_FORMATS)

# pygraphviz's Linux wheel has an old Fontconfig, which warns of newer syntax in the system's files.
NEWER_FONT_SETTING = re.compile(
    rb'^Fontconfig warning: "(/usr/share/fontconfig|/etc/fonts)/[^"\n]*", line \d+: '
    rb"(unknown element|invalid attribute|invalid constant used) .*\n",
    re.MULTILINE,
)
_stderr_lock = threading.Lock()


@contextlib.contextmanager
def _without_font_setting_warnings() -> Iterator[None]:
    """Hold back what C code writes to stderr, and then pass on all but those warnings."""
    if sys.platform != "linux" or sys.__stderr__ is None:
        yield
        return
    with _stderr_lock, tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as stderr:
        try:
            os.dup2(held.fileno(), 2)
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.write(NEWER_FONT_SETTING.sub(b"", held.read()))


def render(source: str, format: str) -> bytes:
    """Lay out DOT source, and return it in one of Graphviz's output formats."""
    if shutil.which("dot"):
        return bytes(graphviz.pipe("dot", format, source.encode()))
    try:
        pygraphviz = require("pygraphviz", "Without Graphviz's dot program, a drawing", extra="viz")
    except ImportError as error:  # on some platforms, the extra leaves pygraphviz out
        raise ImportError(
            f"{error}\nIf that does not help, install Graphviz (https://graphviz.org/download/) "
            "and put its dot program on your PATH."
        ) from None
    with _without_font_setting_warnings():
        return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog="dot"))


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that saves as a picture, and shows in Jupyter, with or without `dot`."""

    def save(self, filename: PathLike | None = None, directory: Any = None, **options: Any) -> str:
        """Write an .svg, .png or .pdf picture, or .dot or .gv source, and return its path."""
        if filename is None or options:  # graphviz's own render() saves its source this way
            return str(super().save(filename, directory, **options))
        path = Path(directory or "", filename)
        format = path.suffix.lower().removeprefix(".")
        if format not in FORMATS:
            raise ValueError(
                f"Cannot tell the format of '{path}'. End it in .svg, .png, .pdf, .dot or .gv."
            )
        content = self.source.encode() if format in SOURCE_FORMATS else render(self.source, format)
        return str(write_whole(path, content))

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        # Jupyter shows a bare SVG at its full width, however narrow the cell is.
        svg = render(self.source, "svg")
        address = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
        image = f'<img alt="A computation graph" style="max-width: 100%" src="{address}">'
        return {"text/html": image, "image/svg+xml": svg.decode()}
