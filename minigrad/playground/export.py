"""The playground as static files, which run it in the browser itself."""

from pathlib import Path

from minigrad.playground import files
from minigrad.web import building


def add_playground(page: Path, site: Path) -> None:
    """Write the page into a folder of the site. `building.add_python` writes the rest."""
    own = files.site("pyodide")
    if page != site:
        link = '<a id="manual" href="../index.html">Manual</a>\n<script'
        own["index.html"] = own["index.html"].replace("<script", link)
    building.add_page(page, site, own)
