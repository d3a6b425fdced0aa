"""The core's stochastic gradient descent, with PyTorch's options."""

from minigrad import core
from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State
from minigrad.optim.optimizer import Optimizer, Params, effective_gradient
from minigrad.optim.settings import Group


class SGD(Optimizer, core.SGD):
    """Step against the gradient or, with momentum μ, against a velocity that builds up.

        velocity = μ·velocity + (1 − dampening)·g
        w −= lr·velocity                or, with nesterov,  w −= lr·(g + μ·velocity)

    >>> minigrad.minimize(lambda x: x**2, 1.0, minigrad.optim.SGD, steps=2, lr=0.25).x
    array([1.  , 0.5 , 0.25])
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(
                "nesterov=True needs a momentum above 0, such as 0.9, and no dampening."
            )
        defaults = dict(
            lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay,
            nesterov=nesterov, maximize=maximize,
        )  # fmt: skip
        super().__init__(params, defaults)

    def update(self, w: Array, g: Array, state: State, group: Group) -> Quantities:
        g = effective_gradient(w, g, group)
        is_damped = group["dampening"] and group["momentum"] and state["step"] > 1
        damped = (1 - group["dampening"]) * g if is_damped else g
        found = core.SGD.update(self, w, damped, state, group) | {"grad": g}
        if group["nesterov"] and group["momentum"]:
            found["update"] = -group["lr"] * (g + group["momentum"] * found["velocity"])
        return found
