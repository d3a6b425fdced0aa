"""Modules that hold a row of other Modules."""

import copy
import itertools
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from minigrad.nn.activations import ReLU
from minigrad.nn.layers import Linear
from minigrad.nn.module import Module


def _named(container: Module) -> list[tuple[str, Module]]:
    """List a container's Modules with their names. One that it holds twice comes twice."""
    return [(name, value) for name, value in vars(container).items() if isinstance(value, Module)]


class ModuleList(Module):
    """A list of Modules, named "0", "1" and so on."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a Module at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add Modules at the end."""
        numbers = map(str, itertools.count(len(self)))
        free_names = (name for name in numbers if name not in vars(self))
        for module in list(modules):
            self.add_module(next(free_names), module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter([value for value in vars(self).values() if isinstance(value, Module)])

    def __len__(self) -> int:
        return len(_named(self))

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return _named(self)[index][1]
        chosen = dict(_named(self)[index])
        return Sequential(chosen) if isinstance(self, Sequential) else ModuleList(chosen.values())

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(_named(self)[index][0], module)


class ModuleDict(Module):
    """A dict of Modules, by name."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[Any] = ()) -> None:
        self.update(modules)

    def update(self, modules: Mapping[str, Module] | Iterable[Any]) -> None:
        """Add or replace Modules, given as a dict or as pairs."""
        for name, module in dict(modules).items():
            self[name] = module

    def items(self) -> ItemsView[str, Module]:
        """Return the names and Modules."""
        return dict(_named(self)).items()

    def keys(self) -> list[str]:
        """Return the names."""
        return [name for name, _ in self.items()]

    def values(self) -> list[Module]:
        """Return the Modules."""
        return [module for _, module in self.items()]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.items())

    def __getitem__(self, name: str) -> Any:
        return dict(self.items())[name]

    def __setitem__(self, name: str, module: Module) -> None:
        if not isinstance(name, str) or not name or "." in name or hasattr(type(self), name):
            raise KeyError(f"{name!r} cannot name a Module. Use a word that is not a method's.")
        self.add_module(name, module)

    def __delitem__(self, name: str) -> None:
        self[name]  # raises if it is not there
        delattr(self, name)


class Sequential(ModuleList):
    """Feed each Module's output to the next. Give the Modules in order, or one dict of them."""

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class MLP(Sequential):
    """Linear layers of the given widths, with an activation between each two.

    `activation` is a Module class, a Module, or a function such as `minigrad.tanh`. The state
    dict has the same keys as the equivalent Sequential.

    >>> minigrad.nn.MLP([2, 8, 1], activation=minigrad.nn.Tanh)
    MLP(
      (0): Linear(in_features=2, out_features=8, bias=True)
      (1): Tanh()
      (2): Linear(in_features=8, out_features=1, bias=True)
    )
    """

    def __init__(self, sizes: Sequence[int], activation: Callable[..., Any] = ReLU) -> None:
        if not isinstance(sizes, Iterable) or len(sizes) < 2 or min(sizes) < 1:
            raise ValueError(
                f"MLP needs two or more positive widths, as in [2, 16, 1], not {sizes}."
            )
        if not callable(activation):
            raise TypeError(f"activation must be callable, such as nn.Tanh, not {activation!r}.")
        layers: list[Module] = []
        for fan_in, fan_out in itertools.pairwise(sizes):
            layers += [_as_layer(activation), Linear(fan_in, fan_out)]
        super().__init__(*layers[1:])  # No activation comes before the first Linear.


class Activation(Module):
    """A plain function, as a layer of an MLP."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def forward(self, input: Any) -> Any:
        return self.function(input)

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", "")


def _as_layer(activation: Callable[..., Any]) -> Any:
    if isinstance(activation, type):
        return activation()
    return copy.deepcopy(activation) if isinstance(activation, Module) else Activation(activation)
