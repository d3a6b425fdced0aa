"""Optimizers, which use each weight's gradient to change that weight."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from .engine import Array
from .tensor import Tensor

Settings: TypeAlias = dict[str, Any]  # such as "lr", the learning rate
State: TypeAlias = dict[str, Any]  # what is remembered about one parameter from step to step
Quantities: TypeAlias = dict[str, Any]  # "update", and any values that led to it


class Optimizer:
    """What all optimizers share. Each differs only in its `update`."""

    def __init__(self, params: Iterable[Tensor], settings: Settings) -> None:
        self.params = list(dict.fromkeys(params))  # each tensor of weights, once
        if not all(param._node and not param._node.op for param in self.params):
            raise ValueError("Make each parameter with Tensor(array, requires_grad=True).")
        self.states: list[State] = [{} for _ in self.params]
        self.settings = settings

    def zero_grad(self) -> None:
        """Forget the gradients, since backward() adds to them."""
        for param in self.params:
            param.grad = None

    def step(self) -> None:
        """Change each parameter that has a gradient."""
        for param, state in zip(self.params, self.states):
            if param.grad is not None:
                state["step"] = state.get("step", 0) + 1
                quantities = self.update(param._array, param.grad, state, self.settings)
                # Older nodes still need the weights that they were computed from, so change a copy.
                param._array = param._array.copy()
                param._array += quantities["update"]
                param._node.value = param._array

    def update(self, w: Array, g: Array, state: State, settings: Settings, /) -> Quantities:
        """Return a dict whose "update" is to be added to the weights `w`, whose gradient is `g`.

        Its other entries are only for looking at: the full library's `inspect` shows them.
        """
        raise NotImplementedError(f"{type(self).__name__} needs an update(w, g, state, settings).")


class SGD(Optimizer):
    """Step against the gradient or, with momentum, against a velocity that builds up."""

    def __init__(self, params: Iterable[Tensor], lr: float = 1e-3, momentum: float = 0) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum})

    def update(self, w: Array, g: Array, state: State, settings: Settings, /) -> Quantities:
        lr = settings["lr"]
        momentum = settings["momentum"]
        if not momentum:
            return {"update": -lr * g}
        velocity = state["momentum_buffer"] = momentum * state.get("momentum_buffer", 0) + g
        return {"update": -lr * velocity, "velocity": velocity}


class Adam(Optimizer):
    """Step against the average gradient, divided by its typical size (Kingma and Ba, 2015)."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps})

    def update(self, w: Array, g: Array, state: State, settings: Settings, /) -> Quantities:
        m, v, m_hat, v_hat = self.moments(g, state, settings)
        size = np.sqrt(v_hat) + settings["eps"]  # eps keeps the divisor above 0
        update = -settings["lr"] * (m_hat / size)
        return {"update": update, "m": m, "v": v, "m_hat": m_hat, "v_hat": v_hat}

    def moments(self, g: Array, state: State, settings: Settings, /) -> tuple[Array, ...]:
        """Keep running averages of the gradient and of its square, under PyTorch's names."""
        beta1, beta2 = settings["betas"]
        m = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * g
        v = state["exp_avg_sq"] = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * g * g
        m_hat = without_bias(m, beta1, state["step"])
        v_hat = without_bias(v, beta2, state["step"])
        return m, v, m_hat, v_hat


def without_bias(average: Array, beta: float, t: int) -> Array:
    """An average starts at 0, so after t steps it has reached only 1 − β^t of its true size."""
    return average / (1 - beta**t)
