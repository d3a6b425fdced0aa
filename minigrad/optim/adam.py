"""The core's Adam with PyTorch's options, and AdamW (Loshchilov and Hutter, 2019)."""

import numpy as np

from minigrad import core
from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State, without_bias
from minigrad.optim.optimizer import Optimizer, Params, effective_gradient
from minigrad.optim.settings import Group


class Adam(Optimizer, core.Adam):
    """Step along the average gradient, divided by the gradient's typical size.

        m = β1·m + (1 − β1)·g           m̂ = m / (1 − β1^t)
        v = β2·v + (1 − β2)·g²          v̂ = v / (1 − β2^t)
        w −= lr·m̂ / (√v̂ + ε)

    `bias_correction=False` uses m and v as they are. `amsgrad` divides by the largest v so far.

    >>> minigrad.minimize(lambda x: 1000 * x**2, 1.0, minigrad.optim.Adam, steps=1, lr=0.1).x
    array([1. , 0.9])
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        bias_correction: bool = True,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        defaults = dict(
            lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad,
            maximize=maximize, decoupled_weight_decay=decoupled_weight_decay,
            bias_correction=bias_correction,
        )  # fmt: skip
        super().__init__(params, defaults)

    def update(self, w: Array, g: Array, state: State, group: Group) -> Quantities:
        """Call the core's `update`, which is Adam itself, with PyTorch's options around it."""
        g = effective_gradient(w, g, group)
        found = core.Adam.update(self, w, g, state, group)
        found["grad"] = g
        if group["decoupled_weight_decay"]:  # AdamW
            found["update"] = found["update"] - group["lr"] * group["weight_decay"] * w
        return found

    def moments(self, g: Array, state: State, group: Group) -> tuple[Array, ...]:
        """The core's `update` takes its step from the last two of these."""
        m, v, m_hat, v_hat = core.Adam.moments(self, g, state, group)
        used = v
        if group["amsgrad"]:
            used = state["max_exp_avg_sq"] = np.maximum(state.get("max_exp_avg_sq", 0), v)
            v_hat = without_bias(used, group["betas"][1], state["step"])
        return (m, v, m_hat, v_hat) if group["bias_correction"] else (m, v, m, used)


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, instead of joining the gradient.

    w −= lr·(m̂ / (√v̂ + ε) + weight_decay·w)
    """

    _never_loaded = (*Adam._never_loaded, "decoupled_weight_decay")  # or it would turn into Adam

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        bias_correction: bool = True,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize,
            decoupled_weight_decay=True, bias_correction=bias_correction,
        )  # fmt: skip
