"""Laying a group's parameters end to end, so that a replayed step calls `update` only once.

A built-in `update` treats each weight on its own, so it cannot tell how the weights are grouped.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.core.optimizers import Quantities
from minigrad.ops.op import unwrap
from minigrad.optim import Optimizer
from minigrad.tensors import Tensor


class Layout:
    """Where each of some tensors lies, when they are laid end to end."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        ends = itertools.accumulate((tensor.numel() for tensor in tensors), initial=0)
        self._shares = [slice(*pair) for pair in itertools.pairwise(ends)]
        self.shapes = [tensor.shape for tensor in tensors]

    def join(self, parts: Iterable[Value], out: Array | None = None) -> Array:
        """Lay a value for each tensor end to end."""
        return np.concatenate(list(map(unwrap, parts)), axis=None, out=out)

    def cut(self, flat: Array) -> list[Array]:
        """Return a view of each tensor's share."""
        return [flat[share].reshape(shape) for share, shape in zip(self._shares, self.shapes)]


class Joined(Layout):
    """Flat copies of some parameters' weights, `w`, and of their optimizer's `state`."""

    def __init__(self, optimizer: Optimizer, params: list[Tensor]) -> None:
        super().__init__(params)
        self.optimizer = optimizer
        self.params = params
        self.w = self.join(params)
        names = [name for name in optimizer.state[params[0]] if name != "step"]
        self.state = {name: np.zeros_like(self.w) for name in names}

    def read(self) -> int:
        """Bring the copies up to date, and return how many steps the parameters have taken."""
        states = [self.optimizer.state[p] for p in self.params]
        self.join(self.params, out=self.w)
        for name, flat in self.state.items():
            self.join([state[name] for state in states], out=flat)
        return int(states[0]["step"])

    def write_back(self, steps: int, found: Quantities) -> None:
        """Leave the parameters and the optimizer as if each had been stepped on its own."""
        states = {name: self.cut(flat.copy()) for name, flat in self.state.items()}
        quantities = {name: self.cut(flat) for name, flat in found.items()}
        for i, (param, w) in enumerate(zip(self.params, self.cut(self.w))):
            state = {"step": steps} | {name: parts[i] for name, parts in states.items()}
            last_step = {"step": steps} | {name: parts[i] for name, parts in quantities.items()}
            unwrap(param)[...] = w
            self.optimizer._store(param, 0, state, last_step)


def can_be_joined(optimizer: Optimizer, params: list[Tensor]) -> bool:
    """Tell whether the parameters are alike, and their states hold a number for each weight."""
    states = [optimizer.state.get(p, {}) for p in params]
    kinds = {(p.dtype, state.get("step"), *state) for p, state in zip(params, states)}
    if len(kinds) != 1 or "step" not in states[0]:
        return False
    return all(
        name == "step" or (isinstance(x, Tensor) and x.shape == p.shape)
        for p, state in zip(params, states)
        for name, x in state.items()
    )
