"""The front door: PyTorch's other spellings of an argument, and plain words for what is missing."""

import functools
import inspect
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from minigrad.checks.errors import ShapeError
from minigrad.ops.op import Wrapper, unwrap

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

# With no full stop, because Python may add ". Did you mean ...?".
_DOCS = "See docs/api.md for what there is, and docs/pytorch.md for what is left out"
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "split_size_or_sections": "split_size"}
_SIZES = ("size", "shape", "dims")  # may stand for a function's *args
_ADVICE = {
    "cuda": "minigrad runs on the CPU only",
    "Variable": "a tensor does all that it did: write tensor(data, requires_grad=True)",
    "volatile": "write `with no_grad():`",
    **dict.fromkeys(
        ["size_average", "reduce"], "for a loss, write reduction='mean', 'sum' or 'none'"
    ),
    **dict.fromkeys(["float16", "bfloat16", "half", "HalfTensor", "autocast"], "use float32"),
    **dict.fromkeys(["profiler", "profile"], "use Python's own cProfile"),
}


class _Hint:
    """Leave a tensor's layout as it is. That never changes a result, so it is ignored."""


preserve_format = _Hint()


def refuse_name(owner: str, name: str) -> NoReturn:
    """Raise for an attribute that is not there. It suits a module's `__getattr__`."""
    advice = f" ({_ADVICE[name]})" if name in _ADVICE else ""
    # This one is usually imported by name, and `import` would hide an AttributeError's words.
    kind = ImportError if name == "Variable" else AttributeError
    raise kind(f"{owner} has no '{name}'{advice}. {_DOCS}")


def public(function: F, name: str = "") -> F:
    """Wrap a function that users call, to take `out=` and other spellings of its arguments."""
    code = inspect.unwrap(function).__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    accepted = set(names)
    name = name or function.__name__

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        """Call the function. If its arguments do not fit, say so in plain words."""
        if kwargs and not kwargs.keys() <= accepted:
            if "out" in kwargs and not code.co_name.startswith("_"):
                out = kwargs.pop("out")
                return _put(call(*args, **kwargs), out)
            if kwargs.get("memory_format") is preserve_format:
                del kwargs["memory_format"]
            args, kwargs = _by_position(code, names, args, kwargs)
            kwargs = _without_synonyms(name, names, kwargs)
        try:
            return function(*args, **kwargs)
        except TypeError:
            check_call(function, name, args, kwargs)
            raise

    return cast(F, call)


def public_functions(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Wrap a module's functions, and have it explain a name that it lacks."""
    module = namespace["__name__"]
    namespace.setdefault("__getattr__", functools.partial(refuse_name, module))
    for name in names:
        if inspect.isfunction(function := namespace.get(name)):
            call = namespace[name] = public(function, name)
            call.__module__ = module
            call.__name__ = name
            call.__qualname__ = name  # for pickle
        elif inspect.isclass(function) and inspect.isfunction(init := function.__init__):
            checked = _constructor(getattr(init, "unchecked", init), name)
            function.__init__ = checked  # type: ignore[method-assign]


def public_methods(cls: C) -> C:
    """Wrap a class's public methods."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_") and name != "forward":
            setattr(cls, name, public(method, f"{cls.__name__}.{name}"))
    return cls


def _constructor(init: Callable[..., None], name: str) -> Callable[..., None]:
    checked = public(init, name)

    @functools.wraps(init)
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        if hasattr(self, "forward") and _are_data(init, args):
            raise TypeError(
                f"{name} is a class, and takes settings, not data. Make an instance and call "
                f"that, as in {name}()(...), or use its function in nn.functional."
            )
        checked(self, *args, **kwargs)

    construct.unchecked = init  # type: ignore[attr-defined]  # for a class that inherits it
    return construct


def _are_data(init: Callable[..., None], args: tuple[Any, ...]) -> bool:
    """Tell whether a constructor is given tensors that were meant for `forward`."""
    tensors = [x for x in args if isinstance(x, Wrapper) and unwrap(x).size > 1]
    if not tensors:
        return False
    # One tensor is in order where the first setting is a weight, as in CrossEntropyLoss(weight).
    parameters = list(inspect.signature(init).parameters)
    starts_with_weight = parameters[:2] == ["self", "weight"]
    return len(tensors) > 1 or not starts_with_weight


def _put(result: Any, out: Any) -> Any:
    """Write a result into the `out` that a call was given."""
    if out is None:
        return result
    if isinstance(result, tuple) and isinstance(out, tuple | list) and len(out) == len(result):
        return getattr(result, "_make", tuple)(map(_put, result, out))
    if not (isinstance(result, Wrapper) and isinstance(out, Wrapper)):
        raise TypeError("out= takes a tensor for each tensor that the function returns.")
    return _fill(result, out)


def _fill(result: Any, out: Any) -> Any:
    if result.requires_grad:
        raise RuntimeError("out= would cut the graph. Write `out = ...`, or use no_grad().")
    if out.numel() and out.shape != result.shape:
        raise ShapeError(f"out has shape {out.shape}, not {result.shape}. Give an empty tensor.")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"A {result.dtype} result does not fit into an out of {out.dtype}.")
    if out.shape == result.shape:
        out.data = out.data.copy_(result)
    else:  # It is empty, so it takes the result's shape.
        out.data = result.to(out.dtype)
    return out


def _by_position(
    code: CodeType, names: tuple[str, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Move to `args` what PyTorch takes by name, but our function takes only by position."""
    kwargs = kwargs.copy()
    is_method = names[:1] == ("self",)
    if is_method and not args and "input" in kwargs:  # as in minigrad.sum(input=x)
        args = (kwargs.pop("input"),)
    lacks_sizes = code.co_flags & inspect.CO_VARARGS and len(args) <= code.co_argcount
    if lacks_sizes:  # as in zeros(size=(2, 3)), for zeros(*size)
        for key in _SIZES:
            if key in kwargs and key not in names:
                args = (*args, kwargs.pop(key))
    return args, kwargs


def _without_synonyms(name: str, names: tuple[str, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Respell keywords, such as axis for dim, to fit a function whose parameters are `names`."""
    kwargs = kwargs.copy()
    for synonym, ours in _SYNONYMS.items():
        if synonym in kwargs and synonym not in names and ours in names:
            if ours in kwargs:
                raise TypeError(
                    f"{name} got both '{synonym}' and '{ours}', which mean the same. Give only one."
                )
            kwargs[ours] = kwargs.pop(synonym)
    return kwargs


def check_call(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """Raise a TypeError in plain words if the arguments do not fit the function."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
        return
    except TypeError:
        pass
    listed = list(signature.parameters.values())
    unknown = [key for key in kwargs if key not in signature.parameters]
    missing = [
        p.name
        for p in listed[len(args) :]
        if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD and p.name not in kwargs
    ]
    twice = [p.name for p in listed[: len(args)] if p.name in kwargs]
    if unknown and not any(p.kind is p.VAR_KEYWORD for p in listed):
        advice = f" ({_ADVICE[unknown[0]]})" if unknown[0] in _ADVICE else ""
        problem = f"has no argument '{unknown[0]}'{advice}"
    elif twice:
        problem = f"got '{twice[0]}' twice, by position and by name"
    elif missing:
        problem = f"needs '{missing[0]}'"
    else:
        problem = "got too many arguments"
    shown = [p.replace(annotation=p.empty) for p in listed if p.name != "self"]
    usage = signature.replace(parameters=shown, return_annotation=signature.empty)
    raise TypeError(f"{name} {problem}. It takes {usage}. {_DOCS}.") from None
