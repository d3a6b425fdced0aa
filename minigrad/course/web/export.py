"""The course as static files, which run the same checker in the browser."""

import json
import re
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
# The page has no Graphviz and no matplotlib. Each lesson shows what these lines would draw.
_DRAWING = re.compile(r"(?m)^minigrad\.(draw\(|plot\.|walkthrough\().*\n")
SCRATCH = "# Try things out here, such as a lesson's example, and press Run. It is not marked.\n"
_NOT_BUILT_ON = {"slopes.py", "train.py", "repairs.py"}


def add_course(page: Path, site: Path, added: list[Handout]) -> None:
    """Write the page into a folder of the site. `building.add_python` writes the rest."""
    files = dict(handouts(added))
    progress = Progress("", exercises=added)
    texts = {x: files.pop(x).decode() for x in list(files) if x.endswith((".py", ".md"))}
    file_of = {part.step: f"{part.file}.py" for part in progress.parts}
    steps = []
    for number, step in progress.steps.items():
        earlier = {file_of[n] for n in range(1, number)} - _NOT_BUILT_ON
        # The page adds whatever these files import.
        needs = [file_of[number], *sorted(earlier if file_of[number] != "repairs.py" else ())]
        steps.append({"number": number, **step._asdict(), "file": file_of[number], "needs": needs})
    starters = {x: texts[x] for x in texts if x.endswith(".py")}
    lessons = {Path(x).name: _DRAWING.sub("", texts[x]) for x in texts if x.endswith(".md")}
    if page != site:  # A folder's lessons give the path of a page of the manual, with no link.
        link = r"([in the manual](../\1.html))"
        lessons = {x: re.sub(r"\(in `(docs/[\w/-]+)\.md`\)", link, lessons[x]) for x in lessons}
    course = {
        "steps": steps,
        "starters": starters | {"scratch.py": starters.get("scratch.py", SCRATCH)},
        "lessons": lessons,
        "solutions": {part.name: solution(part.name) for part in PARTS},
        "exercises": added,
        "has_manual": page != site,
    }
    building.write(page, {name.removeprefix("lessons/"): data for name, data in files.items()})
    own = {x.name: x.read_text("utf-8") for x in Path(__file__).with_name("page").iterdir()}
    building.add_page(page, site, own)
    building.write(page, {"course.json": json.dumps(course)})
    for package, names in LIBRARIES.items():
        found = building.from_npm(package, [*names, "LICENSE"])
        building.write(site, {f"licences/{package.partition('@')[0]}.txt": found.pop("LICENSE")})
        building.write(page / "libraries", dict(zip(names.values(), found.values())))
