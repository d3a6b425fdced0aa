"""Loss functions. `reduction` is "mean", "sum" or "none"."""

import math

import numpy as np

from minigrad.checks import place
from minigrad.checks.errors import ShapeError, broadcasts_to, not_integers
from minigrad.checks.mistakes import (
    check_log_probabilities,
    check_probabilities,
    producer,
    warn_if_applied_twice,
)
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Op
from minigrad.ops import activations, elementwise, linalg, neural
from minigrad.tensors import Operand, Tensor, apply, called, one_box, unwrap
from minigrad.tensors.arguments import number_of
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.dtypes import int64
from minigrad.tensors.graph.tape import taped


def _reduce(losses: Tensor, reduction: str, weight: Operand | None = None) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    if weight is not None:
        losses = losses * _fitting(weight, losses)
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _fitting(weight: Operand, losses: Tensor) -> Operand:
    shape = np.shape(weight)
    if not broadcasts_to(shape, losses.shape):
        raise ShapeError(f"A weight of shape {shape} does not fit losses of shape {losses.shape}.")
    return weight


def _pair(input: Operand, target: Operand) -> tuple[Tensor, Tensor]:
    """Insist on equal shapes: (N, 1) against (N,) would broadcast to a wrong (N, N) loss."""
    x = as_tensor(input)
    takes_dtype_of_x = x.is_floating_point() and not isinstance(target, Tensor)
    y = as_tensor(target, x.dtype if takes_dtype_of_x else None)
    if x.shape != y.shape and _squeezed(x.shape) == _squeezed(y.shape):
        return x, y.reshape(x.shape)
    if x.shape != y.shape:
        fix = "Check the last layer's size, any view, and that the loss suits these targets."
        if x.shape == (*y.shape, 1) or y.shape == (*x.shape, 1):
            fix = f"Use {'prediction' if x.ndim > y.ndim else 'target'}.squeeze(-1)."
        raise ShapeError(
            f"The prediction has shape {x.shape} but the target has shape {y.shape}. A loss needs "
            f"them equal, so that each prediction meets its own target. {fix}"
        )
    return x, y


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Drop lengths of 1 from the front, as squeeze() does to a last batch of one sample."""
    return _squeezed(shape[1:]) if shape[:1] == (1,) else shape


@one_box("MSE loss")
def mse_loss(
    input: Operand, target: Operand, *, reduction: str = "mean", weight: Operand | None = None
) -> Tensor:
    """Return the mean of (input - target)². With `weight`, it is a weighted mean."""
    return _weighted(apply(neural.squared_error, *_pair(input, target)), reduction, weight)


@one_box("L1 loss")
def l1_loss(
    input: Operand, target: Operand, *, reduction: str = "mean", weight: Operand | None = None
) -> Tensor:
    """Return the mean of |input - target|. With `weight`, it is a weighted mean."""
    x, y = _pair(input, target)
    return _weighted((x - y).abs(), reduction, weight)


def _weighted(losses: Tensor, reduction: str, weight: Operand | None) -> Tensor:
    if weight is None or reduction != "mean":
        return _reduce(losses, reduction, weight)
    total = _reduce(losses, "sum", weight)
    weights = as_tensor(weight, losses.dtype).expand(losses.shape)
    return total / called("sum of the weights", weights.sum())


@one_box("smooth L1 loss")
def smooth_l1_loss(
    input: Operand, target: Operand, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """Square the errors smaller than `beta`, and take the absolute value of the others."""
    beta = number_of(beta, "beta")
    if beta < 0:
        raise ValueError(f"beta must be at least 0, not {beta}.")
    x, y = _pair(input, target)
    losses = apply(activations.smooth_l1, x - y, beta=beta) if beta else (x - y).abs()
    return _reduce(losses, reduction)


@one_box("binary cross-entropy")
def binary_cross_entropy(
    input: Operand, target: Operand, weight: Operand | None = None, *, reduction: str = "mean"
) -> Tensor:
    """Score probabilities against targets from 0 to 1. The version with logits is more exact."""
    p, y = _pair(input, target)
    if ((y < 0) | (y > 1)).any():
        raise ValueError("binary_cross_entropy takes targets from 0 to 1. Use 0 and 1 for classes.")
    if ((p < 0) | (p > 1)).any():
        raise ValueError(
            "binary_cross_entropy takes predictions that are probabilities, from 0 to 1. "
            "For a model's raw scores, use binary_cross_entropy_with_logits."
        )
    p = p if p.is_floating_point() else p.float()
    y = y if y.is_floating_point() else y.to(p.dtype)
    # The gradient of log(p) is 1 / p, which overflows for the tiniest p. So those get none.
    p = p.detach().where(p < np.finfo(p.dtype).tiny, p)
    losses = -y * p.log().clamp(min=-100) - (1 - y) * (-p).log1p().clamp(min=-100)
    return _reduce(losses, reduction, weight)


@one_box("binary cross-entropy")
def binary_cross_entropy_with_logits(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Operand | None = None,
) -> Tensor:
    """Apply the sigmoid and binary cross-entropy in one stable step."""
    z, y = _pair(input, target)
    warn_if_applied_twice(elementwise.sigmoid, z.grad_fn, "binary_cross_entropy_with_logits")
    if not y.requires_grad:
        taped(check_probabilities, y, "binary_cross_entropy_with_logits")
    if pos_weight is None:
        return _reduce(apply(activations.binary_cross_entropy, z, y), reduction, weight)
    y = y.to(z.dtype)
    if_positive = apply(activations.binary_cross_entropy, z, 1)
    if_negative = apply(activations.binary_cross_entropy, z, 0)
    losses = y * if_positive * _fitting(pos_weight, z) + (1 - y) * if_negative
    return _reduce(losses, reduction, weight)


@one_box("KL divergence")
def kl_div(
    input: Operand, target: Operand, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """Average p * (log p - log q), where `input` is log q, and `target` is p or else its log.

    "batchmean" gives each sample's divergence, averaged. "mean" also divides by the classes.
    """
    log_q, y = _pair(input, target)
    taped(_check_logarithms, log_q, producer(log_q.grad_fn))
    p = y.exp() if log_target else y
    log_p = y if log_target else y.log()
    # An outcome that cannot happen adds nothing, though the formula gives 0 * inf.
    losses = p * (log_p - log_q).masked_fill(p == 0, 0)
    if reduction == "batchmean":
        return losses.sum() / (len(losses) if losses.ndim else 1)
    return _reduce(losses, reduction)


def _check_logarithms(values: Array, op: Op | None) -> None:
    """Warn if kl_div's input is plainly probabilities or raw scores. `op` made it.

    A positive value is not enough to tell, because the log of a density may be positive.
    """
    if values.size == 0 or values.max() <= 1e-3:
        return
    is_raw_output = op in (core_ops.softmax, elementwise.sigmoid, linalg.linear, core_ops.matmul)
    is_distribution = values.min() >= 0 and any(
        np.allclose(values.sum(axis), 1, atol=1e-3) for axis in range(values.ndim)
    )
    if is_raw_output or is_distribution:
        place.warn(
            "kl_div takes log-probabilities as its input, but got probabilities or raw scores. "
            "Use log_softmax(dim=1) on the model's scores, or log() on probabilities."
        )


@one_box("cross-entropy")
def cross_entropy(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Score raw logits of shape (N, C) against N class numbers, or against (N, C) probabilities.

    >>> logits = minigrad.tensor([[0.0, 0.0]])
    >>> minigrad.nn.functional.cross_entropy(logits, [1])
    tensor(0.6931)
    """
    logits = as_tensor(input)
    labels = as_tensor(target)
    warn_if_applied_twice(core_ops.softmax, logits.grad_fn, "cross_entropy")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}.")
    if labels.shape == logits.shape and labels.is_floating_point():
        return _soft_cross_entropy(*_pair(logits, target), weight, reduction, label_smoothing)

    rows, flat, ignored = _rows_and_labels(logits, labels, ignore_index)
    if reduction == "mean" and weight is None and ignored is None and not label_smoothing:
        return apply(core_ops.cross_entropy, rows, flat, mean=True)
    if not label_smoothing:
        losses = apply(core_ops.cross_entropy, rows, flat, mean=False)
        losses, row_weights = _by_class(losses, weight, rows, flat)
    else:
        log_p = rows.log_softmax(1)
        labelled, row_weights = _by_class(_picked(log_p, flat), weight, rows, flat)
        uniform = log_p @ _class_weights(weight, rows) / rows.shape[1]
        losses = (label_smoothing - 1) * labelled - label_smoothing * uniform
    return _reduce_rows(losses, row_weights, ignored, labels, reduction)


@one_box("NLL loss")
def nll_loss(
    input: Operand,
    target: Operand,
    weight: Operand | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Score log-probabilities of shape (N, C) against N class numbers."""
    scores = as_tensor(input)
    labels = as_tensor(target)
    rows, flat, ignored = _rows_and_labels(scores, labels, ignore_index)
    taped(check_log_probabilities, rows, producer(scores.grad_fn))
    losses, row_weights = _by_class(-_picked(rows, flat), weight, rows, flat)
    return _reduce_rows(losses, row_weights, ignored, labels, reduction)


def _picked(rows: Tensor, labels: Tensor) -> Tensor:
    return rows[np.arange(len(rows)), labels]


def _as_rows(scores: Tensor) -> Tensor:
    """Bring (C,), (N, C) or (N, C, ...) to one row of C scores for each sample."""
    if scores.ndim == 1:
        return scores.unsqueeze(0)
    if scores.ndim == 2:
        return scores
    classes_last = scores.permute(0, *range(2, scores.ndim), 1)
    return classes_last.flatten(0, -2)


def _sample_shape(scores: Tensor) -> tuple[int, ...]:
    """Return the shape that the labels should have: that of the scores, without the classes."""
    return scores.shape[:1] + scores.shape[2:] if scores.ndim > 1 else ()


def _rows_and_labels(
    scores: Tensor, labels: Tensor, ignore_index: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Check the labels. Return the rows, a label for each, and a mask of any to ignore."""
    given = labels.shape
    wanted = _sample_shape(scores)
    if scores.ndim == 0 or (given != wanted and _squeezed(given) != _squeezed(wanted)):
        raise ShapeError(
            f"The scores have shape {scores.shape}, and the labels have shape {labels.shape}. "
            "This loss takes scores of (samples, classes, ...) and a class number for each sample. "
            + _labels_fix(scores, labels)
        )
    if labels.dtype.kind == "f":
        message = not_integers("Class labels", unwrap(labels))
        if scores.shape[1:] == (1,):
            message += " For yes or no from one score, use BCEWithLogitsLoss."
        raise TypeError(message)
    rows = _as_rows(scores)
    flat = labels
    if labels.ndim != 1 or labels.dtype is not int64:
        flat = labels.flatten().long()
    if not taped(has_ignored, flat, rows.shape[1], ignore_index):
        return rows, flat, None
    ignored = called("is ignored", flat == ignore_index)
    # An ignored row is scored against any class, and its loss is then set to 0.
    return rows, called("target, 0 if ignored", flat.masked_fill(ignored, 0)), ignored


def _labels_fix(scores: Tensor, labels: Tensor) -> str:
    given = labels.shape
    wanted = _sample_shape(scores)
    if not scores.is_floating_point() and labels.is_floating_point():
        return "The first is integers and the second floats: pass the scores first."
    if scores.ndim > 2 and given in (scores.shape[:-1], (math.prod(scores.shape[:-1]),)):
        return (
            "If the classes come last in the scores, flatten both: scores.reshape(-1, "
            f"{scores.shape[-1]}) and labels.reshape(-1)."
        )
    if given == (*wanted, 1):
        return f"Use squeeze({len(wanted)}) on the column of labels."
    if given == scores.shape and scores.ndim > 1:
        return "If the labels are one-hot rows, use argmax(1)."
    if scores.ndim == 2 and labels.numel() == len(scores) and not labels.is_floating_point():
        return "There is a label for each row of scores, so flatten the labels: labels.reshape(-1)."
    if scores.ndim > 1 and given[:1] != scores.shape[:1]:
        return (
            "They differ in the number of samples. Look in the model for a view or reshape that "
            "changes the batch's size, or for a missing batch_first=True."
        )
    return (
        "Look for a missing or extra dimension in the model's output, as from a squeeze, or from "
        "not picking a sequence's last step. Probabilities as targets need the scores' own shape."
    )


def has_ignored(labels: Array, classes: int, ignore_index: int) -> bool:
    """Tell whether any label is `ignore_index`. Raise if another is out of range."""
    # Read as unsigned, a negative label is huge, so one comparison checks both ends.
    if not 0 <= ignore_index < classes and not np.count_nonzero(labels.view(np.uint64) >= classes):
        return False
    outside = labels[((labels < 0) | (labels >= classes)) & (labels != ignore_index)]
    if outside.size:
        message = (
            f"Label {outside[0]} is out of range: the model gives {classes} scores per sample, "
            f"so labels go from 0 to {classes - 1}. Either the classes are not numbered from 0, "
            "or the last layer has too few outputs."
        )
        if classes == 1:
            message += " For yes or no from one output, use BCEWithLogitsLoss."
        raise IndexError(message)
    return True


def _class_weights(weight: Operand | None, rows: Tensor) -> Tensor:
    classes = rows.shape[1]
    weights = as_tensor(np.ones(classes) if weight is None else weight, rows.dtype)
    if weights.shape != (classes,):
        raise ShapeError(
            f"weight needs one value for each of {classes} classes, not {weights.shape}."
        )
    return weights


def _by_class(
    losses: Tensor, weight: Operand | None, rows: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor | None]:
    """Multiply each row's loss by any weight of its class. Return those weights too."""
    if weight is None:
        return losses, None
    row_weights = called("each target's weight", _class_weights(weight, rows)[labels])
    return losses * row_weights, row_weights


def _reduce_rows(
    losses: Tensor, weights: Tensor | None, ignored: Tensor | None, labels: Tensor, reduction: str
) -> Tensor:
    if ignored is not None:
        losses = losses.masked_fill(ignored, 0)
        weights = ~ignored if weights is None else weights.masked_fill(ignored, 0)
    if reduction == "none":
        return losses.reshape(labels.shape)
    if reduction != "mean" or weights is None:
        return _reduce(losses, reduction)
    words = "sum of the weights" if weights.is_floating_point() else "count of kept targets"
    total = called(words, weights.sum())
    is_all_ignored = total == 0 and len(losses)
    return losses.sum() if is_all_ignored else losses.sum() / total


def _soft_cross_entropy(
    logits: Tensor, target: Tensor, weight: Operand | None, reduction: str, smoothing: float
) -> Tensor:
    rows = _as_rows(logits)
    probabilities = _as_rows(target)
    if rows.shape[1] == 1 and (target != 1).any():
        raise ShapeError(
            "With one score for each sample, cross_entropy is always 0. Give the model one output "
            "for each class, or use BCEWithLogitsLoss."
        )
    batched = target if target.ndim > 1 else probabilities
    taped(check_probabilities, batched, "cross_entropy", True)
    if smoothing:
        smoothed = (1 - smoothing) * probabilities + smoothing / rows.shape[1]
        probabilities = called("smoothed target", smoothed)
    log_p = rows.log_softmax(1)
    is_impossible = log_p.isinf()
    if is_impossible.any():  # 0 * log(0) counts as 0
        log_p = log_p.masked_fill((probabilities == 0) & is_impossible, 0)
    losses = (probabilities * log_p) @ -_class_weights(weight, rows)
    return _reduce(losses.reshape(_sample_shape(logits)), reduction)
