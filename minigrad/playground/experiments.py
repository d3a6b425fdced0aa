"""What a page is showing: its runs, the settings that they have had, and the runs before those."""

import copy
import itertools
import math
import time
from typing import Any

from minigrad.playground import problems, settings
from minigrad.playground.runs import Run

MOST_UNDONE = 10  # earlier experiments that are kept


class Experiment:
    """One run, or two in a race, from their start."""

    def __init__(self, own: problems.Problem | None, typed: dict[str, str]) -> None:
        choices = settings.read(settings.NETWORK, typed)
        self.typed = {0: typed}  # the page's text, by the step from which it holds
        self.choices = {0: choices}  # the same, as checked values; the runs share this
        problem = own or problems.chosen(choices)
        suffixes = [""] if choices["optimizer_b"] == "none" else ["", "_b"]
        self.runs = [Run(problem, self.choices, suffix) for suffix in suffixes]
        if len({run.name for run in self.runs}) < len(self.runs):
            for number, run in enumerate(self.runs, 1):
                run.label = f"{run.name} {number}"

    @property
    def steps(self) -> int:
        return max(run.steps for run in self.runs)

    @property
    def latest(self) -> dict[str, str]:
        return self.typed[max(self.typed)]

    def changed(self, typed: dict[str, str]) -> set[str]:
        """Name the settings in which the page's text differs from the latest ones."""
        old = self.choices[max(self.choices)]
        new = settings.read(settings.NETWORK, typed)
        return {name for name in new if new[name] != old[name]}

    def can_go_on(self, changed: set[str]) -> bool:
        """Tell whether these settings can be changed in the running networks."""
        # A run that has diverged has no weights worth going on from.
        of_stopped = {name for run in self.runs if run.stopped for name in run.own_settings()}
        of_others = {name for run in self.runs if not run.stopped for name in run.own_settings()}
        return not changed & (settings.STARTS_AGAIN | (of_stopped - of_others))

    def go_on_with(self, typed: dict[str, str]) -> None:
        step = self.steps if self.changed(typed) else max(self.typed)
        self.typed[step] = typed
        self.choices[step] = settings.read(settings.NETWORK, typed)

    def branch(self) -> "Experiment":
        """Return a copy that can go on by itself."""
        other = copy.copy(self)
        other.typed = dict(self.typed)
        other.choices = dict(self.choices)
        other.runs = [run.branch(other.choices) for run in self.runs]
        return other

    def changes(self) -> list[tuple[int, str]]:
        """Return each step at which settings were changed, with their new values in words."""
        found = []
        for (_, old), (step, new) in itertools.pairwise(self.choices.items()):
            words = []
            for run in self.runs:
                for name in run.own_settings():
                    if new[name] != old[name]:
                        words.append(self._describe(run, name, new[name]))
            if words:
                found.append((step, ", ".join(dict.fromkeys(words))))
        return found

    def _describe(self, run: Run, name: str, value: Any) -> str:
        words = settings.brief(name.removesuffix("_b"), value)
        if len(self.runs) > 1 and name != "batch":  # Both racers share the batch size.
            return f"{run.label}: {words}"
        return words

    def train(self, steps: int, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        for step in range(1, steps + 1):
            is_last = step == steps or time.monotonic() > deadline
            for run in self.runs:
                run.step(is_last)
            if is_last:
                break


class Page:
    """All that a view of the page needs, so that a new view can take over from an old one."""

    def __init__(self, own: problems.Problem | None, typed: dict[str, str]) -> None:
        self.own = own
        self.earlier: list[Experiment] = []
        self.experiment = Experiment(own, settings.as_typed(typed))
        self.is_playing = True
        self.racer = 0  # the index of the run that is shown

    @property
    def shown(self) -> Run:
        return self.experiment.runs[min(self.racer, len(self.experiment.runs) - 1)]

    def change(self, changes: dict[str, Any], resets: bool) -> None:
        """Apply new settings to the running networks if possible, and otherwise start again."""
        old = self.experiment
        typed = settings.as_typed(old.latest | changes)
        changed = old.changed(typed)
        if resets or not old.can_go_on(changed):
            self.experiment = Experiment(self.own, typed)
            for run, old_run in zip(self.experiment.runs, old.runs):
                if old_run.is_chosen and run.has_weight(*old_run.followed):
                    run.follow(*old_run.followed)
            if old.steps > 0:
                self.earlier.append(old)
        else:  # One mistyped rate can spoil the weights, so keep the run as it was before that.
            if changed and old.steps not in old.typed:
                self.earlier.append(old.branch())
            old.go_on_with(typed)
        # Each point that is drawn starts a new run, so forget the shortest and not the oldest.
        if len(self.earlier) > MOST_UNDONE:
            self.earlier.remove(min(self.earlier[:-1], key=lambda x: x.steps))

    def undo(self) -> None:
        """Bring back the latest earlier run. The present one goes to the far end of the list."""
        if self.earlier:
            if self.experiment.steps:
                self.earlier.insert(0, self.experiment)
            self.experiment = self.earlier.pop()
            self.is_playing = False
