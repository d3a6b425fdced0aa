"""What has happened to each `.grad`, to catch one that holds inf or NaN, or was never cleared."""

import weakref
from dataclasses import dataclass
from typing import Any

from minigrad.checks import stamps
from minigrad.checks.by_id import ById
from minigrad.checks.floats import all_finite, kind
from minigrad.checks.place import warn
from minigrad.core.engine import Array, tick
from minigrad.ops.op import unwrap

_OVERFLOWED = (
    "Each backward() gave a finite gradient, but their sum in .grad overflowed. Call zero_grad() "
    "between them or, if you mean to add them up, scale the loss down."
)
_CHANGED_OR_OVERFLOWED = (
    ".grad was changed before backward() added to it. Either that change put it there, or the sum "
    "overflowed."
)
_CHANGED = "It got there after backward(), by a change to .grad."


@dataclass(slots=True)
class GradNotes:
    """The notes on one `.grad`. Times come from `tick`, the clock that numbers the nodes."""

    array: weakref.ref[Array]  # the notes hold only while `.grad` still has this array
    begun_at: int  # when backward() first added to it after it was cleared
    added_at: int  # when backward() last added to it
    is_finite: bool = False  # True if it was found to be finite at `added_at`
    fault: str = ""  # how backward() came to leave an inf or NaN in it, if it did
    stale_sums: int = 0  # how many updates have used it without its being cleared afterwards
    stepped_at: int = 0  # when step() last used it


_histories = ById[GradNotes]()  # by the tensor that has the `.grad`
last_op_at = 0  # The time of the latest op that was recorded in any graph.


def history_of(tensor: Any, grad: Array) -> GradNotes:
    """Return the notes on a tensor's `.grad`. One that was set by hand starts with none."""
    found = _histories.get(id(tensor))
    if found is None or found.array() is not grad:
        found = _histories.put(tensor, GradNotes(weakref.ref(grad), 0, 0))
    return found


def note_new(tensor: Any, grad: Array, time: int, fault: str) -> None:
    """Call this when backward() has filled in a `.grad` that was None."""
    if not (history := _histories.get(id(tensor))):
        history = history_of(tensor, grad)
    history.array = weakref.ref(grad)
    history.begun_at = time
    history.added_at = time
    history.is_finite = not fault
    history.fault = fault
    history.stale_sums = 0


def before_adding(tensor: Any, grad: Array, has_optimizer: bool) -> GradNotes:
    """Call this when backward() is about to add to a `.grad`. Pass the result to `note_added`."""
    history = history_of(tensor, grad)
    _count_stale_sum(history, tensor, grad, has_optimizer)
    is_set_by_hand = not history.added_at
    if is_set_by_hand or stamps.written_since(grad, history.added_at):
        # The user has changed it, perhaps to zeros, so a new sum begins from unknown values.
        history.begun_at = tick()
        history.is_finite = False
    if history.fault and all_finite(grad):  # The user has removed the inf or NaN.
        history.fault = ""
    return history


def _count_stale_sum(history: GradNotes, tensor: Any, grad: Array, has_optimizer: bool) -> None:
    """A sum is stale if it adds to a gradient that an update has used, and nobody has cleared."""
    # Without an optimizer, a write to the weights is the only sign that their gradient was used.
    used_at = history.stepped_at if has_optimizer else stamps.last_write(unwrap(tensor))
    was_used = used_at > history.added_at
    if was_used and not stamps.written_since(grad, used_at):
        history.stale_sums += 1
    if history.stale_sums and not grad.any():  # Zeros carry nothing over.
        history.stale_sums = 0


def note_added(history: GradNotes, grad: Array, fault: str) -> None:
    """Call this when backward() has added to a `.grad`, with the fault of what it added, if any."""
    was_finite = history.is_finite
    history.array = weakref.ref(grad)
    history.added_at = tick()
    history.is_finite = all_finite(grad)
    history.fault = history.fault or fault
    if not history.is_finite and not history.fault:
        history.fault = _OVERFLOWED if was_finite else _CHANGED_OR_OVERFLOWED


def check_step(gradients: dict[Any, Array]) -> None:
    """Call this as step() begins, with each parameter's gradient. Raise if one is not finite.

    Warn if one was not cleared since the last step, and note that each has now been used.
    """
    histories = [history_of(parameter, grad) for parameter, grad in gradients.items()]
    is_stale = False
    for history, grad in zip(histories, gradients.values()):
        is_unchanged = not stamps.written_since(grad, history.added_at)
        if not (history.is_finite and is_unchanged):
            _check_finite(grad, history.fault)
        # The count rises with each step, so this warns only at the first one that is affected.
        if history.stale_sums == 1 and grad.any():
            is_stale = True
    if is_stale:
        warn(
            "step() is using gradients that an earlier step() has used already, because "
            "backward() adds to them. Call optimizer.zero_grad() before each backward()."
        )
    now = tick()
    for history in histories:
        history.stepped_at = now


def _check_finite(grad: Array, fault: str) -> None:
    if all_finite(grad):
        return
    cause = fault or _CHANGED
    raise FloatingPointError(
        f"A gradient of shape {grad.shape} holds {kind(grad)}, so step() changed nothing. {cause}"
    )


def was_stepped(parameter: Any, grad: Array) -> bool:
    """Tell whether step() has used a gradient since it last changed."""
    history = history_of(parameter, grad)
    return history.stepped_at > max(history.added_at, stamps.last_write(grad))
