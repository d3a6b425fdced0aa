"""A graph as a list of named values, which is what every view reads."""

import functools
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from minigrad.checks.blame import Tracer
from minigrad.checks.floats import all_finite, kind, quietly
from minigrad.checks.stamps import is_view, written_since
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Node, Op, ancestors
from minigrad.nn import Module
from minigrad.ops import neural, shapes
from minigrad.ops.function import FunctionOp
from minigrad.ops.op import label_of
from minigrad.tensors import Tensor, node_of
from minigrad.tensors.careful import CarefulVisit
from minigrad.tensors.grad_mode import grad_enabled
from minigrad.tensors.node import NotedNode
from minigrad.trees import leaves

S = TypeVar("S", bound=CarefulVisit)

MOST_REDONE = 64 << 20  # bytes of values that are worked out again, after recorded writes
_LOSSES = (core_ops.cross_entropy, neural.binary_cross_entropy, neural.squared_error)


@dataclass(eq=False)
class Call:
    """A run of consecutive ops inside one Module."""

    module: Any
    path: str

    @property
    def title(self) -> str:
        kind = type(self.module).__name__
        return f"{self.path}: {kind}" if self.path else kind


@dataclass(eq=False)
class Item:
    """One value: an input, a parameter (a leaf that requires grad), or an op's result."""

    role: Literal["input", "parameter", "result"]
    node: NotedNode
    value: Array
    name: str | None
    title: str  # the name, or failing that what it is
    calls: tuple[Call, ...] = ()  # the Modules that it lies in, outermost first
    operands: list["Item | float"] = field(default_factory=list)
    users: list["Item"] = field(default_factory=list)
    gradient: Array | None = None
    overwritten: bool = False  # by a write that is not in the graph, such as an optimizer's
    is_lost: bool = False  # a recorded write has changed it, and it is too large to work out again

    @property
    def op(self) -> Op:
        """The op that made a result."""
        assert self.node.op is not None
        return self.node.op

    @property
    def sources(self) -> list["Item"]:
        """The operands that are not plain numbers."""
        return [operand for operand in self.operands if isinstance(operand, Item)]


class Snapshot:
    """The values that `output` was computed from, each listed after its operands."""

    def __init__(
        self, output: Any, view: str, limit: int | None = None, takes_several: bool = False
    ) -> None:
        is_several = takes_several and isinstance(output, list | tuple) and len(output) > 0
        outputs = leaves(output) if is_several else [output]
        # Indices and counts, as in a PackedSequence or the result of max(dim), have no graph.
        outputs = [x for x in outputs if x is not None and not _is_integers(x)] or [output]
        roots = [_root(tensor, view) for tensor in outputs]
        nodes = [n for n in ancestors(Node(None, parents=roots)) if n.op and not n.released]
        if limit and len(nodes) > limit:
            raise ValueError(
                f"{view} takes up to {limit:,} ops, and this graph has {len(nodes):,}. Give it "
                "fewer layers or loop steps, or use draw(), which folds large graphs."
            )
        self.items: list[Item] = []
        self.models = list(
            {id(node.scope[0]): node.scope[0] for node in nodes if node.scope}.values()
        )
        self._by_node: dict[NotedNode, Item] = {}
        self._paths = {id(m): path for model in self.models for path, m in model.named_modules()}
        self._member_names = {
            node_of(member): name
            for model in self.models
            for name, member in (*model.named_parameters(), *model.named_buffers())
        }
        calls: tuple[Call, ...] = ()
        self._room, self._rewritten = MOST_REDONE, set[Item]()
        for node in nodes:
            calls = self._calls_of(node, calls)
            self._add_result(node, calls)
        self.results = [item for item in self.items if item.role == "result"]
        self.output = self.items[-1]
        if limit and any(item.is_lost for item in self.items):
            raise ValueError(
                f"{view} needs the tensor as it was after each write, and here those pass "
                f"{MOST_REDONE >> 20} MiB. Give it a smaller tensor or fewer writes, or use draw()."
            )

        self.note = ""
        self._culprits: dict[int, int] = {}  # by node number, as in BackwardPass
        if passed := [root for root in roots if root.backward_pass]:
            # Gradients of different losses must not be mixed, so show those of the latest pass.
            root = max(passed, key=lambda root: root.backward_pass.time)
            self._recall(root.backward_pass, root, is_whole=len(roots) == 1)

    def _recall(self, latest: Any, root: NotedNode, is_whole: bool) -> None:
        self._culprits = latest.culprits
        for item in self.items:
            gradient = latest.gradients.get(item.node.number)
            if gradient is not None and not written_since(gradient, root.number):
                item.gradient = np.asarray(gradient)
        # A plain pass may leave a NaN on the way, in an element that the loss does not use. And a
        # large graph, or a read of part of a large tensor, keeps no gradients on the way.
        found = [item.gradient for item in self.items if item.gradient is not None]
        has_nan = not self._culprits and not all(map(all_finite, found))
        has_gap = any(i.gradient is None and i.node.backward_pass is latest for i in self.results)
        is_plain = not any(i.node.hooks or isinstance(i.node.op, FunctionOp) for i in self.items)
        is_last = self.output.gradient is not None and is_whole
        if (has_nan or has_gap) and is_plain and is_last and not self.is_stale:
            self.compute_gradients(seed=self.output.gradient)
        elif has_gap:
            self.note = "Some gradients on the way were not kept, to save memory."

    @property
    def is_stale(self) -> bool:
        """Whether any value has been overwritten since it was used."""
        return any(item.overwritten for item in self.items)

    def _calls_of(self, node: NotedNode, previous: tuple[Call, ...]) -> tuple[Call, ...]:
        calls: list[Call] = []
        for module, call in zip(node.scope, previous):
            if call.module is not module:
                break
            calls.append(call)
        entered = node.scope[len(calls) :]
        return (*calls, *[Call(module, self._paths.get(id(module), "")) for module in entered])

    def _add_result(self, node: NotedNode, calls: tuple[Call, ...]) -> None:
        assert node.op is not None
        result = Item("result", node, node.value, node.name, node.name or label_of(node.op), calls)
        # A view has no values of its own, and a recorded write changes its tensor's memory.
        shares_memory = node.op is shapes.write or is_view(node)
        result.overwritten = not shares_memory and written_since(node.value, node.number)
        for position, (value, parent) in enumerate(zip(node.inputs, node.sources)):
            if not isinstance(value, np.ndarray):
                result.operands.append(value)
                continue
            source = parent or NotedNode(value)
            operand = self._by_node.get(source) or self._add_leaf(source, result, position)
            if operand.role != "result":
                operand.calls = _common_start(operand.calls, calls)
            is_moved = node.op in shapes.MOVES and (operand in self._rewritten or operand.is_lost)
            if not (shares_memory or is_moved):  # those read memory that recorded writes change
                is_other = operand in self._rewritten and not _are_equal(operand.value, value)
                operand.overwritten |= is_other or written_since(value, node.number)
            operand.users.append(result)
            result.operands.append(operand)
        if node.op is shapes.write or (
            shares_memory and (result.sources[0].is_lost or result.sources[0] in self._rewritten)
        ):
            self._work_out_again(result)
        self.items.append(result)
        self._by_node[node] = result

    def _work_out_again(self, item: Item) -> None:
        """Find the value that a tensor or its view had before later writes changed the memory."""
        self._room -= item.value.nbytes
        item.is_lost = self._room < 0
        if not item.is_lost:
            values = [x.value if isinstance(x, Item) else x for x in item.operands]
            item.value = np.asarray(item.op.forward(*values, **item.node.options))
            self._rewritten.add(item)

    def _add_leaf(self, node: NotedNode, user: Item, position: int) -> Item:
        value = user.node.inputs[position]
        is_parameter = user.node.parents[position] is not None and not node.released
        name = node.name or self._member_names.get(node)
        if node.released:
            what = "from an earlier step"
        elif is_parameter or value.dtype == bool:
            what = "parameter" if is_parameter else "mask"
        else:
            what = "target" if position and user.node.op in _LOSSES else "input"
        leaf = Item("parameter" if is_parameter else "input", node, value, name, name or what)
        if node in self._member_names or what in ("mask", "target"):
            leaf.calls = user.calls
        self.items.append(leaf)
        self._by_node[node] = leaf
        return leaf

    def visit(self, kind: type[S], seed: Array | None = None) -> S:
        """Set up a backward pass of our own, which changes no `.grad` and spends no node."""
        ends = [item.node for item in self.items if item.role == "parameter"]
        seed = np.ones_like(self.output.value) if seed is None else seed
        return kind(self.output.node, seed, [item.node for item in self.results], ends)

    @quietly
    def compute_gradients(
        self, visit: CarefulVisit | None = None, seed: Array | None = None
    ) -> None:
        """Give each item its gradient, by default of the output's sum."""
        if self.is_stale:
            raise RuntimeError(
                "A value in this graph has since been changed in place, as by optimizer.step(). "
                "Compute the loss again, and look at it before the next step()."
            )
        grad_enabled.set(False)
        visit = visit or self.visit(CarefulVisit, seed)
        shown = {item.node for item in self.results if not item.is_lost}
        for node, gradient in visit.walk(shown).items():
            self._by_node[node].gradient = np.asarray(gradient)
        self._culprits = {node.number: culprit.number for node, culprit in visit.culprits.items()}

    def item_of(self, node: NotedNode) -> Item:
        return self._by_node[node]

    @functools.cached_property
    def fault(self) -> tuple[Item, str, str] | None:
        """Where the first inf or NaN arose, if any did: the item, a few words, and a sentence."""
        tracer = Tracer()
        for item in self.results:
            if item.is_lost or all_finite(item.value):
                continue
            bad = [
                source
                for source in item.sources
                if not (source.is_lost or all_finite(source.value))
            ]
            if any(s.role == "result" and kind(s.value) == kind(item.value) for s in bad):
                continue  # only passed along
            if found := tracer.value(item.node):
                culprit = self._by_node[found.node]
                inputs = (s for s in culprit.sources if s.role != "result" and s in bad)
                culprit = next(inputs, culprit)
                return culprit, f"first {kind(culprit.value)}", found.message
        results = {item.node.number: item.node for item in self.results}
        for item in reversed(self.items):
            spoiler = results.get(self._culprits.get(item.node.number, 0))
            if spoiler and item.gradient is not None and not all_finite(item.gradient):
                found = tracer.gradient(item.gradient, spoiler)
                return (
                    self._by_node[found.node],
                    f"first {kind(item.gradient)} gradient",
                    found.message,
                )
        return None


def _is_integers(value: Any) -> bool:
    return isinstance(value, Tensor) and not value.is_floating_point()


def _root(output: Tensor, view: str) -> NotedNode:
    if not isinstance(output, Tensor):
        fixes: dict[Any, str] = {
            float: " Leave out any .item().",
            tuple | list: " Pick one of its items.",
            Module: " For a model, pass its output: model(x).",
        }
        fix = next((fix for kind, fix in fixes.items() if isinstance(output, kind)), "")
        raise TypeError(
            f"{view} takes a tensor such as the loss, not {type(output).__name__}.{fix}"
        )
    if output.grad_fn is None:
        raise ValueError(
            f"This tensor has no recorded ops for {view} to show. Compute it from tensors with "
            "requires_grad=True, outside no_grad(), and without detach()."
        )
    if output.grad_fn.released:
        raise ValueError(
            "This tensor's graph was released by a later backward() to the same parameters, or for "
            f"a large graph by their next use. Call {view} before the next training step, or "
            "compute the tensor again."
        )
    return output.grad_fn


def _common_start(first: tuple[Call, ...], second: tuple[Call, ...]) -> tuple[Call, ...]:
    return tuple(a for a, b in zip(first, second) if a is b)


def _are_equal(first: Array, second: Array) -> bool:
    return np.array_equal(first, second, equal_nan=True)
