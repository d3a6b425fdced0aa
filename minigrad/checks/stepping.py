"""The usual mistakes around `optimizer.step()` and its schedule.

The notes are kept here, and not on the optimizer, which may never have called our constructor.
"""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from minigrad.checks import history, modes, strays
from minigrad.checks.by_id import ById
from minigrad.checks.place import warn
from minigrad.checks.stamps import written_since
from minigrad.core.engine import Array, tick
from minigrad.ops.op import unwrap

_OTHER_NAMES = {
    "learning_rate": "lr", "rate": "lr", "epsilon": "eps", "decay": "weight_decay",
    "wd": "weight_decay", "l2": "weight_decay", "momentum": "betas", "betas": "momentum",
}  # fmt: skip


@dataclass(slots=True)
class _Notes:
    """What has happened to one optimizer. Times come from `tick`."""

    # A layer that is made after this time is missing from the optimizer by mistake. A deep copy
    # has no such time, since its model's parameters may be made after it.
    built_at: float = math.inf
    seen_keys: set[Any] = field(default_factory=lambda: {"params", "initial_lr"})  # of its groups
    has_stepped: bool = False
    is_scheduled: bool = False
    idle_at: int | None = None  # the last step that found no gradient
    has_warned_of_idling: bool = False
    # The times of the backward passes that were followed by a schedule's step, but by no step().
    unused_passes: set[int] = field(default_factory=set)
    # The schedule was stepped first. That is harmless in a loop that only plots the rates, so the
    # warning waits for a step() that has gradients.
    has_skipped_first_rate: bool = False


_notes_by_optimizer = ById[_Notes]()


def _notes(optimizer: Any) -> _Notes:
    return _notes_by_optimizer.get(id(optimizer)) or _notes_by_optimizer.put(optimizer, _Notes())


def note_built(optimizer: Any) -> None:
    """Call this when an optimizer has taken in all its groups."""
    _notes(optimizer).built_at = tick()


def is_built(optimizer: Any) -> bool:
    return _notes(optimizer).built_at < math.inf


def check_step(optimizer: Any, gradients: dict[Any, Array]) -> None:
    """Call this as step() begins. It raises for a gradient that is not finite, and else warns."""
    notes = _notes(optimizer)
    history.check_step(gradients)
    strays.check_step(gradients, notes.built_at)
    if modes.suspects:
        modes.check_step(gradients)
    if not gradients:
        _check_idle_step(notes)
    elif notes.has_skipped_first_rate:
        notes.has_skipped_first_rate = False
        warn(
            "scheduler.step() was called before optimizer.step(), which skips the first learning "
            "rate. Call it after."
        )
    for group in optimizer.param_groups:
        if not group.keys() <= notes.seen_keys:
            check_keys(optimizer, group)
    notes.has_stepped = True


def _check_idle_step(notes: _Notes) -> None:
    """Warn of a step with no gradient, unless it may only be there to plot a schedule."""
    # A loop that plots a schedule runs no ops between its steps, whereas a training loop does.
    has_run_ops = notes.idle_at is not None and history.last_op_at > notes.idle_at
    may_be_plotting = notes.is_scheduled and not has_run_ops
    notes.idle_at = tick()
    if not may_be_plotting and not notes.has_warned_of_idling:
        notes.has_warned_of_idling = True
        warn(
            "step() did nothing, because no parameter has a gradient. Call backward() after "
            "zero_grad() and before step(), and do not replace a parameter with a new tensor, "
            "as `w = w - lr * w.grad` does."
        )


def check_keys(optimizer: Any, keys: Iterable[Any]) -> None:
    """Warn once of a group's key that is nearly a setting's name. Any other is the user's note."""
    settings = getattr(optimizer, "defaults", {})
    for key in set(keys) - _notes(optimizer).seen_keys - settings.keys():
        if meant := _setting_like(key, settings):
            warn(f"A parameter group's '{key}' has no effect. This optimizer calls it '{meant}'.")
    accept_keys(optimizer, keys)


def accept_keys(optimizer: Any, keys: Iterable[Any]) -> None:
    """Call this for keys that are no misspellings, such as another optimizer's settings."""
    _notes(optimizer).seen_keys.update(keys)


def _setting_like(key: Any, settings: Mapping[str, Any]) -> str | None:
    names = [*settings, *_OTHER_NAMES]
    for close in difflib.get_close_matches(str(key).lower(), names, n=1, cutoff=0.85):
        meant = close if close in settings else _OTHER_NAMES[close]
        if meant in settings:
            return meant
    return None


def note_schedule(optimizer: Any) -> None:
    """Call this when a schedule is made for an optimizer."""
    _notes(optimizer).is_scheduled = True


def note_resumed(optimizer: Any) -> None:
    """Call this when an optimizer or its schedule is loaded. Its first rate is then long past."""
    _notes(optimizer).has_skipped_first_rate = False


def has_stepped(optimizer: Any) -> bool:
    """A loaded or copied optimizer shows its steps only by its state."""
    return _notes(optimizer).has_stepped or any(getattr(optimizer, "state", {}).values())


def check_schedule_step(optimizer: Any, gradients: dict[Any, Array], is_first: bool) -> None:
    """Call this as a schedule steps, to notice if it runs ahead of its optimizer."""
    notes = _notes(optimizer)
    notes.is_scheduled = True
    notes.has_skipped_first_rate = is_first and not has_stepped(optimizer)
    if not has_stepped(optimizer):
        _check_forgotten_step(optimizer, gradients)


def _check_forgotten_step(optimizer: Any, gradients: dict[Any, Array]) -> None:
    """Warn of a loop that calls backward() and steps the schedule, but never the optimizer."""
    notes = _notes(optimizer)
    times = [history.history_of(parameter, grad).added_at for parameter, grad in gradients.items()]
    if latest_pass := max(times, default=0):
        notes.unused_passes.add(latest_pass)
    # After one backward pass, step() may be still to come. A second shows that the loop has gone
    # round without it, and later ones would only repeat the warning.
    is_second_pass = len(notes.unused_passes) == 2
    if not is_second_pass:
        return
    # An optimizer with a step() of its own shows itself by writing to the weights.
    weights = [unwrap(p) for group in optimizer.param_groups for p in group["params"]]
    if not any(written_since(w, min(notes.unused_passes)) for w in weights):
        warn(
            "The schedule is being stepped, but optimizer.step() has never been called, so "
            "nothing has been learned yet. Step the optimizer first, and then the schedule."
        )
