"""A tensor's `.grad`: who gets one from a backward pass, adding to it, and clearing it."""

import contextlib
import functools
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from minigrad.checks import history, strays
from minigrad.checks.blame import FaultFinder
from minigrad.checks.errors import ShapeError
from minigrad.checks.floats import all_finite
from minigrad.checks.place import warn
from minigrad.checks.stamps import stamp
from minigrad.core.engine import Array, Value
from minigrad.ops.function import undo_list
from minigrad.tensors.graph.grad_mode import grad_enabled
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.graph.walk import Gradients
from minigrad.tensors.tensor import Tracked, wrap

_grad_lock = threading.RLock()  # Two threads may add to the same .grad.


class Receiver(NamedTuple):
    """A tensor whose `.grad` a backward pass is about to add to."""

    tensor: Tracked
    node: NotedNode
    gradient: Value
    fault: str  # where the gradient's inf or NaN arose, if it has one
    earlier: history.GradNotes | None  # the notes on its `.grad`, if it has one already


def receivers(
    gradients: Gradients,
    targets: Collection[NotedNode] | None,
    culprits: Mapping[NotedNode, NotedNode],
    create_graph: bool,
) -> Iterator[Receiver]:
    """Pick the tensors that get a `.grad`: the leaves, and any that asked to retain theirs."""
    finder = FaultFinder()
    undo = undo_list.get()
    # A rule may hand its own g on to several operands, but each `.grad` needs its own array.
    taken = {id(g) for node, g in gradients.items() if node.op}
    for node, g in gradients.items():
        tensor = node.tensor() if node.tensor else None
        if tensor is None or not tensor._requires_grad:
            continue
        # A result that called retain_grad() gets its `.grad` even if it is not a target.
        is_leaf = not node.op
        if is_leaf and targets is not None and node not in targets:
            continue
        if g.shape != tensor._array.shape:
            _refuse_new_shape(tensor, g)
        own = g.copy() if id(g) in taken and not create_graph else g
        taken.add(id(g))
        fault = ""
        if node in culprits and not all_finite(g):
            where = finder.gradient(g, culprits[node]).message
            fault = f"{where} Check that op's inputs, or lower the learning rate."
        if undo is not None:
            _set_aside_in_a_trial(tensor, undo)
        earlier = None if tensor._grad is None else _notes_before_adding(tensor)
        yield Receiver(tensor, node, own, fault, earlier)


def _refuse_new_shape(tensor: Tracked, g: Value) -> NoReturn:
    raise ShapeError(
        f"A tensor's .data changed from shape {g.shape} to {tensor.shape} after it was used. "
        "Compute the loss again."
    )


def _set_aside_in_a_trial(tensor: Tracked, undo: list[Any]) -> None:
    """During a trial, take a tensor's `.grad` away, and have it put back afterwards.

    Tools such as `walkthrough` run a Function's backward on trial gradients. If that code calls
    backward() itself, the made-up numbers must not stay in any `.grad`.
    """
    undo.append(functools.partial(setattr, tensor, "_grad", tensor._grad))
    tensor._grad = None


def _notes_before_adding(tensor: Tracked) -> history.GradNotes:
    return history.before_adding(tensor, tensor._grad._array, strays.has_optimizer(tensor))


def note_received(receivers: Iterable[Receiver], began_at: int) -> None:
    """Call this once each `.grad` has been added to. It warns of one that is never cleared."""
    is_uncleared = False
    for tensor, _, g, fault, earlier in receivers:
        grad = tensor._grad._array
        if earlier is None:
            if not fault and g.dtype != grad.dtype and not all_finite(grad):
                fault = f"It overflowed as backward() made it {grad.dtype}. Scale the loss down."
            history.note_new(tensor, grad, began_at, fault)
            continue
        history.note_added(earlier, grad, fault)
        # With no optimizer, any write to the weights counts as an update. A single write may have
        # another purpose, so this waits for the second. With an optimizer, step() warns instead.
        if earlier.stale_sums == 2 and not strays.has_optimizer(tensor):
            is_uncleared = True
    if is_uncleared:
        warn(
            "backward() keeps adding to a .grad that earlier updates have used already. Clear it "
            "after each update, with w.grad = None or model.zero_grad()."
        )


def add_to_grad(tensor: Tracked, g: Value) -> None:
    """Do `tensor.grad += g`, in place unless either is part of a graph."""
    try:
        with _grad_lock:
            tensor._grad = _added(tensor._grad, g, tensor._array.dtype)
    except KeyboardInterrupt:  # Under a debugger, Ctrl-C can land just before the lock's release.
        with contextlib.suppress(RuntimeError):
            _grad_lock.release()
        raise


def _added(old: Any, g: Value, dtype: Any) -> Any:
    if old is None and type(g) is np.ndarray and g.base is None and g.flags.carray:
        return wrap(g.astype(dtype, copy=False))  # This is the usual case, and makes no copy.
    if isinstance(g, Tracked) or (old is not None and old._requires_grad):
        grad_enabled.set(True)
        recorded: Any = g if isinstance(g, Tracked) else wrap(np.array(g))
        return recorded.to(dtype) + (0 if old is None else old)
    if old is None:
        return wrap(np.array(g, dtype, order="C"))
    stamp(old._array)
    old._array += g
    return old


def clear_gradients(tensors: Iterable[Tracked], set_to_none: bool) -> None:
    """Drop each tensor's `.grad`, or fill it with zeros."""
    for tensor in tensors:
        if set_to_none:
            tensor._grad = None
        elif tensor._grad is not None:
            if tensor._grad.requires_grad:
                notes = history.history_of(tensor, tensor._grad._array)
                tensor._grad = tensor._grad.detach().clone()
                history.note_added(notes, tensor._grad._array, "")
            tensor._grad.zero_()


def gradients_for_step(parameters: Iterable[Tracked]) -> dict[Any, Array]:
    """Return the gradients that an optimizer should use.

    A frozen weight is left out if it has only the zeros that zero_grad() left behind.
    """
    return {
        p: grad._array
        for p in parameters
        if (grad := p._grad) is not None and (p._requires_grad or not _is_cleared(p, grad._array))
    }


def _is_cleared(tensor: Tracked, grad: Array) -> bool:
    """Tell whether backward() once filled a `.grad` that now holds only zeros."""
    is_from_backward = history.history_of(tensor, grad).added_at > 0
    return is_from_backward and not grad.any()
