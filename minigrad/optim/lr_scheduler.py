"""Learning rates that change over time. Call `scheduler.step()` after each epoch."""

import copy
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.checks import calls, stepping
from minigrad.checks.place import warn
from minigrad.core.engine import tick
from minigrad.ops.op import unwrap
from minigrad.optim.optimizer import Optimizer, parameters_of
from minigrad.optim.settings import Group
from minigrad.tensors.graph.grads import gradients_for_step

_NOT_COPIED = ("optimizer", "lr_lambdas", "_start")  # a schedule keeps its own through loading


class _Start(NamedTuple):
    """How a schedule found its optimizer, and how it left it."""

    made_at: int
    rates_before: list[float] | None
    rates: list[float]
    epoch: int


class LRScheduler:
    """The base of all schedules. For one of your own, write `get_lr`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = optimizer
        self.last_epoch = last_epoch
        stepping.note_schedule(optimizer)
        groups = optimizer.param_groups
        if last_epoch != -1 and not all("initial_lr" in group for group in groups):
            raise KeyError(
                "last_epoch resumes a schedule, but this optimizer has had none. Load its saved "
                "state first, or leave last_epoch out."
            )
        # The rates of an optimizer that has had a schedule may have been loaded, to be resumed.
        found = self._current_lrs() if all("initial_lr" in group for group in groups) else None
        self.base_lrs: list[Any] = [group.setdefault("initial_lr", group["lr"]) for group in groups]
        self._start: _Start | None = None
        self.step()
        self._start = _Start(tick(), found, self._current_lrs(), self.last_epoch)

    def get_lr(self) -> list[float]:
        """Return each parameter group's learning rate for `self.last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} needs a get_lr() method.")

    def step(self, epoch: Any = None) -> None:
        """Move on one epoch. PyTorch's old `epoch` argument is refused."""
        if epoch is not None:
            raise TypeError(
                f"{type(self).__name__}.step() takes no argument, since it counts the epochs "
                "itself. Call it once after each epoch. Only ReduceLROnPlateau takes a score."
            )
        for group in self.optimizer.param_groups:  # one may have been added since
            group.setdefault("initial_lr", group["lr"])
        if self._start:
            self._check_use(is_first_step=self.last_epoch == self._start.epoch)
        self.last_epoch += 1
        groups = self.optimizer.param_groups
        self._last_lr = list(self.get_lr())
        if len(self._last_lr) != len(groups):
            raise ValueError(
                f"The schedule has {len(self._last_lr)} rates for {len(groups)} parameter groups. "
                "Make it after add_param_group()."
            )
        for group, lr in zip(groups, self._last_lr):
            group["lr"] = lr

    def _check_use(self, is_first_step: bool) -> None:
        if is_first_step and self._is_stuck():
            warn(
                "This schedule starts at its lowest rate, as after an earlier one has run out, so "
                f"the rate is {self._current_lrs()[0]:g} and stays there. Set each group's 'lr' "
                "before making it."
            )
        gradients = gradients_for_step(parameters_of(self.optimizer))
        is_first_rate = is_first_step and not self.last_epoch
        stepping.check_schedule_step(self.optimizer, gradients, is_first_rate)

    def _is_stuck(self) -> bool:
        is_ours = isinstance(self, _Stairs | ExponentialLR | CosineAnnealingLR)
        return is_ours and all(lr == getattr(self, "eta_min", 0) for lr in self._current_lrs())

    def get_last_lr(self) -> list[float]:
        """Return the learning rate that this schedule last gave each parameter group."""
        return self._last_lr

    def _current_lrs(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """Return the schedule's settings and position. The rates are saved with the optimizer."""
        return copy.deepcopy({k: value for k, value in vars(self).items() if k not in _NOT_COPIED})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Carry on from a saved position."""
        own = self.state_dict()
        if missing := own.keys() - state_dict.keys():
            raise ValueError(
                f"This is not {type(self).__name__}'s state: it lacks {sorted(missing)}."
            )
        vars(self).update(
            {key: copy.deepcopy(state_dict[key]) for key in own if key not in _NOT_COPIED}
        )
        start = self._start
        self._start = None
        stepping.note_resumed(self.optimizer)
        if start and start.rates_before:
            self._restore_rates(start.made_at, start.rates_before, start.rates)

    def _restore_rates(self, made_at: int, loaded: list[float], spoiled: list[float]) -> None:
        """If the optimizer was loaded before this schedule was made, that spoiled its rates."""
        for group, before, after in zip(self.optimizer.param_groups, loaded, spoiled):
            if getattr(group, "loaded_at", 0) < made_at and group["lr"] == after:
                group["lr"] = before


class _Stairs(LRScheduler):
    """Multiplies the rate by `gamma` at certain epochs."""

    gamma: float

    def _stairs_by(self, epoch: int) -> int:
        """Return how often the rate has been multiplied, up to and including this epoch."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        count = self._stairs_by(self.last_epoch)
        due = count - self._stairs_by(self.last_epoch - 1)
        # When a run is resumed, the saved rate may already include this epoch's decay.
        is_starting = not hasattr(self, "_last_lr")
        decayed = self.base_lrs[0] * self.gamma**count
        if is_starting and math.isclose(self._current_lrs()[0], decayed):
            due = 0
        return [lr * self.gamma**due for lr in self._current_lrs()]


class StepLR(_Stairs):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if step_size < 1 or gamma < 0:
            raise ValueError(
                f"Expected step_size >= 1 and gamma >= 0, not {step_size} and {gamma}."
            )
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _stairs_by(self, epoch: int) -> int:
        return max(epoch, 0) // self.step_size


class MultiStepLR(_Stairs):
    """Multiply the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = Counter(milestones)
        self.gamma = gamma
        if gamma < 0 or any(epoch < 0 or epoch % 1 for epoch in self.milestones):
            raise ValueError("milestones must be whole epochs from 0, and gamma at least 0.")
        super().__init__(optimizer, last_epoch)

    def _stairs_by(self, epoch: int) -> int:
        return sum(count for milestone, count in self.milestones.items() if milestone <= epoch)


class ExponentialLR(LRScheduler):
    """Multiply the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        if gamma < 0:
            raise ValueError(f"gamma must be at least 0, not {gamma}.")
        self.gamma = gamma
        self._first_epoch = last_epoch + 1
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > self._first_epoch
        return [lr * self.gamma if due else lr for lr in self._current_lrs()]


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine wave, over `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if T_max < 1:
            raise ValueError(f"T_max must be at least 1, not {T_max}.")
        self.T_max = T_max
        self.eta_min = eta_min
        self._first_epoch = last_epoch + 1
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == self._first_epoch:
            return self._current_lrs()
        return [self._next_lr(group) for group in self.optimizer.param_groups]

    def _next_lr(self, group: Group) -> float:
        epochs = self.last_epoch - 1, self.last_epoch
        before, now = ((1 + math.cos(math.pi * epoch / self.T_max)) / 2 for epoch in epochs)
        # Going from the current rate, not the first, lets other schedules act on it too.
        if before == 0:
            return float(group["lr"] + (group["initial_lr"] - self.eta_min) * now)
        return float(self.eta_min + (group["lr"] - self.eta_min) * now / before)


class LinearLR(LRScheduler):
    """Scale the rate by a factor that moves from `start_factor` to `end_factor`: a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                "start_factor must be above 0, end_factor at least 0, and both at most 1, not "
                f"{start_factor} and {end_factor}."
            )
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        self._first_epoch = last_epoch + 1
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        # Going from the current rate, not the first, lets other schedules act on it too.
        change = 1.0
        if self.last_epoch == 0:
            change = self.start_factor
        elif self._first_epoch < self.last_epoch <= self.total_iters:
            change = self._factor(self.last_epoch) / self._factor(self.last_epoch - 1)
        return [lr * change for lr in self._current_lrs()]

    def _factor(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * epoch / self.total_iters


class LambdaLR(LRScheduler):
    """Set the rate to the first rate times `lr_lambda(epoch)`: one function, or one per group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        count = len(optimizer.param_groups)
        self.lr_lambdas = [lr_lambda] * count if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != count:
            raise ValueError(f"Give one function, or one for each of the {count} parameter groups.")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [lr * factor(self.last_epoch) for lr, factor in zip(self.base_lrs, self.lr_lambdas)]

    def _is_stuck(self) -> bool:
        return not any(self.base_lrs)

    def state_dict(self) -> dict[str, Any]:
        """Return the position, and the attributes of any `lr_lambda` that is an object."""
        attributes = [
            None if inspect.isroutine(f) else getattr(f, "__dict__", None) for f in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": copy.deepcopy(attributes)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if attributes:
                vars(function).update(copy.deepcopy(attributes))


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once a score has not improved for over `patience` epochs.

    Call `step(score)` after each epoch, usually with the validation loss.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        are_modes_known = mode in ("min", "max") and threshold_mode in ("rel", "abs")
        if not (are_modes_known and 0 <= factor < 1):
            raise ValueError(
                "Expected mode 'min' or 'max', threshold_mode 'rel' or 'abs', and a factor below 1."
            )
        self.optimizer = optimizer
        self.last_epoch = 0
        self._start = None
        stepping.note_schedule(optimizer)
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.eps = eps
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lr = min_lr
        self._last_lr = self._current_lrs()
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Any = None) -> None:
        """Take in one epoch's score."""
        if metrics is None:
            raise TypeError("ReduceLROnPlateau needs the epoch's score, as in step(val_loss).")
        self._check_use(is_first_step=False)
        score = float(np.asarray(unwrap(metrics)).item())
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._is_better(score):
            self.best = score
            self.num_bad_epochs = 0
        if self.cooldown_counter:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter = self.cooldown
            self.num_bad_epochs = 0
            self._lower_rates()
        self._last_lr = self._current_lrs()

    def _is_better(self, score: float) -> bool:
        margin = self.threshold if self.mode == "max" else -self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return score > bar if self.mode == "max" else score < bar

    def _lower_rates(self) -> None:
        groups = self.optimizer.param_groups
        floors = self.min_lr if isinstance(self.min_lr, Sequence) else [self.min_lr] * len(groups)
        if len(floors) != len(groups):
            raise ValueError(f"min_lr needs one rate for each of the {len(groups)} groups.")
        for group, floor in zip(groups, floors):
            lowered = max(group["lr"] * self.factor, floor)
            if group["lr"] - lowered > self.eps:
                group["lr"] = lowered


_LRScheduler = LRScheduler  # Schedules that were written for PyTorch 1 import this name.

__all__ = [
    "CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "ReduceLROnPlateau", "StepLR",
]  # fmt: skip
calls.public_functions(globals(), __all__)
