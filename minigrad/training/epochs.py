"""One pass through the data: eagerly, or by replaying a step where that is safe and quicker."""

import contextvars
import copy
import itertools
import logging
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minigrad import nn
from minigrad.checks.blame import FaultFinder
from minigrad.checks.floats import quietly
from minigrad.core.engine import Array
from minigrad.optim import Optimizer
from minigrad.tensors import Tensor, unwrap, wrap
from minigrad.tensors.graph.grad_mode import set_grad_enabled
from minigrad.tensors.graph.tape import Tape, run_taped
from minigrad.training import batches
from minigrad.training.replay.eligibility import obstacles, obstacles_on
from minigrad.training.replay.step import CannotReplay, Replay
from minigrad.training.scores import Objective, Tally, one_tensor
from minigrad.utils.data.dataloader import DataLoader, samples_per_epoch

FEWEST_STEPS = 25  # A shorter run would not win back the time that tracing takes.
CHUNK = 2**18  # This many numbers are fetched, or scored, at a time.

log = logging.getLogger("minigrad")


class Epochs:
    """Runs `fit`'s epochs. `watched` wraps any series of batches, to heed Ctrl-C between them.

    `may_change` says that code of the user's own runs between epochs, as a callback does. It may
    change anything, so each epoch is traced afresh. It may read `.grad`, so each ends eagerly.
    """

    def __init__(
        self,
        model: nn.Module,
        objective: Objective,
        optimizer: Optimizer,
        watched: Callable[[Iterable[Any]], Iterable[Any]] = iter,
        may_change: bool = False,
    ) -> None:
        self.model = model
        self.optimizer = optimizer
        self.watched = watched
        self.objective = objective
        self.loss = objective.loss
        self.may_change = may_change
        self.replay: Replay | None = None
        self.after_first_step: Callable[[], None] | None = None
        self.has_given_up = False
        self.replayed = self.missed = 0

    def evaluate(self, loader: DataLoader) -> dict[str, float]:
        """Go through the data without learning from it."""
        tally = Tally(self.objective)
        for x, y in self.watched(batches.pairs(self.model, loader)):
            with set_grad_enabled(False):
                output = self._output(x, y)
            tally.add_predictions(output, self.objective.target(output.shape, y))
        return tally.scores()

    def _output(self, x: Tensor, y: Tensor) -> Tensor:
        output = one_tensor(self.model(x), "fit")
        # A model's own squeeze() also drops the batch's dimension, if that has one row.
        is_squeezed = len(x) == len(y) == 1 and output.shape[:1] != (1,)
        return output.unsqueeze(0) if is_squeezed and self.objective.kind else output

    def step(self, x: Tensor, y: Tensor, tally: Tally, tape: Tape | None = None) -> list[Tensor]:
        """Take one step in the usual way, which is called eager."""
        output = run_taped(tape, self._output, x, y)
        y = self.objective.target(output.shape, y)
        loss = run_taped(tape, self.objective, output, y)
        _refuse_nan(loss)
        tally.add(loss, output, y)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        if action := self.after_first_step:
            self.after_first_step = None
            action()
        return [x, y, output, loss]

    def train(self, loader: DataLoader, epochs_left: int) -> dict[str, float]:
        """Learn from the data. `epochs_left` includes this one."""
        tally = Tally(self.objective)
        if self.may_change:
            self.replay = None
            self.has_given_up = False
        if not self.replay and not self.has_given_up:
            if len(loader) * (1 if self.may_change else epochs_left) < FEWEST_STEPS:
                self._give_up("the run is too short to gain")
            elif reason := next(obstacles(self.model, self.loss, self.optimizer, loader), None):
                self._give_up(reason)
        if self.has_given_up:
            for x, y in self.watched(batches.pairs(self.model, loader)):
                self.step(x, y, tally)
            return tally.scores()

        # Fetch many batches at once, in the loader's own order.
        chunks = copy.copy(loader)
        size = int(loader.batch_size)
        widest = max(t.numel() for t in loader.dataset[0])
        chunks.batch_size = size * max(1, CHUNK // (size * widest or 1))
        chunks.drop_last = False
        left = samples_per_epoch(loader)
        turns = iter(self.watched(itertools.count()))
        for x, y in batches.pairs(self.model, chunks):
            left -= len(x)
            cuts = batches.cuts(self.model, len(x), size, loader.drop_last)
            is_last = left < (size if loader.drop_last else 1)
            eager_cut = cuts[-1] if cuts and is_last and self.may_change else None
            self._chunk(x, y, (cut for cut, _ in zip(cuts, turns)), eager_cut, tally)
        return tally.scores()

    def write_back(self) -> None:
        """Call this after `train`, however that ends, before anything looks at the model."""
        if self.replay:
            self.replay.write_back()

    def _give_up(self, reason: str) -> None:
        log.debug("fit runs eagerly, because %s.", reason)
        self.replay = None
        self.has_given_up = True

    def _chunk(
        self, x: Tensor, y: Tensor, cuts: Iterable[slice], eager_cut: slice | None, tally: Tally
    ) -> None:
        outputs: list[Array] = []
        answers: list[Array] = []

        def score() -> None:
            """A replayed step has no need of its loss, so the losses of many are found at once."""
            if outputs:
                # NumPy reduces short rows faster if they are stored column by column.
                output = wrap(np.asfortranarray(np.concatenate(outputs)))
                y = wrap(np.concatenate(answers))
                if (loss := self.objective(output, y)).isfinite():
                    tally.add(loss, output, y)
                else:  # The sum over many batches may overflow where each batch's does not.
                    for pair in zip(outputs, answers):
                        _refuse_nan(tally.add_predictions(*map(wrap, pair)))
                outputs.clear()
                answers.clear()

        inputs = unwrap(x)
        targets = None
        run = quietly(contextvars.copy_context)().run
        for cut in cuts:
            if (replay := self.replay) and cut is not eager_cut:
                if targets is None:
                    targets = unwrap(self.objective.target((len(y), *replay.output_shape[1:]), y))
                batch = inputs[cut]
                wanted = targets[cut]
                if (batch.shape, wanted.shape) == replay.shapes:
                    if (output := run(replay.step, batch, wanted)) is not None:
                        self.replayed += 1
                        outputs.append(output)
                        answers.append(wanted)
                        if len(outputs) * output.size > CHUNK:
                            score()
                        continue
                    self.missed += 1
            self._step_eagerly(x[cut], y[cut], tally)
        score()

    def _step_eagerly(self, x: Tensor, y: Tensor, tally: Tally) -> None:
        self.write_back()
        if self.replay and self.missed > 10 + self.replayed:
            self._give_up("its guards keep failing")
        tape: Tape | None = None if self.replay or self.has_given_up else []
        x, y, output, loss = self.step(x, y, tally, tape)
        if tape is not None:
            try:
                if reason := next(obstacles_on(tape, x, output, loss, self.loss), None):
                    raise CannotReplay(reason)
                self.replay = Replay(tape, x, y, output, loss, self.optimizer)
                log.debug("fit replays this step:\n%s", self.replay)
            except CannotReplay as error:
                self._give_up(str(error))


def _refuse_nan(loss: Tensor) -> None:
    """A loss can be NaN while its gradients are finite, so `step()` alone would not notice."""
    if math.isnan(loss.item()):
        fault = loss.grad_fn and FaultFinder().value(loss.grad_fn)
        cause = f"{fault.message} Check that op's inputs" if fault else "Check the data"
        raise FloatingPointError(
            f"The training loss is NaN, so fit stopped, and this step changed no weight. {cause}, "
            "or lower the learning rate."
        )
