"""`troubleshoot`: find out by experiment why a model does not learn."""

import textwrap
import warnings
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm  # A notebook's own bar, once closed, would leave an error after a reload.

from minigrad import nn
from minigrad.optim import Optimizer
from minigrad.tensors import Tensor
from minigrad.tensors.creation import randperm
from minigrad.training import batches, tables
from minigrad.training.fitting import checked_optimizer
from minigrad.training.scores import Loss, Objective, default_loss
from minigrad.troubleshooting.changes import changes, new_weights
from minigrad.troubleshooting.copies import copier
from minigrad.troubleshooting.inquiry import OVERFITS, Inquiry
from minigrad.troubleshooting.reference import Setup
from minigrad.troubleshooting.trials import HEADER, Lab, Trial, seeded
from minigrad.utils.data import DataLoader, Subset
from minigrad.viz.diagnose.findings import Finding

MOST_ROWS = 10_000
FEWEST_TO_SPLIT = 40


@dataclass(repr=False)
class Report:
    """A report to print. `records` has each finding's kind, evidence, fix and rows."""

    trials: list[Trial]
    records: list[Finding]
    method: str
    all_clear: Finding

    @property
    def findings(self) -> list[str]:
        """The findings as sentences, with the one to act on first. It is empty if all is well."""
        return list(map(str, self.records))

    def _table(self) -> list[str]:
        rows = [HEADER, *(trial.cells() for trial in self.trials)]
        width = max(len(name) for name, *_ in rows)
        lines = []
        for name, *losses in rows:
            line = name.ljust(width) + "".join(loss.rjust(12) for loss in losses)
            lines.append(line.rstrip())
        return lines

    def __repr__(self) -> str:
        points = [textwrap.fill(f"- {text}", 96, subsequent_indent="  ") for text in self.findings]
        if len(points) > 1:
            points.append("Make only the first change, and then ask again.")
        ending = points or [textwrap.fill(str(self.all_clear), 96)]
        return "\n".join([textwrap.fill(self.method, 96), "", *self._table(), "", *ending])


def troubleshoot(
    model: nn.Module,
    x: Any,
    y: Any = None,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    batch_size: int | None = 32,
    progress: bool = True,
) -> Report:
    """Train copies of `model` with one thing changed in each, and report what helped.

    The arguments are as for `fit`. Call it before, during or after training, with the optimizer
    that you use. It changes nothing of yours, and the same call gives the same answer.

    >>> x, y = minigrad.datasets.circles()
    >>> report = minigrad.troubleshoot(minigrad.nn.Linear(2, 2), x, y, progress=False)
    >>> report.findings[0].split(":")[0]
    'The model cannot fit the data'
    """
    loader, _ = batches.loaders(model, tables.as_read_by(model, x), y, None, batch_size)
    x, y = _shuffled_sample(model, loader)
    held = len(x) // 4 if len(x) >= FEWEST_TO_SPLIT else 0
    data = (x[held:], y[held:]), (x[:held], y[:held])
    optimizer = checked_optimizer(model, loss, optimizer, None)
    objective = Objective(default_loss(y) if loss is None else loss)

    bar = tqdm(unit=" trials", disable=not progress, leave=False)
    with (
        bar,
        copier(model, optimizer, objective.loss) as copy_all,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", UserWarning)

        def present() -> Setup:
            its_model, its_optimizer, objective.loss = copy_all()
            its_model.zero_grad()
            return Setup(its_model, its_optimizer)

        lab = Lab(lambda: new_weights(present()), objective, data, int(loader.batch_size or 32))
        lab.on_trial = bar.update
        _check_the_loss(lab)
        inquiry = Inquiry(lab, present)
        warned = dict.fromkeys(str(w.message) for w in caught if w.category is UserWarning)
        found = [Finding("A mistake", text, "") for text in warned]
        found += inquiry.findings(changes(lab, seeded(lab.new)))

    row_count = len(loader.dataset)
    if len(x) < row_count:  # A sample is easier to memorise than all the rows would be.
        found = [finding for finding in found if finding.kind != OVERFITS]
    return Report(lab.trials, found, _method(inquiry, row_count), inquiry.all_clear())


def _shuffled_sample(model: nn.Module, loader: DataLoader) -> tuple[Tensor, Tensor]:
    """Return up to MOST_ROWS inputs and targets, in a random order that is the same each time."""
    rows: Any = loader.dataset
    order = seeded(lambda: randperm(len(rows)))[:MOST_ROWS].tolist()
    sample = DataLoader(Subset(rows, order), len(order), collate_fn=loader.collate_fn)
    x, y = seeded(lambda: next(batches.pairs(model, sample)))
    return x.detach(), y.detach()


def _method(inquiry: Inquiry, row_count: int) -> str:
    """Say how the trials were run. `row_count` is how many rows the user gave."""
    lab = inquiry.lab
    trained = len(lab.training[0])
    held = len(lab.held_out[0])
    method = f"A trial takes {lab.steps:,} steps on {trained:,} rows, with {held:,} more held out"
    if trained + held < row_count:
        method += f": a sample of your {row_count:,}"
    method += f". Losses are means over batches of {lab.batch_size:,}."
    if inquiry.tried:
        method += " Each change is tried from the same new weights."
    return method


def _check_the_loss(lab: Lab) -> None:
    """Trials of different models can be compared only if the loss depends on the output alone."""
    output = lab.output
    y = lab.objective.target(output.shape, lab.training[1][: len(output)])
    loss = seeded(lambda: lab.objective(output, y))
    if seeded(lambda: lab.objective(output.detach(), y)).requires_grad:
        raise ValueError(
            "The loss uses weights that require grad, so trials cannot be compared. If it is a "
            "penalty on model.parameters(), leave it out here, or use weight_decay=."
        )
    if not loss.requires_grad:
        raise ValueError(
            "The loss does not depend on any weight that requires grad. Look for a detach(), "
            "item(), argmax() or no_grad() on the way, or for frozen parameters."
        )
