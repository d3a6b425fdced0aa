"""What the full library adds to the core's Op, and the objects other than arrays that ops take.

A rule runs on arrays in an ordinary backward pass, on Tensors for higher derivatives, and on
Symbols for `explain`. So it may use only what they share: operators, reading by index, `.shape`,
`.ndim`, `.dtype`, `.T`, `.mT`, `.reshape`, `.sum`, `np.*` functions, and other ops.
"""

from collections.abc import Callable, Sequence
from typing import Any

from minigrad.core import engine, ops
from minigrad.core.engine import Array, Rule, Value

_CORE_LABELS = {ops.relu: "ReLU", ops.matmul: "matrix product", ops.cross_entropy: "cross-entropy"}
_CORE_FLOATING = {ops.divide, ops.exp, ops.log, ops.tanh, ops.mean, ops.softmax, ops.cross_entropy}


class Op(engine.Op):
    """`label` is the op's name in drawings, and `floating` turns integer operands into floats."""

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        rules: Sequence[Rule] = (),
        *,
        label: str = "",
        floating: bool = False,
    ) -> None:
        super().__init__(name, forward, rules)
        self.label = label or name.replace("_", " ")
        self.floating = floating


def label_of(op: engine.Op) -> str:
    return op.label if isinstance(op, Op) else _CORE_LABELS.get(op, op.name)


def is_floating(op: engine.Op) -> bool:
    return op.floating if isinstance(op, Op) else op in _CORE_FLOATING


class Wrapper:
    """An array with something added, as a Tensor adds its graph and a Symbol its source text.

    An op that has one among its operands calls its `_apply` method, in the place of `forward`.
    """

    _array: Array


def unwrap(value: Value) -> Any:
    """Return the array inside a Wrapper, with no copy. Anything else comes back as it is."""
    return value._array if isinstance(value, Wrapper) else value
