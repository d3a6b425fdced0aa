"""Plots of optimizer runs and of training. Each takes `ax=`, and needs the `viz` extra."""

from minigrad.checks import calls
from minigrad.plot.models import decision_boundary, history, layers
from minigrad.plot.runs import animate, internals, paths, sweep, values

__all__ = [
    "animate",
    "decision_boundary",
    "history",
    "internals",
    "layers",
    "paths",
    "sweep",
    "values",
]
calls.public_functions(globals(), __all__)
