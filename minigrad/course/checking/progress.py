"""One check of one folder: which part is next, and what is known so far.

All that changes is a list of events in plain JSON. So if the student's code hangs or crashes, a new
process can take the list over and go on.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from minigrad.course.checking.loading import StudentsCode
from minigrad.course.checking.marking import Failure, Marker, with_companions
from minigrad.course.content.cases import MANY_FORKS, Part
from minigrad.course.content.steps import PARTS, STEPS, Step
from minigrad.course.teaching.exercises import Handout, as_part

# {"part", "case", "seconds"} before a case runs, {"part", "failure"} for a part's result,
# {"stopped", "line"} if the last case never ended, and {"printed", "printed_at"}.
Event: TypeAlias = dict[str, Any]


@dataclass
class Progress:
    folder: str
    seed: int = 0  # 0 lets the text of each file choose its inputs
    step: int | None = None  # the only one that is asked about
    marks_all: bool = False  # go on after a failure, as --mark does
    exercises: list[Handout] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    slack: float = 1  # multiplies the time limits

    def __post_init__(self) -> None:
        numbered = list(enumerate(self.exercises, len(STEPS) + 1))
        self.steps = STEPS | {n: Step(x["title"], f"{x['name']}.md") for n, x in numbered}
        self.parts = PARTS + [as_part(n, x) for n, x in numbered]

    def results(self) -> dict[Part, Failure | None]:
        """Return the failure, or None, of each part that has been marked."""
        found: dict[str, Failure | None] = {}
        last: Event = {"part": self._wanted()[0].name, "case": ""}
        for event in self.events:
            if "case" in event:
                last = event
            elif "failure" in event:
                found[event["part"]] = event["failure"] and Failure(*event["failure"])
            elif "stopped" in event:
                failure = Failure(event["stopped"], last["case"], line=event.get("line", ""))
                is_forked = event["stopped"] == "timeout" and MANY_FORKS in last["case"]
                found.setdefault(last["part"], failure.because("every-path" if is_forked else None))
        results: dict[Part, Failure | None] = {}
        unloadable: dict[str, Failure] = {}  # all the parts of such a file fail alike
        for part in self._wanted():
            if part.file in unloadable or part.name in found:
                result = results[part] = unloadable.get(part.file) or found[part.name]
                if result and result.is_from_import:
                    unloadable[part.file] = result
        return results

    def _wanted(self) -> list[Part]:
        if self.step is None:
            return self.parts
        needed = [p for p in PARTS if p.step < self.step and p.file != "repairs" and not p.trains]
        return needed + [part for part in self.parts if part.step == self.step]

    def first_failure(self) -> tuple[Part, Failure] | None:
        failed = ((p, f) for p, f in self.results().items() if f and self.step in (None, p.step))
        return next(failed, None)

    def next_part(self) -> Part | None:
        if self.first_failure() and not self.marks_all:
            return None
        results = self.results()
        return next((part for part in self._wanted() if part not in results), None)

    def stand_ins(self) -> frozenset[str]:
        """Return the names, and the files that do not load, for which ours stand in."""
        names: set[str] = set()
        for part, failure in self.results().items():
            if failure and part in PARTS:
                names |= {*failure.suspects} or {part.name}
                names |= {f"{part.file}.py"} if failure.is_from_import else set()
        return with_companions(frozenset(names))

    def run(self, tell: Callable[[Event], None]) -> None:
        """Mark the parts that are left, in this process. `tell` gets each event."""
        codes: dict[frozenset[str], StudentsCode] = {}  # so that a file is seldom loaded twice

        def note(**event: Any) -> None:
            self.events.append(event)
            tell(event)

        while part := self.next_part():
            stand_ins = self.stand_ins() | {*part.ours}
            code = codes.setdefault(stand_ins, StudentsCode(Path(self.folder), stand_ins))
            start = {"part": part.name, "seconds": self.slack * part.seconds}
            marker = Marker(part, code, self.seed, lambda case: note(**start, case=case))  # noqa: B023
            failure = None
            for failure in marker.failures():
                note(part=part.name, failure=failure)
            if not failure:
                note(part=part.name, failure=None)
