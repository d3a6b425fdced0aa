"""An optimizer's `state_dict`, in PyTorch's layout, and checking that a saved one fits."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad.checks import stepping
from minigrad.checks.floats import quietly
from minigrad.core.engine import tick
from minigrad.core.optimizers import State
from minigrad.optim.settings import Group, ParamGroup, check_ranges, is_built_in
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.creation import full_like, tensor

_NOT_IN_PYTORCH = ("bias_correction",)


def state_dict(optimizer: Any) -> dict[str, Any]:
    """Return a copy of the state and the groups, with the parameters replaced by numbers."""
    own_state = getattr(optimizer, "state", {})
    # An optimizer may also keep things under names, for all its parameters together.
    states: dict[Any, Any] = {k: copy.deepcopy(x) for k, x in own_state.items() if type(k) is str}
    groups = []
    counter = itertools.count()
    for group in optimizer.param_groups:
        numbers = [next(counter) for _ in group["params"]]
        groups.append(copy.deepcopy({**group, "params": numbers}))
        buffers = _buffers(optimizer, group)
        for number, param in zip(numbers, group["params"]):
            if entry := own_state.get(param):
                states[number] = _saved_entry(entry, param, buffers, is_built_in(optimizer))
    saved = {"state": states, "param_groups": groups}
    if inner := _inner_optimizers(optimizer):
        saved["inner"] = {name: one.state_dict() for name, one in inner.items()}
    return saved


def _inner_optimizers(optimizer: Any) -> dict[str, Any]:
    """Find those that a wrapper holds. Without their state, it would not resume where it was."""
    return {name: x for name, x in vars(optimizer).items() if hasattr(x, "add_param_group")}


def _saved_entry(state: State, param: Tensor, buffers: dict[str, float], is_ours: bool) -> State:
    entry = copy.deepcopy(state)
    for name in buffers.keys() - entry.keys():  # An option was switched on since the last step.
        entry[name] = full_like(param, buffers[name])
    if any(getattr(value, "shape", ()) not in ((), param.shape) for value in entry.values()):
        entry["parameter_shape"] = param.shape  # This state does not show it.
    if is_ours and "step" in entry:  # PyTorch's own optimizers count in a tensor.
        entry["step"] = tensor(entry["step"], np.float64)
    return entry


@quietly
def _buffers(optimizer: Any, group: Group) -> dict[str, float]:
    """Find what a built-in optimizer keeps for each weight, by trying it on a single 0.

    An `update` of the user's own may need a certain shape, or count its calls, so it is not tried.
    """
    state: State = {"step": 1}
    if is_built_in(optimizer):
        optimizer.update(np.zeros(1), np.zeros(1), state, group.copy())
    return {name: value.item() for name, value in state.items() if name != "step"}


def load_state_dict(optimizer: Any, saved: Mapping[str, Any]) -> None:
    """Take over a saved state. If any of it does not fit, raise and change nothing."""
    groups = _read_groups(optimizer, saved)
    states = _read_states(optimizer, saved, groups)
    for name, inner in _inner_optimizers(optimizer).items():
        if name in saved.get("inner", {}):
            inner.load_state_dict(saved["inner"][name])
    _take_over(optimizer, groups, states)


def _take_over(optimizer: Any, groups: list[Group], states: dict[Any, Any]) -> None:
    """The dicts stay the same ones, because a wrapper and its inner optimizer may share them."""
    for own, loaded in zip(optimizer.param_groups, groups):
        own.update(loaded)
        stepping.accept_keys(optimizer, loaded)
        if isinstance(own, ParamGroup):
            own.loaded_at = tick()
    if hasattr(optimizer, "state"):
        optimizer.state.clear()
        optimizer.state.update(states)
    optimizer._last_steps.clear()
    stepping.note_resumed(optimizer)


def _read_groups(optimizer: Any, saved: Mapping[str, Any]) -> list[Group]:
    if not {"state", "param_groups"} <= saved.keys():
        raise ValueError(f"Expected an optimizer's state_dict, but got keys {list(saved)}.")
    saved_sizes = [len(group["params"]) for group in saved["param_groups"]]
    own_sizes = [len(group["params"]) for group in optimizer.param_groups]
    if saved_sizes != own_sizes:
        raise ValueError(
            f"The saved groups have {saved_sizes} parameters, but these have {own_sizes}."
        )
    groups = []
    optional = {*optimizer._never_loaded, *_NOT_IN_PYTORCH}
    for theirs, own in zip(copy.deepcopy(saved["param_groups"]), optimizer.param_groups):
        kept = {key: own[key] for key in optimizer._never_loaded if key in own}
        groups.append({**own, **theirs, **kept})
        check_ranges(optimizer, groups[-1])
        settings = own.keys() & getattr(optimizer, "defaults", {}).keys()
        if missing := settings - theirs.keys() - optional:
            kind = type(optimizer).__name__
            raise ValueError(f"This is not {kind}'s state: it lacks {sorted(missing)}.")
    return groups


def _read_states(optimizer: Any, saved: Mapping[str, Any], groups: list[Group]) -> dict[Any, Any]:
    states = {key: copy.deepcopy(x) for key, x in saved["state"].items() if isinstance(key, str)}
    for group, theirs in zip(groups, saved["param_groups"]):
        buffers = _buffers(optimizer, group)
        for param, number in zip(group["params"], theirs["params"]):
            if entry := saved["state"].get(number):
                states[param] = _loaded_entry(entry, param, f"state[{number}]")
                if is_built_in(optimizer):
                    _fit_to_built_in(optimizer, states[param], param, buffers, f"state[{number}]")
    return states


def _loaded_entry(entry: State, param: Tensor, where: str) -> State:
    state: State = {}
    for name, value in entry.items():
        if name == "parameter_shape":
            continue
        if not isinstance(value, Tensor | np.ndarray):
            state[name] = copy.deepcopy(value)
        elif (shape := entry.get("parameter_shape", value.shape)) in ((), param.shape):
            state[name] = tensor(unwrap(value))
        else:
            raise ValueError(
                f"{where}['{name}'] has shape {shape}, but its parameter has shape "
                f"{param.shape}. Build the model as it was when the state was saved."
            )
    return state


def _fit_to_built_in(
    optimizer: Any, state: State, param: Tensor, buffers: dict[str, float], where: str
) -> None:
    state["step"] = int(state.get("step", 1))  # PyTorch's SGD does not count its steps.
    for name in buffers:
        if not isinstance(state.get(name), Tensor) or state[name].shape != param.shape:
            raise ValueError(
                f"{type(optimizer).__name__} needs {where}['{name}'] to be a tensor of shape "
                f"{param.shape}. Use the optimizer and model that the state was saved from."
            )
        state[name] = state[name].to(param.dtype)
