"""Checking what an optimizer is given: its parameters, and each group's settings."""

import inspect
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks import stepping
from minigrad.checks.owners import our_function
from minigrad.checks.place import warn
from minigrad.tensors import Tensor

Group: TypeAlias = dict[str, Any]  # "params", and their settings by name

_PLAIN_TYPES = {float, int, bool, list, tuple, str, type(None)}
_NEVER_NEGATIVE = ("lr", "eps", "weight_decay", "momentum", "lr_decay", "initial_accumulator_value")


class ParamGroup(dict[str, Any]):
    """A group that belongs to an optimizer. Another that is given it shares it, as a wrapper must.

    A user's own dict is copied instead, so that two optimizers made from it keep their own rates.
    """

    loaded_at = 0  # the time of its last load_state_dict, for a schedule


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


required = _Required()  # A default with this value must be given by each group.


def as_groups(params: Any) -> list[Group]:
    """Read an optimizer's first argument, which lists either groups or tensors."""
    if isinstance(params, Tensor | set | Mapping) or callable(params):
        raise TypeError("An optimizer takes a list of tensors, such as [w] or model.parameters().")
    listed = list(params)
    return listed if listed and isinstance(listed[0], dict) else [{"params": listed}]


def new_group(optimizer: Any, given: Group) -> Group:
    """Check a group, and fill in the optimizer's defaults."""
    if "params" not in given:
        raise ValueError(f'A parameter group needs "params", but has only {list(given)}.')
    listed = _listed_parameters(given["params"])
    if (
        stepping.is_built(optimizer)
        and not listed["params"]
        and isinstance(given["params"], list | tuple)
    ):
        warn("This parameter group is empty, so it will train nothing.")
    # The parameters come first in the dict, and replace the generator that they were given as.
    filled = listed | optimizer.defaults | given | listed
    check_ranges(optimizer, filled)
    if isinstance(given, ParamGroup):
        stepping.accept_keys(optimizer, given)
        given.update(filled)
        return given
    stepping.check_keys(optimizer, given)
    return ParamGroup(filled)


def is_built_in(optimizer: Any) -> bool:
    """Tell whether an optimizer's steps come from one of our own `update` methods."""
    update = our_function(optimizer.update)
    return update is not None and update.__qualname__ != "Optimizer.update"


def _listed_parameters(given: Tensor | Iterable[Any]) -> Group:
    """Return a group's "params", with any "param_names", or raise if they cannot be optimized."""
    is_fresh = inspect.isgenerator(given) and inspect.getgeneratorstate(given) == "GEN_CREATED"
    params: list[Any] = [given] if isinstance(given, Tensor) else list(given)
    if not params and isinstance(given, Iterator) and not is_fresh:
        warn(
            "A parameter group is empty, because its generator was used up. Call "
            "model.parameters() anew each time: it can be read only once."
        )
    names = {}
    if params and all(isinstance(pair, tuple) and len(pair) == 2 for pair in params):
        names = {"param_names": [name for name, _ in params]}
        params = [p for _, p in params]
    if not all(isinstance(p, Tensor) for p in params):
        raise TypeError("An optimizer takes tensors only, as model.parameters() gives them.")
    if not all(p.is_leaf for p in params):
        raise ValueError(
            "Only leaf tensors can be optimized. Make each with requires_grad=True as the last "
            "step, as in (minigrad.randn(3) * 0.1).requires_grad_()."
        )
    return {"params": params} | names


def check_ranges(optimizer: Any, group: Group) -> None:
    """Raise for a setting that is missing or out of range."""
    for name, value in group.items():
        if value is required:
            raise ValueError(f"{type(optimizer).__name__} needs a value for {name}.")
    # Another's optimizer may take other things under these names, such as None or a pair.
    is_ours = is_built_in(optimizer)
    for name in group.keys() & _NEVER_NEGATIVE:
        value = group[name]
        if (is_ours or isinstance(value, numbers.Real)) and not 0 <= value < math.inf:
            what = "The learning rate" if name == "lr" else name
            raise ValueError(f"{what} must be a finite number, at least 0, not {value}.")
    if is_ours and not all(0 <= beta < 1 for beta in group.get("betas", ())):
        raise ValueError(f"Each beta must lie in [0, 1), as in (0.9, 0.999), not {group['betas']}.")


def in_python_numbers(group: Group) -> Group:
    """Copy a group. A NumPy number, as a schedule may give, would turn float32 into float64."""
    found = dict(group)
    if not _PLAIN_TYPES.issuperset(map(type, group.values())):
        for name, value in group.items():
            if isinstance(value, np.generic | Tensor) and not value.ndim:
                found[name] = value.item()
    return found
