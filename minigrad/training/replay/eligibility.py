"""Whether a step may be replayed. A stale trace is a wrong result, so any doubt means no."""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any

from minigrad import nn, optim
from minigrad.checks.owners import our_function
from minigrad.nn import functional as F
from minigrad.nn.containers import Activation
from minigrad.tensors import Tensor, namespace, node_of
from minigrad.tensors.graph.tape import Ran, Tape
from minigrad.training.scores import Loss, loss_for_classes
from minigrad.utils import data

# Beyond these sizes the arithmetic takes most of the time, and replay does not speed that up.
MOST_WEIGHTS = 200_000
MOST_NUMBERS = 1_000_000  # made by one forward pass

# These look at their data only through ops and `taped`.
LAYERS = {
    nn.Sequential, nn.MLP, Activation, nn.Linear, nn.Embedding, nn.LayerNorm, nn.BatchNorm1d,
    nn.BatchNorm2d, nn.Conv1d, nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.ReLU,
    nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Softplus, nn.Tanh, nn.Sigmoid, nn.Softmax,
    nn.LogSoftmax, nn.Dropout, nn.Dropout2d, nn.Flatten, nn.Identity,
}  # fmt: skip
LOSSES = {
    nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.BCELoss, nn.BCEWithLogitsLoss, nn.NLLLoss,
    nn.CrossEntropyLoss,
}  # fmt: skip
OPTIMIZERS = {
    optim.SGD, optim.Adam, optim.AdamW, optim.Adamax, optim.Adagrad, optim.Adadelta, optim.RMSprop,
}  # fmt: skip
_FUNCTIONS: list[Any] = [
    namespace.relu, F.relu, F.tanh, F.sigmoid, F.leaky_relu, F.elu, F.gelu, F.silu, F.softplus,
    F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.binary_cross_entropy,
    F.binary_cross_entropy_with_logits, F.cross_entropy, F.nll_loss, loss_for_classes,
]  # fmt: skip
_UNWRAPPED = list(map(our_function, _FUNCTIONS))  # each has several public names
_KNOWN = LAYERS | LOSSES | OPTIMIZERS | {
    data.DataLoader, data.TensorDataset, data.Subset, data.RandomSampler, data.SubsetRandomSampler,
    data.WeightedRandomSampler,
}  # fmt: skip


def obstacles(
    model: nn.Module, loss: Loss, optimizer: optim.Optimizer, loader: data.DataLoader
) -> Iterator[str]:
    """Yield the reasons not to trace a step."""
    parts = [*model.modules(), loss, optimizer, *_parts_of(loader)]
    for part in itertools.filterfalse(_is_ours, parts):
        yield f"this {type(part).__name__} has a hook, an in-place op or code of the user's own"
    classes = {base for part in parts for base in type(part).__mro__}
    homes: list[Any] = [*(x for x in classes if x.__module__ != "builtins"), F, Tensor]
    for home in homes:
        if not all(map(_is_unpatched, vars(home).values())):
            yield f"{home.__name__} has been patched"
    if any(tensor.requires_grad for tensor in _parts_of(loader)[0].tensors):
        yield "the data requires grad"
    if sum(p.numel() for p in model.parameters()) > MOST_WEIGHTS:
        yield "the model is too large to gain"


def obstacles_on(
    tape: Tape, x: Tensor, output: Tensor, loss: Tensor, loss_fn: Loss
) -> Iterator[str]:
    """Yield the reasons not to compile a step, now that it has run."""
    ops = [event for event in tape if isinstance(event, Ran)]
    nodes = {op.node for op in ops if op.node}
    parents = {parent for node in nodes for parent in node.parents if parent}
    if any(node.made_at != node_of(loss).made_at for node in nodes):
        yield "code of the user's own ran an op"
    if any(parent.hooks for parent in parents):
        yield "a tensor has a hook"
    weights = loss_fn.buffers() if isinstance(loss_fn, nn.Module) else ()
    if any(weight.requires_grad or weight.ndim >= output.ndim for weight in weights):
        yield "the loss has a weight that learns, or one for each row of a batch"
    if any(parent.op for parent in parents - nodes):
        yield "the model mixes dtypes"
    if output.shape[:1] != x.shape[:1]:
        yield "the output has no row for each sample"
    if sum(op.out.size for op in ops if op.out.base is None) > MOST_NUMBERS:
        yield "the batch is too large to gain"


def is_plain_data(loader: data.DataLoader) -> bool:
    """Tell whether a loader runs no code of the user's own."""
    return all(map(_is_ours, _parts_of(loader)))


def _parts_of(loader: data.DataLoader) -> list[Any]:
    """List the innermost dataset, and all that stands between it and `fit`."""
    parts: list[Any] = [loader.dataset, loader]
    while type(parts[0]) is data.Subset:
        parts.insert(0, parts[0].dataset)
    return parts if loader.sampler is None else [*parts, loader.sampler]


def _is_ours(part: Any) -> bool:
    if type(part) not in _KNOWN:
        return our_function(part) in _UNWRAPPED
    if any(getattr(part, name, None) for name in ("_mg_hooks", "inplace", "collate_fn")):
        return False
    return all(
        not hasattr(type(part), name) and (isinstance(value, nn.Module) or _is_ours(value))
        for name, value in vars(part).items()
        if callable(value)
    )


def _is_unpatched(value: Any) -> bool:
    if inspect.isfunction(value):
        return our_function(value) is not None
    return not callable(value) or value is object.__hash__ or value is vars(F)["__getattr__"]
