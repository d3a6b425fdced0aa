"""Derivatives of plain functions, returned in the form that the argument came in.

That form may be a Python number (computed in float64), an array, a Tensor, or lists, tuples and
dicts of these. The functions here nest, and none of them touches `.grad`.
"""

import functools
from collections.abc import Callable
from typing import Any

from minigrad.autograd.evaluation import Evaluation
from minigrad.tensors.graph import grad_mode
from minigrad.trees import Tree, map_leaves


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
        call = Evaluation(f, w, data, keywords)
        gradient = call.derivatives(call.scalar())
        return call.value(), gradient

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
        call = Evaluation(f, w, data, keywords)
        return map_leaves(call.derivatives, call.result)

    return derivatives


def hessian(f: Callable[..., Any]) -> Callable[..., Tree]:
    """Make the function that gives every second derivative of the scalar `f`."""
    return jacobian(grad(f))
