"""Noticing a stray: a weight that gets a gradient, but that no optimizer holds or trains.

That alone may be meant, as when only a model's head is trained. These are the cases that are not.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from minigrad.checks import place
from minigrad.checks.by_id import ById
from minigrad.checks.history import history_of
from minigrad.checks.stamps import written_since
from minigrad.core.engine import ancestors, tick
from minigrad.ops import elementwise
from minigrad.ops.op import label_of, unwrap
from minigrad.trees import leaves

if TYPE_CHECKING:
    from minigrad.tensors.graph.node import NotedNode

_USE_INIT = "Make each layer once, in __init__, and only call it in forward()."


@dataclass(slots=True)
class _Leaf:
    """The notes on one leaf tensor. Times come from `tick`."""

    made_at: int = 0  # This stays 0 unless it is a Parameter.
    is_made_in_forward: bool = False
    optimizer: weakref.ref[Any] | None = None
    is_settled: bool = False  # it is no stray, or it has been reported
    seen_at: int = 0  # when a step() first passed it by


_leaves = ById[_Leaf]()


class _Suspects(NamedTuple):
    """The leaves of one backward pass that may be strays, and the models that the pass ran."""

    tensors: list[weakref.ref[Any]]
    models: list[weakref.ref[Any]]


# backward() cannot tell a stray until it knows which model an optimizer trains. So it leaves its
# suspects here, under the id of each parameter that has an optimizer, for step() to judge.
_suspects: dict[int, _Suspects] = {}


def _notes(tensor: Any) -> _Leaf:
    return _leaves.get(id(tensor)) or _leaves.put(tensor, _Leaf())


def note_parameter(parameter: Any, is_made_in_forward: bool = False) -> None:
    """Call this when a Parameter is made."""
    _leaves.put(parameter, _Leaf(tick(), is_made_in_forward))


def note_optimizer(optimizer: Any, parameters: Iterable[Any]) -> None:
    """Call this when an optimizer takes on some parameters."""
    for notes in map(_notes, parameters):
        notes.optimizer = weakref.ref(optimizer)
        notes.is_settled = True


def note_asked_for(tensor: Any) -> None:
    """Call this when a hook or autograd.grad asks for a gradient, which shows it to be wanted."""
    notes = _notes(tensor)
    if not notes.made_at:  # A Parameter should be trained all the same.
        notes.is_settled = True


def has_optimizer(tensor: Any) -> bool:
    return bool((optimizer := _notes(tensor).optimizer) and optimizer())


def note_backward(tensors: Sequence[Any], nodes: Iterable[NotedNode]) -> None:
    """Call this when a backward pass through `nodes` has reached these leaves."""
    unsettled = [tensor for tensor in tensors if not _notes(tensor).is_settled]
    if not unsettled:
        return
    scopes = [node.call.scope for node in nodes]
    models = list({id(scope[0]): scope[0] for scope in scopes if scope}.values())
    new = {id(tensor) for tensor in unsettled if _notes(tensor).is_made_in_forward}
    if new and not place.running.scope and new - _names(models).keys():
        place.warn(f"A layer is made anew by each forward(), so it cannot learn. {_USE_INIT}")
    if models:
        suspects = _Suspects(list(map(weakref.ref, unsettled)), list(map(weakref.ref, models)))
        _suspects.update({id(tensor): suspects for tensor in tensors if has_optimizer(tensor)})


def check_step(stepped: Collection[Any], optimizer_made_at: float) -> None:
    """Call this as step() begins, to warn of a stray in a model that is being trained."""
    if not _suspects:
        return
    found = [_suspects.pop(id(p)) for p in stepped if id(p) in _suspects]
    if not found:
        return
    models = [m for m in _alive(found[0].models) if any(p in stepped for p in m.parameters())]
    if not models:
        return
    names = _names(models)
    unsettled = [tensor for tensor in _alive(found[0].tensors) if not _notes(tensor).is_settled]
    complaints = [_complaint(t, names.get(id(t)), models, optimizer_made_at) for t in unsettled]
    if complaint := next(filter(None, complaints), None):
        place.warn(complaint)


def _alive(references: Iterable[weakref.ref[Any]]) -> list[Any]:
    return [x for reference in references if (x := reference()) is not None]


def _complaint(
    tensor: Any, name: str | None, models: Sequence[Any], optimizer_made_at: float
) -> str:
    notes = _notes(tensor)
    if tensor.grad is not None and history_of(tensor, unwrap(tensor.grad)).added_at < notes.seen_at:
        return ""  # another optimizer is stepping after the same backward pass
    notes.is_settled = bool(name or notes.seen_at)
    if name and notes.made_at > optimizer_made_at:
        return (
            f"'{name}' was put into the model after this optimizer was made, so it is in no "
            "optimizer and will not be trained. "
            + (_USE_INIT if notes.is_made_in_forward else "Make a new optimizer.")
        )
    # A plain tensor is judged at the second step, which shows whether the user looks after it.
    if not name and _is_neglected(tensor, notes.seen_at) and (name := _holder(tensor, models)):
        return (
            f"'{name}' requires grad but is not a Parameter, so it will not be trained or saved. "
            "Wrap it in nn.Parameter. If you only look at its .grad, clear that after each step."
        )
    notes.seen_at = tick()
    return ""


def _is_neglected(tensor: Any, since: int) -> bool:
    """Tell whether a tensor has been neither updated nor had its `.grad` cleared since a time."""
    if tensor.grad is None or written_since(unwrap(tensor), since):
        return False
    history = history_of(tensor, unwrap(tensor.grad))
    return 0 < history.begun_at < since and not written_since(unwrap(tensor.grad), history.added_at)


def _names(models: Iterable[Any]) -> dict[int, str]:
    return {id(p): name for model in models for name, p in model.named_parameters()}


def _holder(tensor: Any, models: Sequence[Any]) -> str:
    attributes = (item for model in models for m in model.modules() for item in vars(m).items())
    return next((name for name, x in attributes if any(leaf is tensor for leaf in leaves(x))), "")


def check_weight(name: str, node: NotedNode | None) -> None:
    """Warn if a Module's __init__ keeps the result of an op, where it meant to keep a weight."""
    if node is None or node.op is None or place.user_frame().f_code.co_name != "__init__":
        return
    is_cut_off = not any(n.tensor and n.tensor() is not None for n in ancestors(node))
    if is_cut_off or (node.op is elementwise.cast and not node.parents[0].op):
        place.warn(
            f"'{name}' is the result of an op ({label_of(node.op)}) and not a Parameter, so it "
            "will not be trained. Apply nn.Parameter last, as in nn.Parameter(w.double() * 0.1)."
        )
