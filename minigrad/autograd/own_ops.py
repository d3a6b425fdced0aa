"""`minigrad.Op`: an op of the user's own, checked on every call. The tests cover ours instead."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.checks.errors import check_part
from minigrad.core.engine import Rule, Value
from minigrad.ops.elementwise import cast
from minigrad.ops.op import Op
from minigrad.tensors import StandIn, Tensor, node_of, unwrap, wrap
from minigrad.tensors.arrays.following import has_gradient
from minigrad.tensors.graph.grad_mode import grad_enabled
from minigrad.trees import leaves


class CheckedOp(Op):
    """A differentiable function of arrays. Call it on tensors, and it joins their graph.

    `forward(*operands, **options)` computes the result, `out`, from NumPy arrays. There is a rule
    for each operand: `rule(g, out, *operands, **options)` gets the gradient `g` of the loss with
    respect to `out`, and returns what that operand's gradient gains.

    >>> cube = minigrad.Op("cube", lambda x: x**3, rules=[lambda g, out, x: g * 3 * x**2])
    >>> minigrad.grad(cube)(2.0)
    12.0

    A rule runs on arrays, and for higher derivatives and `explain` on stand-ins for them. So it may
    use only operators, reading by index, `.shape`, `.ndim`, `.dtype`, `.T`, `.mT`, `.reshape`,
    `.sum`, `np.*` functions, and other ops. Neither it nor `forward` may write to an argument.

    Operands past the last rule (labels, a condition) get no gradient and keep their dtype.
    `label` is the op's name in drawings, and `floating` turns integer operands into floats.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        rules: Sequence[Rule] = (),
        *,
        label: str = "",
        floating: bool = False,
    ) -> None:
        if not isinstance(rules, Sequence):
            raise TypeError(f"{name} needs a list of rules, one for each operand: rules=[...].")
        self.unchecked_forward = forward  # `explain` quotes it
        checked_forward = functools.partial(_call_read_only, f"{name}'s forward", forward)
        checked_rules = [_checked_rule(f"{name}'s rule", *pair) for pair in enumerate(rules)]
        super().__init__(name, checked_forward, checked_rules, label=label, floating=floating)

    def __call__(self, *operands: Value, **options: Any) -> Value:
        for name, option in options.items():
            if _needs_gradient(option):
                raise TypeError(f"{self.name}'s options get no gradient. Pass {name} by position.")
            # An array is copied, because a later write to it would go unnoticed.
            if isinstance(option, np.ndarray | Tensor | StandIn):
                options[name] = np.array(unwrap(option))
        return super().__call__(*operands, **options)


def _needs_gradient(option: Any) -> bool:
    if isinstance(option, Tensor):
        return option.requires_grad and grad_enabled.get()
    return any(map(has_gradient, leaves(option)))


def _checked_rule(who: str, position: int, rule: Rule) -> Rule:
    @functools.wraps(rule)
    def checked(g: Value, out: Value, /, *operands: Value, **options: Any) -> Value:
        part = _call_read_only(who, rule, g, out, *operands, **options)
        check_part(who, position, part, operands[position].shape)
        dtype = operands[position].dtype
        return part if part.dtype == dtype else cast(part, dtype=dtype)

    return checked


def _call_read_only(who: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call a function on read-only copies. Copy its result too, which it may use again."""
    try:
        result = function(*map(_read_only, args), **{k: _read_only(x) for k, x in options.items()})
    except TypeError:
        _check_arguments(who, function, args, options)
        raise
    except (ValueError, RuntimeError) as error:
        if "read-only" not in str(error):
            raise
        raise TypeError(
            f"{who} writes to one of its arguments, which the rest of the graph still needs. Make "
            "a new array instead, as in g * (x > 0) or np.where(x > 0, g, 0)."
        ) from None
    return result.copy() if isinstance(result, np.ndarray) else result


def _check_arguments(who: str, function: Any, args: tuple[Any, ...], options: Any) -> None:
    """Raise in plain words if a function does not take what an op gives it."""
    if not inspect.isfunction(function):
        return
    try:
        inspect.signature(function).bind(*args, **options)
    except TypeError:
        first = "g, out and then " if who.endswith("rule") else ""
        named = "".join(f", {name}=" for name in options)
        raise TypeError(
            f"{who} takes {inspect.signature(function)}, but is called with {len(args)} arguments: "
            f"{first}every operand{named}. Give it a parameter for each."
        ) from None


def _read_only(value: Value) -> Value:
    if isinstance(value, Tensor):
        view = unwrap(value).view()
        view.flags.writeable = False
        return wrap(view, node_of(value) if value.requires_grad else None)
    if isinstance(value, np.ndarray):
        value = np.array(value)  # a copy, because np.add.at writes even to a read-only array
        value.flags.writeable = False
    return value
