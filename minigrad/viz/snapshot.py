"""A graph as a list of named values, which is what every view reads."""

import functools
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from minigrad.checks.blame import FaultFinder
from minigrad.checks.floats import all_finite, kind, quietly
from minigrad.checks.place import Call
from minigrad.checks.stamps import is_view, written_since
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, Node, Op, ancestors
from minigrad.nn import Module
from minigrad.ops import activations, neural, shapes
from minigrad.ops.function import FunctionOp
from minigrad.ops.op import label_of
from minigrad.tensors import Parameter, Tensor, node_of
from minigrad.tensors.arrays.following import tensor_behind
from minigrad.tensors.graph.careful import CarefulVisit
from minigrad.tensors.graph.grad_mode import grad_enabled
from minigrad.tensors.graph.node import NotedNode
from minigrad.trees import leaves

S = TypeVar("S", bound=CarefulVisit)

MOST_REDONE = 64 << 20  # bytes of values that are worked out again, after recorded writes
_LOSSES = (core_ops.cross_entropy, activations.binary_cross_entropy, neural.squared_error)


@dataclass(eq=False)
class Item:
    """One value: an input, a parameter (a leaf that requires grad), or an op's result."""

    role: Literal["input", "parameter", "result"]
    node: NotedNode
    value: Array
    name: str | None
    title: str  # the name, or failing that what it is
    calls: tuple[Call, ...] = ()  # those that it lies in, outermost first
    operands: list["Item | float"] = field(default_factory=list)
    users: list["Item"] = field(default_factory=list)
    # Inputs that it depends on though they are no operands, such as an embedding's token ids.
    also_from: list["Item"] = field(default_factory=list)
    is_weight: bool = False  # It is a parameter of the model, and not an input that requires grad.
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

    @property
    def needs(self) -> list["Item"]:
        """Every value that it was made from, whether as an operand or not."""
        return [*self.sources, *self.also_from]

    @property
    def shown_as(self) -> str:
        """Its role, except that an input which requires grad looks like any other input."""
        return "input" if self.role == "parameter" and not self.is_weight else self.role

    @property
    def function(self) -> Call | None:
        """The function of several ops that it belongs to, which the views show as one box."""
        return next((call for call in self.calls if call.kind == "function"), None)


class FirstFault(NamedTuple):
    """Where the first inf or NaN arose, with a few words for its box and a whole sentence."""

    item: Item
    label: str
    sentence: str


class Snapshot:
    """The values that `output` was computed from, each listed after its operands."""

    def __init__(
        self, output: Any, view: str, limit: int | None = None, takes_several: bool = False
    ) -> None:
        is_several = takes_several and isinstance(output, list | tuple | dict) and len(output) > 0
        outputs = leaves(output) if is_several else [output]
        # Indices and counts, as in a PackedSequence or the result of max(dim), have no graph.
        outputs = [x for x in outputs if x is not None and not _is_integers(x)] or [output]
        roots = [_root(tensor_behind(tensor), view) for tensor in outputs]
        nodes = [n for n in ancestors(Node(None, parents=roots)) if n.op and not n.released]
        if limit and len(nodes) > limit:
            raise ValueError(
                f"{view} takes up to {limit:,} ops, and this graph has {len(nodes):,}. Give it "
                "fewer layers or loop steps, or use draw(), which folds large graphs."
            )
        self.items: list[Item] = []
        self.models = list({id(x[0]): x[0] for node in nodes if (x := node.call.scope)}.values())
        self.item_of: dict[NotedNode, Item] = {}
        self._member_names = {
            node_of(member): name
            for model in self.models
            for name, member in (*model.named_parameters(), *model.named_buffers())
        }
        self._room = MOST_REDONE
        self._rewritten: set[Item] = set()  # Their memory has changed, so they are redone or lost.
        for node in nodes:
            self._add_result(node)
        self.results = [item for item in self.items if item.role == "result"]
        self.parameters = [item for item in self.items if item.role == "parameter"]
        self.output = self.items[-1]
        self._add_unrecorded_operands()
        self._find_weights()
        for key, tensor in output.items() if isinstance(output, dict) else ():
            item = self.item_of.get(node_of(tensor)) if isinstance(tensor, Tensor) else None
            if item and not item.name:
                item.name = item.title = str(key)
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

    def _add_result(self, node: NotedNode) -> None:
        assert node.op is not None
        calls = node.call.chain()
        result = Item("result", node, node.value, node.name, node.name or label_of(node.op), calls)
        # A view has no values of its own, and a recorded write changes its tensor's memory.
        shares_memory = node.op is shapes.write or is_view(node)
        result.overwritten = not shares_memory and written_since(node.value, node.number)
        for position, (value, parent) in enumerate(zip(node.inputs, node.sources)):
            if not isinstance(value, np.ndarray):
                result.operands.append(value)
                continue
            source = parent or NotedNode(value)
            operand = self._item_for(source, value, result, position)
            is_moved = node.op in shapes.MOVES and operand in self._rewritten
            if not (shares_memory or is_moved):  # those read memory that recorded writes change
                is_redone = operand in self._rewritten and not operand.is_lost
                is_other = is_redone and not np.array_equal(operand.value, value, equal_nan=True)
                operand.overwritten |= is_other or written_since(value, node.number)
            operand.users.append(result)
            result.operands.append(operand)
        for index in filter(None, node.sources[len(node.inputs) :]):
            indices = np.asarray(node.options["key"][0])
            result.also_from.append(self._item_for(index, indices, result))
        if node.op is shapes.write or (shares_memory and result.sources[0] in self._rewritten):
            self._work_out_again(result)
        self.items.append(result)
        self.item_of[node] = result

    def _work_out_again(self, item: Item) -> None:
        """Find the value that a tensor or its view had before later writes changed the memory."""
        self._rewritten.add(item)
        self._room -= item.value.nbytes
        item.is_lost = self._room < 0
        if not item.is_lost:
            values = [x.value if isinstance(x, Item) else x for x in item.operands]
            item.value = np.asarray(item.op.forward(*values, **item.node.options))

    def _item_for(self, node: NotedNode, value: Array, user: Item, position: int = -1) -> Item:
        """Return the item for one of a result's operands, which is added if it is a new leaf."""
        item = self.item_of.get(node) or self._add_leaf(node, value, user, position)
        if item.role != "result":  # A leaf lies only in the calls that hold all its users.
            item.calls = tuple(a for a, b in zip(item.calls, user.calls) if a is b)
        return item

    def _add_leaf(self, node: NotedNode, value: Array, user: Item, position: int) -> Item:
        is_parameter = position >= 0 and bool(user.node.parents[position]) and not node.released
        name = node.name or self._member_names.get(node)
        function = user.function
        origin = node.origin
        role = (function or user.calls[-1]).operands.get(node) if user.calls else None
        if node.released:
            what = "from an earlier step"
        elif is_parameter or (value.dtype == bool and not origin):
            what = "parameter" if is_parameter else "mask"
        elif role == "target" or (position > 0 and user.node.op in _LOSSES):
            what = "target"
        elif origin:
            layer = "" if origin.layer in (origin.model, *user.calls) else origin.layer.title
            what = f"{f'from {layer}' if layer else label_of(origin.op)} (no grad)"
        else:
            what = role or "input"
        leaf = Item("parameter" if is_parameter else "input", node, value, name, name or what)
        if function and not role and node not in self._member_names and not is_parameter:
            # The function made it. Unless it is the only sign of the targets, it stays inside.
            is_inside = what != "target" or "target" in function.operands.values()
            leaf.calls = user.calls if is_inside else user.calls[: user.calls.index(function)]
            origin = None if is_inside else origin  # The function's operands have the arrows.
        elif node in self._member_names or what in ("mask", "target"):
            leaf.calls = tuple(call for call in user.calls if call.kind == "module")
        elif origin:
            leaf.calls = user.calls[:1]
        for given in origin.inputs if origin else ():
            leaf.also_from.append(self._item_for(given, given.value, leaf))
        self.items.append(leaf)
        self.item_of[node] = leaf
        return leaf

    def _add_unrecorded_operands(self) -> None:
        """A function may have used a constant only in ops that were not recorded."""
        listed = self.items
        self.items = []
        used: dict[Call, tuple[Item, set[NotedNode]]] = {}
        for item in self.results:
            if function := item.function:
                nodes = used.setdefault(function, (item, set()))[1]
                nodes.update(source.node for source in item.needs)
        for function, (first, nodes) in used.items():
            missed = [node for node in function.operands if not node.op and node not in nodes]
            first.also_from += [self._item_for(node, node.value, first) for node in missed]
        self.items += listed

    def _find_weights(self) -> None:
        """Where there are Parameters, they are the weights. Otherwise, any leaf with grad is."""
        tensors = {item: item.node.tensor and item.node.tensor() for item in self.parameters}
        has_parameters = any(isinstance(tensor, Parameter) for tensor in tensors.values())
        for item, tensor in tensors.items():
            item.is_weight = isinstance(tensor, Parameter) or not has_parameters
            item.title = item.title if item.is_weight else item.name or "input"

    def visit(self, kind: type[S], seed: Array | None = None) -> S:
        """Set up a backward pass of our own, which changes no `.grad` and spends no node."""
        ends = [item.node for item in self.parameters]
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
            self.item_of[node].gradient = np.asarray(gradient)
        self._culprits = {node.number: culprit.number for node, culprit in visit.culprits.items()}

    @functools.cached_property
    def fault(self) -> FirstFault | None:
        """Where the first inf or NaN arose, if any did."""
        tracer = FaultFinder()
        for item in filter(_has_bad_value, self.results):
            bad = list(filter(_has_bad_value, item.sources))
            if any(s.role == "result" and kind(s.value) == kind(item.value) for s in bad):
                continue  # only passed along
            if found := tracer.value(item.node):
                culprit = self.item_of[found.node]
                inputs = (s for s in culprit.sources if s.role != "result" and s in bad)
                culprit = next(inputs, culprit)
                return FirstFault(culprit, f"first {kind(culprit.value)}", found.message)
        results = {item.node.number: item.node for item in self.results}
        for item in reversed(self.items):
            spoiler = results.get(self._culprits.get(item.node.number, 0))
            if spoiler and item.gradient is not None and not all_finite(item.gradient):
                found = tracer.gradient(item.gradient, spoiler)
                label = f"first {kind(item.gradient)} gradient"
                return FirstFault(self.item_of[found.node], label, found.message)
        return None


def _has_bad_value(item: Item) -> bool:
    return not (item.is_lost or all_finite(item.value))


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
