"""Stepping an optimizer that may ask for the loss again, as SAM and a line search do."""

import inspect
from collections.abc import Callable
from typing import Any

from minigrad.checks import stamps
from minigrad.checks.owners import our_function
from minigrad.optim import Optimizer
from minigrad.optim.optimizer import parameters_of


def takes_a_closure(optimizer: Optimizer) -> bool:
    """Our own `step` has no use for one."""
    step = optimizer.step
    return not our_function(step) and "closure" in inspect.signature(step).parameters


def step_with_closure(optimizer: Optimizer, loss: Any, find_again: Callable[[], Any]) -> None:
    """Call this with the gradients in place. `find_again` renews them, and returns the loss."""
    params = parameters_of(optimizer)
    gradients = [p.grad for p in params]
    began_at = stamps.latest

    def closure() -> Any:
        """Most optimizers call this before they change anything, and then it need not run."""
        has_gradients = all(p.grad is gradient for p, gradient in zip(params, gradients))
        return loss if has_gradients and stamps.latest == began_at else find_again()

    optimizer.step(closure=closure)
