"""Making students' folders, and checking them."""

import shutil
import subprocess
import sys

from minigrad.course.checking import worker
from minigrad.course.checking.progress import Progress
from minigrad.course.checking.report import Report
from minigrad.course.content.steps import HERE
from tests.helpers import ROOT

OURS, OTHER_STYLE = HERE / "solutions", ROOT / "tests/course/other_style"


def student(folder, *edits, source=OTHER_STYLE):
    """Copy a right solution, and make each edit: a file, its old text, and the new."""
    shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__*"))
    for file, old, new in edits:
        path = folder / f"{file}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new) if old else new, "utf-8")
    return folder


def untrained(folder, *edits):
    """A folder that is quick to mark: steps 8, 9 and 13 are not written."""
    student(folder, *edits)
    for file in ("train", "repairs", "gpt"):
        shutil.copy(HERE / f"starters/{file}.py", folder)
    return folder


def check_here(folder, step, seed=0):
    """Check one step in this process, which is quicker than starting a worker."""
    progress = Progress(str(folder), seed, step)
    worker.work(progress, worker.Printed(folder), lambda event: None)
    return Report(progress, folder)


def course(*arguments, cwd=ROOT, **options):
    command = [sys.executable, "-m", "minigrad", "course", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
