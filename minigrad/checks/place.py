"""Where in the user's program we are: which line, and inside which Modules."""

import os
import sys
import threading
import warnings
from types import FrameType
from typing import Any, TypeAlias

import numpy as np

Scope: TypeAlias = tuple[Any, ...]  # the Modules being called, outermost first


class _Running(threading.local):
    scope: Scope = ()


running = _Running()

_FOLDERS = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(np.__file__) + os.sep,
)
GENERATED = "<minigrad step>"  # the file name of code that fit writes
_PROGRAMS = (
    "__main__.py",
    os.path.join("playground", "runs.py"),
)  # ours, but written as a user would


class _IsLibrary(dict[str, bool]):
    """Tells, by file name, whether code is ours or NumPy's. Every op asks, so it is a dict."""

    def __missing__(self, filename: str) -> bool:
        self[filename] = filename.startswith((*_FOLDERS, GENERATED)) and not filename.endswith(
            _PROGRAMS
        )
        return self[filename]


is_library = _IsLibrary()


def user_frame(skip: int = 2) -> FrameType:
    """Return the nearest caller outside the library, `skip` or more frames up."""
    frame = sys._getframe(skip)
    while is_library[frame.f_code.co_filename] and (caller := frame.f_back):
        frame = caller
    return frame


def warn(message: str) -> None:
    """Issue a warning that points at the user's own line."""
    frame = user_frame()
    shown = frame.f_globals.setdefault("__warningregistry__", {})  # Python shows each one once
    module = frame.f_globals.get("__name__", "<string>")
    warnings.warn_explicit(
        message, UserWarning, frame.f_code.co_filename, frame.f_lineno, module, shown
    )


def ipython_shell() -> Any:
    """Return the running IPython shell, or None. This never imports IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def describe_line(path: str, number: int) -> str:
    """Write "train.py:7", or in a notebook, whose cells have meaningless file names, "In[3]:7"."""
    shell = ipython_shell()
    cell = shell and shell.compile.format_code_name(path)
    return f"{cell[1] if cell else os.path.basename(path)}:{number}"


def describe_layer(modules: Scope) -> str:
    """Name the innermost Module of a scope, as in "layer 'fc1' (Linear)"."""
    kind = type(modules[-1]).__name__
    paths = (path for path, module in modules[0].named_modules() if module is modules[-1])
    path = next(paths, "")
    return f"layer '{path}' ({kind})" if path else kind
