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
from minigrad.viz.diagnose.findings import Finding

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
        if choices["layers"]:
            for name in ("ReLU", "Tanh"):
                yield "Another activation does better", name, {"activation": name}
        widths = settings.widths(choices["layers"])
        if len(widths) > 2:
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
    changes = []
    settings_of: dict[str, Choices] = {inquiry.new.name: {}}  # by the name of the trial
    for kind, name, change in _offers(run, is_own):
        if choices | change != choices:
            is_last_resort = kind == SEVERAL
            changes.append(Change(kind, name, "", functools.partial(make, change), is_last_resort))
            settings_of[name] = change
    findings = []
    for found in list(inquiry.findings(changes))[:3] or [inquiry.all_clear()]:
        # A finding's own fix speaks of code, so here a button takes its place.
        text = without_lines(str(found._replace(fix="")))
        findings.append({"text": text} | _button(found, inquiry, settings_of))
    method = f"A trial takes {lab.steps:,} steps. Each change is tried from the start."
    return {
        "method": method,
        "findings": findings,
        "table": [HEADER, *(x.cells() for x in lab.trials)],
    }


def _button(found: Finding, inquiry: Inquiry, settings_of: dict[str, Choices]) -> dict[str, Any]:
    """Describe the button that acts on a finding. It is empty if no setting would help."""
    if found.kind == MORE_STEPS:
        return {"button": "Go on", "settings": {}, "resets": False}
    if not found.rows:
        return {}
    trial = found.rows[1]
    if not inquiry.lab.beats(trial, inquiry.now) or trial.name not in settings_of:
        return {}
    change = {name: str(value) for name, value in settings_of[trial.name].items()}
    return {"button": "Try it" if change else "Start again", "settings": change, "resets": True}
