"""`troubleshoot`: find out by experiment why a model does not learn."""

import copy
import textwrap
import warnings
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm  # A notebook's own bar, once closed, would leave an error after a reload.

from minigrad import nn
from minigrad.optim import Optimizer
from minigrad.tensors.creation import randperm
from minigrad.training import batches, tables
from minigrad.training.fitting import checked_optimizer
from minigrad.training.scores import Loss, Objective, default_loss
from minigrad.troubleshooting.inquiry import IN_THE_LOOP, Inquiry
from minigrad.troubleshooting.trials import Trial, seeded, show
from minigrad.utils.data import DataLoader, Subset

MOST_ROWS, FEWEST_TO_SPLIT = 10_000, 40


@dataclass(repr=False)
class Report:
    """A report to print. `findings` has the likeliest cause first, and is empty if all is well."""

    trials: list[Trial]
    findings: list[str]
    method: str
    all_clear: str

    def __repr__(self) -> str:
        width = max(len(trial.name) for trial in self.trials)
        rows = [("tried", "loss", "held out")]
        rows += [(trial.name, show(trial.loss), show(trial.held_out)) for trial in self.trials]
        table = [
            f"{name:{width}}  {loss:>9}  {held_out:>9}".rstrip() for name, loss, held_out in rows
        ]
        points = [textwrap.fill(f"- {text}", 96, subsequent_indent="  ") for text in self.findings]
        if len(points) > 1:
            points.append("Each was tried alone. Make only the first change, and then ask again.")
        ending = points or [textwrap.fill(self.all_clear, 96)]
        return "\n".join([textwrap.fill(self.method, 96), "", *table, "", *ending])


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

    The arguments are as for `fit`. Call it before training, or after it with the optimizer that
    you used. It changes neither of them, and the same call gives the same answer.

    >>> x, y = minigrad.datasets.circles()
    >>> report = minigrad.troubleshoot(minigrad.nn.Linear(2, 2), x, y, progress=False)
    >>> report.findings[0].split(":")[0]
    'The model cannot fit the data'
    """
    loader, _ = batches.loaders(model, tables.as_read_by(model, x), y, None, batch_size)
    rows: Any = loader.dataset
    order = seeded(lambda: randperm(len(rows)))[:MOST_ROWS].tolist()
    sample = DataLoader(Subset(rows, order), len(order), collate_fn=loader.collate_fn)
    x, y = (t.detach() for t in seeded(lambda: next(batches.pairs(model, sample))))
    count = len(x) // 4 if len(x) >= FEWEST_TO_SPLIT else 0
    data = (x[count:], y[count:]), (x[:count], y[:count])
    is_given, is_sample = optimizer is not None, len(x) < len(rows)
    optimizer = checked_optimizer(model, loss, optimizer, None)
    objective = Objective(default_loss(y) if loss is None else copy.deepcopy(loss))

    bar = tqdm(unit=" trials", disable=not progress, leave=False)
    with bar, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        inquiry = Inquiry(
            model, optimizer, objective, data, int(loader.batch_size or 32), bar.update
        )
        mistakes = [f"A mistake: {w.message}" for w in caught if w.category is UserWarning]
        findings = list(dict.fromkeys([*mistakes, *inquiry.findings(bool(mistakes), is_sample)]))

    lab = inquiry.lab
    method = f"Each trial took {lab.steps:,} steps on {len(x) - count:,} rows, with {count:,} more"
    method += f" held out{f': a sample of your {len(rows):,}' * is_sample}."
    all_clear = "Your model has learned: no trial got much further from guessing, on held-out rows."
    if not inquiry.is_trained:
        all_clear = "The set-up learns here, and no cause was found."
        all_clear += f" If it does not learn for you, look at your loop. {IN_THE_LOOP}"
        all_clear += " This optimizer has never stepped." * is_given
    return Report(lab.trials, findings, method, all_clear)
