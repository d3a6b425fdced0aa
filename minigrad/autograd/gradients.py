"""Gradients that are returned, where `backward()` would add them to `.grad`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.autograd.own_ops import CheckedOp
from minigrad.checks.floats import all_finite, quietly
from minigrad.core.engine import Value
from minigrad.ops.function import FunctionOp
from minigrad.tensors import Tensor, dtypes, node_of, wrap
from minigrad.tensors.graph.backward import differentiate, gradient_node, walk
from minigrad.tensors.graph.grad_mode import enable_grad, grad_enabled
from minigrad.tensors.graph.lifetime import nodes_to_walk
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.namespace import stack


def as_tuple(items: Any) -> tuple[Any, ...]:
    """Let one tensor stand for a sequence of one."""
    return (items,) if isinstance(items, Tensor | np.ndarray) else tuple(items)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor] | Mapping[str, Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Return the gradient of the outputs' sum for each input, and leave every `.grad` alone.

    The gradients come in a tuple or, for a dict of inputs, in a dict with the same keys.
    With `create_graph=True` the results can be differentiated again, to any order. For an input
    that the outputs do not depend on, `allow_unused` gives None and `materialize_grads` zeros.

    >>> x = minigrad.tensor(2.0, requires_grad=True)
    >>> (slope,) = minigrad.autograd.grad(x**3, x, create_graph=True)
    >>> minigrad.autograd.grad(slope, x)
    (tensor(12.),)
    """
    outputs = as_tuple(outputs)
    named = inputs if isinstance(inputs, Mapping) else dict(enumerate(as_tuple(inputs)))
    seeds = [None] * len(outputs) if grad_outputs is None else as_tuple(grad_outputs)
    if len(seeds) != len(outputs):
        raise ValueError(f"Give one of grad_outputs for each of the {len(outputs)} outputs.")
    nodes = [gradient_node(tensor) for tensor in named.values()]
    found = differentiate(outputs, seeds, nodes, retain_graph, create_graph)
    if materialize_grads:
        found = {node: np.zeros(node.value.shape) for node in nodes} | found
    unused = [name for name, node in zip(named, nodes) if node not in found]
    if unused and not allow_unused:
        raise RuntimeError(
            f"The outputs were not computed from input {unused[0]!r}. Pass the very tensor that "
            "went in. If the derivative is rightly 0, as ReLU's second is, pass "
            "materialize_grads=True for zeros or allow_unused=True for None."
        )
    results = tuple(_own_copy(found[node], node) if node in found else None for node in nodes)
    return dict(zip(named, results)) if named is inputs else results


def jacobians(output: Tensor, targets: Sequence[NotedNode], create_graph: bool) -> list[Tensor]:
    """Return d output / d target for each target, shaped (*output, *target)."""
    if not output.ndim:
        return _row(output, np.ones((), output.dtype), targets, create_graph)
    columns = sum(target.value.size for target in targets)
    # A pass for a column costs about twice as much, and those need two more passes first.
    if output.numel() > 2 * columns + 4 and _has_only_our_rules(output, targets):
        found = _by_columns(output, targets, create_graph)
        if all(map(all_finite, found)):  # By rows, an inf or NaN stays in its own row.
            return found
    return _by_rows(output, targets, create_graph)


def _row(
    output: Tensor, seed: Value, targets: Sequence[NotedNode], create_graph: bool
) -> list[Tensor]:
    """Return `seed` times the Jacobian for each target, with zeros for one that is not reached."""
    found = zip(pull_back(output, seed, targets, create_graph), targets)
    return [wrap(np.zeros_like(node.value, order="C")) if g is None else g for g, node in found]


@enable_grad()
def _by_rows(output: Tensor, targets: Sequence[NotedNode], create_graph: bool) -> list[Tensor]:
    """Take one backward pass for each element of the output."""
    rows = []
    for element in np.ndindex(output.shape):
        seed = np.zeros(output.shape, output.dtype)
        seed[element] = 1
        rows.append(_row(output, seed, targets, create_graph))
    found = []
    for i, target in enumerate(targets):
        parts = [row[i] for row in rows] or [wrap(np.zeros(0, target.value.dtype))]
        found.append(stack(parts).reshape(output.shape + target.value.shape))
    return found


@enable_grad()
def _by_columns(output: Tensor, targets: Sequence[NotedNode], create_graph: bool) -> list[Tensor]:
    """`u @ J` is linear in u, so its derivative for u is J's transpose: a pass for each column."""
    u = wrap(np.ones(output.shape, output.dtype)).requires_grad_()
    found = []
    for pulled in _row(output, u, targets, create_graph=True):
        (transposed,) = _by_rows(pulled.flatten(), [node_of(u)], create_graph)
        columns = transposed.permute(*range(1, transposed.ndim), 0).contiguous()
        found.append(columns.reshape(output.shape + pulled.shape).to(pulled.dtype))
    return found


def _has_only_our_rules(output: Tensor, targets: Sequence[NotedNode]) -> bool:
    """A user's rule or hook need not have a derivative of its own."""
    nodes = nodes_to_walk(node_of(output), set(targets))
    return not any(
        node.hooks or isinstance(node.op, CheckedOp | FunctionOp) for node in (*nodes, *targets)
    )


@quietly
def pull_back(
    output: Tensor, seed: Value, targets: Sequence[NotedNode], create_graph: bool
) -> list[Any]:
    """Return `seed` times the Jacobian for each target that is reached. No graph is spent."""
    found: dict[NotedNode, Value] = {}
    if output.requires_grad:
        root = node_of(output)
        grad_enabled.set(create_graph)
        start = wrap(seed) if create_graph and not isinstance(seed, Tensor) else seed
        lift = wrap if create_graph else None
        found, _ = walk(root, start, nodes_to_walk(root, set(targets)), set(targets), lift)
    return [_own_copy(found[node], node) if node in found else None for node in targets]


@quietly
def _own_copy(gradient: Value, node: NotedNode) -> Tensor:
    if not (isinstance(gradient, Tensor) and gradient.requires_grad):
        return wrap(dtypes.to_array(gradient, node.value.dtype))
    grad_enabled.set(True)
    gradient = gradient.to(node.value.dtype)
    return wrap(dtypes.to_array(gradient), node_of(gradient))
