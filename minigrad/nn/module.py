"""Module: a piece of a model, which finds the parameters and other Modules that it holds.

Users subclass Module and its layers, and may call a field of their own `_state` or `_hooks`. So a
private name on any of them starts with `_mg_`, and a helper that can be a plain function is one.
"""

import contextlib
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from minigrad.checks import calls, modes, place
from minigrad.checks.place import OUTSIDE, Call, running
from minigrad.checks.stamps import end_watches
from minigrad.checks.strays import check_weight
from minigrad.nn.inputs import read_inputs
from minigrad.nn.loading import IncompatibleKeys, Load
from minigrad.tensors import Parameter, Tensor, dtypes, unwrap
from minigrad.tensors.graph.grads import clear_gradients
from minigrad.tensors.methods import Handle
from minigrad.tensors.writes import snapshots

if TYPE_CHECKING:
    from minigrad.training.tables import Columns

Member = TypeVar("Member")
_CONTAINERS = (list, tuple, dict)
# The Modules whose `train` or `apply` has begun, and waits for their children's to end.
_waiting: ContextVar[tuple["Module", ...]] = ContextVar("waiting", default=())


class _Hooks:
    """The functions to call before and after one Module's forward."""

    def __init__(self) -> None:
        self.before: list[Callable[..., Any]] = []
        self.after: list[Callable[..., Any]] = []

    def __bool__(self) -> bool:
        return bool(self.before or self.after)

    def around(self, module: "Module", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run the Module's forward between the hooks."""
        for hook in tuple(self.before):  # a copy, because a hook may remove itself
            changed = hook(module, args)
            if changed is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = module.forward(*args, **kwargs)
        for hook in tuple(self.after):
            changed = hook(module, args, output)
            if changed is not None:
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
    _mg_is_mode_chosen = True  # This is False while the mode is only the one that `fit` left.
    _mg_hooks: _Hooks | None = None
    _mg_buffers: Mapping[str, bool] = {}  # for each buffer's name, whether it is saved
    # If `fit` was given tables, these are the columns of its x and its y.
    _mg_columns: "Columns | None" = None
    _mg_target_columns: "Columns | None" = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the Module itself, not this method."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward() method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and note meanwhile that this Module is running, for names and errors."""
        if not args or not isinstance(args[0], Tensor):
            args, kwargs = read_inputs(self, args, kwargs)
        outer = running.call
        try:
            running.call = Call(outer, self)
            if outer is OUTSIDE:  # This is the whole model, and a drawing starts at its inputs.
                running.given = (*args, *kwargs.values())
            if self._mg_hooks:
                return self._mg_hooks.around(self, args, kwargs)
            return self.forward(*args, **kwargs)
        except TypeError:
            _explain_arguments(self, args, kwargs)
            raise
        finally:
            running.call = outer
            if outer is OUTSIDE:
                running.given = ()

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(old, Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(
                f"'{name}' is a Parameter, and would no longer be trained. Update it in place "
                "under no_grad(), or assign an nn.Parameter."
            )
        if isinstance(value, Tensor):
            check_weight(name, value.grad_fn)
        elif isinstance(value, bool):
            _check_flag(self, name, value)
        if old is not value and isinstance(old, Tensor | Module):
            _note_replaced(old)
        super().__setattr__(name, value)

    if TYPE_CHECKING:  # buffers and layers are added by name, at run time

        def __getattr__(self, name: str) -> Any: ...

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args)` before each forward. What it returns replaces the arguments."""
        self._mg_hooks = self._mg_hooks or _Hooks()
        return Handle(self._mg_hooks.before, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args, output)` after each forward. What it returns is the output."""
        self._mg_hooks = self._mg_hooks or _Hooks()
        return Handle(self._mg_hooks.after, hook)

    # Finding what is inside

    def _mg_walk(
        self, prefix: str = "", above: tuple["Module", ...] = ()
    ) -> Iterator[tuple[str, "Module"]]:
        """Yield every path to a Module, so a shared one comes more than once."""
        yield prefix, self
        for name, child in _members(self, Module):
            if child is not self and child not in above:  # a child may point back at its parent
                yield from child._mg_walk(_join(prefix, name), (*above, self))

    @property
    def _parameters(self) -> Mapping[str, Parameter]:
        """This Module's own Parameters, by name. Textbooks read PyTorch's field of this name."""
        return MappingProxyType(dict(_members(self, Parameter)))

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """Yield the name and Module of each direct child."""
        return _once_each(_members(self, Module))

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        """Yield this Module and every one inside it, with dotted names."""
        return _once_each(self._mg_walk())

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Yield each Parameter once, with a name such as "fc1.weight"."""
        return _once_each(
            (_join(path, name), parameter)
            for path, module in self.named_modules()
            for name, parameter in _members(module, Parameter)
        )

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """Yield each buffer once, with its name."""
        return _once_each(
            (_join(path, name), getattr(module, name))
            for path, module in self.named_modules()
            for name in module._mg_buffers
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
        self._mg_buffers = {**self._mg_buffers, name: persistent}
        setattr(self, name, tensor)

    # Acting on all of it

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call `fn` on every Module inside, children first, and then on this one."""
        _pass_down(self, lambda child: child.apply(fn))
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch Dropout and BatchNorm to their training behaviour."""
        vars(self).update(training=mode, _mg_is_mode_chosen=True)
        modes.note_choice(self)
        _pass_down(self, lambda child: child.train(mode))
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
                value.grad = value.grad  # Assigning it converts it to the new dtype.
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

    def state_dict(self) -> dict[str, Tensor]:
        """Return copies of the parameters and buffers, by name, that later training leaves alone.

        While the model is as it was, a write to one of them reaches it. Once any of the model has
        changed, a write raises RuntimeError.
        """
        state = _state(self)
        copies = snapshots.take(dict.fromkeys(state.values()))
        return {name: copies[value] for name, value in state.items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy saved values in. If anything does not fit, raise and change nothing.

        A tied weight needs only one of its keys. Two different values for it do not fit.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(
                f"Expected a dict of tensors, not {type(state_dict).__name__}. Pass "
                "minigrad.load(path) or another model's state_dict()."
            )
        # A lazy layer takes its size from the saved values, but only once all of them fit.
        new_shapes: dict[Tensor, tuple[int, ...]] = {}
        growing = {}
        for path, module in self._mg_walk():
            if size := module._mg_size_in(state_dict, _join(path, "")):
                new_shapes |= module._mg_shapes_for(size)
                growing[module] = size
        load = Load(_state(self), state_dict, new_shapes)
        load.check(type(self).__name__, strict)
        for module, size in growing.items():
            module._mg_grow(size)
        load.write()
        return load.unmatched

    def _mg_size_in(self, saved: Mapping[str, Any], prefix: str) -> int:
        """A lazy layer returns the size that it needs, to load the keys that have this prefix."""
        return 0

    def extra_repr(self) -> str:
        """Return the settings to show when this Module is printed."""
        return ""

    def __repr__(self) -> str:
        children = [f"({name}): {child!r}" for name, child in _members(self, Module)]
        if not children:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join(filter(None, [self.extra_repr(), *children]))
        return f"{type(self).__name__}(\n{textwrap.indent(body, '  ')}\n)"


@contextlib.contextmanager
def modes_restored(model: Module) -> Iterator[None]:
    """Afterwards, put each layer back in the train or eval mode that it was in."""
    before = [(module, module.training, module._mg_is_mode_chosen) for module in model.modules()]
    try:
        yield
    finally:
        for module, training, is_chosen in before:
            module.training = training
            module._mg_is_mode_chosen = is_chosen
            modes.note_choice(module)


def _explain_arguments(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raise in plain words if a TypeError came from arguments that do not fit `forward`."""
    if not module._mg_hooks:  # A hook may have changed the arguments.
        calls.check_call(module.forward, type(module).__name__, args, kwargs)


def _check_flag(module: Module, name: str, value: bool) -> None:
    """Warn of `model.requires_grad = False`, however it is spelled."""
    if not (name.startswith("requi") and "grad" in name):
        return
    is_set_by_own_method = place.user_frame().f_locals.get("self") is module
    if not is_set_by_own_method and any(p.requires_grad != value for p in module.parameters()):
        place.warn(
            f"Setting {name} on a Module does nothing. To freeze or unfreeze its parameters, "
            f"call .requires_grad_({value})."
        )


def _note_replaced(old: Tensor | Module) -> None:
    """A write to an earlier `state_dict()` could no longer reach this part of the model."""
    replaced = [old] if isinstance(old, Tensor) else _state(old).values()
    for tensor in replaced:
        end_watches(unwrap(tensor))


def _pass_down(module: Module, action: Callable[[Module], object]) -> None:
    """Act on each child, except one that points back at a Module that is waiting above."""
    outer = _waiting.set((*_waiting.get(), module))
    try:
        for child in module.children():
            if child not in _waiting.get():
                action(child)
    finally:
        _waiting.reset(outer)


def _state(model: Module) -> dict[str, Tensor]:
    """Return the very tensors that are saved, by key. A tied one comes under each of its keys."""
    state: dict[str, Tensor] = {}
    for path, module in model._mg_walk():
        for name, parameter in _members(module, Parameter):
            state[_join(path, name)] = parameter
        for name, is_saved in module._mg_buffers.items():
            buffer = getattr(module, name, None)
            if is_saved and buffer is not None:
                state[_join(path, name)] = buffer
    return state


def _members(module: Module, kind: type[Member]) -> Iterator[tuple[str, Member]]:
    """Yield a Module's attributes of one kind, looking into plain containers too."""
    for name, value in vars(module).items():
        if isinstance(value, kind):
            yield name, value
        elif isinstance(value, _CONTAINERS):
            # What is also an attribute in its own right goes by that name alone.
            direct = set(map(id, vars(module).values()))
            for path, item in _search(name, value, kind, ()):
                if id(item) not in direct:
                    yield path, item


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _search(
    path: str, container: Any, kind: type[Member], above: tuple[int, ...]
) -> Iterator[tuple[str, Member]]:
    """Look through nested containers. `above` has the outer ones' ids, in case of a cycle."""
    items = container.items() if isinstance(container, dict) else enumerate(container)
    for key, item in items:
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
