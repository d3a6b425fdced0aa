"""Laying a group's parameters end to end, so that a replayed step calls `update` only once.

A built-in `update` treats each weight on its own, so it cannot tell how the weights are grouped.
"""

import itertools

import numpy as np

from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities
from minigrad.optim import Optimizer
from minigrad.tensors import Tensor, unwrap


class Joined:
    """Flat copies of some parameters' weights, `w`, and of their optimizer's `state`."""

    def __init__(self, optimizer: Optimizer, params: list[Tensor]) -> None:
        self.optimizer = optimizer
        self.params = params
        ends = itertools.pairwise(itertools.accumulate((p.numel() for p in params), initial=0))
        self._shares = [(slice(*pair), p.shape) for pair, p in zip(ends, params)]
        self.w = np.concatenate(list(map(unwrap, params)), axis=None)
        names = [name for name in optimizer.state[params[0]] if name != "step"]
        self.state = {name: np.zeros_like(self.w) for name in names}

    def cut(self, flat: Array) -> list[Array]:
        """Return a view of each parameter's share of an array that is laid out like `w`."""
        return [flat[share].reshape(shape) for share, shape in self._shares]

    def read(self) -> int:
        """Bring the copies up to date, and return how many steps the parameters have taken."""
        states = [self.optimizer.state[p] for p in self.params]
        np.concatenate(list(map(unwrap, self.params)), axis=None, out=self.w)
        for name, flat in self.state.items():
            np.concatenate([unwrap(state[name]) for state in states], axis=None, out=flat)
        return int(states[0]["step"])

    def write_back(self, steps: int, found: Quantities) -> None:
        """Leave the parameters and the optimizer as if each had been stepped on its own."""
        for param, (share, shape) in zip(self.params, self._shares):
            state, last_step = (
                {"step": steps} | {name: x[share].reshape(shape) for name, x in arrays.items()}
                for arrays in (self.state, found)
            )
            unwrap(param)[...] = self.w[share].reshape(shape)
            self.optimizer._store(param, 0, state, last_step)


def can_be_joined(optimizer: Optimizer, params: list[Tensor]) -> bool:
    """Tell whether the parameters are alike, and their states hold a number for each weight."""
    states = [optimizer.state.get(p, {}) for p in params]
    kinds = {(p.dtype, state.get("step"), *state) for p, state in zip(params, states)}
    return (
        len(kinds) == 1
        and "step" in states[0]
        and all(
            name == "step" or (isinstance(x, Tensor) and x.shape == p.shape)
            for p, state in zip(params, states)
            for name, x in state.items()
        )
    )
