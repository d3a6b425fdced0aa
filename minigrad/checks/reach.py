"""What a model's code can reach: its objects, and the globals and attributes that it names."""

import contextlib
import dis
import functools
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from minigrad.checks.owners import Owner, owner_of


class Binding(NamedTuple):
    """A name in a dict of globals, or an attribute, and the value that it has."""

    owner: Any
    key: str
    value: Any
    name: str  # for messages

    def bind(self, value: Any) -> None:
        if isinstance(self.owner, dict):
            self.owner[self.key] = value
        elif value is not getattr(self.owner, self.key):  # An Enum's members cannot be set.
            setattr(self.owner, self.key, value)


class Names(NamedTuple):
    """What one function's code mentions, with the functions and comprehensions inside it."""

    of_globals: frozenset[str]
    of_modules: frozenset[str]  # that it imports
    of_any_kind: frozenset[str]


@functools.lru_cache(256)
def names_in(code: CodeType) -> Names:
    """Only the names are read. What the instructions do changes with each version of Python."""
    steps = [step for part in codes_in(code) for step in dis.get_instructions(part)]
    steps = [step for step in steps if step.opcode in dis.hasname]
    of_globals = [x.argval for x in steps if "GLOBAL" in x.opname or x.opname == "LOAD_NAME"]
    of_modules = [x.argval for x in steps if x.opname == "IMPORT_NAME"]
    return Names(*map(frozenset, (of_globals, of_modules, [step.argval for step in steps])))


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


class Reach:
    """Walks from some roots to all that they hold, and to all that the user's functions name.

    A subclass says what an object holds, and which objects have attributes that are followed only
    where the user's code names them. Without that, one `import numpy` would reach all of NumPy.
    """

    def __init__(self, roots: Iterable[Any], names: Iterable[str] = ()) -> None:
        self.objects: dict[int, Any] = {}
        self.bindings: dict[tuple[int, str], Binding] = {}
        self.functions: list[FunctionType] = []  # the user's
        self.names = set(names)
        self.namespaces: dict[int, Any] = {}
        self._unexplored = [(root, "") for root in roots]
        while self._unexplored:
            while self._unexplored:
                self._visit(*self._unexplored.pop())
            for namespace in self.namespaces.values():
                self._follow_named(namespace)

    def contents(self, value: Any, name: str) -> Iterable[Any]:
        """Return the objects that are always reached from one, which was found under `name`."""
        raise NotImplementedError

    def namespaces_of(self, value: Any) -> Iterable[Any]:
        """Return the objects whose attributes are reached from one, if the user names them."""
        raise NotImplementedError

    def named_in(self, namespace: Any) -> set[str]:
        """Return those of an object's attributes that the user's code names."""
        return self.names.intersection(vars(namespace))

    def reached_by(self, binding: Binding) -> Iterable[Any]:
        """Return the objects that code reaches when it uses a name."""
        return [binding.value]

    def _visit(self, value: Any, name: str) -> None:
        if id(value) in self.objects:
            return
        self.objects[id(value)] = value
        self._unexplored += [(held, name) for held in self.contents(value, name)]
        self.namespaces.update((id(x), x) for x in self.namespaces_of(value))
        if isinstance(value, FunctionType) and owner_of(value) is Owner.USER:
            self._read(value)

    def _read(self, function: FunctionType) -> None:
        self.functions.append(function)
        code = function.__code__
        names = names_in(code)
        self.names |= names.of_any_kind
        self._unexplored += [(sys.modules.get(name), name) for name in names.of_modules]
        for name in names.of_globals & function.__globals__.keys():
            self._follow(Binding(function.__globals__, name, function.__globals__[name], name))
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # The variable may have no value yet.
                self._follow(Binding(cell, "cell_contents", cell.cell_contents, name))
        for key in ("__defaults__", "__kwdefaults__"):
            default = f"a default of {code.co_name}"
            self._follow(Binding(function, key, getattr(function, key), default))

    def _follow_named(self, namespace: Any) -> None:
        for key in self.named_in(namespace):
            self._follow(Binding(namespace, key, vars(namespace)[key], key))

    def _follow(self, binding: Binding) -> None:
        if self.bindings.setdefault((id(binding.owner), binding.key), binding) is binding:
            self._unexplored += [(value, binding.name) for value in self.reached_by(binding)]
