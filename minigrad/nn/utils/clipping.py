"""Gradient clipping."""

import math
from collections.abc import Iterable

from minigrad.checks.floats import all_finite
from minigrad.checks.history import was_stepped
from minigrad.checks.place import warn
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.creation import tensor
from minigrad.tensors.grad_mode import no_grad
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
    listed = [parameters] if isinstance(parameters, Tensor) else dict.fromkeys(parameters)
    if not listed:
        warn(
            "clip_grad_norm_ got no parameters, so it clipped nothing. Call model.parameters() "
            "anew each time: it can be read only once."
        )
    grads = [parameter.grad for parameter in listed if parameter.grad is not None]
    if not grads:
        return tensor(0.0)
    total = _norm(grads, norm_type)
    if not total.isfinite() and not all(map(all_finite, grads)):
        if error_if_nonfinite:
            raise RuntimeError(f"The gradients' norm is {total.item()}, so they cannot be clipped.")
    elif (scale := max_norm / (total + 1e-6)) < 1:
        if all(was_stepped(p, unwrap(p.grad)) for p in listed if p.grad is not None):
            warn("Clipping after step() comes too late. Clip between backward() and step().")
        if total > 1e30:  # it may have overflowed, so bring the gradients into range first
            peak = _norm(grads, math.inf)
            scale = max_norm / _norm([grad.div_(peak) for grad in grads], norm_type)
        for grad in grads:
            grad.mul_(scale)
    return total


def _norm(grads: list[Tensor], p: float) -> Tensor:
    return stack([grad.norm(float(p)) for grad in grads]).norm(float(p))
