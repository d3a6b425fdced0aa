"""Copies of a model that share nothing with it, not even what its code reaches by name.

`deepcopy` stops at functions, so a copy's `forward` would still use the user's global backbone, and
a hook would still fill the user's list. So those names are bound to copies too, for a while.
It also keeps a method such as `history.append` as it is. So that list holds copies for a while.
"""

import contextlib
import copy
import dis
import gc
import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from minigrad.checks.owners import Owner, owner_of
from minigrad.tensors import Tensor

_CODE = ModuleType, FunctionType, type, property, staticmethod, classmethod


class Binding(NamedTuple):
    """A name in a dict of globals, or an attribute, and the user's own value for it."""

    owner: Any
    key: str
    value: Any
    name: str

    def bind(self, value: Any) -> None:
        if isinstance(self.owner, dict):
            self.owner[self.key] = value
        elif value is not getattr(self.owner, self.key):  # An Enum's members cannot be set.
            setattr(self.owner, self.key, value)


def _is_users(code: Any) -> bool:
    return owner_of(code) is Owner.USER


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _instructions(step.argval) if isinstance(step.argval, CodeType) else [step]


def _bindings_of(function: FunctionType) -> Iterator[Binding]:
    code = function.__code__
    scope = function.__globals__
    for name in {x.argval for x in _instructions(code) if "GLOBAL" in x.opname} & scope.keys():
        yield Binding(scope, name, scope[name], name)
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable may have no value yet.
            yield Binding(cell, "cell_contents", cell.cell_contents, name)
    for key in ("__defaults__", "__kwdefaults__"):
        yield Binding(function, key, getattr(function, key), f"a default of {code.co_name}")


def _reach(roots: Any) -> tuple[list[Any], list[Binding]]:
    """List the objects that can be reached from `roots`, and the user's names on the way."""
    seen: dict[int, Any] = {}
    bindings: dict[tuple[int, str], Binding] = {}
    unexplored = [roots]
    owners: list[Any] = []
    used = {"forward", "update", "__call__"}
    while unexplored:
        x = unexplored.pop()
        found: list[Binding] = []
        if id(x) not in seen:
            seen[id(x)] = x
            if isinstance(x, FunctionType | type | ModuleType):
                owners += filter(_is_users, x.__mro__ if isinstance(x, type) else [x])
            elif not isinstance(x, Tensor | np.ndarray):
                unexplored += gc.get_referents(x)
            if isinstance(x, FunctionType):
                unexplored += x.__closure__ or ()  # A library's function may wrap the user's.
            if isinstance(x, FunctionType) and _is_users(x):
                found += _bindings_of(x)
                steps = [y for y in _instructions(x.__code__) if y.opcode in dis.hasname]
                used |= {y.argval for y in steps}
                unexplored += [sys.modules.get(y.argval) for y in steps if "IMPORT" in y.opname]
        # Of a class, module or function, follow only the attributes that the user's code names.
        for owner in [] if unexplored else owners:
            found += [Binding(owner, k, vars(owner)[k], k) for k in used & vars(owner).keys()]
        unexplored += [x.value for x in found if bindings.setdefault((id(x[0]), x.key), x) is x]
    return list(seen.values()), [x for x in bindings.values() if not isinstance(x.value, _CODE)]


def _containers_with_bound_methods(reached: list[Any]) -> list[Any]:
    owners = [x.__self__ for x in reached if isinstance(x, BuiltinMethodType)]
    containers = [x for x in owners if isinstance(x, list | deque | dict | set)]
    # A subclass may have attributes as well as items.
    return containers + [vars(x) for x in containers if hasattr(x, "__dict__")]


def _items(container: Any) -> Any:
    return dict(container) if isinstance(container, dict) else list(container)


def _refill(container: Any, items: Any) -> None:
    container.clear()
    if isinstance(container, dict | set):
        container.update(items)
    else:
        container.extend(items)


@contextlib.contextmanager
def copier(*roots: Any) -> Iterator[Callable[[], Any]]:
    """Yield a function that copies `roots`. Meanwhile, names mean the latest copy."""
    reached, bindings = _reach(roots)
    contents = [(x, _items(x)) for x in _containers_with_bound_methods(reached)]

    def copy_all() -> Any:
        memo: dict[int, Any] = {
            id(x): x for x in reached if isinstance(x, _CODE) or inspect.isdatadescriptor(x)
        }
        results = (x for x in reached if isinstance(x, Tensor) and not x.is_leaf)
        memo |= {id(x): x.detach().clone() for x in results}  # such as a last output
        memo |= {id(container): container for container, _ in contents}
        for container, items in contents:
            _refill(container, copy.deepcopy(items, memo))
        for binding in bindings:
            try:
                binding.bind(copy.deepcopy(binding.value, memo))
            except (TypeError, copy.Error) as error:
                raise TypeError(
                    f"Your model or loss uses `{binding.name}`, which cannot be copied, so a trial "
                    "might change it. Leave out the hook or the line that uses it, and ask again."
                ) from error
        return copy.deepcopy(roots, memo)

    numpy_state = np.random.get_state()  # noqa: NPY002
    python_state = random.getstate()
    try:
        yield copy_all
    finally:
        for binding in bindings:
            binding.bind(binding.value)
        for container, items in contents:
            _refill(container, items)
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
