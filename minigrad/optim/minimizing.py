"""`minimize`: run an optimizer on any function, and keep every step."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minigrad.autograd.transforms import value_and_grad
from minigrad.checks import place
from minigrad.checks.floats import all_finite
from minigrad.core.engine import Array
from minigrad.ops.op import unwrap
from minigrad.optim.adam import Adam
from minigrad.optim.optimizer import NotStepped, Optimizer
from minigrad.tensors.creation import tensor


@dataclass(eq=False)
class Trajectory:
    """A run of `minimize`.

    `x` and `f` hold the start and then one entry for each step. `internals[name]` holds one entry
    for each step, named as in `Optimizer.inspect`. `diverged_at` is the step that overflowed, if
    one did; everything before it is kept.
    """

    label: str
    x: Array
    f: Array
    internals: dict[str, Array]
    diverged_at: int | None
    function: Callable[..., Any] = field(repr=False)

    def __repr__(self) -> str:
        ending = "" if self.diverged_at is None else f", diverged at step {self.diverged_at}"
        reached = f"f({self.x[-1]}) = {self.f[-1]:.6g}"
        return f"<{self.label}: {reached} after {len(self.f) - 1} steps{ending}>"


def minimize(
    f: Callable[..., Any],
    x0: Any,
    optimizer: Callable[..., Optimizer] = Adam,
    steps: int = 100,
    **hyperparameters: Any,
) -> Trajectory:
    """Step from `x0`, a number or a vector, in float64, with the gradient of `f` from the graph.

    A run that diverges stops there with a warning, and returns the steps before.

    >>> run = minigrad.minimize(lambda x: (x - 3) ** 2, 0.0, steps=300, lr=0.1)
    >>> print(run.x[-1].round(3), run.internals["m_hat"].shape)
    3.0 (300,)
    """
    if not callable(optimizer):
        raise TypeError("optimizer must be a class, such as minigrad.optim.Adam.")
    if steps < 0:
        raise ValueError(f"steps must be at least 0, not {steps}.")
    x = tensor(unwrap(x0), np.float64, requires_grad=True)
    stepper, evaluate = optimizer([x], **hyperparameters), value_and_grad(f)
    label, diverged_at = type(stepper).__name__, None

    value, gradient = evaluate(unwrap(x))
    if not (all_finite(x) and all_finite(value) and all_finite(gradient)):
        raise ValueError(
            f"At x0, f is {value} and its gradient {gradient}. Start where both are finite."
        )
    points, values, records = [unwrap(x).copy()], [value], []
    for step in range(1, steps + 1):
        if all_finite(gradient):
            x.grad = gradient
            stepper.step()
            # An optimizer that replaces step() itself has nothing to inspect but the move.
            record = {"step": step, "grad": gradient, "update": unwrap(x) - points[-1]}
            with contextlib.suppress(NotStepped):
                record |= stepper.inspect(x)
            value, gradient = evaluate(unwrap(x))
        else:
            value = np.nan
        if not (all_finite(x) and all_finite(value)):
            diverged_at = step
            place.warn(
                f"{label} diverged at step {step}: after f = {values[-1]:.3g} came inf or NaN. The "
                "steps before it are kept. Lower lr, or check that f has a minimum near x0."
            )
            break
        points.append(unwrap(x).copy())
        values.append(value)
        records.append(record)

    names = [name for name in records[0] if all(name in r for r in records)] if records else []
    internals = {name: np.array([record[name] for record in records]) for name in names}
    return Trajectory(label, np.array(points), np.array(values), internals, diverged_at, f)
