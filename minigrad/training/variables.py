"""What `minimize` steps: a copy of its start, as tensors, and f's value and gradient there."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.autograd.evaluation import Evaluation
from minigrad.checks import cuts
from minigrad.core.engine import Array
from minigrad.nn import Module
from minigrad.ops.op import unwrap
from minigrad.tensors import Parameter, Tensor, holding, node_of
from minigrad.tensors.creation import tensor
from minigrad.tensors.graph.grad_mode import inside_grad, set_grad_enabled
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.graph.tape import Copied, Tape, run_taped
from minigrad.training.replay.joining import Layout
from minigrad.trees import leaves, map_leaves


class Evaluated(NamedTuple):
    """f's result at one point, and each variable's gradient and leaf in that graph."""

    loss: Tensor
    variables: Sequence[Tensor]
    gradients: Sequence[Any]
    leaves: Sequence[NotedNode]

    def set_gradients(self) -> None:
        for variable, gradient in zip(self.variables, self.gradients):
            variable.grad = gradient

    def variable_at(self, leaf: NotedNode) -> Tensor | None:
        return dict(zip(self.leaves, self.variables)).get(leaf)


class Variables:
    """A copy of a start, and the `tensors` in it that an optimizer may change."""

    def __init__(self, f: Callable[..., Any], start: Any) -> None:
        self.f = f
        self.is_module = isinstance(start, Module)
        if self.is_module:
            self.form = copy.deepcopy(start)
            if not all(p.numel() for p in self.form.parameters()):
                f(self.form)  # A lazy layer finds its size in its first call.
            self.tensors = [p for p in self.form.parameters() if p.requires_grad]
        else:
            self.form = np.array(start) if _is_a_vector(start) else start
            self.tensors = list(map(_variable, leaves(self.form)))
        self.is_lone = not isinstance(self.form, Module | list | tuple | dict)
        self.layout = Layout(self.tensors)
        self.count = sum(t.numel() for t in self.tensors)

    def roots(self) -> list[Any]:
        """List what an evaluation calls."""
        return [self.f, self.form] if self.is_module else [self.f]

    def joined(self, parts: Sequence[Any]) -> Array:
        """Return a copy of a value for each tensor, end to end. A lone array keeps its shape."""
        if self.is_lone:
            return np.array(unwrap(parts[0]))
        return self.layout.join(map(np.broadcast_to, map(unwrap, parts), self.layout.shapes))

    def move_to(self, point: Array) -> None:
        for variable, part in zip(self.tensors, self.layout.cut(np.ravel(point))):
            variable.data.copy_(part)

    def evaluate(self, tape: Tape | None = None) -> Evaluated:
        """Call f at the present point, and find its gradient."""
        with self._in_place_of_parameters():
            call = run_taped(tape, self._call)
            gradients = leaves(call.derivatives(call.scalar()))
        if call.keeps_graph:
            raise TypeError(
                "minimize has no derivative, and here its f depends on the argument of an outer "
                "derivative. Write the steps as a loop over minigrad.grad."
            )
        for variable, node in zip(self.tensors, call.inputs):
            if tape is not None and node.inputs[0] is not unwrap(variable):
                tape.insert(0, Copied(unwrap(variable), node.inputs[0]))  # It went in as an array.
        return Evaluated(call.result, self.tensors, gradients, [n.parents[0] for n in call.inputs])

    def value_at(self, point: Array) -> float:
        """Call f as `grad` does, since it may use a Tensor's names, or take a gradient itself."""
        self.move_to(point)
        with self._in_place_of_parameters():
            return float(unwrap(self._call().scalar()).item())

    def _call(self) -> Evaluation:
        with set_grad_enabled(inside_grad.get()):
            if self.is_module:
                return Evaluation(lambda _: self.f(self.form), self.tensors, (), {})
            return Evaluation(self.f, self._in_form(keeps_parameters=True), (), {})

    def _in_place_of_parameters(self) -> contextlib.ExitStack:
        """f may call a model whose Parameters are the start. Meanwhile, they hold our values."""
        stack = contextlib.ExitStack()
        for start, variable in zip(leaves(self.form), self.tensors):
            if isinstance(start, Parameter):
                node_of(start)  # Its node must not keep the borrowed values.
                stack.enter_context(holding(start, unwrap(variable)))
        return stack

    def _in_form(self, keeps_parameters: bool = False) -> Any:
        """Return the variables in the form of the start, so that an array is an array again."""
        variables = iter(self.tensors)

        def in_form_of(start: Any) -> Any:
            variable = next(variables)
            if isinstance(start, Tensor):
                return start if keeps_parameters and isinstance(start, Parameter) else variable
            # A number becomes NumPy's, which overflows to inf where Python's would raise.
            return unwrap(variable)[()] if np.isscalar(start) else unwrap(variable)

        return map_leaves(in_form_of, self.form)

    def finished(self) -> Any:
        """Return the present point, in the form of the start, for the user to keep."""
        for variable in self.tensors:
            variable.grad = None
        if self.is_module:
            return copy.deepcopy(self.form)
        return map_leaves(_copy_of, self._in_form())


def _copy_of(value: Any) -> Any:
    return value.detach().clone() if isinstance(value, Tensor) else value.copy()


def _is_a_vector(start: Any) -> bool:
    if not isinstance(start, list | tuple) or any(isinstance(x, dict) for x in start):
        return False
    return all(map(np.isscalar, leaves(start)))


def _variable(start: Any) -> Tensor:
    if isinstance(start, Iterator):
        raise TypeError("minimize cannot start from a generator. Pass list(model.parameters()).")
    cuts.check_kind(start)
    dtype = start.dtype if isinstance(start, Parameter) else np.float64
    return tensor(np.asarray(unwrap(start)), dtype, requires_grad=True)
