"""Where in the user's program we are: which line, and inside which Modules."""

import dis
import functools
import linecache
import os
import sys
import threading
import warnings
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any, TypeAlias

from minigrad.checks.owners import Owner, owner_of_file

Scope: TypeAlias = tuple[Any, ...]  # the Modules being called, outermost first


class Call:
    """One call of a Module, of a function that runs several ops, or of a recurrent layer's step.

    Each node notes the call that it was made in. That gives the views their names and levels.
    """

    kind = "module"  # or "function", or "time step"
    label = ""  # what a function or a time step is called
    operands: Mapping[Any, str] = {}  # for those two, the name of each argument, by its node
    time: tuple[int, int] | None = None  # a time step's number, from 1, and how many there are
    calls_made = 0

    def __init__(self, outer: "Call | None" = None, module: Any = None) -> None:
        self.outer = outer
        self.module = module
        self.scope: Scope = outer.scope if outer else ()
        if outer and module is not None:
            self.scope = (*outer.scope, module)
            self.position = outer.calls_made  # among the Modules that `outer` has called
            outer.calls_made += 1

    def chain(self) -> tuple["Call", ...]:
        """List the calls that this one lies in, outermost first, and then itself."""
        return (*self.outer.chain(), self) if self.outer else ()

    @functools.cached_property
    def path(self) -> str:
        """The dotted name of the running Module. A shared one is named by whoever calls it."""
        if not self.outer or self.module is None:
            return self.outer.path if self.outer else ""
        for caller in reversed(self.outer.chain()):
            if names := caller._members.get(id(self.module)):
                # A Sequential calls its children in order, and may hold the same one twice.
                name = names.get(self.position if caller is self.outer else -1)
                return f"{caller.path}.{name or next(iter(names.values()))}".removeprefix(".")
        return ""

    @functools.cached_property
    def _members(self) -> dict[int, dict[int, str]]:
        """For each Module inside this one, its names, by their places among the children."""
        found: dict[int, dict[int, str]] = {}
        paths = list(self.module._mg_walk())[1:] if self.module is not None else []
        for place, (path, module) in enumerate(sorted(paths, key=lambda pair: "." in pair[0])):
            found.setdefault(id(module), {})[place] = path
        return found

    @property
    def title(self) -> str:
        if self.time:
            return f"{self.label} of {self.time[1]}"
        kind = type(self.module).__name__
        return self.label or (f"{self.path}: {kind}" if self.path else kind)

    def describe_layer(self) -> str:
        """Name the running Module, as in "layer 'fc1' (Linear)"."""
        kind = type(self.scope[-1]).__name__
        return f"layer '{self.path}' ({kind})" if self.path else kind


OUTSIDE = Call()  # of any Module


class _Running(threading.local):
    call = OUTSIDE
    given: tuple[Any, ...] = ()  # the arguments of the outermost Module

    @property
    def scope(self) -> Scope:
        return self.call.scope


running = _Running()

# A message or a drawing names the first line that is not in one of these.
_LOOKED_THROUGH = (Owner.MINIGRAD, Owner.NUMPY)


def user_frame(skip: int = 2) -> FrameType:
    """Return the nearest caller outside the library, `skip` or more frames up."""
    frame = sys._getframe(skip)
    while owner_of_file[frame.f_code.co_filename] in _LOOKED_THROUGH and frame.f_back:
        frame = frame.f_back
    return frame


def line_at(code: CodeType, offset: int) -> tuple[str, int]:
    """Return the file and the line of an instruction."""
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return code.co_filename, next(lines, None) or code.co_firstlineno


def warn(message: str) -> None:
    """Issue a warning that points at the user's own line."""
    frame = user_frame()
    shown = frame.f_globals.setdefault("__warningregistry__", {})  # Python shows each one once
    module = frame.f_globals.get("__name__", "<string>")
    warnings.warn_explicit(
        message, UserWarning, frame.f_code.co_filename, frame.f_lineno, module, shown
    )


@functools.lru_cache(256)
def asks_for_a_number(code: CodeType, offset: int) -> bool:
    """Tell whether the instruction at this offset is `float(...)`, or the % of a format."""
    steps = [step for step in dis.get_instructions(code) if step.offset <= offset]
    # A call's expression starts with the function's name, so the two start at the same place.
    starts = [
        step.positions and (step.positions.lineno, step.positions.col_offset) for step in steps
    ]
    words = [step.argval for step, start in zip(steps, starts) if start == starts[-1]]
    return "float" in words or steps[-1].argrepr == "%"


def ipython_shell() -> Any:
    """Return the running IPython shell, or None. This never imports IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def describe_line(path: str, number: int) -> str:
    """Write "train.py:7", or in a notebook, whose cells have meaningless file names, "In[3]:7"."""
    shell = ipython_shell()
    source = shell and "".join(linecache.getlines(path)).strip()
    # Every version of IPython has the cells' text, but not every one can name a cell's file.
    cells = shell.history_manager.input_hist_parsed if source else ()
    runs = [count for count, cell in enumerate(cells) if cell.strip() == source]
    return f"In[{runs[-1]}]:{number}" if runs else f"{os.path.basename(path)}:{number}"
