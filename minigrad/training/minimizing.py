"""`minimize`: run an optimizer on any function, and keep every step."""

import contextlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from minigrad.checks import place
from minigrad.checks.errors import broadcasts_to
from minigrad.checks.floats import all_finite, quietly
from minigrad.core.engine import Array
from minigrad.optim import Adam, Optimizer
from minigrad.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from minigrad.optim.optimizer import NotStepped
from minigrad.tensors import unwrap
from minigrad.training.closures import step_with_closure, takes_a_closure
from minigrad.training.replay.replayer import Replayer, log
from minigrad.training.variables import Variables

MOST_KEPT = 20_000_000  # steps × variables


@dataclass(eq=False)
class Trajectory:
    """A run of `minimize`. `model` is where it ended, in the form of `x0`.

    `x` and `f` hold the start and then one entry for each step. The variables of a Module, dict or
    the like lie end to end in `x`. `internals[name]` holds one entry for each step, named as in
    `Optimizer.inspect`. `diverged_at` is the step that overflowed, if one did; everything before it
    is kept.
    """

    label: str
    lr: float | None  # as it was before any schedule
    options: dict[str, Any]  # the other hyperparameters that were given
    x: Array
    f: Array
    internals: dict[str, Array]
    diverged_at: int | None
    gradient_size: float  # at the last point, as a root mean square
    model: Any
    function: Callable[[Array], float] = field(repr=False)  # of one entry of `x`

    def __repr__(self) -> str:
        ending = "" if self.diverged_at is None else f", diverged at step {self.diverged_at}"
        f = f"f({self.x[-1]})" if self.x[0].size <= 4 else "f"
        reached = f"{f} = {self.f[-1]:.6g} after {len(self.f) - 1} steps"
        return f"<{self.label}: {reached}, gradient size {self.gradient_size:.2g}{ending}>"


def minimize(
    f: Callable[..., Any],
    x0: Any,
    optimizer: Callable[..., Optimizer] = Adam,
    steps: int = 100,
    *,
    progress: bool = True,
    scheduler: Callable[[Optimizer], LRScheduler] | None = None,
    **hyperparameters: Any,
) -> Trajectory:
    """Step from a copy of `x0`, with the gradient of `f` from the graph.

    `x0` may be a Module or its Parameters, or a number, an array, or lists and dicts of these,
    which are stepped in float64. `scheduler(optimizer)` makes a schedule, which moves on after each
    step. A run that diverges stops there with a warning, and returns the steps before.

    >>> run = minigrad.minimize(lambda x: (x - 3) ** 2, 0.0, steps=300, lr=0.1)
    >>> print(run.x[-1].round(3), run.internals["m_hat"].shape)
    3.0 (300,)
    """
    if not callable(optimizer):
        raise TypeError("optimizer must be a class, such as minigrad.optim.Adam.")
    if scheduler is not None and not callable(scheduler):
        raise TypeError("scheduler must be a function, such as lambda o: StepLR(o, step_size=10).")
    if steps < 0:
        raise ValueError(f"steps must be at least 0, not {steps}.")
    x = Variables(f, x0)
    if steps * x.count > MOST_KEPT:
        raise ValueError(
            f"minimize keeps every step, up to {MOST_KEPT:,} numbers, and {steps:,} steps of "
            f"{x.count:,} variables are more. Take fewer steps, or use minigrad.fit."
        )
    stepper = optimizer(x.tensors, **hyperparameters)
    lr = stepper.param_groups[0].get("lr")
    descent = _Descent(x, stepper, scheduler(stepper) if scheduler else None)
    counter = range(steps)
    descent.run(tqdm(counter, unit="step", delay=2, leave=False) if progress else counter, steps)

    x.move_to(descent.points[-1])
    options = {name: value for name, value in hyperparameters.items() if name != "lr"}
    return Trajectory(
        label=type(stepper).__name__,
        lr=lr,
        options=options,
        x=np.array(descent.points),
        f=np.array(descent.values),
        internals=descent.internals(),
        diverged_at=descent.diverged_at,
        gradient_size=_root_mean_square(descent.gradient),
        model=x.finished(),
        function=x.value_at,
    )


def _root_mean_square(values: Array) -> float:
    """`hypot` squares nothing, so it does not overflow."""
    return float(np.hypot.reduce(values.ravel().astype(float)) / math.sqrt(values.size or 1))


class _Descent:
    """Takes the steps, and keeps each point, f's value there, and what the optimizer did."""

    def __init__(self, x: Variables, optimizer: Optimizer, schedule: LRScheduler | None) -> None:
        self.x = x
        self.optimizer = optimizer
        self.schedule = schedule
        self.points = [x.joined(x.tensors)]
        self.values: list[float] = []
        self.records: list[dict[str, Any]] = []
        self.gradient: Array = np.zeros(0)  # at the last point that has a value
        self.diverged_at: int | None = None
        self._takes_a_closure = takes_a_closure(optimizer)
        self._replayer = Replayer("minimize", optimizer, x.roots())

    def run(self, counter: Iterable[int], steps: int) -> None:
        self._replayer.plan(steps, ["a schedule changes its rate"] if self.schedule else [])
        for _ in counter:
            if not self._replayed_a_step():
                self._step_eagerly()
            if self.diverged_at is not None:
                break
        else:
            self._replayer.write_back()
            self._evaluate()
        log.debug("minimize replayed %d steps.", self._replayer.replayed)

    @quietly
    def _replayed_a_step(self) -> bool:
        replay = self._replayer.replay
        results = replay and self._replayer.step()
        if not replay or not results:
            return False
        shape = self.points[0].shape
        quantities = zip(replay.names[0], replay.returned[0])
        self.values.append(float(results[0].item()))
        self.gradient = replay.gradients[0].reshape(shape)
        self.records.append({name: values.reshape(shape) for name, values in quantities})
        self.points.append(replay.joined[0].w.reshape(shape).copy())
        return True

    def _step_eagerly(self) -> None:
        tape = self._replayer.before_eager_step()
        with self._replayer.checking(tape):
            found = self._evaluate(tape)
        if found is None:
            return
        if not all_finite(self.gradient):
            self._diverge(len(self.points))
            return
        found.set_gradients()
        if self._takes_a_closure:
            step_with_closure(self.optimizer, found.loss, self._loss_again)
        else:
            self.optimizer.step()
        self.points.append(self.x.joined(self.x.tensors))
        self.records.append(self._last_step())
        if isinstance(self.schedule, ReduceLROnPlateau):
            self.schedule.step(self.values[-1])
        elif self.schedule:
            self.schedule.step()
        self._replayer.after_eager_step(tape, [], found.loss, [found.loss], found.variable_at)
        self._check_replay()

    def _loss_again(self) -> Any:
        found = self.x.evaluate()
        found.set_gradients()
        return found.loss

    def _check_replay(self) -> None:
        """A replayed step is read as one flat array of all the variables, in their own order."""
        replay = self._replayer.replay
        if replay and list(map(id, replay.joined[0].params)) != list(map(id, self.x.tensors)):
            self._replayer.give_up("some variables are unused, or in another group")

    def _evaluate(self, tape: Any = None) -> Any:
        """Find f and its gradient at the latest point. If that has diverged, return None."""
        found = self.x.evaluate(tape)
        value = float(unwrap(found.loss).item())
        gradient = self.x.joined(found.gradients)
        is_finite = all_finite(self.points[-1]) and math.isfinite(value)
        if not self.values:
            self._check_start(is_finite, value, gradient)
        if not is_finite:
            self.points.pop()
            self.records.pop()
            self._diverge(len(self.points))
            return None
        self.values.append(value)
        self.gradient = gradient
        return found

    def _check_start(self, is_finite: bool, value: float, gradient: Array) -> None:
        if not (is_finite and all_finite(gradient)):
            raise ValueError(
                f"At x0, f is {value} and its gradient {gradient}. Start where both are finite."
            )
        if self.x.is_module and not gradient.any():
            raise ValueError(
                "f's gradient is 0. It must call the copy of the model that it is given."
            )

    def _diverge(self, step: int) -> None:
        self.diverged_at = step
        place.warn(
            f"{type(self.optimizer).__name__} diverged at step {step}: after f = "
            f"{self.values[-1]:.3g} came inf or NaN. The steps before it are kept. Lower lr, or "
            "check that f has a minimum near x0."
        )

    def _last_step(self) -> dict[str, Any]:
        """An optimizer that overrides step() has nothing to inspect but the move."""
        record = {"grad": self.gradient, "update": self.points[-1] - self.points[-2]}
        with contextlib.suppress(NotStepped):
            parts = list(map(self.optimizer.inspect, self.x.tensors))
            for name in parts[0]:
                if name != "step" and self._has_one_for_each_variable(name, parts):
                    record[name] = self.x.joined([part[name] for part in parts])
        return record

    def _has_one_for_each_variable(self, name: str, parts: list[dict[str, Any]]) -> bool:
        """Any other quantity, such as a matrix of curvatures, is kept only for a lone variable."""
        if not all(name in part for part in parts):
            return False
        shapes = zip([np.shape(part[name]) for part in parts], self.x.layout.shapes)
        return self.x.is_lone or all(broadcasts_to(*pair) for pair in shapes)

    def internals(self) -> dict[str, Array]:
        if not self.records:
            return {}
        names = [name for name in self.records[0] if all(name in r for r in self.records)]
        found = {name: np.array([record[name] for record in self.records]) for name in names}
        return {"step": np.arange(1, len(self.records) + 1)} | found
