"""The record of an optimizer's run, which `minimize` makes and the plots read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from minigrad.core.engine import Array


@dataclass(eq=False)
class Trajectory:
    """A run of `minimize`.

    `x` and `f` hold the start and then one entry for each step. `internals[name]` holds one entry
    for each step, named as in `Optimizer.inspect`. `diverged_at` is the step that overflowed, if
    one did; everything before it is kept.
    """

    label: str
    x: Array
    f: Array
    internals: dict[str, Array]
    diverged_at: int | None
    function: Callable[..., Any] = field(repr=False)

    def __repr__(self) -> str:
        ending = "" if self.diverged_at is None else f", diverged at step {self.diverged_at}"
        reached = f"f({self.x[-1]}) = {self.f[-1]:.6g}"
        return f"<{self.label}: {reached} after {len(self.f) - 1} steps{ending}>"
