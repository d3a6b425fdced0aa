"""Adamax (Kingma and Ba, 2015, section 7.1)."""

import numpy as np

from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State, without_bias
from minigrad.optim.optimizer import Optimizer, Params, effective_gradient
from minigrad.optim.settings import Group


class Adamax(Optimizer):
    """Adam, with the gradient's size measured by a slowly fading maximum.

    m = β1·m + (1 − β1)·g           m̂ = m / (1 − β1^t)
    u = max(β2·u, |g| + ε)
    w −= lr·m̂ / u
    """

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        defaults = dict(
            lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize,
        )  # fmt: skip
        super().__init__(params, defaults)

    def update(self, w: Array, g: Array, state: State, group: Group) -> Quantities:
        g = effective_gradient(w, g, group)
        beta1, beta2 = group["betas"]
        m = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * g
        u = state["exp_inf"] = np.maximum(beta2 * state.get("exp_inf", 0), np.abs(g) + group["eps"])
        m_hat = without_bias(m, beta1, state["step"])
        return {"update": -group["lr"] * (m_hat / u), "grad": g, "m": m, "m_hat": m_hat, "u": u}
