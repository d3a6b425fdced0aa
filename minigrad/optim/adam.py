"""The core's Adam with PyTorch's options, and AdamW (Loshchilov and Hutter, 2019)."""

import numpy as np

from minigrad import core
from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State
from minigrad.optim.bundles import elementwise, is_ours
from minigrad.optim.fused import FusedAdam, LargeAdam, from_moments, require_numba
from minigrad.optim.optimizer import Optimizer, Params, effective_gradient
from minigrad.optim.settings import Group


class Adam(Optimizer, core.Adam):
    """Step along the average gradient, divided by the gradient's typical size.

        m = β1·m + (1 − β1)·g           m̂ = m / (1 − β1^t)
        v = β2·v + (1 − β2)·g²          v̂ = v / (1 − β2^t)
        w −= lr·m̂ / (√v̂ + ε)

    `bias_correction=False` uses m and v as they are. `amsgrad` divides by the largest v so far.
    `fused` runs the same arithmetic on large parameters as one compiled loop, and needs Numba.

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
        fused: bool | None = None,
    ) -> None:
        if fused:
            require_numba()
        defaults = dict(
            lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad,
            maximize=maximize, decoupled_weight_decay=decoupled_weight_decay,
            bias_correction=bias_correction, fused=fused,
        )  # fmt: skip
        super().__init__(params, defaults)

    @elementwise  # so `w` may be several parameters end to end, or part of one
    def update(self, w: Array, g: Array, state: State, group: Group) -> Quantities:
        if not is_ours(self.update):  # a user's update calls this, and may need the old m and v
            state |= {name: x.copy() for name, x in state.items() if name.startswith("exp_avg")}
        g = effective_gradient(w, g, group)
        found = core.Adam.update(self, w, g, state, group) | {"grad": g}
        if group["amsgrad"] or not group["bias_correction"]:
            v = found["v"]
            if group["amsgrad"]:
                v = state["max_exp_avg_sq"] = np.maximum(state.get("max_exp_avg_sq", 0), v)
            found |= from_moments(found["m"], v, state["step"], group)
        if group["decoupled_weight_decay"]:  # AdamW
            found["update"] = found["update"] - group["lr"] * group["weight_decay"] * w
        return found

    # How a large parameter is stepped, without and with `fused`. A subclass's update has neither.
    update.bundles = LargeAdam, FusedAdam  # type: ignore[attr-defined]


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
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize,
            decoupled_weight_decay=True, bias_correction=bias_correction, fused=fused,
        )  # fmt: skip
