"""Which loss `fit` uses, and an epoch's loss and accuracy from those of its batches."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from minigrad import nn
from minigrad.checks.notes import NotedNode
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array
from minigrad.nn import functional as F
from minigrad.tensors import Tensor, unwrap
from minigrad.training.tables import is_one_hot

Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]
Kind: TypeAlias = tuple[tuple[Any, ...], tuple[type, ...]]  # functions, and Modules


def default_loss(y: Tensor) -> Loss:
    """Take integers and one-hot rows for classes, and other floats for regression."""
    return F.mse_loss if y.is_floating_point() and not is_one_hot(y) else loss_for_classes


def loss_for_classes(output: Tensor, y: Tensor) -> Tensor:
    if output.numel() == y.numel() and not y.is_floating_point():
        raise ValueError(
            "y holds integers, which fit takes for classes, but the model has only one output for "
            "each. Pass loss=nn.MSELoss() for regression, or loss=nn.BCEWithLogitsLoss() for yes "
            "or no."
        )
    return F.cross_entropy(output, y)


_ON_NUMBERS: Kind = (F.nll_loss, loss_for_classes), (nn.NLLLoss,)
_MULTICLASS: Kind = (F.cross_entropy, *_ON_NUMBERS[0]), (nn.CrossEntropyLoss, nn.NLLLoss)
_ON_LOGITS: Kind = (F.binary_cross_entropy_with_logits,), (nn.BCEWithLogitsLoss,)
_ON_PROBABILITIES: Kind = (F.binary_cross_entropy,), (nn.BCELoss,)


def _is(loss: Loss, kind: Kind) -> bool:
    functions, modules = kind
    return getattr(loss, "func", loss) in functions or isinstance(loss, modules)


def picks_one_class(loss: Loss) -> bool:
    return _is(loss, _MULTICLASS)


def takes_logits(loss: Loss) -> bool:
    return _is(loss, _ON_LOGITS)


def target_for(loss: Loss, output: tuple[int, ...], y: Tensor) -> Tensor:
    """Put targets in the form that the loss takes, for an output of this shape."""
    if not picks_one_class(loss):
        return y.unsqueeze(-1) if output == (*y.shape, 1) else y  # one output for one target
    takes_rows = y.is_floating_point() and not _is(loss, _ON_NUMBERS)
    if y.ndim == 2 and len(output) == 2 and not takes_rows and is_one_hot(y):
        if y.shape[1] != output[1]:
            raise ValueError(
                f"y has {y.shape[1]} classes, but the model gives {output[1]} scores per sample. "
                "Give its last layer one output for each class."
            )
        return y.argmax(1)
    return y


def share_of(node: NotedNode | None, rows: int) -> float | None:
    """Return how much a batch's loss weighs in the whole, or None if it is a sum.

    A mean over class weights, or over the labels that are not ignored, shows in the graph as a
    sum divided by a tensor.
    """
    is_sum = True
    while node and node.op in (core_ops.add, core_ops.multiply, core_ops.negate):
        parents = [parent for parent in node.parents if parent]
        is_sum &= len(parents) == 1  # a penalty comes once for each batch, so it is averaged
        node = max(parents, key=lambda parent: parent.depth)
    if node and node.op is core_ops.total and is_sum:
        return None
    if node and node.op is core_ops.divide and isinstance(node.inputs[1], np.ndarray):
        summed, divisor = node.parents
        if summed and summed.op is core_ops.total and not divisor:
            return float(node.inputs[1])
    return rows


class Tally:
    """Adds up an epoch."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        self.summed = self.weighted = self.weight = 0.0
        self.correct = self.answers = 0

    def add(self, loss: Tensor, output: Tensor, y: Tensor) -> None:
        value, share = loss.item(), share_of(loss.grad_fn, len(y))
        if share is None:
            self.summed += value
        elif share:
            self.weighted, self.weight = self.weighted + value * share, self.weight + share
        if (right := self._right_answers(unwrap(output), unwrap(y))) is not None:
            self.correct += int(np.count_nonzero(right))
            self.answers += right.size

    def add_predictions(self, output: Tensor, y: Tensor) -> None:
        # The loss is recorded, because its graph shows what it is a mean of.
        self.add(self.loss(output.detach().requires_grad_(), y), output, y)

    def _right_answers(self, output: Array, y: Array) -> Any:
        """Mark which predictions are right, or return None if this is not classification."""
        loss = self.loss
        if output.ndim == y.ndim + 1 and y.dtype.kind != "f":
            settings = getattr(loss, "keywords", None) or getattr(loss, "__dict__", {})
            return (output.argmax(1) == y)[(y >= 0) & (y != settings.get("ignore_index", -100))]
        if picks_one_class(loss):
            return output.argmax(1) == y.argmax(1)
        if takes_logits(loss) or _is(loss, _ON_PROBABILITIES):
            return (output > (0 if takes_logits(loss) else 0.5)) == (y > 0.5)
        return None

    def scores(self) -> dict[str, float]:
        loss = self.weighted / self.weight if self.weight else self.summed
        return {"loss": loss} | ({"accuracy": self.correct / self.answers} if self.answers else {})
