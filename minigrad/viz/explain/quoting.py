"""Quoting a forward function's source, so that the text from `explain` runs on its own."""

import ast
import inspect
import math
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

_IMPORTED = {"np": np, "math": math}


def quote(function: Any, name: str, name_of: Callable[[Any], str]) -> str | None:
    """Return a function's source under a new name, or None if it would not stand alone.

    It may use NumPy, `math`, and other functions that stand alone, which `name_of` names.
    """
    found = _definition(function, ())
    if found is None:
        return None
    definition, calls = found
    definition.name = name
    for call in calls:
        call.id = name_of(function.__globals__[call.id])
    return ast.unparse(definition)


def _definition(function: Any, above: tuple[Any, ...]) -> tuple[Any, list[ast.Name]] | None:
    """Return a function's syntax tree and its calls of others. `above` lists its callers."""
    if not inspect.isfunction(function) or function.__closure__ or function in above:
        return None
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda in the middle of a line
        return None
    if not isinstance(definition, ast.FunctionDef) or definition.name != function.__name__:
        return None
    definition.returns = None
    for part in ast.walk(definition):
        if isinstance(part, ast.arg):
            part.annotation = None
    outside = function.__globals__
    local = function.__code__.co_varnames
    used = [
        part
        for part in ast.walk(definition)
        if isinstance(part, ast.Name) and part.id in outside and part.id not in local
        if outside[part.id] is not _IMPORTED.get(part.id, ...)
    ]
    stands_alone = all(_definition(outside[part.id], (*above, function)) for part in used)
    return (definition, used) if stands_alone else None
