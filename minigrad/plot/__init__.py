"""Plots of optimizer runs and of training. Each takes `ax=`, and needs the `viz` extra.

A run that blows up is labelled, and the axes fit the other runs. It has blown up if it overflowed,
ended above its start by over 10 times the size of f, or rose by over 1,000 times that on the way.
That size is |f| at its start or, if that is more, the deepest fall of any run that did not
overflow. In the first two cases the run is cut off. One that came back is drawn to its end.
"""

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
