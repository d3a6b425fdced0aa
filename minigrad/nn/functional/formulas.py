"""What each layer computes. Most are a few ops put together, so they need no rule of their own."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from minigrad.checks import modes, place
from minigrad.checks.errors import (
    ShapeError,
    broadcasts_to,
    not_integers,
    running_layer,
    wrong_input,
)
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array
from minigrad.ops import activations, linalg, neural, normal
from minigrad.tensors import Operand, Tensor, apply, one_box, overwrite, random, unwrap, wrap
from minigrad.tensors.arguments import number_of, shape_of
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.graph.boxes import called
from minigrad.tensors.graph.grad_mode import set_grad_enabled
from minigrad.tensors.graph.tape import taped


def linear(input: Operand, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `input @ weight.T + bias` as one op."""
    try:
        if weight.ndim == 2 and (bias is None or bias.ndim < 2):
            operands = (input, weight) if bias is None else (input, weight, bias)
            return apply(linalg.linear, *operands)
    except ShapeError:
        shape = np.shape(input)
        features = weight.shape[1]
        if shape[-1:] != (features,):
            noun = "feature" if features == 1 else "features"
            expected = f"{features} {noun} in the last dimension"
            raise wrong_input("linear", expected, shape, _linear_fix(shape, features)) from None
    raise ShapeError("linear needs a weight of shape (out, in) and a bias of shape (out,).")


def _linear_fix(shape: tuple[int, ...], features: int) -> str:
    each = math.prod(shape[1:])  # how many numbers a sample holds
    if len(shape) < 2 and features == 1:
        return "For a batch of single numbers, make it a column: x.reshape(-1, 1)."
    if len(shape) > 2 and each == features:
        return f"Each sample holds {each} numbers in all, so put an nn.Flatten() before this layer."
    if len(shape) > 2:
        return (
            f"To make each sample one row, put an nn.Flatten() before it, with in_features={each}. "
            "To act on the last dimension alone, check in_features and the order of the dimensions."
        )
    if not shape:
        return ""
    return (
        f"Set its in_features to {shape[-1]} if the input is as you meant it. If not, look for a "
        "wrong size, view or transpose before this layer."
    )


def _maybe_in_place(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    if not inplace:
        return result
    overwrite(input, result)
    return input


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Compute max(x, 0)."""
    result = apply(core_ops.relu, input)
    return _maybe_in_place(input, result, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Keep positive elements, and multiply the others by `negative_slope`."""
    x = as_tensor(input)
    result = apply(activations.leaky_relu, x, slope=number_of(negative_slope, "negative_slope"))
    return _maybe_in_place(x, result, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Keep positive elements, and turn the others into `alpha * (exp(x) - 1)`."""
    x = as_tensor(input)
    result = apply(activations.elu, x, alpha=number_of(alpha, "alpha"))
    return _maybe_in_place(x, result, inplace)


@one_box("GELU")
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Multiply x by the normal distribution's CDF at x, or by its "tanh" approximation."""
    x = as_tensor(input)
    if approximate == "none":
        return x * apply(normal.normal_cdf, x)
    if approximate != "tanh":
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}.")
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x**2)).tanh())


@one_box("SiLU")
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Compute x * sigmoid(x)."""
    x = as_tensor(input)
    return x.mul_(x.sigmoid()) if inplace else x * x.sigmoid()


@one_box("softplus")
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Compute log(1 + exp(beta * x)) / beta, or just x where beta * x exceeds `threshold`."""
    x = as_tensor(input)
    beta = number_of(beta, "beta")
    scaled = x if beta == 1 else x * beta
    smooth = apply(activations.softplus, scaled)
    return x.where(scaled > threshold, smooth if beta == 1 else smooth / beta)


def dropout(
    input: Tensor, p: float = 0.5, training: bool | None = None, inplace: bool = False
) -> Tensor:
    """Zero each element with probability `p`, and scale the rest to keep the mean.

    It is on unless `training` is False, whatever the mode of the model that calls it.
    """
    if training is None and p:
        modes.check_dropout("Pass training=self.training, or make an nn.Dropout in __init__.")
    return drop(as_tensor(input), p, training is None or training, inplace)


def drop(x: Tensor, p: float, is_on: bool, inplace: bool = False, shared_dims: int = 0) -> Tensor:
    """Do dropout. Elements that differ only in the last `shared_dims` are dropped together."""
    if not 0 <= p <= 1:
        raise ValueError(f"Dropout's p is a probability from 0 to 1, not {p}.")
    if not is_on or p == 0:
        return x
    shape = x.shape[: x.ndim - shared_dims] + (1,) * shared_dims
    kept = wrap(random.draw(None, "random", shape, np.float32)) >= p
    scale = 1 / (1 - p) if p < 1 else 0
    mask = kept.to(x.dtype) * scale
    mask.name = "dropout mask"
    return x.mul_(mask) if inplace else x * mask


def _check_range(indices: Array, limit: float, what: str) -> None:
    outside = indices[(indices < 0) | (indices >= limit)]
    if outside.size:
        who = running_layer(what)
        raise IndexError(f"{who} got {outside[0]}, which is not from 0 to {limit - 1}.")


def _indices(input: Operand, limit: float, what: str) -> Tensor:
    indices = as_tensor(input)
    if indices.dtype.kind not in "iu":
        raise TypeError(not_integers(f"{what}'s input", unwrap(indices)))
    taped(_check_range, indices, limit, what)
    return indices.long()


@one_box("embedding")
def embedding(input: Operand, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """Look up a row of `weight` for each integer. Row `padding_idx` gets no gradient."""
    indices = _indices(input, len(weight), "An embedding")
    rows = weight[indices]
    if indices.ndim == 0:  # A single index gives a view, and a write to it would change the table.
        rows = rows.clone()
    if padding_idx is None:
        return rows
    is_trained = indices != padding_idx % len(weight)
    mask = called("is not padding", is_trained[..., None])
    return rows.where(mask, called("rows (no grad)", rows.detach()))


def one_hot(input: Operand, num_classes: int = -1) -> Tensor:
    """Turn each integer into a row of zeros with a 1 in that place."""
    limit = math.inf if num_classes == -1 else num_classes
    labels = _indices(input, limit, "one_hot")
    if num_classes == -1:
        num_classes = int(labels.max()) + 1
    return (labels[..., None] == np.arange(num_classes)).long()


def _scale_and_shift(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: tuple[int, ...]
) -> Tensor:
    if weight is not None and bias is not None:
        return apply(neural.scale_and_shift, x, weight, bias, shape=shape)
    if weight is not None:
        return x * weight.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


@one_box("layer norm")
def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each sample over its last dimensions, then scale and shift."""
    x = as_tensor(input)
    shape = shape_of([normalized_shape])
    if x.shape[-len(shape) :] != shape:
        raise wrong_input("layer_norm", f"a shape that ends in {shape}", x.shape)
    axes = tuple(range(x.ndim - len(shape), x.ndim))
    standard = apply(neural.standardize, x, axis=axes, eps=float(eps))
    return _scale_and_shift(standard, weight, bias, shape)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each feature (dim 1) over the batch, or by the running statistics."""
    x = as_tensor(input)
    sizes = [len(t) for t in (running_mean, running_var, weight, bias) if t is not None]
    if x.ndim < 2 or any(size != x.shape[1] for size in sizes):
        features = sizes[0] if sizes else "features"
        raise wrong_input("batch_norm", f"shape (batch, {features})", x.shape)
    count = x.numel() // max(x.shape[1], 1)
    if training and count < 2:
        raise ValueError(
            "Batch norm needs more than one sample while training. Call model.eval() to "
            "predict, or choose a batch size that leaves no last batch of one."
        )
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("batch_norm needs running statistics, or training=True.")
        return _batch_norm(x, running_mean, running_var, weight, bias, float(eps))
    result = _batch_norm(x, None, None, weight, bias, float(eps))
    if running_mean is not None:
        overwrite(running_mean, apply(neural.moving_average, running_mean, x, momentum=momentum))
    if running_var is not None:
        with set_grad_enabled(False):
            biased = apply(neural.variance, x, axis=(0, *range(2, x.ndim)))
        options = {"momentum": momentum, "scale": count / (count - 1)}
        overwrite(running_var, apply(neural.moving_average, running_var, biased, **options))
    return result


@one_box("batch norm")
def _batch_norm(
    input: Tensor, running_mean: Any, running_var: Any, weight: Any, bias: Any, eps: float
) -> Tensor:
    shape = (input.shape[1], *[1] * (input.ndim - 2))
    if running_mean is None:
        standard = apply(neural.standardize, input, axis=(0, *range(2, input.ndim)), eps=eps)
    else:
        operands = input, running_mean, running_var
        standard = apply(neural.standardize_by, *operands, shape=shape, eps=eps)
    return _scale_and_shift(standard, weight, bias, shape)


@one_box("normalize")
def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Scale each vector along `dim` to a norm of 1."""
    x = as_tensor(input)
    return x / x.norm(p, dim, keepdim=True).clamp(min=eps)


@one_box("attention")
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """Average the values, for each query, by softmax(query @ key.mT / √width).

    A bool `attn_mask` says which keys a query may see, and a float one is added to the scores.
    `is_causal` lets it see none after its own place. A query that sees no key gives zeros.
    """
    query, key, value = map(as_tensor, (query, key, value))
    _check_attention_shapes(query.shape, key.shape, value.shape)
    if scale is None:
        scale = 1 / math.sqrt(query.shape[-1])
    scores = called("scores", query @ called("key, transposed", key.mT))
    scores = called("scaled scores", scores * scale)
    if is_causal:
        is_seen = np.tri(*scores.shape[-2:], dtype=np.bool_)
        scores = called("masked scores", scores.where(is_seen, -math.inf))
    if dropout_p:
        modes.check_dropout("Pass dropout_p=p if self.training else 0.")
    if attn_mask is None:
        weights = scores.softmax(-1)
    else:
        weights = _masked_softmax(scores, as_tensor(attn_mask))
    weights = called("weights", weights, "heads")
    if dropout_p:
        weights = called("after dropout", drop(weights, dropout_p, True))
    return weights @ value


def _masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    _check_attention_mask(mask, scores.shape)
    if mask.is_floating_point():
        scores = called("masked scores", scores + mask.to(scores.dtype))
    else:
        scores = called("masked scores", scores.where(mask, -math.inf))
    # A query that sees no key has only scores of -inf, and their softmax would be NaN.
    is_blind = (scores == -math.inf).all(-1, keepdim=True)
    if is_blind.any():
        return scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
    return scores.softmax(-1)


def _check_attention_shapes(*shapes: tuple[int, ...]) -> None:
    query, key, value = shapes
    are_matrices = all(len(shape) >= 2 for shape in shapes)
    # Broadcasting lines up the batches' dimensions from the right, and stretches a length of 1.
    lined_up = zip_longest(*(reversed(shape[:-2]) for shape in shapes), fillvalue=1)
    do_batches_fit = all(len(set(lengths) - {1}) <= 1 for lengths in lined_up)
    if not (are_matrices and do_batches_fit and query[-1] == key[-1] and key[-2] == value[-2]):
        raise ShapeError(
            "Attention takes a query of shape (..., L, E), a key of (..., S, E) and a value of "
            f"(..., S, V), not {shapes}. Make the two E equal, the two S, and the batches."
        )


def _check_attention_mask(mask: Tensor, scores: tuple[int, ...]) -> None:
    if not broadcasts_to(mask.shape, scores):
        raise ShapeError(
            f"attn_mask has shape {mask.shape}, but the scores that it masks have shape {scores}, "
            "which is (..., queries, keys). Counting from the last dimension, each of the mask's "
            "lengths must match or be 1, and it may have no extra dimension."
        )
    if mask.is_floating_point() and not mask.requires_grad:
        taped(_warn_of_zeros_and_ones, mask)


def _warn_of_zeros_and_ones(values: Array) -> None:
    ones = np.count_nonzero(values == 1)
    zeros = np.count_nonzero(values == 0)
    if ones and zeros and ones + zeros == values.size:
        place.warn(
            "A float attn_mask is added to the scores, so one of 0s and 1s hides nothing. Make it "
            "bool, with True for each key that a query may see."
        )
