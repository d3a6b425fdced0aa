"""Which loss `fit` uses, and an epoch's loss and accuracy from those of its batches."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from minigrad import nn
from minigrad.checks.errors import ShapeError
from minigrad.checks.owners import our_function
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array
from minigrad.nn import functional as F
from minigrad.nn.functional.criteria import has_ignored
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.graph.tape import Called, Ran, Tape, note, run_taped
from minigrad.tensors.namespace import cat
from minigrad.training.tables import are_0_or_1, is_one_hot

Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]


def default_loss(y: Tensor) -> Loss:
    """Take integers and one-hot rows for classes, and other floats for regression."""
    return F.mse_loss if y.is_floating_point() and not is_one_hot(y) else loss_for_classes


def one_tensor(output: Any, who: str) -> Tensor:
    """Return a model's output, or raise if it is a tuple or the like."""
    if not isinstance(output, Tensor):
        raise TypeError(
            f"{who} needs the model to return one tensor, not a {type(output).__name__}. For a "
            "recurrent layer, write a Module that picks the output to use."
        )
    return output


def loss_for_classes(output: Tensor, y: Tensor) -> Tensor:
    if output.numel() == y.numel() and not y.is_floating_point():
        raise ValueError(
            "y holds integers, which fit takes for classes, but the model has only one output for "
            "each. Pass loss=nn.MSELoss() for regression, or loss=nn.BCEWithLogitsLoss() for yes "
            "or no."
        )
    return F.cross_entropy(output, y)


# What each of our own losses takes a model's output to be. A Module is known by its `forward`.
_KINDS: dict[str, tuple[Any, ...]] = {
    "classes": (
        F.cross_entropy, nn.CrossEntropyLoss.forward, F.nll_loss, nn.NLLLoss.forward,
        loss_for_classes,
    ),
    "logits": (F.binary_cross_entropy_with_logits, nn.BCEWithLogitsLoss.forward),
    "probabilities": (F.binary_cross_entropy, nn.BCELoss.forward),
    "numbers": (
        F.mse_loss, nn.MSELoss.forward, F.l1_loss, nn.L1Loss.forward, F.smooth_l1_loss,
        nn.SmoothL1Loss.forward,
    ),
}  # fmt: skip
_TAKE_ROWS = (F.cross_entropy, nn.CrossEntropyLoss.forward)  # of probabilities, as their targets


def _our_function(loss: Loss) -> Any:
    """Return the function of ours that a loss runs, or None if any code of the user's runs too."""
    if isinstance(loss, functools.partial) and not loss.args:
        return our_function(loss.func)
    if isinstance(loss, nn.Module) and not loss._mg_hooks:
        return our_function(loss.forward)
    return our_function(loss)


class Objective:
    """A loss, and what is known of it. `kind` is a key of `_KINDS`, or "" for the user's own."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        function = _our_function(loss)
        kinds = (kind for kind, ours in _KINDS.items() if function in map(our_function, ours))
        self.kind = next(kinds, "")
        self.has_classes = self.kind == "classes"
        self._takes_rows = function in map(our_function, _TAKE_ROWS)
        self._ignored_by_own_loss = -100
        self._seen: set[Any] = set()  # the shapes of a sample's output and target

    @property
    def is_summed(self) -> bool:
        return bool(self._setting("reduction") == "sum")

    @property
    def _ignored(self) -> int:
        return int(self._setting("ignore_index", self._ignored_by_own_loss))

    def _setting(self, name: str, default: Any = None) -> Any:
        settings = getattr(self.loss, "keywords", None) or vars(self.loss) if self.kind else {}
        return settings.get(name, default)

    def target(self, output: tuple[int, ...], y: Tensor) -> Tensor:
        """Put targets in the form that one of our losses takes, for an output of this shape."""
        if self.kind != "classes":
            return y.unsqueeze(-1) if self.kind and output == (*y.shape, 1) else y
        takes_rows = self._takes_rows and y.is_floating_point()
        if y.ndim == len(output) == 2 and not takes_rows and is_one_hot(y):
            if y.shape[1] != output[1]:
                raise ValueError(
                    f"y has {y.shape[1]} classes, but the model gives {output[1]} scores per "
                    "sample. Give its last layer one output for each class."
                )
            return y.argmax(1)
        return y

    def __call__(self, output: Tensor, y: Tensor) -> Tensor:
        """Compute the loss. The first time, watch which ops a loss of the user's own runs."""
        is_new = not self.kind and len(y) > 1 and (output.shape[1:], y.shape[1:]) not in self._seen
        tape: Tape = []
        loss = run_taped(tape, self.loss, output, y) if is_new else self.loss(output, y)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = (
                f"shape {loss.shape}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            )
            raise TypeError(
                f"The loss must return a tensor of one number, not {found}. Return its mean(), "
                "with no item() and no reduction='none'."
            )
        if is_new:
            for event in tape:  # The step itself may be being recorded.
                note(event)
            run_taped(None, self._study, tape, output, y)
        return loss

    def _study(self, tape: Tape, output: Tensor, y: Tensor) -> None:
        if (shapes := _table_of_pairs(tape, len(y))) and self._grows_with_the_batch(output, y):
            raise ShapeError(
                f"The loss broadcasts shape {shapes[0]} against {shapes[1]}, so it compares every "
                f"prediction with every target. The model's output has shape {output.shape}, and y "
                f"has {y.shape}. In the loss, use squeeze(-1) on the column. If you do mean all "
                "pairs, give the other a first axis with [None]."
            )
        self._seen.add((output.shape[1:], y.shape[1:]))
        labels = np.empty(0)
        ignored = -100
        for event in tape:
            if isinstance(event, Called) and event.function is has_ignored:
                labels, _, ignored = event.args
            elif isinstance(event, Ran) and event.op is core_ops.cross_entropy:
                is_of_output = event.operands[0] is unwrap(output)
                if is_of_output and np.array_equal(labels, unwrap(y)):
                    self.has_classes = True
                    self._ignored_by_own_loss = ignored

    def _grows_with_the_batch(self, output: Tensor, y: Tensor) -> bool:
        """Try one more row, since another length, such as a count of classes, may just be equal."""
        tape: Tape = []
        try:
            run_taped(tape, self.loss, cat([output, output[:1]]), cat([y, y[:1]]))
        except ValueError:  # the loss holds something of its own for each row
            return True
        return _table_of_pairs(tape, len(y) + 1) is not None

    def share(self, y: Array) -> float | None:
        """Return how much a batch's loss weighs in the epoch's, or None if losses are summed."""
        if self.is_summed:
            return None
        if self.kind != "classes" or y.dtype.kind == "f":
            return y.size if self.kind else len(y)
        labels = y[y != self._ignored]
        weight = self._setting("weight")
        return labels.size if weight is None else float(np.take(unwrap(weight), labels).sum())

    def right_answers(self, output: Array, y: Array) -> Array | None:
        """Mark which predictions are right, or return None if that has no certain meaning."""
        output = output[None] if len(y) == 1 and output.shape[:1] != (1,) else output  # squeezed
        if self.has_classes and output.ndim > 1:
            if output.ndim == y.ndim:  # probabilities name a right class only if they are 0 or 1
                if not (are_0_or_1(y) and (y.sum(1) == 1).all()):
                    return None
                y = y.argmax(1)
            right = (output.argmax(1) == y) & ~np.isnan(output.max(1))
            return right[(y >= 0) & (y != self._ignored)]  # type: ignore[no-any-return]
        if self.kind in ("logits", "probabilities") and are_0_or_1(y):
            cut = 0 if self.kind == "logits" else 0.5
            return np.where(y == 1, output > cut, output <= cut)  # a NaN is neither
        return None


def _table_of_pairs(tape: Tape, rows: int) -> tuple[tuple[int, ...], ...] | None:
    """Find an op that set (rows, 1) against (rows,), where just one of them holds predictions.

    Pairs of two predictions, or of two targets, are meant, as in a ranking loss.
    """
    for op in tape:
        if isinstance(op, Ran) and op.node:
            arrays = [pair for pair in zip(op.operands, op.node.parents) if np.ndim(pair[0])]
            for (column, first), (row, second) in itertools.permutations(arrays, 2):
                is_table = len(row) == rows and column.shape == (*row.shape, 1)
                is_table &= op.out.ndim == column.ndim and op.out.shape[-1:] == row.shape[-1:]
                is_table &= op.out.size > row.size and bool(first) != bool(second)
                if is_table and not np.array_equal(column[..., 0], row):
                    return column.shape, row.shape
    return None


class Tally:
    """Adds up an epoch."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.mean = self.weight = self.summed = 0.0
        self.correct = self.answers = 0
        self.has_accuracy = True

    def add(self, loss: Tensor, output: Tensor, y: Tensor) -> None:
        value = loss.item()
        share = self.objective.share(unwrap(y))
        if share:  # a running mean, which cannot overflow as a running sum could
            old = self.weight
            self.weight = self.weight + share
            self.mean = self.mean * (old / self.weight) + value * (share / self.weight)
        else:  # a mean over weights that are all 0 is returned as a sum too
            self.summed += value
        right = self.objective.right_answers(unwrap(output), unwrap(y))
        self.has_accuracy &= right is not None
        if right is not None:
            self.correct += int(np.count_nonzero(right))
            self.answers += right.size

    def add_predictions(self, output: Tensor, y: Tensor) -> Tensor:
        self.add(loss := self.objective(output.detach().requires_grad_(), y), output, y)
        return loss

    def scores(self) -> dict[str, float]:
        found = {"loss": self.mean + self.summed / (self.weight or 1)}
        if self.has_accuracy and self.answers:
            found["accuracy"] = self.correct / self.answers
        return found
