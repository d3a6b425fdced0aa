"""The kind of tensor that a Module trains."""

from typing import Any

from minigrad.checks import strays
from minigrad.checks.place import running
from minigrad.ops.op import unwrap
from minigrad.tensors import dtypes
from minigrad.tensors.methods import Tensor
from minigrad.tensors.tensor import node_of


class Parameter(Tensor):
    """A tensor that a Module trains. It starts as a copy of `data`."""

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        self._array = dtypes.to_array(unwrap(data))
        strays.note_parameter(self, bool(running.scope))
        # Keep a Parameter made in forward() alive, so that backward() can warn about it.
        if running.scope:
            node_of(self).tensor = lambda: self
        self.requires_grad = requires_grad
        self.name = data.name if isinstance(data, Tensor) else None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        strays.note_parameter(self)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
