"""Adadelta (Zeiler, 2012)."""

import numpy as np

from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State
from minigrad.optim.optimizer import Optimizer, Params, effective_gradient
from minigrad.optim.settings import Group


class Adadelta(Optimizer):
    """RMSprop, scaled by the size of its own recent steps, so that it needs no learning rate.

    v = ρ·v + (1 − ρ)·g²
    Δ = g·√(u + ε) / √(v + ε)
    u = ρ·u + (1 − ρ)·Δ²
    w −= lr·Δ
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"rho must be from 0 to 1, such as 0.9, not {rho}.")
        defaults = dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize)
        super().__init__(params, defaults)

    def update(self, w: Array, g: Array, state: State, group: Group) -> Quantities:
        g = effective_gradient(w, g, group)
        rho = group["rho"]
        eps = group["eps"]
        u = state.get("acc_delta", 0)
        v = state["square_avg"] = rho * state.get("square_avg", 0) + (1 - rho) * g * g
        delta = g * (u + eps) ** 0.5 / np.sqrt(v + eps)
        u = state["acc_delta"] = rho * u + (1 - rho) * delta * delta
        return {"update": -group["lr"] * delta, "grad": g, "v": v, "u": u}
