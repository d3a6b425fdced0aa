"""During a check, nothing draws. So a mark is the same with or without matplotlib and Graphviz."""

import dis
import re
import sys
from collections.abc import Iterator
from typing import Any

DRAWING = re.compile(
    r"(matplotlib|mpl_toolkits|pylab|minigrad\.(plot|draw|walkthrough|course\.draw_\w+))\b"
)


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


class WithoutPictures:
    """One of minigrad's modules, with a stand-in for each name that draws."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if DRAWING.match(f"{self._module.__name__}.{name}"):
            return NoPicture()
        found = getattr(self._module, name)
        return WithoutPictures(found) if name == "course" else found
