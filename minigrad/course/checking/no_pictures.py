"""During a check, nothing draws. So a mark is the same with or without matplotlib and Graphviz."""

import dis
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

import minigrad

PLOTTING = {"matplotlib", "mpl_toolkits", "pylab"}


class NoPicture(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for anything that draws, for what that returns, and for any sum with it."""

    __all__ = ("figure", "legend", "plot", "scatter", "show", "title", "xlabel", "ylabel")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self

    __getitem__ = __setitem__ = __enter__ = __array_ufunc__ = __array_function__ = __call__

    def subplots(self, nrows: int = 1, ncols: int = 1, *, squeeze: bool = True, **_: Any) -> Any:
        grid = np.ones((nrows, ncols))
        return self, np.frompyfunc(lambda _: self, 1, 1)(grid.squeeze() if squeeze else grid)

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
        if dis.opname[instruction] == "UNPACK_SEQUENCE":
            return iter([self] * count)
        return iter([])


def without_pictures(module: ModuleType) -> Any:
    """If a module is minigrad or its `plot`, return it with stand-ins for what draws."""
    if module is minigrad:
        module = ModuleType("minigrad")
        vars(module).update(vars(minigrad), plot=NoPicture(), draw=NoPicture())
    return NoPicture() if module.__name__ == "minigrad.plot" else module
