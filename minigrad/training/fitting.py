"""`fit`: the usual training loop, written out once."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from minigrad import nn
from minigrad.checks import modes
from minigrad.optim import Adam, Optimizer
from minigrad.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from minigrad.optim.optimizer import parameters_of
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.grad_mode import enable_grad
from minigrad.training import batches
from minigrad.training.epochs import Epochs, log
from minigrad.training.interrupts import between_steps
from minigrad.training.replay.eligibility import is_plain_data
from minigrad.training.scores import Loss, Objective, default_loss

History: TypeAlias = dict[str, list[float]]


@enable_grad()
def fit(
    model: nn.Module,
    x: Any,
    y: Any = None,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    epochs: int = 10,
    batch_size: int | None = 32,
    validation: Any = None,
    progress: bool = True,
    *,
    callback: Callable[[History], Any] | None = None,
    patience: int | None = None,
    scheduler: LRScheduler | None = None,
) -> History:
    """Train `model` on tensors, arrays, lists or pandas objects, or on a DataLoader or Dataset.

    The default loss is cross-entropy for integer or one-hot `y`, and otherwise mean squared error.
    The default optimizer is Adam. `batch_size=None` takes all the data at once. Ctrl-C stops it
    after the current step. The model is left in eval mode, ready to predict.

    Returns a list with one entry per epoch for "loss" and, if the model classifies, "accuracy".
    A loss of your own gets `y` as you gave it, and its figure is the mean over the batches.
    `validation`, a pair (x, y) or a DataLoader or Dataset, adds "val_loss" and "val_accuracy".

    After each epoch, `scheduler` is stepped, and `callback(history)` may return True to stop.
    `patience` stops after that many epochs with no better "val_loss", and keeps the best weights.

    >>> x, y = minigrad.datasets.moons()
    >>> history = minigrad.fit(minigrad.nn.MLP([2, 16, 2]), x, y, epochs=3, progress=False)
    >>> list(history)
    ['loss', 'accuracy']
    """
    optimizer = checked_optimizer(model, loss, optimizer, scheduler)
    if epochs < 0:
        raise ValueError(f"epochs must be at least 0, not {epochs}.")
    if patience is not None and (validation is None or patience < 0):
        raise ValueError("patience must be at least 0, and needs validation= to watch.")
    training, held_out = batches.loaders(model, x, y, validation, batch_size)
    loss = default_loss(batches.some_targets(model, training)) if loss is None else loss
    objective = Objective(loss)
    if objective.kind == "numbers":
        _watched_score(scheduler, {"loss": 0})  # raise now, and not after an epoch

    history: History = {"loss": []}
    best = _Best(model, patience)
    resting = [m for m in model.modules() if not m.training and _is_frozen(m)]
    may_change = callback or scheduler or (held_out is not None and not is_plain_data(held_out))
    bar = tqdm(range(epochs), unit="epoch", disable=not progress)
    with bar, between_steps() as stop_if_asked, contextlib.ExitStack() as ending:
        ending.callback(_finish, model, optimizer, best)  # however the run ends
        watched = functools.partial(batches.watched, stop_if_asked=stop_if_asked, bar=bar)
        run = Epochs(model, objective, optimizer, watched, bool(may_change))
        for epoch in bar:
            model.train()
            for part in resting:
                part.eval()
            scores = run.train(training, epochs - epoch)
            if held_out is not None:
                model.eval()
                scores |= {f"val_{name}": x for name, x in run.evaluate(held_out).items()}
            # A score is reported only if every epoch has it.
            kept = [name for name in scores if not epoch or name in history]
            history = {name: history.get(name, []) for name in kept}
            for name in kept:
                history[name].append(scores[name])
            if progress:
                bar.set_postfix(scores, refresh=False)

            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step(_watched_score(scheduler, scores))
            elif scheduler:
                scheduler.step()
            is_out_of_patience = best.note(scores.get("val_loss", math.nan))
            if _asks_to_stop(callback, history) or is_out_of_patience:
                break
    log.debug("fit replayed %d steps.", run.replayed)
    return history


def _finish(model: nn.Module, optimizer: Optimizer, best: "_Best") -> None:
    best.restore()
    # Or the caller's next backward() would add to the last batch's gradients.
    optimizer.zero_grad()
    model.zero_grad()
    modes.note_predicting(model.eval())


def _watched_score(scheduler: LRScheduler | None, scores: dict[str, float]) -> float:
    name = "accuracy" if getattr(scheduler, "mode", "") == "max" else "loss"
    if name not in scores:
        raise ValueError(
            "In fit, ReduceLROnPlateau(mode='max') watches the accuracy, but this loss and these "
            "targets give none. Use mode='min', which watches the loss."
        )
    return scores.get(f"val_{name}", scores[name])


def checked_optimizer(
    model: nn.Module, loss: Any, optimizer: Optimizer | None, scheduler: LRScheduler | None
) -> Optimizer:
    if any(isinstance(given, type | str) for given in (loss, optimizer, scheduler)):
        raise TypeError(
            "Pass objects, not classes or names: loss=nn.MSELoss(), "
            "optimizer=Adam(model.parameters(), lr=0.01)."
        )
    optimizer = optimizer or (scheduler.optimizer if scheduler else Adam(model.parameters()))
    if scheduler and scheduler.optimizer is not optimizer:
        raise ValueError("The scheduler belongs to another optimizer. Make it for this one.")
    if set(model.parameters()).isdisjoint(parameters_of(optimizer)):
        raise ValueError(
            "The optimizer has none of this model's parameters. Make a new one for it."
        )
    return optimizer


def _is_frozen(module: nn.Module) -> bool:
    return {parameter.requires_grad for parameter in module.parameters()} == {False}


def _asks_to_stop(callback: Callable[[History], Any] | None, history: History) -> bool:
    """Only True does, so a callback may happen to return a figure or the like."""
    answer = callback and unwrap(callback({name: list(x) for name, x in history.items()}))
    return answer is True or (getattr(answer, "dtype", None) == np.bool_ and bool(answer))


class _Best:
    """The weights with the lowest validation loss so far, if `patience` asks for them."""

    def __init__(self, model: nn.Module, patience: int | None) -> None:
        self.model, self.patience = model, patience
        self.loss, self.waited = math.inf, 0
        self.weights: dict[str, Tensor] | None = None

    def note(self, loss: float) -> bool:
        """Take in an epoch's loss, and tell whether it is time to stop."""
        if self.patience is None:
            return False
        if loss < self.loss:
            self.loss, self.waited, self.weights = loss, 0, self.model.state_dict()
            return False
        self.waited += 1
        return self.waited >= self.patience

    def restore(self) -> None:
        if self.weights is not None:
            self.model.load_state_dict(self.weights)
