"""Module: a piece of a model, which finds the parameters and other Modules that it holds."""

import contextlib
import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from minigrad.checks import calls, modes, place
from minigrad.checks.place import OUTSIDE, Call, running
from minigrad.checks.stamps import end_watches
from minigrad.checks.strays import check_weight
from minigrad.tensors import Parameter, Tensor, dtypes, snapshots, unwrap
from minigrad.tensors.arrays.stand_ins import ArrayStandIn
from minigrad.tensors.columns import columns_of, in_order
from minigrad.tensors.creation import tensor
from minigrad.tensors.grads import clear_gradients
from minigrad.tensors.methods import Handle

Member = TypeVar("Member")
_ARRAYS = (np.ndarray, ArrayStandIn)
_CONTAINERS = (list, tuple, dict)
_waiting: ContextVar[tuple["Module", ...]] = ContextVar("waiting", default=())


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` could not match up."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class _Hooks:
    """The functions to call before and after one Module's forward."""

    def __init__(self) -> None:
        self.before: list[Callable[..., Any]] = []
        self.after: list[Callable[..., Any]] = []

    def __bool__(self) -> bool:
        return bool(self.before or self.after)

    def around(self, module: "Module", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for hook in tuple(self.before):  # one may remove itself
            if (changed := hook(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = module.forward(*args, **kwargs)
        for hook in tuple(self.after):
            if (changed := hook(module, args, output)) is not None:
                output = changed
        return output


@calls.public_methods
class Module:
    """The base of every layer and model. Assign layers as attributes, and write `forward`.

    Layers and Parameters inside plain lists, tuples and dicts are found too.

    >>> class Net(minigrad.nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.fc = minigrad.nn.Linear(2, 1)
    ...
    ...     def forward(self, x):
    ...         return self.fc(x).tanh()
    >>> [name for name, _ in Net().named_parameters()]
    ['fc.weight', 'fc.bias']
    """

    training = True
    _is_mode_chosen = True  # This is False while the mode is only the one that `fit` left.
    # If `fit` was given tables, these are the names of the columns of its x and its y.
    _columns: list[Any] | None = None
    _target_columns: list[Any] | None = None
    _hooks: "_Hooks | None" = None
    _persistent_by_buffer: Mapping[str, bool] = {}

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the Module itself, not this method."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward() method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and note meanwhile that this Module is running, for names and errors."""
        if self._columns:
            args, kwargs = self._with_table_read(args, kwargs)
        if args and isinstance(args[0], _ARRAYS):
            args = tuple(map(self._array_to_tensor, args))
        outer = running.call
        try:
            running.call = Call(outer, self)
            if outer is OUTSIDE:
                running.given = (*args, *kwargs.values())
            if self._hooks:
                return self._hooks.around(self, args, kwargs)
            return self.forward(*args, **kwargs)
        except TypeError:
            if not self._hooks:  # they may have changed the arguments
                calls.check_call(self.forward, type(self).__name__, args, kwargs)
            raise
        finally:
            running.call = outer
            if outer is OUTSIDE:
                running.given = ()

    def _array_to_tensor(self, value: Any) -> Any:
        parameter = next(self.parameters(), None)
        if parameter is None or not isinstance(value, _ARRAYS):
            return value
        return tensor(value, parameter.dtype if value.dtype.kind == "f" else None)

    def _with_table_read(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """If the first argument is a table, or a row of one, read it as `fit` did."""
        if not args and (first := next(iter(inspect.signature(self.forward).parameters))) in kwargs:
            args = (kwargs.pop(first),)
        if not args or isinstance(args[0], Tensor) or columns_of(args[0]) is None:
            return args, kwargs
        array = dtypes.to_array(in_order(args[0], self._columns))
        return (self._array_to_tensor(array), *args[1:]), kwargs

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(
                f"'{name}' is a Parameter, and would no longer be trained. Update it in place "
                "under no_grad(), or assign an nn.Parameter."
            )
        if isinstance(value, Tensor):
            check_weight(name, value.grad_fn)
        elif isinstance(value, bool) and name.startswith("requi") and "grad" in name:
            self._warn_of_flag(name, value)
        if (old := vars(self).get(name)) is not value and isinstance(old, Tensor | Module):
            _note_replaced(old)
        super().__setattr__(name, value)

    def _warn_of_flag(self, name: str, value: bool) -> None:
        is_own_note = place.user_frame().f_locals.get("self") is self
        if not is_own_note and any(p.requires_grad != value for p in self.parameters()):
            place.warn(
                f"Setting {name} on a Module does nothing. To freeze or unfreeze its parameters, "
                f"call .requires_grad_({value})."
            )

    if TYPE_CHECKING:  # buffers and layers are added by name, at run time

        def __getattr__(self, name: str) -> Any: ...

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args)` before each forward. What it returns replaces the arguments."""
        self._hooks = self._hooks or _Hooks()
        return Handle(self._hooks.before, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args, output)` after each forward. What it returns is the output."""
        self._hooks = self._hooks or _Hooks()
        return Handle(self._hooks.after, hook)

    # Finding what is inside

    def _members(self, kind: type[Member]) -> Iterator[tuple[str, Member]]:
        """Yield the attributes of a kind, looking into plain containers too."""
        for name, value in vars(self).items():
            if isinstance(value, kind):
                yield name, value
            elif isinstance(value, _CONTAINERS):
                direct = set(map(id, vars(self).values()))
                found = _search(name, value, kind, ())
                yield from ((path, item) for path, item in found if id(item) not in direct)

    def _walk(self, prefix: str, above: tuple["Module", ...]) -> Iterator[tuple[str, "Module"]]:
        """Yield every path to a Module, so a shared one comes more than once."""
        yield prefix, self
        for name, child in self._members(Module):
            if child is not self and child not in above:  # a child may point back at its parent
                yield from child._walk(_join(prefix, name), (*above, self))

    @property
    def _parameters(self) -> Mapping[str, Parameter]:
        """This Module's own Parameters, by name. Textbooks read PyTorch's field of this name."""
        return MappingProxyType(dict(self._members(Parameter)))

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """Yield the name and Module of each direct child."""
        return _once_each(self._members(Module))

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        """Yield this Module and every one inside it, with dotted names."""
        return _once_each(self._walk("", ()))

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Yield each Parameter once, with a name such as "fc1.weight"."""
        return _once_each(
            (_join(path, name), parameter)
            for path, module in self.named_modules()
            for name, parameter in module._members(Parameter)
        )

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """Yield each buffer once, with its name."""
        return _once_each(
            (_join(path, name), getattr(module, name))
            for path, module in self.named_modules()
            for name in module._persistent_by_buffer
            if getattr(module, name, None) is not None
        )

    def children(self) -> Iterator["Module"]:
        """Yield the direct children."""
        return (module for _, module in self.named_children())

    def modules(self) -> Iterator["Module"]:
        """Yield this Module and every one inside it."""
        return (module for _, module in self.named_modules())

    def parameters(self) -> Iterator[Parameter]:
        """Yield each Parameter once, ready for an optimizer."""
        return (parameter for _, parameter in self.named_parameters())

    def buffers(self) -> Iterator[Tensor]:
        """Yield each buffer once."""
        return (buffer for _, buffer in self.named_buffers())

    def add_module(self, name: str, module: "Module") -> None:
        """Add a child under a name that is computed at run time."""
        if not isinstance(module, Module):
            raise TypeError(f"Expected a Module such as nn.ReLU(), but got {module!r}.")
        setattr(self, name, module)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a Parameter under a name that is computed at run time."""
        if not isinstance(param, Parameter | None):
            raise TypeError(f"'{name}' must be wrapped in nn.Parameter to be trained.")
        setattr(self, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained, but is saved with the model if `persistent`."""
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"Buffer '{name}' must be a Tensor. Use minigrad.tensor().")
        self._persistent_by_buffer = {**self._persistent_by_buffer, name: persistent}
        setattr(self, name, tensor)

    # Acting on all of it

    def _pass_down(self, action: Callable[["Module"], object]) -> None:
        """Act on each child, except one that points back at a Module that is waiting above."""
        outer = _waiting.set((*_waiting.get(), self))
        try:
            for child in self.children():
                if child not in _waiting.get():
                    action(child)
        finally:
            _waiting.reset(outer)

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call `fn` on every Module inside, children first, and then on this one."""
        self._pass_down(lambda child: child.apply(fn))
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch Dropout and BatchNorm to their training behaviour."""
        vars(self).update(training=mode, _is_mode_chosen=True)
        modes.note_choice(self)
        self._pass_down(lambda child: child.train(mode))
        return self

    def eval(self) -> Self:
        """Switch Dropout off, and BatchNorm to its running statistics."""
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the parameters' gradients."""
        clear_gradients(self.parameters(), set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def to(self, *targets: Any, dtype: Any = None, device: Any = None) -> Self:
        """Convert the float parameters and buffers to a dtype, in place."""
        wanted = dtypes.conversion_target(targets, dtype, device)
        if wanted is not None and wanted.kind != "f":
            raise TypeError(f"A Module can be converted to float32 or float64, not {wanted}.")
        for value in (*self.parameters(), *self.buffers()):
            if wanted is not None and value.is_floating_point() and value.dtype != wanted:
                value.data = value.detach().to(wanted)
                value.grad = value.grad
        return self

    def float(self) -> Self:
        """Convert to float32."""
        return self.to(dtypes.float32)

    def double(self) -> Self:
        """Convert to float64."""
        return self.to(dtypes.float64)

    def cpu(self) -> Self:
        """Return this Module, which is on the CPU already."""
        return self

    # Saving

    def _state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for path, module in self._walk("", ()):
            kept = [name for name, persistent in module._persistent_by_buffer.items() if persistent]
            buffers = [(name, getattr(module, name, None)) for name in kept]
            members = (*module._members(Parameter), *buffers)
            state |= {_join(path, name): value for name, value in members if value is not None}
        return state

    def state_dict(self) -> dict[str, Tensor]:
        """Return copies of the parameters and buffers, by name, that later training leaves alone.

        While the model is as it was, a write to one of them reaches it. Once any of the model has
        changed, a write raises RuntimeError.
        """
        state = self._state()
        copies = snapshots.take(dict.fromkeys(state.values()))
        return {name: copies[value] for name, value in state.items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy saved values in. If anything does not fit, raise and change nothing."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(
                f"Expected a dict of tensors, not {type(state_dict).__name__}. Pass "
                "minigrad.load(path) or another model's state_dict()."
            )
        own = self._state()
        grown = {}
        shapes = {key: value.shape for key, value in own.items()}
        for path, module in self._walk("", ()):
            if (layer := module._sized_for(state_dict, _join(path, ""))) is not None:
                grown[module] = layer
                shapes |= {_join(path, key): value.shape for key, value in layer._state().items()}
        # A tied weight has several keys, and a file may hold it under just one of them.
        given = {own[key] for key in own if key in state_dict}
        keys = IncompatibleKeys(
            [key for key in own if own[key] not in given],
            [key for key in state_dict if key not in own],
        )
        problems = [f"'{key}' is missing" for key in keys.missing_keys if strict]
        problems += [f"'{key}' is not in the model" for key in keys.unexpected_keys if strict]
        values = {}
        for key in (key for key in own if key in state_dict):
            if not isinstance(state_dict[key], Tensor | np.ndarray):
                problems.append(f"'{key}' is not a minigrad Tensor or a NumPy array")
            elif (shape := state_dict[key].shape) != shapes[key]:
                problems.append(f"'{key}' has shape {shape}, but the model's is {shapes[key]}")
            else:
                values[key] = dtypes.to_array(state_dict[key], own[key].dtype)
        if problems:
            inner = [key for key, value in state_dict.items() if isinstance(value, Mapping)]
            fix = f"Pass the model's part, such as saved[{inner[0]!r}]" if inner else ""
            raise RuntimeError(
                f"This state does not fit {type(self).__name__}, so nothing was loaded: "
                f"{'; '.join(problems)}. {fix or 'Build the model as it was when it was saved'}."
            )
        if state_dict and own and not values:
            first = next(iter(state_dict))
            wanted = next(iter(own))
            place.warn(
                f"Nothing was loaded, because no key matches: the first is '{first}', and the "
                f"model's is '{wanted}'. Look for a prefix to add or remove."
            )
        for module, layer in grown.items():
            module._become(layer)
        for key, value in values.items():
            if not snapshots.is_current(state_dict[key], own[key]):  # It is equal already.
                own[key].detach().copy_(value)
        return keys

    def _sized_for(self, saved: Mapping[str, Any], prefix: str) -> "Module | None":
        """A lazy layer returns what it must become, to load the keys that start with `prefix`."""
        return None

    def extra_repr(self) -> str:
        """Return the settings to show when this Module is printed."""
        return ""

    def __repr__(self) -> str:
        children = [f"({name}): {child!r}" for name, child in self._members(Module)]
        if not children:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join(filter(None, [self.extra_repr(), *children]))
        return f"{type(self).__name__}(\n{textwrap.indent(body, '  ')}\n)"


@contextlib.contextmanager
def modes_restored(model: Module) -> Iterator[None]:
    """Afterwards, put each layer back in the train or eval mode that it was in."""
    before = [(module, module.training, module._is_mode_chosen) for module in model.modules()]
    try:
        yield
    finally:
        for module, training, is_chosen in before:
            module.training = training
            module._is_mode_chosen = is_chosen
            modes.note_choice(module)


def _note_replaced(old: Tensor | Module) -> None:
    """A write to an earlier `state_dict()` could no longer reach this part of the model."""
    for replaced in [old] if isinstance(old, Tensor) else old._state().values():
        end_watches(unwrap(replaced))


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _search(
    path: str, container: Any, kind: type[Member], above: tuple[int, ...]
) -> Iterator[tuple[str, Member]]:
    for key, item in container.items() if isinstance(container, dict) else enumerate(container):
        if isinstance(item, kind):
            yield f"{path}.{key}", item
        elif isinstance(item, _CONTAINERS) and id(item) not in above:
            yield from _search(f"{path}.{key}", item, kind, (*above, id(container)))


def _once_each(named: Iterable[tuple[str, Member]]) -> Iterator[tuple[str, Member]]:
    seen = set()
    for name, member in named:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member
