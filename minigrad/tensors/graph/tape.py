"""Where tensors note what they do while `fit` traces a step. See training/replay/."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

from minigrad.core.engine import Array, Op, Options, Value
from minigrad.tensors.graph.node import NotedNode

R = TypeVar("R")


class Ran(NamedTuple):
    op: Op
    operands: Sequence[Value]  # arrays and numbers, as they were given
    inputs: Sequence[Value]  # the same, in the dtype that the op used
    options: Options
    out: Array
    node: NotedNode | None


class Called(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    answer: Any


class Overwrote(NamedTuple):
    array: Array
    value: Value


Tape: TypeAlias = list[Ran | Called | Overwrote]
current_tape: ContextVar[Tape | None] = ContextVar("current_tape", default=None)


def run_taped(tape: Tape | None, function: Callable[..., R], *args: Any) -> R:
    """Call a function, and note on the tape, if there is one, what it does with tensors."""
    outer = current_tape.set(tape)
    try:
        return function(*args)
    finally:
        current_tape.reset(outer)


def taped(function: Callable[..., R], *args: Any) -> R:
    """Call a function that reads arrays or draws random numbers, and is not an op.

    A replayed step calls it again. A layer or loss that looks at its data must do so through this.
    """
    answer = function(*args)
    if (tape := current_tape.get()) is not None:
        tape.append(Called(function, args, answer))
    return answer
