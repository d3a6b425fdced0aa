"""The course as static files, which run the same checker in the browser."""

import json
from pathlib import Path

from minigrad.course.checking.progress import Progress
from minigrad.course.content.steps import PARTS, solution
from minigrad.course.teaching.exercises import Handout
from minigrad.course.teaching.handouts import handouts
from minigrad.web import building

LIBRARIES = {
    "ace-builds@1.45.2": {
        f"src-min-noconflict/{name}": name
        for name in ("ace.js", "mode-python.js", "ext-searchbox.js")
    },
    "markdown-it@15.2.2": {"dist/browser/markdown-it.umd.min.js": "markdown-it.js"},
    "fflate@0.8.4": {"esm/browser.js": "fflate.js"},
}


def add_course(page: Path, site: Path, added: list[Handout]) -> None:
    """Write the page into a folder of the site. `building.add_python` writes the rest."""
    files, progress = dict(handouts(added)), Progress("", 0, exercises=added)
    texts = {
        name: files.pop(name).decode() for name in list(files) if name.endswith((".py", ".md"))
    }
    file_of = {part.step: f"{part.file}.py" for part in progress.parts}
    course = {
        "steps": [
            {"number": number, **step._asdict(), "file": file_of[number]}
            for number, step in progress.steps.items()
        ],
        "starters": {name: text for name, text in texts.items() if name.endswith(".py")},
        "lessons": {Path(name).name: text for name, text in texts.items() if name.endswith(".md")},
        "solutions": {part.name: solution(part.name) for part in PARTS},
        "exercises": added,
        "has_manual": page != site,
    }
    building.write(page, {name.removeprefix("lessons/"): data for name, data in files.items()})
    building.write(
        page, {path.name: path.read_bytes() for path in Path(__file__).with_name("page").iterdir()}
    )
    python = building.starter_script(page, site)
    building.write(page, {"course.json": json.dumps(course), "python.js": python})
    for package, names in LIBRARIES.items():
        found = building.from_npm(package, [*names, "LICENSE"])
        building.write(site, {f"licences/{package.partition('@')[0]}.txt": found.pop("LICENSE")})
        building.write(page / "libraries", dict(zip(names.values(), found.values())))
