"""Copies of a model that share nothing with it, not even what its code reaches by name.

`deepcopy` stops at functions, so a copy's `forward` would still use the user's global backbone, and
a hook would still fill the user's list. So those names are bound to copies too, for a while.
It also keeps a method such as `history.append` as it is. So that list holds copies for a while.
"""

import contextlib
import copy
import gc
import inspect
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinMethodType, FunctionType, ModuleType
from typing import Any

import numpy as np

from minigrad.checks.owners import Owner, owner_of
from minigrad.checks.reach import Reach
from minigrad.tensors import Tensor

_CODE = ModuleType, FunctionType, type, property, staticmethod, classmethod


class _AllThatIsHeld(Reach):
    """Finds what `deepcopy` would copy, and what the user's own functions and classes lead to."""

    def contents(self, value: Any, name: str) -> Iterable[Any]:
        if isinstance(value, FunctionType):
            return value.__closure__ or ()  # A library's function may wrap the user's.
        if isinstance(value, type | ModuleType | Tensor | np.ndarray):
            return ()
        return gc.get_referents(value)

    def namespaces_of(self, value: Any) -> Iterable[Any]:
        if not isinstance(value, FunctionType | type | ModuleType):
            return ()
        homes = value.__mro__ if isinstance(value, type) else [value]
        return [home for home in homes if owner_of(home) is Owner.USER]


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
    reach = _AllThatIsHeld([roots], names=["forward", "update", "__call__"])
    reached = list(reach.objects.values())
    bindings = [x for x in reach.bindings.values() if not isinstance(x.value, _CODE)]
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
