"""Copies of a model that share nothing with it, not even what its code reaches by name.

`deepcopy` stops at functions, so a copy's `forward` would still use the user's global backbone, and
a hook would still fill the user's list. So those names are bound to copies too, for a while.
"""

import contextlib
import copy
import dis
import functools
import gc
import inspect
import random
import sysconfig
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, GetSetDescriptorType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from minigrad.checks.place import is_library
from minigrad.tensors import Tensor

# A name, what it is bound to, and a function that binds it to something else.
Binding: TypeAlias = tuple[str, Any, Callable[[Any], None]]

_STANDARD_LIBRARY = sysconfig.get_path("stdlib"), "<frozen"
_CODE = ModuleType, FunctionType, type, property, staticmethod, classmethod, GetSetDescriptorType


def _is_users(path: str) -> bool:
    return not (is_library[path] or "-packages" in path or path.startswith(_STANDARD_LIBRARY))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _instructions(step.argval) if isinstance(step.argval, CodeType) else [step]


def _bindings_of(function: FunctionType) -> Iterator[Binding]:
    code, scope = function.__code__, function.__globals__
    for name in {x.argval for x in _instructions(code) if "GLOBAL" in x.opname} & scope.keys():
        yield name, scope[name], functools.partial(scope.__setitem__, name)
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable may have no value yet.
            yield name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents")
    for name in ("__defaults__", "__kwdefaults__"):
        yield "a default", getattr(function, name), functools.partial(setattr, function, name)


def _reach(roots: Any) -> tuple[list[Any], list[Binding]]:
    """List the objects that can be reached from `roots`, and the user's names on the way."""
    seen, bindings, unexplored = dict[int, Any](), list[Binding](), [roots]
    owners, used, done = list[Any](), {"forward", "update", "__call__"}, set[tuple[int, str]]()
    while unexplored:
        x, found = unexplored.pop(), list[Binding]()
        if id(x) not in seen:
            seen[id(x)] = x
            if isinstance(x, FunctionType) and _is_users(x.__code__.co_filename):
                found += _bindings_of(x)
                used |= {y.argval for y in _instructions(x.__code__) if y.opcode in dis.hasname}
            elif isinstance(x, FunctionType):  # It may wrap one of the user's.
                unexplored += x.__closure__ or ()
            elif isinstance(x, type | ModuleType):
                owners += filter(_is_users_owner, getattr(x, "__mro__", [x]))
            elif not isinstance(x, Tensor | np.ndarray):
                unexplored += gc.get_referents(x)
        # Of a class or a module, follow only the attributes that some code on the way names.
        for owner in [] if unexplored else owners:
            for name in used & vars(owner).keys():
                if (id(owner), name) not in done:
                    done.add((id(owner), name))
                    found.append((name, vars(owner)[name], functools.partial(setattr, owner, name)))
        bindings += found
        unexplored += [value for _, value, _ in found]
    return list(seen.values()), bindings


def _is_users_owner(owner: type | ModuleType) -> bool:
    module = inspect.getmodule(owner)
    path = getattr(module, "__file__", None)
    return _is_users(path) if path else not module or module.__name__ == "__main__"


@contextlib.contextmanager
def copier(*roots: Any) -> Iterator[Callable[[], Any]]:
    """Yield a function that copies `roots`. Meanwhile, names mean the latest copy."""
    reached, bindings = _reach(roots)
    bindings = [x for x in bindings if not isinstance(x[1], _CODE)]

    def copy_all() -> Any:
        memo: dict[int, Any] = {id(x): x for x in reached if isinstance(x, _CODE)}
        results = (x for x in reached if isinstance(x, Tensor) and not x.is_leaf)
        memo |= {id(x): x.detach().clone() for x in results}  # such as a last output
        for name, value, bind in bindings:
            try:
                bind(copy.deepcopy(value, memo))
            except (TypeError, copy.Error) as error:
                raise TypeError(
                    f"Your model or loss uses `{name}`, which cannot be copied, so a trial might "
                    "change it. Leave out the hook or the line that uses it, and ask again."
                ) from error
        return copy.deepcopy(roots, memo)

    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield copy_all
    finally:
        for _, value, bind in bindings:
            bind(value)
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
