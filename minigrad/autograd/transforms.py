"""Derivatives of plain functions, returned in the form that the argument came in.

That form may be a Python number (computed in float64), an array, a Tensor, or lists, tuples and
dicts of these. The functions here nest, and none of them touches `.grad`.
"""

import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minigrad.autograd.gradients import pull_back
from minigrad.checks.errors import ShapeError
from minigrad.core.engine import Node, ancestors, tick
from minigrad.tensors import Parameter, Tensor, grad_mode, node_of, unwrap, wrap
from minigrad.tensors.creation import tensor
from minigrad.tensors.namespace import stack
from minigrad.tensors.node import NotedNode
from minigrad.trees import Tree, leaves, map_leaves

# Inside a derivative: by each stand-in's id, the user's own tensor that it stands for.
_originals = contextvars.ContextVar[dict[int, Any]]("originals")


def compute_gradient(f: Callable[..., Any], w: Tree, *data: Any) -> Tree:
    """Return the gradient of the scalar `f(w, *data)` with respect to `w`, as plain values.

    >>> minigrad.compute_gradient(lambda x: x**3 + 3 * x**2 - 2 * x, -1.0)
    -5.0
    """
    if grad_mode.inside_grad.get():
        return grad(f)(w, *data)
    with grad_mode.no_grad():
        return grad(f)(w, *data)


def value_and_grad(f: Callable[..., Any]) -> Callable[..., tuple[Any, Tree]]:
    """Make a function that returns both the scalar `f(w, ...)` and its gradient for `w`."""

    @functools.wraps(f)
    def both(w: Tree, *data: Any, **keywords: Any) -> tuple[Any, Tree]:
        call = _Call(f, w, data, keywords)
        if not isinstance(call.result, Tensor) or call.result.numel() != 1:
            raise ShapeError("A gradient needs f to return a scalar. Use .sum(), or jacobian(f).")
        with grad_mode.enable_grad():
            scalar = call.result.reshape(()) if call.result.ndim else call.result
        return call.value(), call.derivatives(scalar)

    return both


def grad(f: Callable[..., Any]) -> Callable[..., Tree]:
    """Make the function that gives the gradient of the scalar `f` for its first argument.

    >>> minigrad.grad(minigrad.grad(lambda x: x**3))(2.0)
    12.0
    """
    both = value_and_grad(f)
    return lambda w, *data, **keywords: both(w, *data, **keywords)[1]


def jacobian(f: Callable[..., Any]) -> Callable[..., Tree]:
    """Make the function that gives every first derivative of `f`, shaped (*output, *input)."""

    def derivatives(w: Tree, *data: Any, **keywords: Any) -> Tree:
        call = _Call(f, w, data, keywords)
        return map_leaves(call.derivatives, call.result)

    return derivatives


def hessian(f: Callable[..., Any]) -> Callable[..., Tree]:
    """Make the function that gives every second derivative of the scalar `f`."""
    return jacobian(grad(f))


class _Call:
    """One recorded call of f, on stand-ins for `w` that no other derivative shares."""

    def __init__(self, f: Callable[..., Any], w: Tree, data: Any, keywords: dict[str, Any]) -> None:
        self.w, self.recording = w, grad_mode.is_grad_enabled()
        # Inside another derivative, everything stays a Tensor, or the outer one would be cut.
        self.nested = grad_mode.inside_grad.get()
        self.gives_tensors = self.nested or any(isinstance(leaf, Tensor) for leaf in leaves(w))
        contextvars.copy_context().run(self._run, f, data, keywords)
        if not all(isinstance(leaf, Tensor) for leaf in leaves(self.result)):
            raise TypeError(
                f"f returned {type(self.result).__name__}, which has no graph. Compute the result "
                "from f's first argument with operators, NumPy or minigrad, and without item()."
            )
        nodes = ancestors(Node(None, parents=[node_of(out) for out in leaves(self.result)]))[:-1]
        self._count_direct_uses(nodes)
        self.keeps_graph = self.recording and self.gives_tensors and self._uses_outer_tensors(nodes)

    def _run(self, f: Callable[..., Any], data: Any, keywords: dict[str, Any]) -> None:
        grad_mode.inside_grad.set(True)
        grad_mode.grad_enabled.set(True)
        stand_ins = map_leaves(_stand_in, self.w)
        self.inputs = [node_of(leaf) for leaf in leaves(stand_ins)]
        outer = _originals.get({})
        self.originals = [outer.get(id(leaf), leaf) for leaf in leaves(self.w)]
        self.stand_ins = leaves(stand_ins)  # kept, so that their ids stay their own
        _originals.set(outer | dict(zip(map(id, self.stand_ins), self.originals)))
        self.started_at = tick()
        self.result = f(stand_ins, *data, **keywords)

    def _count_direct_uses(self, nodes: list[NotedNode]) -> None:
        """Where f went past its argument to the tensor itself, hang that use on the stand-in.

        That is how a model reaches its Parameters. Any other tensor that f uses both ways is a
        constant in the second, as in `grad(lambda y: x * y)(x)`.
        """
        reached, twins = set(nodes), {}
        for original, node in zip(self.originals, self.inputs):
            is_tracked = isinstance(original, Tensor) and original.requires_grad
            if is_tracked and (isinstance(original, Parameter) or node not in reached):
                twins[node_of(original)] = node
        new_nodes = [node for node in nodes if node.number > self.started_at]
        for node in new_nodes:
            node.parents = [twins.get(parent, parent) for parent in node.parents]
            reached.update(node.parents)
        if not self.nested and reached.isdisjoint(self.inputs):
            used = [x.tensor() for node in new_nodes for x in node.sources if x and x.tensor]
            weights = [tensor for tensor in used if isinstance(tensor, Parameter)]
            if any(_is_among(x, weights) for x in self.originals):
                raise ValueError(
                    "f's result does not depend on its argument. To differentiate a model that f "
                    "calls, pass its own unfrozen parameters: list(model.parameters())."
                )

    def _uses_outer_tensors(self, nodes: list[NotedNode]) -> bool:
        others = [node.tensor() for node in nodes if node.tensor]  # our own leaves are gone by now
        return self.nested or any(other is not None and other.requires_grad for other in others)

    def value(self) -> Any:
        if not self.gives_tensors:
            return self.result.item()
        return self.result if self.keeps_graph else self.result.detach()

    def derivatives(self, output: Tensor) -> Tree:
        """Return d output / d w in the form of `w`: one backward pass for each output element."""
        rows = []
        for element in np.ndindex(output.shape):
            seed = np.zeros(output.shape, output.dtype)
            seed[element] = 1
            rows.append(pull_back(output, seed, self.inputs, self.keeps_graph))
        columns = iter(enumerate(self.inputs))

        def in_form_of(original: Any) -> Any:
            i, node = next(columns)
            zeros = wrap(np.zeros_like(node.value))
            column = [zeros if row[i] is None else row[i] for row in rows]
            found = stack(column or [tensor([], zeros.dtype)]) if output.ndim else column[0]
            found = found.reshape(output.shape + zeros.shape) if output.ndim else found
            if self.nested or isinstance(original, Tensor):
                return found
            return unwrap(found) if found.ndim or isinstance(original, np.ndarray) else found.item()

        return map_leaves(in_form_of, self.w)


def _stand_in(value: Any) -> Tensor:
    """Make a copy that is not a leaf, so that f may write to it."""
    if isinstance(value, Iterator) or callable(value):
        raise TypeError(
            f"Cannot differentiate with respect to a {type(value).__name__}. Pass numbers, arrays "
            "or tensors; for a model, list(model.parameters())."
        )
    if not (isinstance(value, Tensor) and value.requires_grad):
        is_float = not isinstance(value, float) and np.asarray(value).dtype.kind == "f"
        value = tensor(value, None if is_float else np.float64, requires_grad=True)
    return value.clone()  # type: ignore[no-any-return]


def _is_among(value: Any, weights: list[Parameter]) -> bool:
    """Tell whether a value is a frozen Parameter, or a copy of one of these."""
    if isinstance(value, Tensor) and value.requires_grad:
        return False
    is_copy = np.ndim(value) > 0 and any(weight.equal(value) for weight in weights)
    return is_copy or isinstance(value, Parameter)
