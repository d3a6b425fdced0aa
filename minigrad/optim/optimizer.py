"""What the full library adds to the core's Optimizer: parameter groups, checks and `inspect`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from minigrad import core
from minigrad.checks import calls, history, modes, strays
from minigrad.checks.floats import quietly
from minigrad.checks.place import warn
from minigrad.checks.stamps import written_since
from minigrad.core.engine import Array, tick
from minigrad.core.optimizers import State
from minigrad.optim import saving, settings
from minigrad.optim.bundles import Bundle, is_elementwise, is_ours, left_behind, make_bundles
from minigrad.optim.settings import Group
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.backward import clear_gradients, gradients_for_step
from minigrad.tensors.grad_mode import enable_grad

Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]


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

    _never_loaded: tuple[str, ...] = ("params", "fused")  # keys of a group
    _is_built = False

    def __init__(self, params: Params, defaults: Group) -> None:
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.state: defaultdict[Tensor, State] = defaultdict(dict)
        self._listed: set[Tensor] = set()
        self._bundle_of: dict[Tensor, Bundle] = {}  # as of each parameter's last step
        self._plans: dict[int, tuple[list[int], list[Bundle]]] = {}  # see `_bundles`
        self._built_at, self._known_keys = tick(), {"params", "initial_lr", *defaults}
        self._warned_of_no_gradient = self._has_stepped = False
        self._idle_passes: set[int] = set()  # when backward() ran, as seen by a schedule's steps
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
        if not group.keys() <= self._known_keys:
            new, self._known_keys = group.keys() - self._known_keys, self._known_keys | group.keys()
            settings.check_spelling(new, self.defaults)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _built_at=math.inf)  # its model may be copied before or after it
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
        history.check_step(gradients)
        strays.check_step(gradients, self._built_at)
        if not gradients and not self._warned_of_no_gradient:
            self._warned_of_no_gradient = True
            warn(
                "step() did nothing, because no parameter has a gradient. Call backward() after "
                "zero_grad() and before step(), and do not replace a parameter with a new tensor, "
                "as `w = w - lr * w.grad` does."
            )
        if modes.suspects:
            modes.check_step(gradients)
        if self._advice:
            advice, self._advice = self._advice, ""
            warn(advice)
        self._update_all(gradients)
        self._has_stepped = True
        return loss

    @quietly
    def _update_all(self, gradients: dict[Tensor, Array]) -> None:
        update = self.update
        for position, group in enumerate(self.param_groups):
            self._check_keys(group)
            given = settings.in_python_numbers(group)
            changed = given.copy()
            for bundle in self._bundles(position, group, gradients):
                bundle.run(update, gradients, changed)  # which calls the core's step
                if self._bundle_of.get(bundle.members[0]) is not bundle:
                    self._bundle_of.update(dict.fromkeys(bundle.members, bundle))
            if not is_elementwise(update):  # then it may have written to its group
                group.update({k: x for k, x in changed.items() if x is not given.get(k, ...)})

    def _bundles(self, position: int, group: Group, gradients: dict[Tensor, Array]) -> list[Bundle]:
        """Return a group's bundles. If nothing has changed, they are the last ones."""
        params = [p for p in group["params"] if p in gradients]
        update = self.update
        kinds = getattr(update, "bundles", ()) if is_ours(update) else ()
        large = kinds[bool(group.get("fused"))] if kinds else Bundle
        key, (old_key, bundles) = [id(large), *map(id, params)], self._plans.get(position, ([], []))
        if key == old_key and all([bundle.is_current(self.state) for bundle in bundles]):  # noqa: C419
            return bundles
        for p in group["params"]:
            if p not in gradients and (last := self._bundle_of.get(p)) and len(last.members) > 1:
                self._bundle_of[p] = left_behind(last, p, self.state[p])
        self._plans[position] = key, make_bundles(params, self.state, update, large)
        return self._plans[position][1]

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
        if param not in self._bundle_of:
            raise NotStepped("This optimizer has not stepped that parameter. Call step() first.")
        return self._bundle_of[param].inspect(param)

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state and hyperparameters, in PyTorch's layout."""
        return saving.state_dict(self)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over saved state and hyperparameters. If they do not fit, change nothing."""
        groups, states = saving.read_state_dict(self, state_dict, self._never_loaded)
        self.param_groups, self.state = groups, defaultdict(dict, states)
        self._bundle_of, self._plans, self._advice = {}, {}, ""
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


def latest_bundles(optimizer: Optimizer) -> list[Bundle]:
    """List the bundles that took an optimizer's last step, for `fit`'s replay to go on with."""
    plans = [optimizer._plans[position] for position in range(len(optimizer.param_groups))]
    return [bundle for _, bundles in plans for bundle in bundles]
