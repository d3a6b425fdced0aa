"""Marking a whole class: a row of CSV for each submission, and the commonest mistakes."""

import csv
import os
import sys
import tempfile
import textwrap
import zipfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from minigrad.course.checking.checker import finish
from minigrad.course.checking.progress import Progress
from minigrad.course.checking.report import VERDICTS, Report
from minigrad.course.content.steps import FILES, STEPS
from minigrad.course.teaching import exercises

LARGEST_FILE, MOST_FILES = 5_000_000, 500  # bytes, and files in one folder
COMMONEST = 10


class Marked(NamedTuple):
    report: Report | None
    note: str


def mark_all(paths: Sequence[str], seed: int, added: list[exercises.Handout]) -> bool:
    """Print the marks of each folder or zip. Tell whether all of them could be marked."""
    pool = ThreadPoolExecutor(os.cpu_count())  # each thread waits for a process
    try:
        jobs = pool.map(lambda path: mark(Path(path), seed, added), paths)
        marked = list(tqdm(jobs, total=len(paths), unit=" folders", leave=False))
    finally:
        pool.shutdown(cancel_futures=True)

    steps = range(1, len(STEPS) + len(added) + 1)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(
        ["folder", "steps_passed", *(f"step_{n}" for n in steps), "first_mistake", "note"]
    )
    for path, (report, note) in zip(paths, marked):
        scores: list[Any] = [""] * (1 + len(steps))
        if report is not None:
            passed = [int(report.status(n) == "passed") for n in steps]
            scores = [sum(passed), *passed]
        first = next(iter(_mistakes(report)), "")
        table.writerow([_as_text(path), *scores, first, _as_text(note)])
    sys.stdout.flush()

    unmarked = [
        f"Not marked: {path}. {x.note}" for path, x in zip(paths, marked) if x.report is None
    ]
    ending = f"Marked {len(paths) - len(unmarked)} of {len(paths)}, with --seed {seed}."
    print(
        *_commonest([report for report, _ in marked]), *unmarked, ending, sep="\n", file=sys.stderr
    )
    return not unmarked


def mark(path: Path, seed: int, added: list[exercises.Handout]) -> Marked:
    """Mark a copy of one submission, so that its code cannot write into the original."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch).resolve()
        try:
            _copy(source := _course_in(path), copy)
            handed = source / "exercises"
            had = (
                {x.name.removesuffix(".json") for x in handed.iterdir()}
                if handed.exists()
                else set()
            )
        except (OSError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
            return Marked(None, str(error))
        progress = finish(Progress(str(copy), seed, marks_all=True, exercises=added))
        repairs = copy / "repairs.py"
        is_unnamed = repairs.is_file() and b"fault_" not in repairs.read_bytes()
    notes = ["repairs.py names no faults, as in the first edition of step 9."] * is_unnamed
    left_out = sorted(name for name in had - {x["name"] for x in added} if name.isidentifier())
    notes += [f"To mark {name} too, give its file with --exercise." for name in left_out]
    return Marked(Report(progress, path), " ".join(notes))


def _course_in(path: Path) -> Any:
    """Return the folder with the student's files, as a Path or a zipfile.Path."""
    if not path.exists():
        raise ValueError("There is no such folder.")
    if not (path.is_dir() or zipfile.is_zipfile(path)):
        raise ValueError("It is neither a folder nor a zip file.")
    level: list[Any] = [top := path if path.is_dir() else zipfile.Path(path)]
    for _ in range(4):
        found = [x for x in level if any((x / f"{file}.py").is_file() for file in FILES)]
        # Zipping a folder puts that folder inside the zip, which is no mistake.
        if found == [top] or (len(found) == 1 and not path.is_dir()):
            return found[0]
        if found:
            others = f" and {len(found) - 1} more" * (len(found) > 1)
            raise ValueError(f"The course's files are further in. Give {found[0]}{others}.")
        level = [x for folder in level for x in sorted(folder.iterdir(), key=str) if x.is_dir()]
        level = [x for x in level if not x.name.startswith((".", "__"))][:MOST_FILES]
    raise ValueError("It has none of the course's files.")


def _copy(source: Any, target: Path, depth: int = 3) -> None:
    """Copy the files at the top, and any package of the student's own."""
    members = [x for x in source.iterdir() if "\\" not in x.name and x.name[:1] not in ("", ".")]
    if len(members) > MOST_FILES:
        raise ValueError(
            f"It has {len(members):,} files in one folder, and the limit is {MOST_FILES}."
        )
    for member in members:
        if member.is_file():
            with member.open("rb") as file:
                content = file.read(LARGEST_FILE + 1)
            if len(content) <= LARGEST_FILE:
                (target / member.name).write_bytes(content)
            elif member.name.endswith(".py"):
                raise ValueError(f"{member.name} is over the limit of {LARGEST_FILE:,} bytes.")
        elif depth and member.name.isidentifier() and (member / "__init__.py").is_file():
            (target / member.name).mkdir()
            _copy(member, target / member.name, depth - 1)


def _mistakes(report: Report | None) -> dict[str, str]:
    """Return a name for each failure, in the course's order, with its advice."""
    found, unloadable = {}, set()
    for part, failure in report.results.items() if report is not None else ():
        if failure and id(failure) not in unloadable:
            unloadable.add(id(failure))  # the parts of a file that does not load share one failure
            name = f"step {part.step}, {part.name}: {failure.mistake or failure.kind}"
            found[name] = failure.advice or f"It {VERDICTS[failure.kind]}"
    return found


def _commonest(reports: Sequence[Report | None]) -> list[str]:
    counts, advice = Counter[str](), dict[str, str]()
    for report in reports:
        advice |= (found := _mistakes(report))
        counts.update(name for name in found if not name.endswith((": unwritten", ": missing")))
    lines = [
        f"{count:4}  {name}\n" + textwrap.indent(textwrap.fill(advice[name], 88), " " * 6)
        for name, count in counts.most_common(COMMONEST)
    ]
    return ["The commonest mistakes, and how many students made each:", *lines, ""] * bool(lines)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
