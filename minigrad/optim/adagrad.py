"""Adagrad (Duchi, Hazan and Singer, 2011)."""

import numpy as np

from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State
from minigrad.optim.optimizer import Optimizer, Params, effective_gradient
from minigrad.optim.settings import Group


class Adagrad(Optimizer):
    """Divide by the root of all squared gradients so far, so that steps only ever shrink.

    v = v + g²
    w −= lr / (1 + (t − 1)·lr_decay) · g / (√v + ε)
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        defaults = dict(
            lr=lr, lr_decay=lr_decay, weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value, eps=eps, maximize=maximize,
        )  # fmt: skip
        super().__init__(params, defaults)

    def update(self, w: Array, g: Array, state: State, group: Group) -> Quantities:
        g = effective_gradient(w, g, group)
        v = state["sum"] = state.get("sum", group["initial_accumulator_value"]) + g * g
        lr = group["lr"] / (1 + (state["step"] - 1) * group["lr_decay"])
        return {"update": -lr * g / (np.sqrt(v) + group["eps"]), "grad": g, "v": v}
