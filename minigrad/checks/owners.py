"""Whose code is this: ours, NumPy's, another package's, or the user's own?"""

import enum
import inspect
import os
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np


class Owner(enum.Enum):
    MINIGRAD = enum.auto()
    NUMPY = enum.auto()
    INSTALLED = enum.auto()  # Python's standard library, or a package that pip has installed
    USER = enum.auto()


GENERATED = "<minigrad step>"  # the file name of code that the replay writes

# Paths are resolved, because a file may be reached through a link, as Homebrew's Python is.
_MINIGRAD = Path(__file__).resolve().parent.parent
_NUMPY = Path(np.__file__).resolve().parent
_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
_FOLDERS_FOR_PACKAGES = {"site-packages", "dist-packages"}


def _find_owner(filename: str) -> Owner:
    if filename == GENERATED:
        return Owner.MINIGRAD
    if filename.startswith("<"):  # It has no file, as for code that is typed at a prompt.
        return Owner.INSTALLED if filename.startswith("<frozen") else Owner.USER
    path = Path(filename).resolve()
    if path.is_relative_to(_MINIGRAD):
        return Owner.MINIGRAD
    if path.is_relative_to(_NUMPY):
        return Owner.NUMPY
    is_in_a_package = not _FOLDERS_FOR_PACKAGES.isdisjoint(Path(filename).parts + path.parts)
    if is_in_a_package or path.is_relative_to(_STANDARD_LIBRARY):
        return Owner.INSTALLED
    return Owner.USER


class _OwnersByFile(dict[str, Owner]):
    """Every op asks about several files, so each answer is kept."""

    def __missing__(self, filename: str) -> Owner:
        return self.setdefault(filename, _find_owner(filename))


owner_of_file = _OwnersByFile()


def count_as_users(filename: str) -> None:
    """Call this for a file of ours that is written as a user's program, so drawings quote it."""
    owner_of_file[filename] = Owner.USER


def owner_of(code: Any) -> Owner:
    """Return whose a function, a class or a module is."""
    if isinstance(code, FunctionType):
        return owner_of_file[code.__code__.co_filename]
    module = code if inspect.ismodule(code) else sys.modules.get(code.__module__)
    if filename := getattr(module, "__file__", None):
        return owner_of_file[filename]
    # Only a built-in module, and what is typed at a prompt or in a notebook, have no file.
    is_typed = module is None or module.__name__ == "__main__"
    return Owner.USER if is_typed else Owner.INSTALLED


def our_function(function: Any) -> FunctionType | None:
    """Return the function of ours that this runs, or None if anyone else's code is involved.

    A user's decorator may copy the name and the module of one of ours, so those prove nothing.
    """
    function = getattr(function, "__func__", function)  # A method holds its function.
    if not isinstance(function, FunctionType) or owner_of(function) is not Owner.MINIGRAD:
        return None
    return our_function(function.__wrapped__) if hasattr(function, "__wrapped__") else function
