"""`Adam(fused=True)`: the step for large parameters as one loop, compiled by Numba.

It reads and writes each element once. `core/optimizers.py` is the one to learn from.
"""

import functools
import math
from typing import Any

import numpy as np

from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities
from minigrad.extras import require
from minigrad.optim.bundles import Bundle


def require_numba() -> Any:
    return require("numba", "Adam(fused=True)", extra="fast")


class FusedAdam(Bundle):
    """Steps one large parameter. For `inspect`, it works out what `update` would have given."""

    def step(self) -> None:
        w, g, group, t = self.w, self.g, self.settings, self.count + 1
        (beta1, beta2), lr, decay = group["betas"], group["lr"], group["weight_decay"]
        self.shares = (1 - beta1**t, 1 - beta2**t) if group["bias_correction"] else (1, 1)
        self.shrink = 1 - lr * decay if group["decoupled_weight_decay"] else 1
        g = -g if group["maximize"] else g
        g = g + decay * w if decay and not group["decoupled_weight_decay"] else g
        names = "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"
        m, v, peak = (self.buffers[k] if k in self.buffers else self.add_buffer(k) for k in names)

        # The bias corrections move out of the loop, into the step size and ε.
        root = math.sqrt(self.shares[1])
        step_size, eps = lr * root / self.shares[0], group["eps"] * root
        constants = np.array([beta1, 1 - beta1, beta2, 1 - beta2, step_size, eps, self.shrink])
        arrays = w, g, m, v, peak if group["amsgrad"] else peak[:0]
        self.returned = [{"grad": g, "m": m, "v": v, "peak": peak}] * len(self.blocks)
        _compiled()(*arrays, bool(group["amsgrad"]), tuple(constants.astype(w.dtype)))

    def quantities(self) -> Quantities:
        found = self.returned[0].copy()
        m_hat, v_hat = found["m"] / self.shares[0], found.pop("peak") / self.shares[1]
        update = m_hat / (np.sqrt(v_hat) + self.settings["eps"]) * -self.settings["lr"]
        update += (self.shrink - 1) * (self.w - update) / self.shrink
        return found | {"update": update, "m_hat": m_hat, "v_hat": v_hat}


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
