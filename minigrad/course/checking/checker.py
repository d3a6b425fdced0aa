"""Checking a student's folder, in a process of its own."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from minigrad.course.checking.progress import Progress
from minigrad.course.checking.report import Report
from minigrad.course.content.steps import PACKAGE, STEPS
from minigrad.course.teaching import exercises
from minigrad.course.teaching.handouts import set_up

# The worker stops itself, but it cannot during one long call into C. We kill it when it has given
# no sign of life for this many seconds.
LONGEST_SILENCE = 45
LONGEST_START = 300  # seconds that it may take before its first event
# Idle BLAS threads spin, which would count as the student's processor time.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}


def check(
    folder: str | os.PathLike[str] | None = None,
    hint: bool = False,
    step: int | None = None,
    seed: int | None = None,
) -> Report:
    """Check the steps in order, up to the first that fails. Print the result, or let Jupyter.

    With `step`, check that one on its own: our solution stands in for earlier parts that fail.
    Any starter file or lesson that is missing from `folder` is written first. No file is changed.
    The default is minigrad-course, or the current folder if that holds a course.
    """
    folder = set_up(folder)
    handouts = exercises.in_folder(folder)
    last = len(STEPS) + len(handouts)
    if step is not None and step not in range(1, last + 1):
        raise ValueError(f"There is no step {step!r}. Give a number from 1 to {last}.")
    progress = Progress(str(folder.resolve()), seed_from(seed), step, exercises=handouts)
    return Report(finish(progress), folder, hint)


def seed_from(given: int | None) -> int:
    if given is not None and given < 0:
        raise ValueError(f"The seed must be 0 or more, not {given}.")
    return given or 0


def finish(progress: Progress) -> Progress:
    """Mark the parts that are left, with a new worker each time that one hangs or crashes."""
    while progress.next_part():
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            events = _run_worker(progress, Path(scratch))
        if not any("case" in event for event in events):
            raise OSError("the checker's own process did not start. Check that NumPy imports.")
        progress.events += events
    return progress


def _run_worker(progress: Progress, scratch: Path) -> list[dict[str, Any]]:
    """Run one worker and return its events. It runs in `scratch`, so stray files land there."""
    job = scratch / "job"
    log = scratch / "log"
    job.write_text(json.dumps(dataclasses.asdict(progress)))
    log.touch()
    paths = [str(PACKAGE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {"PYTHONPATH": os.pathsep.join(paths), "PYTHONHASHSEED": "0", "MPLBACKEND": "Agg"}
    with (
        log.open() as file,
        subprocess.Popen(
            [sys.executable, "-B", "-m", "minigrad.course.checking.worker", job, log],
            cwd=scratch,
            env=os.environ | settings | _ONE_THREAD,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as worker,
    ):
        try:
            return _read_events(worker, file)
        finally:
            worker.kill()


def _read_events(worker: subprocess.Popen[bytes], log: IO[str]) -> list[dict[str, Any]]:
    """Follow a worker's log until the worker ends or falls silent."""
    events: list[dict[str, Any]] = []
    unfinished_line = ""
    is_running = True
    deadline = time.monotonic() + LONGEST_START
    while is_running and time.monotonic() < deadline:
        time.sleep(0.02)
        is_running = worker.poll() is None
        *lines, unfinished_line = (unfinished_line + log.read()).split("\n")
        events += [json.loads(line) for line in lines if line]  # An empty one is a sign of life.
        if lines and events:
            deadline = time.monotonic() + LONGEST_SILENCE
    # Progress ignores this last event for a part that has its result already.
    return [*events, {"stopped": "timeout" if is_running else "crash"}]


def watch(given: Path | None, hint: bool, step: int | None, seed: int | None) -> Iterator[Report]:
    """Check now, and again whenever a file is saved, until the check passes."""
    folder = set_up(given)
    checked = None
    while True:
        saved = [path.stat().st_mtime_ns for path in folder.glob("*.py") if path.exists()]
        if saved != checked:
            checked = saved
            report = check(folder, hint, step, seed)
            yield report
            if report:
                return
        time.sleep(0.3)
