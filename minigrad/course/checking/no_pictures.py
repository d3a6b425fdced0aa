"""During a check, nothing draws. So a mark is the same with or without matplotlib and Graphviz."""

import dis
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import minigrad

PLOTTING = {"matplotlib", "mpl_toolkits", "pylab"}


class NoPicture:
    """Stands in for anything that draws, and for whatever that returns."""

    __all__ = ("figure", "legend", "plot", "savefig", "show", "title", "xlabel", "ylabel")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self

    __getitem__ = __setitem__ = __enter__ = __or__ = __add__ = __sub__ = __mul__ = __call__

    def __exit__(self, *error: object) -> None:
        pass

    def __len__(self) -> int:
        return 0

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, name) if name.startswith("__") else self

    def __iter__(self) -> Iterator[Any]:
        """Give as many items as the line unpacks, as in `low, high = plt.xlim()`. A loop gets 0."""
        caller = sys._getframe(1)
        instruction, count = caller.f_code.co_code[caller.f_lasti :][:2]
        return iter([self] * count * (dis.opname[instruction] == "UNPACK_SEQUENCE"))


def without_pictures(module: ModuleType) -> Any:
    """If a module is minigrad or its `plot`, return it with stand-ins for what draws."""
    if module is minigrad:
        module = ModuleType("minigrad")
        vars(module).update(vars(minigrad), plot=NoPicture(), draw=NoPicture())
    return NoPicture() if module.__name__ == "minigrad.plot" else module
