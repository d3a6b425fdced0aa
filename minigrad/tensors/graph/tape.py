"""Where tensors note what they do, while a step is recorded to be replayed. See training/replay/.

A replay repeats only what is on the tape. So whatever reads a tensor's numbers, or draws random
ones, must be an op, or call `taped`, `note_copy` or `peek`.
"""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

from minigrad.checks import place
from minigrad.core.engine import Array, Op, Options, Value
from minigrad.ops.op import unwrap
from minigrad.tensors.graph.node import NotedNode

R = TypeVar("R")


class Ran(NamedTuple):
    """An op has run."""

    op: Op
    operands: Sequence[Value]  # arrays and numbers, as they were given
    inputs: Sequence[Value]  # the same, in the dtype that the op used
    options: Options
    out: Array
    node: NotedNode | None


class Called(NamedTuple):
    """A function that is no op has read some arrays, or has drawn random numbers."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    answer: Any
    is_random: bool = False


class Copied(NamedTuple):
    """One array has been given the numbers of another, perhaps in another dtype."""

    source: Array
    out: Array


class Overwrote(NamedTuple):
    """`array[key] = value` has run, outside the graph."""

    array: Array
    key: tuple[Any, ...]
    value: Value


class Escaped(NamedTuple):
    """Something has happened that a replay could not repeat, unless `array` never changes."""

    array: Array | None
    what: str


Event: TypeAlias = Ran | Called | Copied | Overwrote | Escaped
Tape: TypeAlias = list[Event]
current_tape: ContextVar[Tape | None] = ContextVar("current_tape", default=None)


def run_taped(tape: Tape | None, function: Callable[..., R], *args: Any) -> R:
    """Call a function, and note on the tape, if there is one, what it does with tensors."""
    outer = current_tape.set(tape)
    try:
        return function(*args)
    finally:
        current_tape.reset(outer)


def note(event: Event) -> None:
    if (tape := current_tape.get()) is not None:
        tape.append(event)


def taped(function: Callable[..., R], *args: Any) -> R:
    """Call a function on the arrays of any tensors among `args`. A replayed step calls it again.

    If the answer is no array, Python may go on to choose a path by it. The replay then checks that
    the answer is still the same.
    """
    arrays = tuple(map(unwrap, args))
    answer = function(*arrays)
    if (tape := current_tape.get()) is not None:
        tape.append(Called(function, arrays, answer))
    return answer


def note_copy(source: Value, out: Array) -> Array:
    """Return `out`, which has the numbers of `source`."""
    if (tape := current_tape.get()) is not None and out is not unwrap(source):
        tape.append(Copied(unwrap(source), out))
    return out


def peek(value: Value) -> Any:
    """Return a tensor's array, with no copy, to be used in a way that the tape does not show."""
    array = unwrap(value)
    if (tape := current_tape.get()) is not None and array is not value:
        reader = sys._getframe(1).f_code.co_name
        tape.append(Escaped(array, f"{reader} takes numbers out of a tensor{_where()}"))
    return array


def spoil(what: str) -> None:
    """Call this when something is done that no replay could repeat."""
    if (tape := current_tape.get()) is not None:
        tape.append(Escaped(None, f"{what}{_where()}"))


def _where() -> str:
    frame = place.user_frame()
    return f" at {place.describe_line(frame.f_code.co_filename, frame.f_lineno)}"
