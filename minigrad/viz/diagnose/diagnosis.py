"""`diagnose`: a table of the layers, and what looks wrong with them."""

import itertools
import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from minigrad.checks.floats import quietly
from minigrad.checks.place import Call
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array
from minigrad.nn import Dropout, Module
from minigrad.nn.layers import BatchNorm
from minigrad.ops import elementwise
from minigrad.tensors import Tensor
from minigrad.viz.diagnose import findings
from minigrad.viz.formatting import heading, printable, size_text
from minigrad.viz.snapshot import Item, Snapshot

MAX_ROWS = 50
MAX_FINDINGS = 10
ALL_CLEAR = (
    "No problems found in this batch. That says nothing of the learning rate, the model's size,\n"
    "the labels or your loop. If it is not learning, run minigrad.troubleshoot(model, x, y)."
)
_HEADER = ["layer", "output shape", "parameters", "output size", "its gradient", "weight gradient"]
_ACTIVATIONS = (core_ops.relu, core_ops.tanh, elementwise.sigmoid)


class Layer(NamedTuple):
    """One row of the table: a layer's output, its gradient, and its weights' gradients, flat."""

    name: str
    output: Array
    gradient: Array | None
    weight_gradient: Array | None


@dataclass(repr=False)
class Diagnosis:
    """A report to print. `records` has each finding's kind, evidence and fix."""

    table: str
    records: list[findings.Finding]
    notes: list[str] = field(default_factory=list)  # on what may or may not be meant
    layers: list[Layer] = field(default_factory=list)

    @property
    def findings(self) -> list[str]:
        """The findings as sentences. It is empty for a healthy model."""
        return list(map(str, self.records))

    def __repr__(self) -> str:
        points = [textwrap.fill(f"- {text}", 96, subsequent_indent="  ") for text in self.findings]
        return "\n".join([self.table, "", *self.notes, *(points or [ALL_CLEAR])])


@quietly
def diagnose(loss: Tensor, model: Module | None = None) -> Diagnosis:
    """Report each layer's sizes (root mean square), and any common problem with its fix.

    It works before or after `backward()` and `step()`, and changes no `.grad`. Pass `model` if no
    Module that was called holds all the parameters that should be reached.

    >>> x, y = minigrad.datasets.moons()
    >>> net = minigrad.nn.MLP([2, 16, 2])
    >>> minigrad.diagnose(minigrad.nn.functional.cross_entropy(net(x), y)).findings
    []
    """
    snapshot = Snapshot(loss, "diagnose()")
    if snapshot.output.gradient is None or not snapshot.is_stale:
        snapshot.compute_gradients()
    found = itertools.chain(
        findings.inf_or_nan(snapshot),
        findings.unreached(snapshot, snapshot.models if model is None else [model]),
        findings.dead_relus(snapshot),
        findings.saturation(snapshot),
        findings.identical_units(snapshot),
        findings.gradient_sizes(snapshot),
        findings.accidental_broadcast(snapshot),
    )
    groups = _groups(snapshot)
    layers = [_layer(*group) for group in groups]
    table = _table([_row(layer, items) for layer, (_, items) in zip(layers, groups)])
    notes = _mode_notes(snapshot)
    if snapshot.note and snapshot.is_stale:  # Otherwise the gradients were computed afresh, above.
        notes.append(snapshot.note)
    return Diagnosis(table, list(dict.fromkeys(found))[:MAX_FINDINGS], notes, layers)


def _mode_notes(snapshot: Snapshot) -> list[str]:
    """Only the user knows whether this loss is for training or for scoring."""
    advice = {
        True: "is in train mode. To score or predict, call model.eval() first.",
        False: "is in eval mode. To train it, call model.train() first.",
    }
    layers = (layer for model in snapshot.models for layer in model.modules())
    found = (layer for layer in layers if isinstance(layer, Dropout | BatchNorm))
    return sorted({f"{type(layer).__name__} {advice[bool(layer.training)]}" for layer in found})


def _groups(snapshot: Snapshot) -> list[tuple[str, list[Item]]]:
    """Group the ops by innermost Module. Of the ops outside any, keep those that act as layers."""
    layers = []
    for _, run in itertools.groupby(snapshot.results, lambda item: _innermost(item) or item):
        items = list(run)
        last = items[-1]
        if call := _innermost(last):
            title = last.name if last.name and call.kind == "function" else call.title
            layers.append((printable(title), items))
        elif last.name or last.node.op in _ACTIVATIONS or _parameters(items) or not last.users:
            layers.append((heading(last), items))
    return layers


def _innermost(item: Item) -> Call | None:
    """Return the call of the layer that an op is in, or failing that of its function."""
    layer = next((call for call in reversed(item.calls) if call.kind == "module"), None)
    if layer and not list(layer.module.children()):
        return layer
    return item.function


def _parameters(items: list[Item]) -> list[Item]:
    return list(dict.fromkeys(x for item in items for x in item.sources if x.is_weight))


def _layer(title: str, items: list[Item]) -> Layer:
    last = items[-1]
    gradient = None if last.gradient is None else last.gradient.copy()
    of_weights = [p.gradient for p in _parameters(items) if p.gradient is not None]
    flat = np.concatenate(of_weights, axis=None) if of_weights else None
    return Layer(title, last.value.copy(), gradient, flat)


def _row(layer: Layer, items: list[Item]) -> list[str]:
    count = sum(p.value.size for p in _parameters(items))
    sizes = map(size_text, (layer.output, layer.gradient, layer.weight_gradient))
    return [layer.name, str(layer.output.shape), f"{count:,}" if count else "", *sizes]


def _table(layers: list[list[str]]) -> str:
    half = MAX_ROWS // 2
    hidden = len(layers) - MAX_ROWS
    if hidden > 0:
        layers = layers[:half] + layers[-half:]
    rows = [_HEADER, *layers]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = []
    for name, *numbers in rows:
        cells = [name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]
        lines.append("  ".join(cells).rstrip())
    if hidden > 0:
        lines.insert(1 + half, f"... {hidden:,} more layers ...")
    return "\n".join(lines)
