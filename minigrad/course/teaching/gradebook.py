"""Marking a whole class: a row of CSV for each submission, and the commonest mistakes."""

import csv
import io
import itertools
import os
import re
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from minigrad.course.checking.checker import finish
from minigrad.course.checking.progress import Progress
from minigrad.course.checking.report import VERDICTS, Report
from minigrad.course.checking.timing import SLACK
from minigrad.course.content.steps import FILES, HOMES, PARTS, STEPS, definitions, solution_source
from minigrad.course.teaching import submissions
from minigrad.course.teaching.exercises import Handout
from minigrad.files import write_whole

COMMONEST = 10
NOT_BEGUN = "unwritten", "missing"


class Marked(NamedTuple):
    name: str
    report: Report | None
    note: str


def mark_all(
    paths: Sequence[str], seed: int, added: list[Handout], table: Path | None, feedback: Path | None
) -> bool:
    """Print the marks of each submission. Tell whether all of them could be marked."""
    found = submissions.find_all(paths)
    _check_destinations(table, feedback)
    marked = _mark_in_parallel(found, seed, added)
    content = _as_csv(marked, len(STEPS) + len(added))
    sys.stdout.buffer.write(content)
    sys.stdout.flush()
    print(*_summary(marked), sep="\n", file=sys.stderr)
    if feedback:
        _write_feedback(marked, feedback)
    if table:
        write_whole(table, content)
    return all(x.report is not None for x in marked)


def _check_destinations(table: Path | None, feedback: Path | None) -> None:
    """Marking takes long, so find out first whether its results can be written."""
    if feedback:
        feedback.mkdir(parents=True, exist_ok=True)
        if any(feedback.iterdir()):
            raise ValueError(f"{feedback} is in use. Give a new or empty folder for the feedback.")
    if table and (table.is_dir() or not table.parent.is_dir()):
        raise ValueError(f"cannot write {table}. Give --csv a file in a folder that exists.")


def _mark_in_parallel(
    found: Sequence[submissions.Submission], seed: int, added: list[Handout]
) -> list[Marked]:
    pool = ThreadPoolExecutor(os.cpu_count())  # each thread waits for a process
    try:
        jobs = pool.map(lambda submission: mark(submission, seed, added), found)
        return list(tqdm(jobs, total=len(found), unit=" folders", leave=False))
    finally:
        pool.shutdown(cancel_futures=True)


def _summary(marked: Sequence[Marked]) -> list[str]:
    unmarked = [f"Not marked: {x.name}. {x.note}" for x in marked if x.report is None]
    ending = f"Marked {len(marked) - len(unmarked)} of {len(marked)}."
    return [*_commonest([x.report for x in marked]), *unmarked, ending]


def mark(submission: submissions.Submission, seed: int, added: list[Handout]) -> Marked:
    """Mark a copy of one submission, so that its code cannot write into the original."""
    name, files, note, _ = submission
    if files is None:
        return Marked(name, None, note)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch).resolve()
        try:
            submissions.copy(files, copy)
            handed = submissions.list_members(files.get("exercises", {}))
        except Exception as error:  # a damaged zip can raise errors of many types
            return Marked(name, None, f"It cannot be read: {error}.")
        left_out = {x.removesuffix(".json") for x in handed} - {x["name"] for x in added}
        notes = [note, *_about_files(copy)]
        notes += [f"To mark {x} too, give its file with --exercise." for x in sorted(left_out)]
        progress = finish(Progress(str(copy), seed, marks_all=True, exercises=added, slack=SLACK))
    return Marked(name, Report(progress, Path(name)), " ".join(notes).strip())


def _about_files(folder: Path) -> Iterator[str]:
    """Yield notes for the teacher on files that are missing, misnamed, or copied from ours."""
    texts = {path.stem: b"".join(path.read_bytes().split()) for path in sorted(folder.glob("*.py"))}
    absent = [f"{file}.py" for file in FILES if file not in texts]
    if absent:
        yield f"It has no {', '.join(absent)}."
    ignored = [f"{x}.py" for x in texts if x.startswith(tuple(FILES)) and not x.isidentifier()]
    if ignored:
        yield f"Left out because of the name: {', '.join(ignored)}."
    copied = [f"{file}.py" for file in FILES if _is_ours(file, texts.get(file, b""))]
    if copied:
        yield f"Our solution, word for word: {', '.join(copied)}."


def _is_ours(file: str, text_without_spaces: bytes) -> bool:
    ours = definitions(solution_source(file))
    wanted = ("".join(ours[part.name].split()) for part in PARTS if part.name in ours)
    return all(text.encode() in text_without_spaces for text in wanted)


def _as_csv(marked: Sequence[Marked], step_count: int) -> bytes:
    steps = range(1, step_count + 1)
    buffer = io.StringIO()
    table = csv.writer(buffer, lineterminator="\n")
    table.writerow(
        ["folder", "steps_passed", *(f"step_{n}" for n in steps), "first_mistake", "note"]
    )
    for name, report, note in marked:
        scores: list[Any] = [""] * (1 + step_count)
        if report is not None:
            passed = [int(report.status(n) == "passed") for n in steps]
            scores = [sum(passed), *passed]
        first_mistake = next(iter(_mistakes(report)), "")
        table.writerow([_as_text(name), *scores, first_mistake, _as_text(note)])
    text = buffer.getvalue()
    # Excel reads accents rightly only after a byte order mark.
    encoding = "ascii" if text.isascii() else "utf-8-sig"
    return text.encode(encoding, "replace")


def _write_feedback(marked: Sequence[Marked], folder: Path) -> None:
    """Name each report after the part of its submission's path that differs from the others'."""
    paths = [re.split(r"[/\\]", x.name.rstrip("/\\")) for x in marked]
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071
    for parts, (_, report, note) in zip(paths, marked):
        name = re.sub(r"\.zip$|[^\w .,()-]", "", " ".join(parts[shared:]))[:80].strip(". ")
        while (folder / f"{name}.txt").exists():
            name += "_"
        text = f"This was not marked. {note}" if report is None else report.in_full()
        (folder / f"{name}.txt").write_text(f"{text}\n", "utf-8", "replace")


def _mistakes(report: Report | None, only_begun: bool = False) -> dict[str, str]:
    """Return a name for each failure, in the course's order, with its advice."""
    results = report.results if report is not None else {}
    written = [part for part, x in results.items() if not (x and x.kind in NOT_BEGUN)]
    begun = {part.step for part in written if part.name in HOMES or part.answer}
    found = {}
    counted = set()  # The parts of a file that does not load share one failure, which counts once.
    for part, failure in results.items():
        is_wanted = not only_begun or (part in written and part.step in begun)
        if failure and is_wanted and id(failure) not in counted:
            counted.add(id(failure))
            part_name = part.name
            if only_begun:  # For the class's summary, fault_1 to fault_5 count as one.
                part_name = re.sub(r"_\d$", "_N", part_name)
            name = f"step {part.step}, {part_name}: {failure.mistake or failure.kind}"
            found[name] = failure.advice or f"It {VERDICTS[failure.kind]}"
    return found


def _commonest(reports: Sequence[Report | None]) -> list[str]:
    each = [_mistakes(report, only_begun=True) for report in reports]
    advice = {name: words for found in each for name, words in found.items()}
    # Among equal counts, everyone's first mistake comes before anyone's second.
    counts = Counter(name for names in itertools.zip_longest(*each) for name in names if name)
    if not counts:
        return []
    lines = [
        f"{count:4}  {name}\n" + textwrap.indent(textwrap.fill(advice[name], 88), " " * 6)
        for name, count in counts.most_common(COMMONEST)
    ]
    title = f"The {len(lines)} commonest mistakes of {len(counts)}, and how many made each:"
    return [title, *lines, ""]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
