"""The full library's Optimizer. Like the core's, it calls `update` once for each parameter.

It adds parameter groups, checks and `inspect`. To follow a step, start at `step`.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from minigrad import core
from minigrad.checks import calls, history, modes, strays
from minigrad.checks.errors import ShapeError, broadcasts_to
from minigrad.checks.floats import quietly
from minigrad.checks.place import warn
from minigrad.checks.stamps import stamp, written_since
from minigrad.core.engine import Array, tick
from minigrad.core.optimizers import Quantities, State
from minigrad.optim import saving, settings
from minigrad.optim.settings import Group
from minigrad.optim.subnormals import FLUSH_EVERY, flush_subnormals
from minigrad.tensors import Tensor, unwrap, wrap
from minigrad.tensors.backward import clear_gradients, gradients_for_step
from minigrad.tensors.grad_mode import enable_grad
from minigrad.trees import leaves, map_leaves

Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]


_NUMPY = (np.ndarray, np.generic)


class NotStepped(ValueError):
    """There is no step to inspect."""


@calls.public_methods
class Optimizer(core.Optimizer):
    """The base of all optimizers. For one of your own, write `update(w, g, state, group)`.

    It returns a dict whose "update" is to be added to the weights `w`, whose gradient is `g`. Both
    are read-only NumPy arrays. Keep anything in `state`, where "step" is already counted for you,
    from 1. `inspect` shows the whole dict.

    >>> class SignSGD(minigrad.optim.Optimizer):
    ...     def __init__(self, params, lr=0.01):
    ...         super().__init__(params, {"lr": lr})
    ...
    ...     def update(self, w, g, state, group):
    ...         state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
    ...         return {"update": -group["lr"] * np.sign(state["m"]), "m": state["m"]}
    >>> minigrad.minimize(lambda x: x**2, 1.0, SignSGD, steps=2, lr=0.25).x
    array([1.  , 0.75, 0.5 ])
    """

    _never_loaded: tuple[str, ...] = ("params",)  # These keys of a group survive load_state_dict.
    _is_built = _is_scheduled = False
    _idle_at = math.inf  # The time of the last step that found no gradient.

    def __init__(self, params: Params, defaults: Group) -> None:
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.state: defaultdict[Tensor, State] = defaultdict(dict)
        self._listed: set[Tensor] = set()
        self._last_steps: dict[Tensor, tuple[int, Quantities]] = {}  # with their times
        self._built_at = tick()
        self._known_keys = {"params", "initial_lr", *defaults}
        self._warned_of_no_gradient = self._has_stepped = False
        # The times of the backward passes that a schedule has seen go by with no step().
        self._idle_passes: set[int] = set()
        self._advice = ""  # a schedule's warning, held back until it is sure to apply
        if isinstance(params, Tensor | set | Mapping) or callable(params):
            raise TypeError(
                "An optimizer takes a list of tensors, such as [w] or model.parameters()."
            )
        listed: list[Any] = list(params)
        for group in listed if listed and isinstance(listed[0], dict) else [{"params": listed}]:
            self.add_param_group(group)
        if not self._listed:
            raise ValueError(
                "The optimizer got an empty parameter list. Check that the model has layers, and "
                "call model.parameters() anew for each optimizer: it can be read only once."
            )
        self._is_built = True

    def add_param_group(self, param_group: Group) -> None:
        """Add a dict of "params" and any hyperparameters that differ for them."""
        if "params" not in param_group:
            raise ValueError(f'A parameter group needs "params", but has only {list(param_group)}.')
        listed = settings.listed_parameters(param_group["params"])
        params = listed["params"]
        if self._is_built and not params and isinstance(param_group["params"], list | tuple):
            warn("This parameter group is empty, so it will train nothing.")
        if not self._listed.isdisjoint(params):  # a group may have been taken out since
            self._listed = set(parameters_of(self))
        if len(set(params) - self._listed) != len(params):
            raise ValueError(
                "A parameter is listed twice, and would be stepped twice. List it once."
            )
        group = listed | self.defaults | param_group | listed
        settings.check_ranges(group)
        self._check_keys(group)
        self.param_groups.append(group)
        self._listed.update(params)
        strays.note_optimizer(self, params)

    def _check_keys(self, group: Group) -> None:
        """Warn once of a key in a group that looks like a misspelt setting."""
        if not group.keys() <= self._known_keys:
            new = group.keys() - self._known_keys
            self._known_keys = self._known_keys | group.keys()
            settings.check_spelling(new, self.defaults)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A deep copy may make the model's parameters after this optimizer. With no time of its own
        # to compare, the optimizer cannot mistake them for layers that were added too late.
        vars(self).update(state, _built_at=math.inf)
        strays.note_optimizer(self, self._listed)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, since backward() adds to them."""
        clear_gradients(parameters_of(self), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, after calling `closure` if there is one.

        If any gradient holds inf or NaN, raise FloatingPointError and change nothing.
        """
        loss = enable_grad()(closure)() if closure else None
        gradients = gradients_for_step(parameters_of(self))
        self._check_step(gradients)
        for group in self.param_groups:
            self._step_group(group, gradients)
        self._has_stepped = True
        return loss

    @quietly
    def _step_group(self, group: Group, gradients: dict[Tensor, Array]) -> None:
        """Step each of a group's parameters that has a gradient."""
        self._check_keys(group)
        given = settings.in_python_numbers(group)
        used = given.copy()
        # A user's `update` gets copies of the arrays. So it may keep them, and nothing has changed
        # if it raises or is interrupted. Ours never write to them, so they are spared that time.
        is_ours = getattr(self.update, "__module__", "").startswith("minigrad.")
        take = unwrap if is_ours and not hasattr(self.update, "__wrapped__") else _copy
        for param in group["params"]:
            if param in gradients:
                self._step_parameter(param, gradients[param], used, take)
        # An `update` may write to its group, as when it lowers its own rate.
        group.update({key: x for key, x in used.items() if x is not given.get(key, ...)})

    def _step_parameter(self, param: Tensor, gradient: Array, group: Group, take: Any) -> None:
        """Call `update`, and add its result to the weights. `take` unwraps, and may copy."""
        w = take(param).view()
        g = gradient.copy()
        w.setflags(write=False)
        g.setflags(write=False)
        old = self.state[param]
        t = old.get("step", 0) + 1
        state = {"step": t} | {name: take(x) for name, x in old.items() if name != "step"}
        if t % FLUSH_EVERY == 0:
            flush_subnormals(state := {name: _copy(x) for name, x in state.items()})

        found = self.update(w, g, state, group)

        _check_update(found, w, state.get("step") == t)
        self._store(param, found["update"], state, {"step": t, "grad": g, **found})

    def _store(self, param: Tensor, update: Any, state: State, found: Quantities) -> None:
        """Add an update to a parameter, and keep its new state, and what `inspect` will show."""
        w = unwrap(param)
        kept = self.state[param]
        last_steps = self._last_steps
        for name, value in state.items():
            if isinstance(value, _NUMPY):
                state[name] = wrap(np.asarray(value))
        stamp(w)
        last_step = tick(), found
        # This is one line with no calls, so Ctrl-C cannot separate the weights from their state.
        w += update; kept |= state; last_steps[param] = last_step  # noqa: E702  # fmt: skip
        if len(kept) > len(state):  # `update` has deleted something.
            kept.clear()
            kept |= state

    def _check_step(self, gradients: dict[Tensor, Array]) -> None:
        """Raise for a gradient that is not finite, and warn of the usual mistakes in a loop."""
        history.check_step(gradients)
        strays.check_step(gradients, self._built_at)
        if not gradients:
            self._check_idle_step()
        if modes.suspects:
            modes.check_step(gradients)
        if self._advice and gradients:
            advice = self._advice
            self._advice = ""
            warn(advice)

    def _check_idle_step(self) -> None:
        """Warn of a step with no gradient, unless it may only be there to plot a schedule."""
        has_computed = history.last_op_at > self._idle_at
        self._idle_at = tick()
        if (has_computed or not self._is_scheduled) and not self._warned_of_no_gradient:
            self._warned_of_no_gradient = True
            warn(
                "step() did nothing, because no parameter has a gradient. Call backward() after "
                "zero_grad() and before step(), and do not replace a parameter with a new tensor, "
                "as `w = w - lr * w.grad` does."
            )

    def _note_schedule_step(self) -> None:
        """Warn if epochs go by in which gradients are found, but no weight ever changes."""
        if not self._has_stepped:
            params = parameters_of(self)
            found = gradients_for_step(params).items()
            self._idle_passes |= {max((history.history_of(*x).added_at for x in found), default=0)}
            times = self._idle_passes - {0}
            # A subclass with a step() of its own shows itself by writing to the weights.
            if len(times) == 2 and not any(written_since(unwrap(p), min(times)) for p in params):
                warn(
                    "The schedule is being stepped, but optimizer.step() has never been called, so "
                    "nothing has been learned yet. Step the optimizer first, and then the schedule."
                )

    def inspect(self, param: Tensor) -> dict[str, Any]:
        """Return copies, as arrays, of what the last step did to a parameter.

        The keys are "step", "grad" (after any `maximize` and weight decay), "update" (what was
        added to the weights), and the algorithm's own quantities.

        >>> w = minigrad.tensor([1.0], requires_grad=True)
        >>> adam = minigrad.optim.Adam([w], lr=0.1)
        >>> (3 * w).backward()
        >>> adam.step()
        >>> adam.inspect(w)["m_hat"]
        array([3.], dtype=float32)
        """
        if param not in self._last_steps:
            raise NotStepped("This optimizer has not stepped that parameter. Call step() first.")
        time, found = self._last_steps[param]
        if any(written_since(x, time) for x in leaves(found)):
            raise RuntimeError("The state has been changed in place. Inspect right after step().")
        return {**map_leaves(np.array, found), "step": found["step"]}

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state and hyperparameters, in PyTorch's layout."""
        return saving.state_dict(self)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over saved state and hyperparameters. If they do not fit, change nothing."""
        groups, states = saving.read_state_dict(self, state_dict, self._never_loaded)
        self.param_groups = groups
        self.state = defaultdict(dict, states)
        self._last_steps = {}
        self._advice = ""
        self._has_stepped |= bool(states)

    def __repr__(self) -> str:
        groups = [
            ", ".join(f"{name}={value}" for name, value in group.items() if name != "params")
            for group in self.param_groups
        ]
        return f"{type(self).__name__}({'; '.join(groups)})"


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    """List the parameters of all an optimizer's groups."""
    return [p for group in optimizer.param_groups for p in group["params"]]


def effective_gradient(w: Array, g: Array, group: Group) -> Array:
    """Apply the two options that every built-in optimizer has: `maximize` and L2 weight decay."""
    if group["maximize"]:
        g = -g
    if group["weight_decay"] and not group.get("decoupled_weight_decay"):
        g = g + group["weight_decay"] * w
    return g


def _copy(value: Any) -> Any:
    return unwrap(value).copy() if isinstance(value, Tensor) else copy.copy(value)


def _check_update(found: Any, w: Array, has_kept_count: bool) -> None:
    """Raise for a mistake in an `update` of the user's own."""
    if not isinstance(found, dict) or found.get("update") is None:
        raise TypeError('update() must return a dict such as {"update": -lr * g}.')
    shape = getattr(found["update"], "shape", ())
    if shape != w.shape and not broadcasts_to(shape, w.shape):
        raise ShapeError(f"update() returned shape {shape} for weights of shape {w.shape}.")
    if not has_kept_count:
        raise RuntimeError('state["step"] is counted already. Only read it in update().')
