"""The Tensor. `tensor.py` wraps the core's, and most of the rest is PyTorch's vocabulary.

The other folders touch no private field of a Tensor. Beyond its public methods, they have these:

    unwrap(t)            its array, with no copy; stamp it before a write. A step that does this
                         is not replayed, so a layer uses `taped` from graph/tape.py instead
    node_of(t)           its node
    wrap(array, node)    a Tensor around an array that the library owns
    apply(op, ...)       run an op, and record it
    record(...)          record an op that has run already
    overwrite(t, result) put a result into a tensor, in place
    tensor_of(stand_in)  a Tensor for what `grad` gave f in the place of an array
    one_box(label)       have the views show a function's ops as one box
    called(words, t)     tell the views what a value inside a layer is called
    holding(t, array)    let a tensor have other values for a while

and the functions in `graph/`, `writes/` and `arrays/`.
"""

from collections.abc import Callable

from minigrad.tensors import allocator  # noqa: F401
from minigrad.tensors import tensor as _tracked
from minigrad.tensors.arrays import spellings, stand_ins  # noqa: F401
from minigrad.tensors.graph.boxes import called, one_box
from minigrad.tensors.graph.tape import peek as unwrap
from minigrad.tensors.methods import Operand, Tensor
from minigrad.tensors.parameter import Parameter
from minigrad.tensors.tensor import StandIn, node_of, record, tensor_of
from minigrad.tensors.writes.inplace import holding, overwrite

apply: Callable[..., Tensor] = _tracked.apply
wrap: Callable[..., Tensor] = _tracked.wrap

__all__ = [
    "Operand", "Parameter", "StandIn", "Tensor", "apply", "called", "holding", "node_of",
    "one_box", "overwrite", "record", "tensor_of", "unwrap", "wrap",
]  # fmt: skip
