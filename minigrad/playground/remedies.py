"""The "Why is it stuck?" button: `troubleshoot`'s inquiry, with the page's own changes."""

import functools
from collections.abc import Iterator
from typing import Any

from minigrad import optim
from minigrad.playground import problems, settings
from minigrad.playground.runs import Run, without_lines
from minigrad.troubleshooting.changes import SEVERAL, Change, rates_to_try
from minigrad.troubleshooting.inquiry import MORE_STEPS, Inquiry
from minigrad.troubleshooting.reference import Setup
from minigrad.troubleshooting.trials import HEADER, Lab

Choices = dict[str, Any]
WIDE = "32, 32"


def _offers(run: Run, is_own: bool) -> Iterator[tuple[str, str, Choices]]:
    """Yield each change's finding, name and settings."""
    choices = run.choices
    suffix = run.suffix
    usual = settings.read(settings.NETWORK, {})
    for name in ("decay", "beta1", "beta2", "correction"):
        label = settings.NETWORK[name].label
        value = usual[name]
        words = f"{settings.brief(name, value)} in place of {choices[name + suffix]}"
        yield f"The setting “{label}” holds it back", words, {name + suffix: value}
    for kind, rate in rates_to_try(choices[f"lr{suffix}"]):
        if rate <= settings.LARGEST_RATE:
            yield kind, f"a learning rate of {rate:g}", {f"lr{suffix}": rate}
    if choices["batch"] < 16:
        yield "The batches are too small", "a batch size of 64", {"batch": 64}
    if not is_own:
        for name in ("ReLU", "Tanh") if choices["layers"] else ():
            yield "Another activation does better", name, {"activation": name}
        if len(widths := settings.widths(choices["layers"])) > 2:
            fewer = {"layers": f"{widths[0]}, {widths[1]}"}
            yield "Fewer layers do better", "only the first two hidden layers", fewer
        yield "Other layers do better", f"hidden layers of {WIDE}", {"layers": WIDE}
    names = "optimizer", "beta1", "beta2", "decay", "correction"
    adam = {name + suffix: usual[name] for name in names} | {f"lr{suffix}": 0.01}
    yield SEVERAL, "Adam at 0.01 with its usual settings", adam
    if not is_own:
        wide = {"layers": WIDE, "activation": "ReLU"}
        yield SEVERAL, f"ReLU layers of {WIDE} and Adam at 0.01", adam | wide


def investigate(run: Run, is_own: bool) -> dict[str, Any]:
    """Return the table of trials, and the findings. Each may have settings to try."""

    def make(change: Choices) -> Setup:
        choices = run.choices | change
        model = (run.problem if is_own else problems.chosen(choices)).make_model()
        kind, options = settings.optimizer(choices, run.suffix)
        optimizer = getattr(optim, kind)(model.parameters(), **options)
        return Setup(model, optimizer, batch_size=choices["batch"])

    def present() -> Setup:
        twin = run.repeated(run.steps)
        twin.optimizer.param_groups[0].update(run.settings_at(run.steps)[0])
        return Setup(twin.model, twin.optimizer)

    problem = run.problem
    choices = run.choices
    data = problem.training, problem.held_out
    lab = Lab(lambda: make({}), problem.objective, data, choices["batch"], choices["seed"])
    inquiry = Inquiry(lab, present, "your starting weights" if is_own else "new weights")
    offers = [offer for offer in _offers(run, is_own) if choices | offer[2] != choices]
    changes = [
        Change(k, name, "", functools.partial(make, x), k == SEVERAL) for k, name, x in offers
    ]
    starts: dict[str, Choices] = {name: x for _, name, x in offers} | {inquiry.new.name: {}}
    findings = []
    for found in list(inquiry.findings(changes))[:3] or [inquiry.all_clear()]:
        # A finding's own fix speaks of code, so here a button takes its place.
        shown: dict[str, Any] = {"text": without_lines(str(found._replace(fix="")))}
        if found.kind == MORE_STEPS:
            shown |= {"button": "Go on", "settings": {}, "resets": False}
        elif found.rows and lab.beats(row := found.rows[1], inquiry.now) and row.name in starts:
            change = {name: str(value) for name, value in starts[row.name].items()}
            shown |= {
                "button": "Try it" if change else "Start again",
                "settings": change,
                "resets": True,
            }
        findings.append(shown)
    method = f"A trial takes {lab.steps:,} steps. Each change is tried from the start."
    return {
        "method": method,
        "findings": findings,
        "table": [HEADER, *(x.cells() for x in lab.trials)],
    }
