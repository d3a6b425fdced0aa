"""Gradient clipping."""

import math
from collections.abc import Iterable

from minigrad.checks.floats import all_finite
from minigrad.checks.history import was_stepped
from minigrad.checks.place import warn
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.creation import tensor
from minigrad.tensors.graph.grad_mode import no_grad
from minigrad.tensors.namespace import stack


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients down so that their joint norm is at most `max_norm`. Return the old norm.

    Gradients with inf or NaN are left as they are, for `step()` to report.
    """
    if not max_norm >= 0:
        raise ValueError(f"max_norm must be at least 0, not {max_norm}.")
    trained = _with_gradients(parameters, "clip_grad_norm_")
    grads = list(trained.values())
    if not grads:
        return tensor(0.0)
    total = _norm(grads, norm_type)
    if not total.isfinite() and not all(map(all_finite, grads)):
        if error_if_nonfinite:
            raise RuntimeError(f"The gradients' norm is {total.item()}, so they cannot be clipped.")
        return total
    scale = max_norm / (total + 1e-6)
    if scale < 1:
        _warn_if_too_late(trained)
        if total > 1e30:  # The norm may have overflowed, so bring the gradients into range first.
            peak = _norm(grads, math.inf)
            for grad in grads:
                grad.div_(peak)
            scale = max_norm / _norm(grads, norm_type)
        for grad in grads:
            grad.mul_(scale)
    return total


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Bring each element of the gradients within ±`clip_value`. A NaN stays, for `step()`."""
    if not clip_value >= 0:
        raise ValueError(f"clip_value must be at least 0, not {clip_value}.")
    trained = _with_gradients(parameters, "clip_grad_value_")
    too_large = [grad for grad in trained.values() if (grad.abs() > clip_value).any()]
    if too_large:
        _warn_if_too_late(trained)
    for grad in too_large:
        grad.clamp_(-clip_value, clip_value)


def _with_gradients(parameters: Tensor | Iterable[Tensor], who: str) -> dict[Tensor, Tensor]:
    """Return the gradient of each parameter that has one. One that is given twice comes once."""
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not listed:
        warn(
            f"{who} got no parameters, so it clipped nothing. Call model.parameters() anew each "
            "time: it can be read only once."
        )
    return {parameter: parameter.grad for parameter in listed if parameter.grad is not None}


def _warn_if_too_late(trained: dict[Tensor, Tensor]) -> None:
    if all(was_stepped(parameter, unwrap(grad)) for parameter, grad in trained.items()):
        warn("Clipping after step() comes too late. Clip between backward() and step().")


def _norm(grads: list[Tensor], p: float) -> Tensor:
    return stack([grad.norm(float(p)) for grad in grads]).norm(float(p))
