"""Short training runs that can be compared: the same rows, batches and number of steps for each.

A trial takes `fit`'s own steps. It is judged by its gain: how far its loss falls below that of
guessing, which is to give one answer for every input.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from minigrad import nn
from minigrad.checks.floats import quietly
from minigrad.nn.containers import Activation
from minigrad.tensors import Tensor
from minigrad.tensors.random import private_context
from minigrad.tensors.tape import Ran, Tape, run_taped
from minigrad.training.batches import Pair
from minigrad.training.epochs import Epochs
from minigrad.training.scores import Objective
from minigrad.troubleshooting.reference import Setup, plain_mlp
from minigrad.utils.data import DataLoader, RandomSampler, TensorDataset
from minigrad.viz.formatting import number

MOST_STEPS, FEWEST_STEPS, LOOKS = 1000, 200, 10  # it looks at its held-out loss on the way
MOST_WORK = 5e8  # in a trial: about how many numbers it may compute
MOST_SCORED = 1024  # rows
CLEAR = 0.25  # a lead, as a share of the better trial's gain

R = TypeVar("R")


class Trial(NamedTuple):
    """The losses that a run reached. They are inf if it diverged."""

    name: str
    loss: float
    held_out: float  # NaN if no rows are held out
    lowest_held_out: float
    accuracy_gap: float  # the training rows' less the held-out rows', or NaN


def show(loss: float) -> str:
    return "" if math.isnan(loss) else "diverged" if math.isinf(loss) else number(loss, 3)


def fall(control: Trial, trial: Trial) -> str:
    """Put a cure's evidence into words."""
    if math.isinf(control.loss):
        return f"the loss no longer diverged, and reached {show(trial.loss)}"
    return f"the loss fell from {show(control.loss)} to {show(trial.loss)}"


def seeded(function: Callable[[], R], seed: int = 0) -> R:
    """Call a function in grad mode, with its own random numbers, which are the same each time."""
    return private_context(seed).run(quietly(function))


class Lab:
    """Runs trials on some data, and compares them. `model` is a copy, to take a look at."""

    def __init__(
        self,
        model: nn.Module,
        objective: Objective,
        training: Pair,
        held_out: Pair,
        batch_size: int,
        seed: int = 0,
    ) -> None:
        self.objective, self.training, self.held_out = objective, training, held_out
        self.batch_size, self.seed = min(batch_size, len(training[0])), seed
        self.trials: list[Trial] = []
        tape: Tape = []
        self.output = seeded(lambda: run_taped(tape, model.eval(), training[0][:batch_size]))
        # The work is counted and not timed, so that the same call gives the same answer.
        self.ops = [event for event in tape if isinstance(event, Ran)]
        work = sum(5000 + 3 * op.out.size for op in self.ops)
        work += sum(p.numel() for p in model.parameters()) * (1 + self.batch_size // 32)
        self.steps = min(max(int(MOST_WORK / (work or 1)) // 100 * 100, FEWEST_STEPS), MOST_STEPS)
        self._guesser = functools.partial(plain_mlp, objective, self.output, None, training[1])
        self.guess = self.run("guessing", self._guesser, FEWEST_STEPS)

    def guess_for_longer(self) -> Trial:
        return self.run("guessing, for longer", self._guesser, 4 * FEWEST_STEPS)

    def run(
        self, name: str, make: Callable[[], Setup], steps: int | None = None, batch_size: int = 0
    ) -> Trial:
        """Train what `make` returns, and note how it did."""
        setup, count = seeded(make, self.seed), self.steps if steps is None else steps
        size = min(batch_size, len(self.training[0])) or self.batch_size
        try:
            losses = seeded(lambda: self._train(setup, count, size), self.seed)
        except FloatingPointError:
            losses = [math.inf] * 3 + [math.nan]
        self.trials.append(Trial(name, *losses))
        return self.trials[-1]

    def _train(self, setup: Setup, steps: int, size: int) -> list[float]:
        (x, y), looks = self.training, min(LOOKS, steps)
        rows = TensorDataset(setup.inputs(x), setup.targets(y))
        run, held_out = Epochs(setup.model, self.objective, setup.optimizer, iter, False), []
        for look in range(looks):
            order = RandomSampler(rows, num_samples=size * len(range(look, steps, looks)))
            setup.model.train()
            run.train(DataLoader(rows, size, sampler=order), looks - look)
            run.write_back()
            held_out.append(self._scores(setup, *self.held_out))
        losses, accuracies = zip(*held_out or [self._scores(setup, *self.held_out)])
        loss, accuracy = self._scores(setup, x, y)
        return [loss, losses[-1], min(losses), accuracy - accuracies[-1]]

    def _scores(self, setup: Setup, x: Tensor, y: Tensor) -> tuple[float, float]:
        """Return the loss and accuracy, from batches of the usual size: a model may need that."""
        if not len(x):
            return math.nan, math.nan
        whole = nn.Sequential(Activation(setup.inputs), setup.model, Activation(setup.outputs))
        rows = DataLoader(TensorDataset(x[:MOST_SCORED], y[:MOST_SCORED]), self.batch_size)
        scores = Epochs(whole.eval(), self.objective, setup.optimizer, iter, False).evaluate(rows)
        if not math.isfinite(scores["loss"]):
            raise FloatingPointError
        loss = scores["loss"] / len(rows.dataset) if self.objective.is_summed else scores["loss"]
        return loss, scores.get("accuracy", math.nan)

    # Comparing trials

    def is_better(self, trial: Trial, control: Trial, out_of: Trial | None = None) -> bool:
        """Tell whether a trial beats guessing, and leads a control by a good share of its gain."""
        gain = self.guess.loss - (out_of or trial).loss
        is_learning = self.guess.loss - trial.loss > 0.05 * abs(self.guess.loss)
        return is_learning and control.loss - trial.loss > CLEAR * gain

    def cures(self, trial: Trial, control: Trial) -> bool:
        """A cure must be better on held-out rows too. Or else it may only have memorised."""
        gain = self.guess.held_out - trial.lowest_held_out
        lead = control.lowest_held_out - trial.lowest_held_out
        is_real = math.isnan(gain) or (self.predicts(trial) and lead > max(gain / 10, self.luck))
        return is_real and self.is_better(trial, control)

    def predicts(self, trial: Trial) -> bool:
        """Tell whether a trial ever beat guessing on the held-out rows, if there are any."""
        if not len(self.held_out[0]):
            return self.is_better(trial, self.guess)
        return self.guess.held_out - trial.lowest_held_out > self.luck

    @property
    def luck(self) -> float:
        """By chance alone, the best of many runs on n rows gains a few times 1 / n of the loss."""
        rows = min(len(self.held_out[0]), MOST_SCORED)
        return abs(self.guess.held_out) * min(max(8 / max(rows, 1), 0.02), 0.25)

    def is_near_zero(self, trial: Trial) -> bool:
        """Tell whether a loss is too low for another to beat it clearly."""
        return 0 <= trial.loss <= CLEAR * self.guess.loss
