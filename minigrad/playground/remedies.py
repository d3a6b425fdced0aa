"""The "Why is it stuck?" button: trials of only those changes that the page offers."""

import functools
from collections.abc import Iterator
from typing import Any

from minigrad import optim
from minigrad.playground import problems, settings
from minigrad.playground.runs import Run
from minigrad.troubleshooting.changes import rates_to_try
from minigrad.troubleshooting.reference import Setup
from minigrad.troubleshooting.trials import Lab, Trial, fall, seeded, show

Choices = dict[str, Any]
WIDE = "32, 32"


def _changes(run: Run, is_own: bool) -> Iterator[tuple[str, Choices]]:
    """Yield each change's name and settings, the smallest changes first."""
    choices, suffix = run.choices, run.suffix
    for rate in rates_to_try(choices[f"lr{suffix}"]):
        if rate <= settings.LARGEST_RATE:
            yield f"a learning rate of {rate:g}", {f"lr{suffix}": rate}
    adam: Choices = {"optimizer": "Adam", "lr": 0.01, "beta1": 0.9, "beta2": 0.999, "decay": 0}
    adam = {name + suffix: value for name, value in (adam | {"correction": "on"}).items()}
    if any(choices[name] != value for name, value in adam.items() if name != f"lr{suffix}"):
        yield "Adam at 0.01, with its usual settings", adam
    if choices["batch"] < 16:
        yield "a batch size of 64", {"batch": 64}
    if is_own:
        return
    for activation in ("ReLU", "Tanh") if choices["layers"] else ():
        yield f"{activation} as the activation", {"activation": activation}
    if len(widths := settings.widths(choices["layers"])) > 2:
        yield "only the first two hidden layers", {"layers": f"{widths[0]}, {widths[1]}"}
    yield f"hidden layers of {WIDE}", {"layers": WIDE}
    yield f"ReLU layers of {WIDE} and Adam at 0.01", adam | {"layers": WIDE, "activation": "ReLU"}


def investigate(run: Run, is_own: bool) -> dict[str, Any]:
    """Return the trials as a table, a verdict, and the cures with their settings."""

    def make(choices: Choices) -> Setup:
        model = (run.problem if is_own else problems.chosen(choices)).make_model()
        kind, options = settings.optimizer(choices, run.suffix)
        return Setup(model, getattr(optim, kind)(model.parameters(), **options))

    def attempt(name: str, change: Choices) -> Trial:
        choices = run.choices | change
        return lab.run(name, functools.partial(make, choices), batch_size=choices["batch"])

    problem, data = run.problem, (run.problem.training, run.problem.held_out)
    model = seeded(problem.make_model)
    lab = Lab(model, problem.objective, *data, run.choices["batch"], run.choices["seed"])
    control = attempt("this set-up", {})
    changes = [pair for pair in _changes(run, is_own) if run.choices | pair[1] != run.choices]
    tried = [(attempt(*pair), pair[1]) for pair in changes if not lab.is_near_zero(control)]
    helped = [(trial, change) for trial, change in tried if lab.cures(trial, control)]
    best = min((trial for trial, _ in helped), key=lambda trial: trial.loss, default=control)
    helped.sort(key=lambda pair: lab.is_better(best, pair[0]))  # those near the best go first

    verdict = f"Each trial took {lab.steps:,} steps from the start, on its own order of batches. "
    if lab.is_near_zero(control):
        verdict += "This set-up learned well. Let it run for longer, or try another seed."
    elif len(problem.held_out[0]) and not any(map(lab.predicts, lab.trials)):
        verdict += "None beat guessing on held-out points, so there may be no pattern to find."
    elif not helped:
        verdict += "No change did clearly better. Where classes overlap, the loss cannot reach 0."
    return {
        "verdict": verdict,
        "cures": [
            {"text": f"With {trial.name}, {fall(control, trial)}.", "settings": _as_text(change)}
            for trial, change in helped[:3]
        ],
        "table": [[trial.name, show(trial.loss), show(trial.held_out)] for trial in lab.trials],
    }


def _as_text(change: Choices) -> dict[str, str]:
    return {name: str(value) for name, value in change.items()}
