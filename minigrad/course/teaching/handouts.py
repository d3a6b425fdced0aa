"""The files that a student gets: the starters, the lessons and their pictures."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from minigrad.course.content.steps import FILES, PACKAGE, starter_source
from minigrad.course.teaching import exercises

FOLDER = "minigrad-course"
DOCS = PACKAGE / "course/docs"  # where a wheel has them
if not DOCS.is_dir():
    DOCS = PACKAGE.parent / "docs"


def set_up(given: str | os.PathLike[str] | None) -> Path:
    """Write whichever starter files and lessons are missing, and return the folder."""
    is_inside = all(Path(f"{file}.py").exists() for file in FILES[:2])
    folder = Path(given or ("." if is_inside else FOLDER)).expanduser()
    try:
        for name, content in handouts(exercises.in_folder(folder)):
            path = folder / name
            if not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(content)
    except OSError as error:
        raise OSError(
            f"cannot put the course in {folder} ({error}). Give another folder."
        ) from None
    return folder


def handouts(added: Sequence[exercises.Handout]) -> Iterator[tuple[str, bytes]]:
    """Yield each file's path in the student's folder, and its content."""
    for file in FILES:
        yield f"{file}.py", re.sub(r" +# noqa.*", "", starter_source(file)).encode()
    for lesson in sorted({*DOCS.glob("tour/*.md")} - {DOCS / "tour/teaching.md"}):
        text = lesson.read_text("utf-8").replace("](teaching.md", "](../tour/teaching.md")
        for picture in re.findall(r"\]\(\.\./(pictures/[^)]+)\)", text):
            yield f"lessons/{picture}", (DOCS / picture).read_bytes()
        text = text.replace("](../pictures/", "](pictures/")
        yield f"lessons/{lesson.name}", re.sub(_OUTSIDE_LINK, _as_words, text).encode()
    for exercise in added:
        yield f"{exercise['name']}.py", exercise["starter"].encode()
        yield f"lessons/{exercise['name']}.md", exercise["lesson"].encode()


_OUTSIDE_LINK = r"\[([^]]*)\]\(\.\./(\.\./)?([^)#]*)[^)]*\)"


def _as_words(link: re.Match[str]) -> str:
    """The folder may be copied anywhere, so a link that leaves it gives a path in minigrad."""
    text, is_from_top, path = link.groups()
    path = path if is_from_top else f"docs/{path}"
    return f"`{path}`" if text.endswith(".py`") else f"{text} (in `{path}`)"
