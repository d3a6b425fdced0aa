"""RMSprop (Tieleman and Hinton, 2012)."""

import numpy as np

from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State
from minigrad.optim.optimizer import Optimizer, Params, effective_gradient
from minigrad.optim.settings import Group


class RMSprop(Optimizer):
    """Divide by the root of the recent squared gradients.

        v = α·v + (1 − α)·g²
        w −= lr·g / (√v + ε)

    `centered` subtracts the squared average gradient from v. `momentum` builds up a velocity from
    the scaled gradient.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha must be from 0 to 1, such as 0.99, not {alpha}.")
        defaults = dict(
            lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum,
            centered=centered, maximize=maximize,
        )  # fmt: skip
        super().__init__(params, defaults)

    def update(self, w: Array, g: Array, state: State, group: Group) -> Quantities:
        g = effective_gradient(w, g, group)
        lr = group["lr"]
        alpha = group["alpha"]
        momentum = group["momentum"]
        v = state["square_avg"] = alpha * state.get("square_avg", 0) + (1 - alpha) * g * g
        spread = v
        if group["centered"]:
            m = state["grad_avg"] = alpha * state.get("grad_avg", 0) + (1 - alpha) * g
            spread = np.maximum(v - m**2, 0)  # rounding can push it below 0
        scaled = g / (np.sqrt(spread) + group["eps"])
        if not momentum:
            return {"update": -lr * scaled, "grad": g, "v": v}
        velocity = state["momentum_buffer"] = momentum * state.get("momentum_buffer", 0) + scaled
        return {"update": -lr * velocity, "grad": g, "v": v, "velocity": velocity}
