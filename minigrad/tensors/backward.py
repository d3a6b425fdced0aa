"""`backward()`: check, call the core's, and check again."""

import contextlib
import functools
import threading
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from minigrad.checks import history, strays
from minigrad.checks.blame import Tracer
from minigrad.checks.errors import ShapeError
from minigrad.checks.floats import all_finite, quietly
from minigrad.checks.place import warn
from minigrad.checks.stamps import stamp
from minigrad.core import tensor as core
from minigrad.core.engine import Array, Value, tick
from minigrad.ops import shapes
from minigrad.ops.function import undo_list
from minigrad.ops.op import unwrap
from minigrad.tensors import dtypes, lifetime
from minigrad.tensors.careful import Lift, walk_carefully
from minigrad.tensors.grad_mode import grad_enabled
from minigrad.tensors.node import NotedNode
from minigrad.tensors.tensor import Tracked, node_of, wrap
from minigrad.tensors.walk import Gradients, walk_plainly

_grad_lock = threading.RLock()  # two threads may add to the same .grad


# `quietly` runs this in a copy of the context, so the grad mode needs no restoring afterwards.
@quietly
def backward(
    output: Tracked,
    gradient: Any,
    targets: Collection[NotedNode] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> None:
    """Do `output.backward()`."""
    # Each tensor that gets a gradient, any fault in that, and the history of its old `.grad`.
    receivers: list[tuple[Tracked, str, history.History | None]] = []

    def checked_walk(root: NotedNode, seed: Value) -> Gradients:
        """Walk the graph, trace any inf or NaN, and return the gradients to add to each `.grad`."""
        nodes, gradients, culprits = _run_pass(root, seed, targets, retain_graph, create_graph)
        found = {}
        leaves = []
        tracer = Tracer() if culprits else None
        # A rule may hand its own g on to several operands, but each `.grad` needs its own array.
        taken = {id(g) for node, g in gradients.items() if node.op}
        undo = undo_list.get()
        for node, g in gradients.items():
            if not node.tensor or not (targets is None or node in targets or node.op):
                continue
            if (tensor := node.tensor()) is None or not tensor._requires_grad:
                continue
            if g.shape != (shape := tensor._array.shape):
                raise ShapeError(
                    f"A tensor's .data changed from shape {g.shape} to {shape} after it was used. "
                    "Compute the loss again."
                )
            found[node] = g.copy() if id(g) in taken and not create_graph else g
            taken.add(id(g))
            if undo is not None:
                undo.append(functools.partial(setattr, tensor, "_grad", tensor._grad))
                tensor._grad = None
            fault = ""
            earlier = None
            if tracer and node in culprits and not all_finite(g):
                fault = tracer.gradient(g, culprits[node]).message
            if (old := tensor._grad) is not None:
                earlier = history.before_adding(tensor, old._array, strays.has_optimizer(tensor))
            elif g.dtype != tensor._array.dtype:
                # Converting the gradient may overflow, so `step()` must check it again.
                earlier = history.history_of(tensor, unwrap(g))
            receivers.append((tensor, fault, earlier))
            if not node.op:
                leaves.append(tensor)
        strays.note_backward(leaves, nodes)
        return found

    seed = _seed(output, gradient, create_graph)
    start = tick()
    node_of(output)  # a leaf, or a view of a tensor that has been written, may need a new node
    core.Tensor.backward(output, seed, checked_walk)
    is_uncleared = False
    for tensor, fault, earlier in receivers:
        if earlier is None:
            history.note_new(tensor, tensor._grad._array, start, fault)
        else:
            history.note_added(earlier, tensor._grad._array, fault)
            is_uncleared |= earlier.stale_sums == 2 and not strays.has_optimizer(tensor)
    if is_uncleared:
        warn(
            "backward() keeps adding to a .grad that earlier updates have used already. Clear it "
            "after each update, with w.grad = None or model.zero_grad()."
        )


@quietly
def differentiate(
    outputs: Sequence[Tracked],
    seeds: Sequence[Any],
    targets: Collection[NotedNode],
    retain_graph: bool | None,
    create_graph: bool,
) -> Gradients:
    """Return gradients by node, and leave every `.grad` alone."""
    starts = [_seed(*pair, create_graph) for pair in zip(outputs, seeds, strict=True)]
    if len(outputs) > 1:  # the engine starts from one node
        grad_enabled.set(True)
        outputs = [shapes.join(outputs, axis=None)]
        starts = [shapes.join(starts, axis=None)]
    return _run_pass(node_of(outputs[0]), starts[0], targets, retain_graph, create_graph)[1]


def _run_pass(
    root: NotedNode,
    seed: Value,
    targets: Collection[NotedNode] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> tuple[list[NotedNode], Gradients, dict[NotedNode, NotedNode]]:
    """Choose the nodes, `walk` them, and mark them as spent. Return them, and what `walk` found."""
    nodes = lifetime.nodes_to_walk(root, targets)
    is_large = lifetime.is_large(nodes)
    lift = wrap if create_graph else None
    grad_enabled.set(create_graph)
    gradients, culprits = walk(root, seed, nodes, targets, lift, keep_all=not is_large)
    # The nodes keep this record, for drawings. Making it releases the previous step's graph.
    arrays = {node: unwrap(g) for node, g in gradients.items()} if create_graph else gradients
    is_retained = create_graph if retain_graph is None else retain_graph
    lifetime.BackwardPass(arrays, culprits, nodes, is_retained, is_large)
    return nodes, gradients, culprits


def walk(
    root: NotedNode,
    seed: Value,
    nodes: Sequence[NotedNode],
    targets: Collection[NotedNode] | None = None,
    lift: Lift | None = None,
    keep_all: bool = False,
) -> tuple[Gradients, dict[NotedNode, NotedNode]]:
    """Go back through `nodes`. Return the gradients, and the node to blame for each bad one."""
    if not lift and (gradients := walk_plainly(root, seed, nodes, targets, keep_all)):
        return gradients, {}
    return walk_carefully(root, seed, nodes, targets, lift, keep_all)


def gradient_node(tensor: Tracked) -> NotedNode:
    """Return the node of a tensor whose gradient is asked for."""
    if not tensor._requires_grad:
        raise RuntimeError("This tensor gets no gradient. Make it with requires_grad=True.")
    if not (node := node_of(tensor)).op:
        strays.note_asked_for(tensor)
    return node


def _seed(output: Tracked, given: Any, as_tensor: bool) -> Value:
    """Return the gradient that the walk starts from: d loss / d loss = 1, unless one is given."""
    array = output._array
    if not output._requires_grad:
        raise RuntimeError(
            "This tensor has no graph to go back through. Compute it from tensors with "
            "requires_grad=True, outside no_grad(), and without detach(), item() or argmax(). "
            "Update a weight in place, with `w -= ...`: `w = w - ...` makes a new tensor."
        )
    if given is None and array.size != 1:
        raise RuntimeError(
            f"A backward pass starts from a scalar, but this tensor has shape {array.shape}. "
            "Reduce it with .sum() or .mean(), or pass a gradient of that shape."
        )
    if given is None:
        seed = np.array(1, array.dtype, ndmin=array.ndim)
    elif (seed := dtypes.to_array(given, array.dtype)).shape != array.shape:
        raise ShapeError(f"The gradient has shape {seed.shape}; it must match {array.shape}.")
    if as_tensor and isinstance(given, Tracked) and given._requires_grad:
        grad_enabled.set(True)
        return given.to(array.dtype).clone()  # type: ignore[attr-defined]
    return wrap(seed) if as_tensor else seed


def add_to_grad(tensor: Tracked, g: Value) -> None:
    """Do `tensor.grad += g`, in place unless either is part of a graph."""
    try:
        with _grad_lock:
            old = tensor._grad
            dtype = tensor._array.dtype
            if old is None and type(g) is np.ndarray and g.base is None and g.flags.carray:
                tensor._grad = wrap(g.astype(dtype, copy=False))  # the usual case, with no copy
            elif isinstance(g, Tracked) or (old is not None and old._requires_grad):
                grad_enabled.set(True)
                recorded: Any = g if isinstance(g, Tracked) else wrap(np.array(g))
                tensor._grad = recorded.to(dtype) + (0 if old is None else old)
            elif old is None:
                tensor._grad = wrap(np.array(g, dtype, order="C"))
            else:
                stamp(old._array)
                old._array += g
    except KeyboardInterrupt:  # under a debugger, Ctrl-C can land just before the lock's release
        with contextlib.suppress(RuntimeError):
            _grad_lock.release()
        raise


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
    return bool(history.history_of(tensor, grad).added_at) and not grad.any()
