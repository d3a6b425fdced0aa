"""The full library's Optimizer. Like the core's, it calls `update` once for each parameter.

It adds parameter groups, checks and `inspect`. To follow a step, start at `step`.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from minigrad.checks import calls, stepping, strays
from minigrad.checks.errors import ShapeError, broadcasts_to
from minigrad.checks.floats import quietly
from minigrad.checks.stamps import stamp, written_since
from minigrad.core.engine import Array, tick
from minigrad.core.optimizers import Quantities, State
from minigrad.ops.op import unwrap
from minigrad.optim import saving, settings
from minigrad.optim.settings import Group, required
from minigrad.optim.subnormals import FLUSH_EVERY, flush_subnormals
from minigrad.tensors import Tensor, wrap
from minigrad.tensors.graph.grad_mode import enable_grad
from minigrad.tensors.graph.grads import clear_gradients, gradients_for_step
from minigrad.trees import leaves, map_leaves

__all__ = ["Optimizer", "ParamsT", "StateDict", "parameters_of", "required"]

Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]
# PyTorch's optimizers import these two names.
ParamsT: TypeAlias = Params
StateDict: TypeAlias = dict[str, Any]
LastStep: TypeAlias = tuple[int, Quantities]  # when it was taken, and what `update` returned

_NUMPY = (np.ndarray, np.generic)


class NotStepped(ValueError):
    """There is no step to inspect."""


@calls.public_methods
class Optimizer:
    """The base of all optimizers. For one of your own, write `update(w, g, state, group)`.

    It returns a dict whose "update" is to be added to the weights `w`, whose gradient is `g`. Both
    are read-only NumPy arrays. Keep anything in `state`, where "step" is already counted for you,
    from 1. `inspect` shows the whole dict. Or else override `step`, as in PyTorch.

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
    _last_steps: dict[Tensor, LastStep | None]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        optimizer = super().__new__(cls)
        optimizer._last_steps = {}  # It is made here, because a wrapper may skip our `__init__`.
        return optimizer

    def __init__(self, params: Params, defaults: Group) -> None:
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.state: defaultdict[Any, State] = defaultdict(dict)
        for group in settings.as_groups(params):
            self.add_param_group(group)
        if not parameters_of(self):
            raise ValueError(
                "The optimizer got an empty parameter list. Check that the model has layers, and "
                "call model.parameters() anew for each optimizer: it can be read only once."
            )
        stepping.note_built(self)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, after calling `closure` if there is one.

        If any gradient holds inf or NaN, raise FloatingPointError and change nothing.
        """
        loss = enable_grad()(closure)() if closure else None
        gradients = gradients_for_step(parameters_of(self))
        stepping.check_step(self, gradients)
        for group in self.param_groups:
            self._step_group(group, gradients)
        return loss

    @quietly
    def _step_group(self, group: Group, gradients: dict[Tensor, Array]) -> None:
        """Step each of a group's parameters that has a gradient."""
        before = settings.in_python_numbers(group)
        used = before.copy()
        for param in group["params"]:
            if param in gradients:
                self._step_parameter(param, gradients[param], used)
        # An `update` may add or change a setting, as when it lowers its own rate. Keep just those.
        group.update({k: x for k, x in used.items() if k not in before or x is not before[k]})

    def _step_parameter(self, param: Tensor, gradient: Array, group: Group) -> None:
        """Call `update`, and add its result to the weights.

        It gets copies. So it may keep them, and this parameter is unchanged if it raises.
        """
        w = _read_only_copy(unwrap(param))
        g = _read_only_copy(gradient)
        state = _copy_of(self.state[param])
        t = state["step"] = int(state.get("step", 0)) + 1
        if t % FLUSH_EVERY == 0:
            flush_subnormals(state)

        found = self.update(w, g, state, group)

        _check_update(found, w, state, t)
        self._store(param, found["update"], state, {"step": t, "grad": g, **found})

    def update(self, w: Array, g: Array, state: State, group: Group, /) -> Quantities:
        """Return a dict whose "update" is to be added to the weights `w`, whose gradient is `g`."""
        raise NotImplementedError(f"{type(self).__name__} needs an update(w, g, state, group).")

    def _store(self, param: Tensor, update: Any, state: State, found: Quantities) -> None:
        """Add an update to a parameter, and keep its new state, and what `inspect` will show."""
        w = unwrap(param)
        stamp(w)
        old_state = self.state[param].copy()
        old_step = self._last_steps.get(param)
        try:
            self._keep(param, _as_tensors(state), (tick(), found))
            w += update
        except BaseException:  # Ctrl-C must not leave a new state beside the old weights.
            self._keep(param, old_state, old_step)
            raise

    def _keep(self, param: Tensor, state: State, last_step: LastStep | None) -> None:
        self.state[param].clear()  # The user may hold this dict, so it stays the same one.
        self.state[param].update(state)
        self._last_steps[param] = last_step

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, since backward() adds to them."""
        clear_gradients(parameters_of(self), set_to_none)

    def add_param_group(self, param_group: Group) -> None:
        """Add a dict of "params" and any hyperparameters that differ for them."""
        group = settings.new_group(self, param_group)
        self._refuse_repeats(group["params"])
        self.param_groups.append(group)
        strays.note_optimizer(self, group["params"])

    def _refuse_repeats(self, params: list[Tensor]) -> None:
        """Only a parameter that an optimizer has met before needs a search through the groups."""
        is_repeated = len(set(params)) < len(params)
        if any(map(strays.has_optimizer, params)):
            is_repeated = is_repeated or not set(params).isdisjoint(parameters_of(self))
        if is_repeated:
            raise ValueError(
                "A parameter is listed twice, and would be stepped twice. List it once."
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for group in state.get("param_groups", ()):
            strays.note_optimizer(self, group["params"])
            stepping.accept_keys(self, group)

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
        last_step = self._last_steps.get(param)
        if last_step is None:
            raise NotStepped(
                "There is no step of that parameter to show. Call step() first. An optimizer that "
                "overrides step() has only its state to look at."
            )
        time, found = last_step
        if any(written_since(x, time) for x in leaves(found)):
            raise RuntimeError("The state has been changed in place. Inspect right after step().")
        return {**map_leaves(np.array, found), "step": found["step"]}

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state and hyperparameters, in PyTorch's layout."""
        return saving.state_dict(self)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over saved state and hyperparameters. If they do not fit, change nothing."""
        saving.load_state_dict(self, state_dict)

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


def _read_only_copy(array: Array) -> Array:
    array = array.copy()
    array.setflags(write=False)
    return array


def _copy_of(state: State) -> State:
    """Copy a state for `update`, with an array in the place of each tensor."""
    copied = state.copy()
    for name, value in state.items():
        if isinstance(value, Tensor):
            copied[name] = unwrap(value).copy()
        elif type(value) is not int:
            copied[name] = copy.copy(value)
    return copied


def _as_tensors(state: State) -> State:
    """As in PyTorch, `optimizer.state` holds tensors."""
    return {k: wrap(np.asarray(x)) if isinstance(x, _NUMPY) else x for k, x in state.items()}


def _check_update(found: Any, w: Array, state: State, t: int) -> None:
    """Raise for a mistake in an `update` of the user's own."""
    if not isinstance(found, dict) or found.get("update") is None:
        raise TypeError('update() must return a dict such as {"update": -lr * g}.')
    shape = getattr(found["update"], "shape", ())
    if shape != w.shape and not broadcasts_to(shape, w.shape):
        raise ShapeError(f"update() returned shape {shape} for weights of shape {w.shape}.")
    if state.get("step") != t:
        raise RuntimeError('state["step"] is counted already. Only read it in update().')
