"""`minimize`: run an optimizer on any function, and keep every step."""

import contextlib
import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from minigrad.autograd.evaluation import Evaluation
from minigrad.autograd.transforms import value_and_grad
from minigrad.checks import cuts, place
from minigrad.checks.floats import all_finite
from minigrad.core.engine import Array
from minigrad.ops.op import unwrap
from minigrad.optim.adam import Adam
from minigrad.optim.optimizer import NotStepped, Optimizer
from minigrad.tensors import Tensor
from minigrad.tensors.arrays.following import has_gradient
from minigrad.tensors.creation import tensor
from minigrad.tensors.graph.grad_mode import inside_grad, set_grad_enabled
from minigrad.trees import leaves, map_leaves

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
    lr: float | None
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


class _Variables:
    """A copy of a start, and the tensors in it that an optimizer may change."""

    def __init__(self, x0: Any) -> None:
        self.is_module = hasattr(x0, "named_parameters")
        if self.is_module:
            self.whole = copy.deepcopy(x0)
            self.tensors = [p for p in self.whole.parameters() if p.requires_grad]
            return
        is_vector = isinstance(x0, list | tuple) and all(np.isscalar(x) for x in leaves(x0))
        is_vector = is_vector and not any(isinstance(x, dict) for x in x0)
        self.form = np.array(x0) if is_vector else x0
        self.whole = map_leaves(_variable, self.form)
        self.tensors = leaves(self.whole)

    def current(self) -> Any:
        """Return the variables in the form of the start, so that an array is an array again."""
        if self.is_module:
            return self.whole
        tensors = iter(self.tensors)
        return map_leaves(lambda start: _in_form_of(start, next(tensors)), self.form)

    def joined(self, parts: Any) -> Array:
        """Return a copy of the parts, end to end. A lone array keeps its shape."""
        if isinstance(self.whole, Tensor):
            return np.array(unwrap(parts[0]))
        sized = (np.broadcast_to(unwrap(x), t.shape) for x, t in zip(parts, self.tensors))
        return np.concatenate([x.ravel() for x in sized])

    def move_to(self, point: Array) -> Any:
        ends = np.cumsum([t.numel() for t in self.tensors])
        for t, part in zip(self.tensors, np.split(np.ravel(point), ends)):
            t.data.copy_(tensor(part.reshape(t.shape), t.dtype))
        return self.current()

    def value_and_grad(self, f: Callable[..., Any]) -> tuple[float, list[Any]]:
        with set_grad_enabled(inside_grad.get()):
            if self.is_module:
                value, gradients = value_and_grad(lambda _: f(self.whole))(self.tensors)
            else:
                value, gradients = value_and_grad(f)(self.current())
        if has_gradient(value):
            raise TypeError(
                "minimize has no derivative, and here its f depends on the argument of an outer "
                "derivative. Write the steps as a loop over minigrad.grad."
            )
        return float(unwrap(value).item() if isinstance(value, Tensor) else value), leaves(
            gradients
        )

    def value_at(self, f: Callable[..., Any], point: Array) -> float:
        """Call f as `grad` does, since it may use a Tensor's names, or take a gradient itself."""
        moved = self.move_to(point)
        if self.is_module:
            result = Evaluation(lambda _: f(moved), self.tensors, (), {}).result
        else:
            result = Evaluation(f, moved, (), {}).result
        return float(unwrap(result).item())


def _variable(start: Any) -> Tensor:
    cuts.check_kind(start)
    return tensor(np.asarray(unwrap(start)), np.float64, requires_grad=True)


def _in_form_of(start: Any, variable: Tensor) -> Any:
    """A number becomes NumPy's, which overflows to inf where Python's would raise."""
    if isinstance(start, Tensor):
        return variable
    return unwrap(variable)[()] if np.isscalar(start) else unwrap(variable)


def minimize(
    f: Callable[..., Any],
    x0: Any,
    optimizer: Callable[..., Optimizer] = Adam,
    steps: int = 100,
    *,
    progress: bool = True,
    **hyperparameters: Any,
) -> Trajectory:
    """Step from a copy of `x0`, with the gradient of `f` from the graph.

    `x0` may be a Module, or a number, an array, or lists and dicts of these, which are stepped in
    float64. A run that diverges stops there with a warning, and returns the steps before.

    >>> run = minigrad.minimize(lambda x: (x - 3) ** 2, 0.0, steps=300, lr=0.1)
    >>> print(run.x[-1].round(3), run.internals["m_hat"].shape)
    3.0 (300,)
    """
    if not callable(optimizer):
        raise TypeError("optimizer must be a class, such as minigrad.optim.Adam.")
    if steps < 0:
        raise ValueError(f"steps must be at least 0, not {steps}.")
    x = _Variables(x0)
    if steps * (count := sum(t.numel() for t in x.tensors)) > MOST_KEPT:
        raise ValueError(
            f"minimize keeps every step, up to {MOST_KEPT:,} numbers, and {steps:,} steps of "
            f"{count:,} variables are more. Take fewer steps, or use minigrad.fit."
        )
    stepper = optimizer(x.tensors, **hyperparameters)
    label = type(stepper).__name__
    diverged_at = None

    value, gradients = x.value_and_grad(f)
    point = x.joined(x.tensors)
    gradient = x.joined(gradients)
    if not (all_finite(point) and np.isfinite(value) and all_finite(gradient)):
        raise ValueError(
            f"At x0, f is {value} and its gradient {gradient}. Start where both are finite."
        )
    if x.is_module and not gradient.any():
        raise ValueError("f's gradient is 0. It must call the copy of the model that it is given.")
    points = [point]
    values = [value]
    records = []
    counter = range(1, steps + 1)
    for step in tqdm(counter, unit="step", delay=2, leave=False) if progress else counter:
        record = {"step": step, "grad": gradient}
        value = np.nan
        if all_finite(gradient):
            for t, g in zip(x.tensors, gradients):
                t.grad = g
            stepper.step()
            # An optimizer that replaces step() itself has nothing to inspect but the move.
            record["update"] = (point := x.joined(x.tensors)) - points[-1]
            with contextlib.suppress(NotStepped):
                parts = list(map(stepper.inspect, x.tensors))
                names = [name for name in parts[0] if all(name in part for part in parts)]
                record |= {n: x.joined([part[n] for part in parts]) for n in names if n != "step"}
            value, gradients = x.value_and_grad(f)
        if not (all_finite(point) and np.isfinite(value)):
            diverged_at = step
            place.warn(
                f"{label} diverged at step {step}: after f = {values[-1]:.3g} came inf or NaN. The "
                "steps before it are kept. Lower lr, or check that f has a minimum near x0."
            )
            break
        gradient = x.joined(gradients)
        points.append(point)
        values.append(value)
        records.append(record)

    names = [name for name in records[0] if all(name in r for r in records)] if records else []
    internals = {name: np.array([record[name] for record in records]) for name in names}
    for t in x.tensors:
        t.requires_grad_(x.is_module).grad = None
    model = x.move_to(points[-1])
    scratch = _Variables(x0)
    size = float(np.hypot.reduce(gradient.ravel().astype(float)) / np.sqrt(count or 1))
    lr = stepper.param_groups[0].get("lr")
    options = {name: value for name, value in hyperparameters.items() if name != "lr"}
    return Trajectory(
        label, lr, options, np.array(points), np.array(values), internals, diverged_at,
        size, model, functools.partial(scratch.value_at, f),
    )  # fmt: skip
