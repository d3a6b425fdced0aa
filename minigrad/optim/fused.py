"""Adam's step for a large parameter, which saves memory and, with `fused=True`, time.

The fused step is one loop, compiled by Numba, that reads and writes each element once.
`core/optimizers.py` is the one to learn from.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, Settings
from minigrad.extras import require
from minigrad.optim.bundles import Bundle


def require_numba() -> Any:
    return require("numba", "Adam(fused=True)", extra="fast")


class LargeAdam(Bundle):
    """Keeps no intermediate values. For `inspect`, it works them out again from the state."""

    def to_keep(self, quantities: Quantities) -> Quantities:
        # AdamW's update depends on the old weights, so it could not be worked out exactly.
        names = ["grad", "update"] if self.settings["decoupled_weight_decay"] else ["grad"]
        return {name: quantities[name] for name in names}

    def read_by_inspect(self) -> Iterable[Any]:
        return self.buffers.values()

    def quantities(self) -> Quantities:
        group, m, v = self.settings, self.buffers["exp_avg"], self.buffers["exp_avg_sq"]
        largest = self.buffers["max_exp_avg_sq"] if group["amsgrad"] else v
        found = from_moments(m, largest, self.count, group)
        kept = super().quantities()
        return {"grad": None, "update": None, "m": m, "v": v} | found | kept


def from_moments(m: Array, v: Array, t: int, group: Settings) -> Quantities:
    """Return the rest of Adam's step, given m and v."""
    if group["bias_correction"]:
        m, v = m / (1 - group["betas"][0] ** t), v / (1 - group["betas"][1] ** t)
    return {"update": -group["lr"] * (m / (np.sqrt(v) + group["eps"])), "m_hat": m, "v_hat": v}


class FusedAdam(LargeAdam):
    """Runs the compiled loop in the place of `update`."""

    def step(self) -> None:
        w, g, group, t = self.w, self.g, self.settings, self.count + 1
        (beta1, beta2), lr, decay = group["betas"], group["lr"], group["weight_decay"]
        shares = (1 - beta1**t, 1 - beta2**t) if group["bias_correction"] else (1, 1)
        shrink = 1 - lr * decay if group["decoupled_weight_decay"] else 1
        g = -g if group["maximize"] else g
        g = g + decay * w if decay and not group["decoupled_weight_decay"] else g
        names = "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"
        m, v, peak = (self.buffers[k] if k in self.buffers else self.add_buffer(k) for k in names)

        # The bias corrections move out of the loop, into the step size and ε.
        root = math.sqrt(shares[1])
        step_size, eps = lr * root / shares[0], group["eps"] * root
        constants = np.array([beta1, 1 - beta1, beta2, 1 - beta2, step_size, eps, shrink])
        arrays = w, g, m, v, peak if group["amsgrad"] else peak[:0]
        self.so_far = [{"grad": g}]
        _compiled()(*arrays, bool(group["amsgrad"]), tuple(constants.astype(w.dtype)))

    def quantities(self) -> Quantities:
        found, group = super().quantities(), self.settings
        if decay := group["lr"] * group["weight_decay"] * group["decoupled_weight_decay"]:
            found["update"] -= decay * (self.w - found["update"]) / (1 - decay)
        return found


def _loop(w: Array, g: Array, m: Array, v: Array, peak: Array, amsgrad: bool, k: Any) -> None:
    beta1, rest1, beta2, rest2, step_size, eps, shrink = k
    for i in range(w.size):
        m[i] = beta1 * m[i] + rest1 * g[i]
        v[i] = size = beta2 * v[i] + rest2 * g[i] * g[i]
        if amsgrad:
            peak[i] = size = max(peak[i], size)
        w[i] = shrink * w[i] - step_size * (m[i] / (np.sqrt(size) + eps))


@functools.cache
def _compiled() -> Any:
    return require_numba().njit(_loop, error_model="numpy")
