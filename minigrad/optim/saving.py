"""An optimizer's `state_dict`, in PyTorch's layout, and checking that a saved one fits."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad.checks.floats import quietly
from minigrad.core.optimizers import State
from minigrad.optim.settings import Group, check_ranges
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.creation import full_like, tensor

_NOT_IN_PYTORCH = ("bias_correction",)


def state_dict(optimizer: Any) -> dict[str, Any]:
    """Return a copy of the state and the groups, with the parameters replaced by numbers."""
    states = {}
    groups = []
    count = 0
    for group in optimizer.param_groups:
        numbers = range(count, count := count + len(group["params"]))
        groups.append(group | {"params": list(numbers)})
        buffers = _buffers(optimizer, group)
        for i, p in zip(numbers, group["params"]):
            if optimizer.state.get(p):
                states[i] = _saved_entry(optimizer.state[p], p, buffers)
    return {"state": states, "param_groups": copy.deepcopy(groups)}


def _saved_entry(state: State, param: Tensor, buffers: dict[str, float]) -> State:
    entry = copy.deepcopy(state)
    for name in buffers.keys() - entry.keys():  # an option was switched on since the last step
        entry[name] = full_like(param, buffers[name])
    if any(getattr(value, "shape", ()) not in ((), param.shape) for value in entry.values()):
        entry["parameter_shape"] = param.shape  # this state does not show it
    if isinstance(entry.get("step"), int):
        entry["step"] = tensor(entry["step"], np.float64)
    return entry


@quietly
def _buffers(optimizer: Any, group: Group) -> dict[str, float]:
    """Find what a built-in optimizer keeps for each weight, by trying it on a single 0.

    An `update` of the user's own may need a certain shape, or count its calls, so it is not tried.
    """
    state: State = {"step": 1}
    if optimizer.update.__module__.startswith("minigrad."):
        optimizer.update(np.zeros(1), np.zeros(1), state, group.copy())
    return {name: value.item() for name, value in state.items() if name != "step"}


def read_state_dict(
    optimizer: Any,
    saved: Mapping[str, Any],
    never_loaded: tuple[str, ...],
) -> tuple[list[Group], dict[Tensor, State]]:
    """Return the groups and states that `optimizer` should take over, or raise."""
    kind = type(optimizer).__name__
    if not {"state", "param_groups"} <= saved.keys():
        raise ValueError(f"Expected an optimizer's state_dict, but got keys {list(saved)}.")
    pair = copy.deepcopy(saved["param_groups"]), optimizer.param_groups
    sizes = [[len(group["params"]) for group in groups] for groups in pair]
    if sizes[0] != sizes[1]:
        raise ValueError(f"The saved groups have {sizes[0]} parameters, but these have {sizes[1]}.")
    groups = []
    states = {}
    for theirs, own in zip(*pair):
        group = own | theirs | {key: own[key] for key in never_loaded if key in own}
        check_ranges(group)
        if missing := optimizer.defaults.keys() - {*theirs, *never_loaded, *_NOT_IN_PYTORCH}:
            raise ValueError(f"This is not {kind}'s state: it lacks {sorted(missing)}.")
        groups.append(group)
        buffers = _buffers(optimizer, group)
        for p, i in zip(own["params"], theirs["params"]):
            if entry := saved["state"].get(i):
                states[p] = state = _loaded_entry(entry, p, f"state[{i}]")
                for name in buffers:
                    if not isinstance(state.get(name), Tensor) or state[name].shape != p.shape:
                        raise ValueError(
                            f"{kind} needs state[{i}]['{name}'] to be a tensor of shape {p.shape}. "
                            "Use the optimizer and model that the state was saved from."
                        )
                    state[name] = state[name].to(p.dtype)
    return groups, states


def _loaded_entry(entry: State, param: Tensor, where: str) -> State:
    state: State = {"step": int(entry.get("step", 1))}  # PyTorch's SGD does not count steps
    for name in (name for name in entry if name not in ("step", "parameter_shape")):
        value = entry[name]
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
