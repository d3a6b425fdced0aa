"""The playground as static files, which run it in the browser itself."""

from pathlib import Path

from minigrad.playground import files
from minigrad.web import building


def add_playground(page: Path, site: Path) -> None:
    """Write the page into a folder of the site. `building.add_python` writes the rest."""
    own = files.site("pyodide") | {"python.js": building.starter_script(page, site)}
    if page != site:
        link = '<a id="manual" href="../index.html">Manual</a>\n<script'
        own["index.html"] = own["index.html"].replace("<script", link)
    building.write(page, own)
