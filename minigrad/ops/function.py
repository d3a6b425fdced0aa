"""The op behind an `autograd.Function`, whose one backward method stands for all its rules."""

import functools
import weakref
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from minigrad.core.engine import Op, Value

# The views call a Function's backward on trial gradients. If that calls backward() itself, the
# changes to `.grad` must not last, so they are listed here to be undone.
undo_list: ContextVar[list[Callable[[], None]] | None] = ContextVar("undo_list", default=None)


class FunctionOp(Op):
    """The op of an autograd.Function. One call finds all the parts, and some may be None."""

    def __init__(self, name: str, forward: Callable[..., Any], operands: int) -> None:
        # A strong reference from the rules to their own op would be a cycle.
        parts = weakref.WeakMethod(self.parts)

        def rule(position: int, g: Value, out: Value, *inputs: Value) -> Value:
            context = copy_context()
            undo: list[Callable[[], None]] = []
            context.run(undo_list.set, undo)
            try:
                part = context.run(parts(), g, out, *inputs)[position]  # type: ignore[arg-type]
            finally:
                for action in reversed(undo):
                    action()
            return np.zeros(inputs[position].shape, g.dtype) if part is None else part

        rules = [functools.partial(rule, position) for position in range(operands)]
        super().__init__(name, forward, rules)

    def parts(self, g: Value, out: Value, *inputs: Value) -> list[Value]:
        raise NotImplementedError
