"""Proving that a step's code does nothing that the tape does not show.

Suppose that the code can reach only constants, tensors and functions that compute, and that a step
leaves all of those as they were. Then it can tell one step from the next only by the tensors'
numbers, and the tape shows every look at those. So on the same path, every step does the same.
"""

import abc
import argparse
import builtins
import contextlib
import dataclasses
import enum
import functools
import gc
import operator
import sys
import typing
import zlib
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from types import (
    BuiltinFunctionType,
    CellType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NoReturn

import numpy as np

from minigrad import nn
from minigrad.autograd import Function
from minigrad.checks.owners import Owner, our_function, owner_of, owner_of_file
from minigrad.checks.reach import Binding, Reach, codes_in, names_in
from minigrad.core.engine import Array, Op
from minigrad.nn import functional as F
from minigrad.ops.op import unwrap
from minigrad.tensors import Tensor, node_of
from minigrad.tensors.graph.tape import Escaped, Tape
from minigrad.training.replay.recording import CannotReplay

MOST_OBJECTS = 20_000  # Checking more would cost more than a replay saves.
MOST_BYTES = 20_000_000  # in plain arrays, likewise

_NUMPYS: Any = type(np.sum)  # the class of most of NumPy's functions
_CONSTANTS = (
    type(None), type(...), int, float, complex, str, bytes, slice, range, np.generic, np.dtype,
    MemberDescriptorType, GetSetDescriptorType, type(Binding.key),  # the last is a tuple's field
)  # fmt: skip
# These only hold other objects.
_HOLDERS = (
    list, tuple, dict, set, frozenset, deque, OrderedDict, defaultdict, functools.partial,
    MethodType, property, staticmethod, classmethod, CellType,
)  # fmt: skip
# A class may have these as its bases, or be one, since their methods have no effect outside.
_HARMLESS_CLASSES = {
    object, bool, type, super, *_CONSTANTS, *_HOLDERS, SimpleNamespace, *argparse.Namespace.__mro__,
    abc.ABC, typing.Generic, enumerate, zip, map, filter, reversed, np.ndarray, np.finfo,
}  # fmt: skip
_HARMLESS_BUILTINS = """abs all any callable divmod getattr hasattr isinstance issubclass iter len
    max min next pow round sorted sum"""
_HARMLESS_MODULES = ("math", "_operator", "itertools", "_functools")
# These folders of ours do all their work through tensors.
_OUR_PARTS = "autograd checks compat core distributions linalg nn ops tensors"
# These names lead past the tape, to NumPy's files and settings, or to anything at all.
_UNSAFE_NAMES = """_array _node _grad _tensor __globals__ __builtins__ __subclasses__ __closure__
    __getattribute__ attrgetter methodcaller dump tofile savetxt savez savez_compressed loadtxt
    genfromtxt fromfile seterr set_printoptions datetime64"""
_ANY_NAME = ("getattr", "__dict__")  # With these, code can make up the name of an attribute.
# A step never runs these, unless the user's code names them.
_NOT_IN_A_STEP = """__init__ __new__ __post_init__ __repr__ __replace__ __getnewargs__ __getstate__
    __setstate__ __annotate__ __annotate_func__ extra_repr"""


class Proof(Reach):
    """Walks all that a step can reach, and raises CannotReplay at the first doubt.

    `arrays` holds the numbers that it found, and `tensors` the tensors. `first_change` tells
    whether all is still as it was.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: list[Tensor] = []
        self.arrays: list[Array] = []
        self._watched: list[tuple[str, Callable[[], list[Any]], list[Any]]] = []
        self._bytes = 0
        super().__init__([*roots, Tensor])
        check_unpatched(F)
        for function in self.functions:
            self._check_function(function)
        if self.functions and _is_being_debugged():
            raise CannotReplay("a debugger is watching")
        for namespace in self.namespaces.values():
            self._watch_namespace(namespace)

    def first_change(self) -> str | None:
        """Name something that has changed since the proof, if anything has."""
        for name, look, before in self._watched:
            now = look()
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return name
        return None

    @contextlib.contextmanager
    def checking(self, tape: Tape) -> Iterator[None]:
        """Spoil the tape if code of the user's runs that was not read, or if it catches an error.

        What raised the error is not on the tape, so a replay could not tell when it stops raising.
        """
        read = {code for function in self.functions for code in codes_in(function.__code__)}

        def trace(frame: FrameType, event: str, detail: Any) -> Any:
            code = frame.f_code
            if not _runs_users_code(frame):
                return None
            if code not in read:
                tape.append(Escaped(None, f"{code.co_qualname} runs, and could not be checked"))
            if event == "exception" and detail[0] not in (StopIteration, GeneratorExit):
                tape.append(Escaped(None, f"{code.co_qualname} catches {detail[0].__name__}"))
            return trace

        debugger = sys.gettrace()
        sys.settrace(trace if read else debugger)
        try:
            yield
        finally:
            sys.settrace(debugger)

    def _watch(self, name: str, look: Callable[[], list[Any]]) -> None:
        """Note what `look` finds. To count as unchanged, it must find the very same objects."""
        self._watched.append((name, look, look()))

    def contents(self, value: Any, name: str) -> Iterable[Any]:
        if len(self.objects) > MOST_OBJECTS:
            raise CannotReplay("its code can reach too many objects to check")
        if type(value) in _CONSTANTS or isinstance(value, np.generic | np.dtype):
            return ()
        if isinstance(value, enum.Enum):
            return [value._value_, type(value)]
        if isinstance(value, ModuleType):
            return _module_contents(value, name)
        if isinstance(value, type):
            return self._class_contents(value, name)
        if isinstance(value, FunctionType | BuiltinFunctionType | np.ufunc | _NUMPYS):
            return _function_contents(value, name)
        return self._instance_contents(value, name or type(value).__name__)

    def namespaces_of(self, value: Any) -> Iterable[Any]:
        is_code = isinstance(value, type | FunctionType)
        if is_code and owner_of(value) is not Owner.USER:
            return ()
        return [value] if _has_dict(value) and not isinstance(value, np.ufunc | _NUMPYS) else ()

    def named_in(self, namespace: Any) -> set[str]:
        is_our_module = isinstance(namespace, ModuleType) and owner_of(namespace) is Owner.MINIGRAD
        if is_our_module or isinstance(namespace, Tensor) or self.names.isdisjoint(_ANY_NAME):
            return super().named_in(namespace)
        return {key for key in vars(namespace) if not key.startswith("__")}

    def reached_by(self, binding: Binding) -> Iterable[Any]:
        # Python gives these two to the methods that need their own class, as for `super()`.
        if binding.name in ("__class__", "cls"):
            return [binding.value]
        return [binding.value, *_constructors_of(binding.value)]

    def _class_contents(self, kind: type, name: str) -> Iterator[Any]:
        if issubclass(kind, Op | Function):
            raise CannotReplay(f"`{name}` has rules of the user's own")
        if issubclass(kind, np.generic) or _is_harmless_builtin(kind):
            return
        if issubclass(kind, enum.Enum):  # Python adds methods of its own to each one.
            methods = [x for x in _methods_called_unnamed(kind) if isinstance(x, FunctionType)]
            yield from (method for method in methods if owner_of(method) is Owner.USER)
            return
        if _is_ours(kind):
            check_unpatched(kind)
        elif owner_of(kind) is Owner.USER:
            yield from _methods_called_unnamed(kind)
            if owner_of(type(kind)) is Owner.USER:
                yield type(kind)
        else:
            _refuse(name or kind.__name__)
        yield from kind.__bases__

    def _instance_contents(self, value: Any, name: str) -> list[Any]:
        if hasattr(type(value), "__next__"):  # An iterator can move on, and show no change.
            _refuse(name)
        held: list[Any] = []
        if isinstance(value, Tensor):
            self.tensors.append(value)
            self.arrays.append(unwrap(value))
            self._watch(name, functools.partial(_state_of, value))
        elif isinstance(value, np.ndarray):
            self._watch_array(value, name)
        elif isinstance(value, nn.Module):
            # Our own code uses these. Any other attribute matters only if the user's names it.
            held += [*value.children(), *value._parameters.values(), value._mg_hooks]
            held += [x for x in vars(value).values() if callable(x) or isinstance(x, Tensor)]
        elif isinstance(value, _HOLDERS) or not _has_dict(value) or _is_ours(type(value)):
            self._watch(name, functools.partial(_held_by, value))
            for part in _held_by(value):
                held += [] if part is type(value) else [part, *_constructors_of(part)]
        return [*held, type(value)]  # The class is looked at first, to stop at a doubtful one.

    def _watch_array(self, array: Any, name: str) -> None:
        self.arrays.append(array)
        self._bytes += array.nbytes
        if array.dtype.hasobject or self._bytes > MOST_BYTES:
            raise CannotReplay(f"`{name}` is too large to check, or holds objects")

        def checksum() -> int:
            return zlib.crc32(array.tobytes())

        before = checksum(), array.shape
        self._watch(name, lambda: [(checksum(), array.shape) == before])

    def _watch_namespace(self, namespace: Any) -> None:
        attributes = vars(namespace)
        is_instance = not isinstance(namespace, ModuleType | type | FunctionType | Tensor)
        for key in self.named_in(namespace):
            self._watch(key, lambda key=key: [attributes.get(key)])  # type: ignore[misc]
        if is_instance:
            self._watch(
                f"an attribute of {type(namespace).__name__}", lambda: [*attributes.values()]
            )
        else:
            missing = self.names - attributes.keys()
            self._watch("a new attribute", lambda: [missing.isdisjoint(attributes)])

    def _check_function(self, function: FunctionType) -> None:
        names = names_in(function.__code__)
        where = function.__qualname__
        if unsafe := names.of_any_kind.intersection(_UNSAFE_NAMES.split()):
            raise CannotReplay(f"{where} uses `{min(unsafe)}`")
        for name in names.of_globals:
            if name not in function.__globals__ and hasattr(builtins, name):
                found = getattr(builtins, name)
                if not _is_harmless_builtin(found):
                    raise CannotReplay(f"{where} uses `{name}`")
            self._watch(name, lambda name=name: [function.__globals__.get(name)])  # type: ignore[misc]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            self._watch(name, functools.partial(gc.get_referents, cell))


def _runs_users_code(frame: FrameType) -> bool:
    """The methods that Python writes for our dataclasses and named tuples have no file."""
    if owner_of_file[frame.f_code.co_filename] is not Owner.USER:
        return False
    return not frame.f_globals.get("__name__", "").startswith(("minigrad.", "namedtuple_"))


def _state_of(tensor: Tensor) -> list[Any]:
    has_hooks = tensor.requires_grad and bool(node_of(tensor).hooks)
    return [unwrap(tensor), tensor.requires_grad, has_hooks]


def _has_dict(value: Any) -> bool:
    """Asking the type runs no `__getattr__` of the user's."""
    return type(value).__dictoffset__ != 0


def _held_by(value: Any) -> list[Any]:
    """List what an object refers to, without running any method that a subclass may have."""
    if _has_dict(value):
        vars(value)  # Python may make this dict only on demand, which would look like a change.
    keys = list(dict.keys(value)) if isinstance(value, dict) else []
    return gc.get_referents(value) + keys


def _constructors_of(value: Any) -> list[Any]:
    """Code that can name or hold a class may call it. Having an instance is not enough."""
    bases = value.__mro__ if isinstance(value, type) else ()
    own = [vars(base) for base in bases if owner_of(base) is Owner.USER]
    return [methods.get("__init__") for methods in own]


def _methods_called_unnamed(kind: type) -> Iterator[Any]:
    """Python calls special methods by itself, and our code calls what a subclass overrides."""
    for key, value in vars(kind).items():
        is_called = key.startswith("__") or any(hasattr(base, key) for base in kind.__bases__)
        is_method = callable(value) or isinstance(value, property | classmethod)
        # A dataclass's comparison names all its fields, and does no harm.
        is_generated = dataclasses.is_dataclass(kind) and key in ("__eq__", "__hash__")
        if is_called and is_method and not is_generated and key not in _NOT_IN_A_STEP.split():
            yield value


def _is_ours(code: Any) -> bool:
    package, _, rest = code.__module__.partition(".")
    return package == "minigrad" and rest.partition(".")[0] in _OUR_PARTS.split()


def _refuse(name: str) -> NoReturn:
    raise CannotReplay(f"`{name}` may do something that a replay would not repeat")


def _module_contents(module: ModuleType, name: str) -> Iterable[Any]:
    if module.__name__.startswith("numpy.random"):
        _refuse(name)
    return [vars(module).get("__getattr__")] if owner_of(module) is Owner.USER else ()


def _function_contents(function: Any, name: str) -> Iterable[Any]:
    name = name or function.__name__
    if not isinstance(function, FunctionType):
        if not (_is_harmless_builtin(function) or _is_numpys_arithmetic(function)):
            _refuse(name)
        return ()
    owner = owner_of(function)
    if owner is Owner.MINIGRAD and hasattr(function, "__wrapped__"):  # as for @no_grad()
        return [function.__wrapped__]
    is_trusted = owner is Owner.MINIGRAD and (_is_ours(function) or _is_our_loss(function))
    if not (owner is Owner.USER or is_trusted or _is_numpys_arithmetic(function)):
        _refuse(name)
    if owner is not Owner.MINIGRAD:
        return ()
    # One of ours may hold one of the user's, as the function that `grad` returns does.
    held = gc.get_referents(*function.__closure__ or ())
    return [value for value in held if callable(value) and not isinstance(value, Op)]


def _is_our_loss(function: FunctionType) -> bool:
    return function.__module__ == "minigrad.training.scores"


def _is_harmless_builtin(value: Any) -> bool:
    module = getattr(value, "__module__", None)
    if isinstance(value, type):
        is_error = issubclass(value, Exception) and owner_of(value) is not Owner.USER
        return value in _HARMLESS_CLASSES or is_error or module == "itertools"
    is_listed = module == "builtins" and value.__name__ in _HARMLESS_BUILTINS.split()
    return is_listed or module in _HARMLESS_MODULES or value is NotImplemented


def _is_numpys_arithmetic(function: Any) -> bool:
    if isinstance(function, np.ufunc):
        return "vectorized" not in function.__name__  # Such a one calls a Python function.
    is_numpys = getattr(function, "__module__", None) in ("numpy", "numpy.linalg")
    return is_numpys and function.__name__ not in ("save", "load", "info")


def check_unpatched(home: Any) -> None:
    """Our code calls these by names that the walk does not see, so they must still be ours."""
    for key, value in vars(home).items():
        is_inert = not callable(value) or isinstance(value, type) or value is vars(object).get(key)
        if not (is_inert or our_function(value) or value is vars(F)["__getattr__"]):
            raise CannotReplay(f"{home.__name__} has been patched")


def _is_being_debugged() -> bool:
    monitoring: Any = getattr(sys, "monitoring", None)  # Python 3.12 added this second way.
    return bool(sys.gettrace() or (monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID)))
