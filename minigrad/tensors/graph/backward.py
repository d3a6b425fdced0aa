"""`backward()`: check, call the core's, and check again."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from minigrad.checks import strays
from minigrad.checks.errors import ShapeError
from minigrad.checks.floats import quietly
from minigrad.core import tensor as core
from minigrad.core.engine import Value, tick
from minigrad.ops import shapes
from minigrad.ops.op import unwrap
from minigrad.tensors import dtypes
from minigrad.tensors.graph import grads, lifetime
from minigrad.tensors.graph.careful import Lift, walk_carefully
from minigrad.tensors.graph.grad_mode import grad_enabled
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.graph.tape import spoil
from minigrad.tensors.graph.walk import Gradients, walk_plainly
from minigrad.tensors.tensor import Tracked, node_of, wrap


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
    spoil("backward() is called")
    start = tick()
    seed = _seed(output, gradient, create_graph)
    node_of(output)  # A leaf, or a view of a tensor that has been written, may need a new node.
    receivers: list[grads.Receiver] = []

    def checked_walk(root: NotedNode, seed: Value) -> Gradients:
        """Walk the graph, and return the gradients that the core is to add to each `.grad`."""
        nodes, gradients, culprits = _run_pass(root, seed, targets, retain_graph, create_graph)
        receivers.extend(grads.prepare_receivers(gradients, targets, culprits, create_graph))
        strays.note_backward([r.tensor for r in receivers if not r.node.op], nodes)
        return {receiver.node: receiver.gradient for receiver in receivers}

    core.Tensor.backward(output, seed, checked_walk)
    grads.note_received(receivers, start)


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
    root = node_of(outputs[0])
    _, gradients, _ = _run_pass(root, starts[0], targets, retain_graph, create_graph)
    return gradients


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
    # The nodes keep a record of the pass, for drawings.
    arrays = {node: unwrap(g) for node, g in gradients.items()} if create_graph else gradients
    record = lifetime.BackwardPass(arrays, culprits, nodes)
    is_retained = create_graph if retain_graph is None else retain_graph
    for node in nodes:
        node.backward_pass = record
        node.spent = not is_retained
    if not is_retained:
        lifetime.release_earlier_graphs(record)
        lifetime.release_later(record, is_large)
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
    if not lift:
        spoil("a gradient is taken without create_graph=True")
        if gradients := walk_plainly(root, seed, nodes, targets, keep_all):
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
