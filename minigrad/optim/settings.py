"""Checking what an optimizer is given: its parameters, and each group's settings."""

import difflib
import inspect
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks.place import warn
from minigrad.tensors import Tensor

Group: TypeAlias = dict[str, Any]  # "params", and their settings by name

_NUMBERS = (np.generic, Tensor)
_PLAIN = {float, int, bool, list, tuple, type(None)}
_NEVER_NEGATIVE = ("lr", "eps", "weight_decay", "momentum", "lr_decay", "initial_accumulator_value")
_OTHER_NAMES = {
    "learning_rate": "lr", "rate": "lr", "epsilon": "eps", "decay": "weight_decay",
    "wd": "weight_decay", "l2": "weight_decay", "momentum": "betas", "betas": "momentum",
}  # fmt: skip


def listed_parameters(given: Tensor | Iterable[Any]) -> Group:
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


def check_ranges(group: Group) -> None:
    for name in _NEVER_NEGATIVE:
        if name in group and not 0 <= group[name] < math.inf:
            what = "The learning rate" if name == "lr" else name
            raise ValueError(f"{what} must be a finite number, at least 0, not {group[name]}.")
    if "betas" in group and not all(0 <= beta < 1 for beta in group["betas"]):
        raise ValueError(f"Each beta must lie in [0, 1), as in (0.9, 0.999), not {group['betas']}.")


def check_spelling(keys: Iterable[Any], defaults: Group) -> None:
    """Warn of a key that is nearly a setting's name. Any other is a note of the user's own."""
    for key in keys:
        names = [*defaults, *_OTHER_NAMES]
        for close in difflib.get_close_matches(str(key).lower(), names, n=1, cutoff=0.85):
            meant = close if close in defaults else _OTHER_NAMES[close]
            if meant in defaults:
                warn(
                    f"A parameter group's '{key}' has no effect. This optimizer calls it '{meant}'."
                )


def in_python_numbers(group: Group) -> Group:
    """Copy a group. A NumPy number, as a schedule may give, would turn float32 into float64."""
    found = group.copy()
    if not _PLAIN.issuperset(map(type, group.values())):
        found |= {k: x.item() for k, x in group.items() if isinstance(x, _NUMBERS) and not x.ndim}
    return found
