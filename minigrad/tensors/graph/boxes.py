"""Marking the ops of one function, or of one time step, so that drawings show them together."""

import functools
from collections.abc import Callable, Iterable
from itertools import chain, repeat
from typing import Any, ParamSpec, TypeVar

from minigrad.checks.place import Call, running
from minigrad.tensors.graph.node import Meaning, Role
from minigrad.tensors.tensor import Tracked, node_of

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T", bound=Tracked)


def called(words: str, tensor: T, role: Role = None) -> T:
    """Tell the views what a value inside a layer is called, and return that value."""
    node_of(tensor).meaning = Meaning(words, role)
    return tensor


def run_in_box(
    kind: str,
    label: str,
    operands: Iterable[tuple[str, Any]],
    action: Callable[[], R],
    time: tuple[int, int] | None = None,
) -> R:
    """Run `action` as a call of its own, which takes these operands under these names."""
    call = Call(outer := running.call)
    names: dict[Any, str] = {}
    for name, operand in operands:
        if isinstance(operand, Tracked):
            node = node_of(operand)
            names[node] = f"{names[node]}, {name}" if names.get(node, name) != name else name
    call.kind = kind
    call.label = label
    call.time = time
    call.operands = names
    try:
        running.call = call
        return action()
    finally:
        running.call = outer


def one_box(label: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate a function that runs several ops."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        listed = function.__code__.co_varnames[: function.__code__.co_argcount]
        names = ["input" if name == "self" else name for name in listed]

        @functools.wraps(function)
        def in_box(*args: P.args, **kwargs: P.kwargs) -> R:
            """Call the function, and note that drawings should show its ops as one box."""
            operands = *zip(chain(names, repeat("input")), args), *kwargs.items()
            return run_in_box("function", label, operands, lambda: function(*args, **kwargs))

        return in_box

    return decorate
