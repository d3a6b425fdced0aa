"""The playground's Python side: one function from a request in JSON to an answer in JSON."""

import copy
import json
import math
import re
import threading
import time

from minigrad import nn
from minigrad.checks.floats import quietly
from minigrad.nn.module import modes_restored
from minigrad.playground import problems, remedies, settings, surfaces, views
from minigrad.playground.runs import Run
from minigrad.playground.views import Json

MOST_STEPS, SECONDS_PER_FRAME = 100, 0.045  # of training
MOST_PAGES = 8  # open at once, each with a run of its own


class Playground:
    """What `play` returns. `model` is the trained copy."""

    def __init__(self, own: problems.Problem | None = None) -> None:
        self._own = own
        self._pages: dict[str, list[Run]] = {}  # the one that asked last comes last
        self._lock = threading.Lock()

    @property
    def model(self) -> nn.Module:
        """A copy of the model as it stands on the page, in eval mode. In a race, the first's."""
        with self._lock:
            choices = settings.read(settings.NETWORK, {})
            runs = next(reversed(self._pages.values()), None) or self._start(choices)
            return copy.deepcopy(runs[0].model).eval()

    def __repr__(self) -> str:
        return "<playground: it trains a copy, which is this object's .model>"

    def answer(self, request: str) -> str:
        """Do what the page asks. A request holds all the settings, so it needs no earlier one."""
        with self._lock:
            try:
                answer = self._answer(json.loads(request))
            except Exception as error:  # a bad setting, or a slip in the user's model
                is_plain = type(error) is ValueError
                answer = {"error": str(error) if is_plain else f"{type(error).__name__}: {error}"}
        # JSON has no inf or NaN.
        return re.sub(
            r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity', lambda m: m[1] or "null", json.dumps(answer)
        )

    def _answer(self, request: Json) -> Json:
        ask, given = request["ask"], request.get("settings", {})
        if ask == "controls":
            return self._controls()
        if request.get("view") == "function":
            choices = settings.read(settings.FUNCTION, given)
            return {"code": surfaces.script(choices)} if ask == "code" else surfaces.race(choices)

        # A user's own model has one run, so that reloading the page does not lose it.
        page = "" if self._own else str(request.get("page"))
        choices = settings.read(settings.NETWORK, given)
        runs = self._pages.get(page, [])
        if request.get("reset") or not runs or runs[0].choices != choices:
            runs = self._start(choices)
        self._pages.pop(page, None)
        self._pages = dict(list(self._pages.items())[1 - MOST_PAGES :]) | {page: runs}
        shown = runs[-1] if request.get("shown") else runs[0]
        if ask == "code":
            return {"code": shown.script()}
        if ask == "trials":
            return remedies.investigate(shown, bool(self._own))
        if ask == "walkthrough":
            return {"html": shown.context.run(shown.walkthrough), "step": shown.steps}
        for run in runs if request.get("follow") else ():
            run.follow(*request["follow"])
        # While playing, a frame takes as many steps as there is time for. The Step button is exact.
        seconds = math.inf if request.get("exactly") else SECONDS_PER_FRAME
        _train(runs, min(int(request.get("steps", 0)), MOST_STEPS), seconds)
        return _frame(runs, shown, bool(self._own))

    def _controls(self) -> Json:
        hidden = ("Data", "Network", "") if self._own else ()
        tables = {"network": settings.NETWORK, "function": settings.FUNCTION}
        return {
            "is_own": bool(self._own),
            "starts": {name: surface[2] for name, surface in surfaces.SURFACES.items()},
            "square": views.DRAWN_SQUARE,
            "most_points": settings.MOST_POINTS,
            "controls": [
                {"view": view, "name": name, **control._asdict()}
                for view, table in tables.items()
                for name, control in table.items()
                if control.group not in hidden
            ],
        }

    def _start(self, choices: Json) -> list[Run]:
        problem = self._own or problems.chosen(choices)
        suffixes = [""] if choices["optimizer_b"] == "none" else ["", "_b"]
        runs = [Run(problem, choices, suffix) for suffix in suffixes]
        if len({run.name for run in runs}) < len(runs):
            runs[0].label, runs[1].label = (f"{runs[0].name} {n}" for n in (1, 2))
        for run in runs:
            run.model.train()
        return runs


def _train(runs: list[Run], steps: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for step in range(1, steps + 1):
        is_last = step == steps or time.monotonic() > deadline
        for run in runs:
            run.context.run(run.step, is_last)
        if is_last:
            break


@quietly
def _frame(runs: list[Run], shown: Run, is_own: bool) -> Json:
    box = views.extent(shown.problem, is_drawn=not is_own and shown.choices["data"] == "drawn")
    frame: Json = {"runs": []}
    for run in runs:
        with modes_restored(run.model):
            run.model.eval()
            found = run.look()
            picture = views.prediction(run, box, "accuracy" in found["training"])
            frame["runs"].append(found | {"picture": picture | {"held": run.problem.held_drawn}})
            if run is shown:
                frame["layers"] = views.layer_sizes(run.diagnose(is_own))
                frame["network"] = views.network(run, box)
    return frame | {
        "findings": list(shown.findings.values()),
        "has_stalled": shown.has_stalled(),
        "weights": [[name, w.shape] for name, w in shown.weights.items() if w.requires_grad],
        "followed": shown.followed,
        "trail": list(shown.trail),
        "equations": views.equations(shown),
    }
