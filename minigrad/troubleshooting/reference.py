"""What a model is compared with: a guess, and a plain MLP that gets its data in good shape."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from minigrad import nn, optim
from minigrad.checks.mistakes import producer
from minigrad.core.ops import softmax
from minigrad.nn import functional as F
from minigrad.nn.containers import Activation
from minigrad.ops.elementwise import sigmoid
from minigrad.ops.neural import log_softmax
from minigrad.tensors import Tensor
from minigrad.tensors.creation import zeros
from minigrad.training.scores import Objective

HIDDEN = [64, 64]
MOST_COLUMNS = 100  # to scale one by one; more are taken to be of one kind, as pixels are
MOST_ONE_HOT = 2000  # numbers for a sample of tokens

Change: TypeAlias = Callable[[Tensor], Tensor]


def unchanged(values: Tensor) -> Tensor:
    return values


class Setup(NamedTuple):
    """What a trial trains. It may learn changed targets, if `outputs` changes its answers back."""

    model: nn.Module
    optimizer: optim.Optimizer
    inputs: Change = unchanged
    targets: Change = unchanged
    outputs: Change = unchanged


class Scaling:
    """Takes values to a mean of 0 and a deviation of 1. `line` says how, in code."""

    def __init__(self, values: Tensor, name: str) -> None:
        dim = 0 if values.ndim == 2 and values.shape[1] <= MOST_COLUMNS else None
        self.mean, deviation = values.mean(dim), values.std(dim, correction=0)
        self.std = deviation + (deviation == 0)
        self.is_needed = bool((self.mean.abs() + deviation).max() > 3 or deviation.max() < 0.1)
        axis, guard = "" if dim is None else dim, " + 1e-8" * bool((deviation == 0).any())
        divisor = f"({name}.std({axis}){guard})" if guard else f"{name}.std({axis})"
        self.line = f"{name} = ({name} - {name}.mean({axis})) / {divisor}"

    def apply(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std

    def undo(self, values: Tensor) -> Tensor:
        return values * self.std + self.mean


def is_regression(objective: Objective, output: Tensor, y: Tensor) -> bool:
    """Tell whether a model's outputs are estimates of the targets' own numbers."""
    is_alike = y.is_floating_point() and y[0].numel() == output[0].numel()
    is_own = not (objective.kind or objective.has_classes or ((y == 0) | (y == 1)).all())
    return is_alike and (objective.kind == "numbers" or is_own)


def plain_mlp(objective: Objective, output: Tensor, x: Tensor | None, y: Tensor) -> Setup:
    """Return an MLP that answers in the form of `output`. With no `x`, it can only guess."""
    inputs = (lambda x: zeros(len(x), 1, dtype=output.dtype)) if x is None else _features(x, output)
    sizes = [1] if x is None else [inputs(x[:1]).shape[1], *HIDDEN]
    shape, last = output.shape[1:], _last_step(objective, output, y)
    mlp = nn.MLP([*sizes, math.prod(shape)]).to(output.dtype)
    model = nn.Sequential(mlp, Activation(lambda scores: last(scores.reshape(-1, *shape))))
    rate = 0.03 if x is None else 0.01 if sizes[0] <= MOST_COLUMNS else 0.001
    return Setup(model, optim.Adam(model.parameters(), rate), inputs)


def _features(x: Tensor, like: Tensor) -> Change:
    """Make each sample a row of numbers near 1. Small integers may be tokens, so are one-hot."""
    count = 0 if x.is_floating_point() or x.min() < 0 else int(x.max()) + 1
    if 0 < count * x[0].numel() <= MOST_ONE_HOT:
        return lambda x: F.one_hot(x.clamp(0, count - 1), count).reshape(len(x), -1).to(like.dtype)
    scaling = Scaling(x.reshape(len(x), -1).to(like.dtype), "x")
    return lambda x: scaling.apply(x.reshape(len(x), -1).to(like.dtype))


def _last_step(objective: Objective, output: Tensor, y: Tensor) -> Change:
    """Return what turns raw scores into the kind of numbers that the loss takes."""
    op = None if objective.kind else producer(output.grad_fn)  # for the user's own, as their model
    if objective.kind == "probabilities" or op is sigmoid:
        return Tensor.sigmoid
    if objective.kind == "classes" or op is log_softmax:  # cross-entropy takes these as scores too
        return lambda scores: scores.log_softmax(-1 if op else 1)
    if op is softmax:
        return lambda scores: scores.softmax(-1)
    return Scaling(y, "y").undo if is_regression(objective, output, y) else unchanged
