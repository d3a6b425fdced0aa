"""Short training runs that can be compared: the same rows, batches and number of steps for each.

A trial takes `fit`'s own steps. It is judged by its gain: how far its loss falls below that of
guessing, which is to give one answer for every input.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

from minigrad import nn, optim
from minigrad.checks.floats import quietly
from minigrad.nn.containers import Activation
from minigrad.tensors import Tensor
from minigrad.tensors.graph.tape import Ran, Tape, run_taped
from minigrad.tensors.random import private_context
from minigrad.training.batches import Pair
from minigrad.training.epochs import Epochs
from minigrad.training.scores import Objective, one_tensor
from minigrad.troubleshooting.reference import Setup, plain_mlp
from minigrad.utils.data import DataLoader, RandomSampler, TensorDataset
from minigrad.viz.diagnose.diagnosis import diagnose
from minigrad.viz.diagnose.findings import Finding
from minigrad.viz.formatting import number

MOST_STEPS = 1000
FEWEST_STEPS = 200
LOOKS = 10  # how often a trial scores its held-out rows
MOST_WORK = 5e8  # about how many numbers one trial may compute
MOST_SCORED = 1024  # rows
CLEAR = 0.25  # A lead is clear if it is this share of the better trial's gain.
SEED = 0x7E57_5EED  # With a usual seed, new weights could be the user's own starting weights.
HEADER = ["tried", "loss", "held out", "its lowest"]

R = TypeVar("R")
Make: TypeAlias = Callable[[], Setup]


class Trial(NamedTuple):
    """A row of the table: the losses that a run reached. They are inf if it diverged."""

    name: str
    loss: float
    held_out: float  # NaN if no rows are held out
    lowest_held_out: float
    accuracy_gap: float  # the training accuracy minus the held-out accuracy, or NaN
    setup: Setup | None = None  # as it was when it diverged

    def cells(self) -> list[str]:
        return [self.name, *map(show, (self.loss, self.held_out, self.lowest_held_out))]


def show(loss: float) -> str:
    if math.isnan(loss):
        return ""
    if math.isinf(loss):
        return "not finite"
    return number(loss, 3)


def seeded(function: Callable[[], R], seed: int = SEED) -> R:
    """Call a function in grad mode, with its own random numbers, which are the same each time."""
    return private_context(seed).run(quietly(function))


class Lab:
    """Runs trials on some data, and compares them. `new` makes the set-up with new weights."""

    def __init__(
        self, new: Make, objective: Objective, data: tuple[Pair, Pair], size: int, seed: int = SEED
    ) -> None:
        self.new = new
        self.objective = objective
        self.training, self.held_out = data
        self.batch_size = min(size, len(self.training[0]))
        self.seed = seed
        self.trials: list[Trial] = []
        self.on_trial: Callable[[], object] = lambda: None
        tape: Tape = []
        model = seeded(new).model.eval()
        x = self.training[0][:size]
        self.output = one_tensor(seeded(lambda: run_taped(tape, model, x)), "troubleshoot")
        self.ops = [event for event in tape if isinstance(event, Ran)]
        self.steps = self._affordable_steps(model)

    def _affordable_steps(self, model: nn.Module) -> int:
        """The work is counted and not timed, so that the same call gives the same answer."""
        work_per_step = sum(5000 + 3 * op.out.size for op in self.ops)
        work_per_step += sum(p.numel() for p in model.parameters()) * (1 + self.batch_size // 32)
        steps = int(MOST_WORK / (work_per_step or 1))
        round_steps = steps // 100 * 100
        return min(max(round_steps, FEWEST_STEPS), MOST_STEPS)

    @property
    def has_held_out(self) -> bool:
        return len(self.held_out[0]) > 0

    @functools.cached_property
    def _constant(self) -> Trial:
        make = functools.partial(plain_mlp, self.objective, self.output, None, self.training[1])
        return self.run("guessing", make, FEWEST_STEPS)

    @property
    def suits_any_model(self) -> bool:
        """Tell whether the loss can score other models. A user's own may suit only their model."""
        return 0 <= self._constant.loss < math.inf

    @functools.cached_property
    def guess(self) -> Trial:
        """The best that one answer for every input can do."""
        if self.suits_any_model:
            return self._constant
        self.trials.remove(self._constant)
        return self.run("guessing", self.blind, FEWEST_STEPS)

    def blind(self) -> Setup:
        """Return the user's model, set up to see one and the same input for every sample."""
        model = self.new().model
        first = self.training[0][:1]
        return Setup(model, optim.Adam(model.parameters(), 0.01), lambda x: first[[0] * len(x)])

    def run(
        self, name: str, make: Make, steps: int | None = None, goal: float = -math.inf
    ) -> Trial:
        """Train what `make` returns, for so many steps or until its loss falls to `goal`."""
        self.on_trial()
        setup = seeded(make, self.seed)
        count = self.steps if steps is None else steps
        looks: list[tuple[float, float]] = []  # the held-out loss and accuracy, along the way
        try:
            seeded(lambda: looks.extend(self._train(setup, count, goal)), self.seed)
            loss, accuracy = seeded(lambda: self._scores(setup, *self.training))
            held_out_loss, held_out_accuracy = looks[-1]
            lowest, _ = min(looks)
            row = Trial(name, loss, held_out_loss, lowest, accuracy - held_out_accuracy)
        except FloatingPointError:
            lowest, _ = min([(math.inf, 0), *looks])
            row = Trial(name, math.inf, math.inf, lowest, math.nan, setup)
        self.trials.append(row)
        return row

    def _train(self, setup: Setup, steps: int, goal: float) -> Iterator[tuple[float, float]]:
        """Yield the held-out scores on the way, more often at the start."""
        x, y = self.training
        rows = TensorDataset(setup.inputs(x), setup.targets(y))
        run = Epochs(setup.model, self.objective, setup.optimizer)
        size = min(setup.batch_size, len(x)) or self.batch_size
        stops = {math.ceil(steps * i * i / LOOKS**2) for i in range(1, LOOKS + 1)}
        done = 0
        for end in sorted(stops):
            if end:
                order = RandomSampler(rows, num_samples=size * (end - done))
                setup.model.train()
                try:
                    run.train(DataLoader(rows, size, sampler=order), LOOKS)
                finally:
                    run.write_back()
            done = end
            yield self._scores(setup, *self.held_out)
            if goal > -math.inf and self._scores(setup, x, y)[0] <= goal:
                return

    def _scores(self, setup: Setup, x: Tensor, y: Tensor) -> tuple[float, float]:
        """Return the loss and accuracy, from batches of the usual size: a model may need that."""
        if not len(x):
            return math.nan, math.nan
        whole = nn.Sequential(Activation(setup.inputs), setup.model, Activation(setup.outputs))
        rows = DataLoader(TensorDataset(x[:MOST_SCORED], y[:MOST_SCORED]), self.batch_size)
        scores = Epochs(whole.eval(), self.objective, setup.optimizer).evaluate(rows)
        if not math.isfinite(scores["loss"]):
            raise FloatingPointError
        loss = scores["loss"] / len(rows.dataset) if self.objective.is_summed else scores["loss"]
        return loss, scores.get("accuracy", math.nan)

    def look_inside(self, setup: Setup, batches: int = 1) -> Iterator[Finding]:
        """Yield what `diagnose` sees in the first batches."""

        def loss_of(x: Tensor, y: Tensor) -> Tensor:
            output = setup.model.train()(setup.inputs(x))
            return self.objective(output, self.objective.target(output.shape, setup.targets(y)))

        pairs = zip(*(part.split(self.batch_size)[:batches] for part in self.training))
        for x, y in pairs:
            if len(x) == self.batch_size:
                loss = seeded(functools.partial(loss_of, x, y))
                yield from diagnose(loss, setup.model).records

    # Comparing trials

    def leads(self, trial: Trial, other: Trial) -> bool:
        """Tell whether a trial beats guessing, and leads another by a good share of its gain."""
        gain = self.guess.loss - trial.loss
        return gain > 0.05 * abs(self.guess.loss) and other.loss - trial.loss > CLEAR * gain

    def predicts_better(self, trial: Trial, other: Trial) -> bool:
        """Tell whether a trial leads on the held-out rows, by more than luck."""
        gain = self.guess.held_out - trial.lowest_held_out
        lead = other.lowest_held_out - trial.lowest_held_out
        return self.predicts(trial) and lead > max(gain / 10, self.luck)

    def beats(self, trial: Trial, other: Trial) -> bool:
        """Tell whether a trial leads on any held-out rows too, and so has not only memorised."""
        generalises = not self.has_held_out or self.predicts_better(trial, other)
        return generalises and self.leads(trial, other)

    def predicts(self, trial: Trial) -> bool:
        """Tell whether a trial ever beat guessing on the held-out rows, if there are any."""
        if not self.has_held_out:
            return self.leads(trial, self.guess)
        return self.guess.held_out - trial.lowest_held_out > self.luck

    @property
    def luck(self) -> float:
        """How far the held-out loss may fall by chance alone.

        The best of many runs on n rows gains a few times 1 / n of the loss.
        """
        rows = min(len(self.held_out[0]), MOST_SCORED)
        return abs(self.guess.held_out) * min(max(8 / max(rows, 1), 0.02), 0.25)

    def is_near_zero(self, trial: Trial) -> bool:
        """Tell whether a loss is too low for another to beat it clearly."""
        return 0 <= trial.loss <= CLEAR * self.guess.loss
