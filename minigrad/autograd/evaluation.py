"""One recorded call of a function, from which `grad` and its kin take their derivatives."""

import contextvars
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.autograd.gradients import jacobians
from minigrad.checks import cuts
from minigrad.checks.errors import ShapeError
from minigrad.core.engine import Node, ancestors, tick
from minigrad.ops import elementwise
from minigrad.tensors import (
    Parameter,
    StandIn,
    Tensor,
    dtypes,
    node_of,
    record,
    tensor_of,
    unwrap,
    wrap,
)
from minigrad.tensors.arrays import following
from minigrad.tensors.creation import tensor
from minigrad.tensors.graph import grad_mode
from minigrad.tensors.graph.node import NotedNode
from minigrad.trees import Tree, leaves, map_leaves

# Inside a derivative: by the id of each tensor that f was given, the user's own that it copies.
_originals = contextvars.ContextVar[dict[int, Any]]("originals")


class Evaluation:
    """A call of f on copies of `w`, which no other derivative shares. `result` holds tensors."""

    def __init__(self, f: Callable[..., Any], w: Tree, data: Any, keywords: dict[str, Any]) -> None:
        self.w = w
        self.is_nested = grad_mode.inside_grad.get()
        self.has_tensors = any(isinstance(leaf, Tensor) for leaf in leaves(w))
        is_recording = grad_mode.is_grad_enabled()
        contextvars.copy_context().run(self._run, f, data, keywords)

        # Only tensors and an outer derivative can make use of a graph in the derivatives.
        self.keeps_graph = False
        if self.has_tensors or self.is_nested or self.returned_tensors:
            ends = [node_of(out) for out in leaves(self.result)]
            nodes = ancestors(Node(None, parents=ends))[:-1]
            self._count_direct_uses(nodes)
            if is_recording and (self.has_tensors or self.is_nested):
                self.keeps_graph = self._depends_on_outside(nodes)

    def _run(self, f: Callable[..., Any], data: Any, keywords: dict[str, Any]) -> None:
        grad_mode.inside_grad.set(True)
        grad_mode.grad_enabled.set(True)
        if not self.has_tensors:
            grad_mode.grad_of_arrays.set(True)
        # As for an op, an inf or NaN is reported only where it does harm.
        silenced: Any = {kind: "ignore" for kind, action in np.geterr().items() if action == "warn"}
        np.seterr(**silenced)
        with following.derivative_running():
            copies = map_leaves(_copy_for_f, self.w)
            self.copies = leaves(copies)  # These are kept, so that their ids stay their own.
            self.inputs = [node_of(following.tensor_behind(copy)) for copy in self.copies]
            outer = _originals.get({})
            self.originals = [outer.get(id(leaf), leaf) for leaf in leaves(self.w)]
            _originals.set(outer | dict(zip(map(id, self.copies), self.originals)))
            self.started_at = tick()
            try:
                returned = f(copies, *data, **keywords)
            except ValueError as error:
                # For `array[i] = x`, NumPy hides our words behind an error of its own.
                if isinstance(error.__cause__, cuts.CutsGraph):
                    raise error.__cause__.with_traceback(error.__traceback__) from None
                raise
            self.returned_tensors = any(isinstance(leaf, Tensor) for leaf in leaves(returned))
            self.result = map_leaves(self._as_tensor, returned)

    def _as_tensor(self, returned: Any) -> Tensor:
        if isinstance(returned, Tensor):
            return returned
        if isinstance(returned, StandIn):
            return following.tensor_behind(returned)  # type: ignore[no-any-return]
        # A stand-in lets nothing cut its graph, so a plain number really is a constant.
        if not self.has_tensors and isinstance(returned, numbers.Real | np.ndarray | np.bool_):
            return tensor(returned, dtypes.float64)
        raise TypeError(
            f"f returned {type(returned).__name__}, which has no graph. Compute the result "
            "from f's first argument with operators, NumPy or minigrad, and without item()."
        )

    def _count_direct_uses(self, nodes: list[NotedNode]) -> None:
        """Where f went past its argument to the tensor itself, hang that use on the copy.

        That is how a model reaches its Parameters. Any other tensor that f uses both ways is a
        constant in the second, as in `grad(lambda y: x * y)(x)`.
        """
        reached = set(nodes)
        twins = {}
        for original, node in zip(self.originals, self.inputs):
            is_tracked = isinstance(original, Tensor) and original.requires_grad
            if is_tracked and (isinstance(original, Parameter) or node not in reached):
                twins[node_of(original)] = node
        new_nodes = [node for node in nodes if node.number > self.started_at]
        for node in new_nodes:
            node.parents = [twins.get(parent, parent) for parent in node.parents]
            reached.update(node.parents)
        if not self.is_nested and reached.isdisjoint(self.inputs):
            used = [x.tensor() for node in new_nodes for x in node.sources if x and x.tensor]
            weights = [tensor for tensor in used if isinstance(tensor, Parameter)]
            if any(_is_among(x, weights) for x in self.originals):
                raise ValueError(
                    "f's result does not depend on its argument. To differentiate a model that f "
                    "calls, pass its own unfrozen parameters: list(model.parameters())."
                )

    def _depends_on_outside(self, nodes: list[NotedNode]) -> bool:
        """Tell whether the result depends on an outer derivative's argument, or a user's leaf."""
        first_own = min(node.number for node in self.inputs) if self.inputs else self.started_at
        if any(
            node.op and following.is_in_derivative(node)
            for node in nodes
            if node.number < first_own
        ):
            return True
        others = [node.tensor() for node in nodes if node.tensor]  # Our own leaves are gone by now.
        return any(other is not None and other.requires_grad for other in others)

    def scalar(self) -> Tensor:
        """Return f's result with no dimensions, or raise if it is not one number."""
        if not isinstance(self.result, Tensor) or self.result.numel() != 1:
            raise ShapeError("A gradient needs f to return a scalar. Use .sum(), or jacobian(f).")
        return grad_mode.enable_grad()(self.result.reshape)(()) if self.result.ndim else self.result

    def value(self) -> Any:
        """Return f's one number: as a tensor if `w` holds any, and otherwise as a Python float."""
        if self.has_tensors:
            return self.result if self.keeps_graph else self.result.detach()
        number = unwrap(self.result).item()
        if not self.keeps_graph:
            return number
        return following.stand_in_for(float(number), self.result.reshape(()).double())

    def derivatives(self, output: Tensor) -> Tree:
        """Return d output / d w, in the form of `w`."""
        found = iter(jacobians(output, self.inputs, self.keeps_graph))
        return map_leaves(lambda original: self._in_form_of(original, next(found)), self.w)

    def _in_form_of(self, original: Any, derivative: Tensor) -> Any:
        if isinstance(original, Tensor):
            return derivative
        value = unwrap(derivative)
        if not (value.ndim or isinstance(following.value_of(original), np.ndarray)):
            value = value.item()
        if not (self.is_nested and self.keeps_graph):
            return value
        # The outer derivative goes on through it.
        return following.stand_in_for(
            value, derivative.double() if type(value) is float else derivative
        )


def _copy_for_f(value: Any) -> Any:
    """Make a copy that is not a leaf, so that f may write to it."""
    is_numeric = isinstance(value, numbers.Number | range) or hasattr(value, "__array__")
    if not is_numeric or callable(value):
        raise TypeError(
            f"Cannot differentiate with respect to a {type(value).__name__}. Pass numbers, arrays "
            "or tensors, in lists, tuples or dicts; for a model, list(model.parameters())."
        )
    if isinstance(value, Tensor):
        if value.requires_grad:
            return value.clone()
        dtype = None if value.is_floating_point() else dtypes.float64
        return tensor(value, dtype, requires_grad=True).clone()

    cuts.check_kind(value)
    plain = following.value_of(value)
    if not isinstance(plain, float | int | np.generic):
        plain = np.array(plain)  # Unlike a Tensor's, this copy keeps the array's layout.
    array = np.asarray(plain)
    is_float = array.dtype.kind not in "biuO"
    array = array.astype(dtypes.checked(array.dtype) if is_float else float, copy=False)
    source = tensor_of(value) if following.has_gradient(value) else wrap(array, NotedNode(array))
    copy = record(array, elementwise.clone, [source])
    return following.stand_in_for(array if is_float and type(plain) is np.ndarray else plain, copy)


def _is_among(value: Any, weights: list[Parameter]) -> bool:
    """Tell whether a value is a frozen Parameter, or a copy of one of these."""
    if isinstance(value, Tensor) and value.requires_grad:
        return False
    is_copy = np.ndim(value) > 0 and any(weight.equal(value) for weight in weights)
    return is_copy or isinstance(value, Parameter)
