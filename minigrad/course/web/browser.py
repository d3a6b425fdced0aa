"""The Python side of the course's web page: checking the student's files, and running one."""

import base64
import builtins
import contextlib
import io
import itertools
import json
import linecache
import math
import os
import random
import re
import secrets
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from minigrad.course.checking import worker
from minigrad.course.checking.loading import StudentsCode
from minigrad.course.checking.progress import Event, Progress
from minigrad.course.checking.report import Report

FOLDER = Path("/course")
LAST_PRINTED = 20_000  # bytes
MOST_PICTURES, SECONDS_PER_WRITE = 12, 1e-4

tqdm.monitor_interval = 0  # or it would start a thread, and a browser has none


class _Live(worker.Printed):
    """Sends what is printed as it comes, since the page may have to stop this worker."""

    def __init__(self, tell: Callable[[Event], None]) -> None:
        super().__init__(FOLDER, LAST_PRINTED)
        self.tell_page, self.next_time = tell, 0.0

    def write(self, data: Any) -> int:
        while time.monotonic() < self.next_time:  # or a loop that prints would flood the page
            pass
        self.next_time = time.monotonic() + SECONDS_PER_WRITE
        self.tell_page({"written": bytes(data[-LAST_PRINTED:]).decode(errors="replace")})
        return super().write(data)


def answer(text: str, tell: Callable[[str], None]) -> str:
    """Answer a request in JSON, which has all the student's files. `tell` gets each event."""
    request = json.loads(text)
    for picture in (*FOLDER.glob("*.svg"), *FOLDER.glob("*.png")):  # so only new ones are shown
        picture.unlink()
    for name, content in request["files"].items():
        (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / name).write_text(content, "utf-8", "replace")
    os.chdir(FOLDER)
    linecache.clearcache()
    sys.stdin = io.StringIO()
    printed = _Live(lambda event: tell(json.dumps(event)))
    with _leaving_no_trace():
        found = _run(request["run"], printed) if "run" in request else _check(request, printed)
    return json.dumps(found | printed.event() if printed.end else found)


@contextlib.contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """One Python serves every request, so undo a slip such as `np.exp = 2.718` afterwards."""
    modules = np, np.random, np.linalg, math, random, itertools, builtins
    saved, limit = [dict(vars(module)) for module in modules], sys.getrecursionlimit()
    try:
        with np.errstate(), np.printoptions():
            yield
    finally:
        for module, names in zip(modules, saved):
            module.__dict__.update(names)
        sys.setrecursionlimit(limit)


def _check(request: dict[str, Any], printed: _Live) -> dict[str, Any]:
    """The request has the events so far, if an earlier worker hung or crashed on this check."""
    seed, events = secrets.randbelow(10**6), request["events"]
    progress = Progress(str(FOLDER), seed, request["step"], False, request["exercises"], events)
    worker.work(progress, printed, printed.tell_page)
    report = Report(progress, FOLDER)
    places = re.findall(
        r"(?m)^(\w+\.py), line (\d+)", report.failure.line if report.failure else ""
    )
    return report.as_dict() | {
        "verdict": report.verdict(),
        "stand_ins": report.stand_ins(),
        "rows": report.rows(),
        "advice": report.advice(),
        "hint": report.part and report.part.hint,
        "place": places[-1] if places else None,
    }


def _run(arguments: list[str], printed: _Live) -> dict[str, Any]:
    """Run a file as `python file.py ...` would, and return the pictures that it saved."""
    path, sys.argv, error = FOLDER / arguments[0], arguments, ""
    names = {"__name__": "__main__", "__file__": str(path)}
    with printed.capturing():
        try:
            code = compile(path.read_bytes(), path, "exec")
            exec(code, names | {"__builtins__": StudentsCode(FOLDER).builtins})
        except SystemExit as ending:
            error = ending.code if isinstance(ending.code, str) else ""
        except BaseException as raised:
            trace = traceback.TracebackException.from_exception(raised)
            trace.stack[:] = [x for x in trace.stack if Path(x.filename).parent == FOLDER]
            error = "".join(trace.format()).replace(f"{FOLDER}/", "")
    pictures = {
        path.name: f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
        for suffix, kind in [("svg", "svg+xml"), ("png", "png")]
        for path in sorted(FOLDER.glob(f"*.{suffix}"))[:MOST_PICTURES]
    }
    return {"error": error[-LAST_PRINTED:], "pictures": pictures}
