"""A graph as a list of named values, which is what every view reads."""

import functools
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from minigrad.checks.blame import FaultFinder
from minigrad.checks.floats import all_finite, kind, quietly
from minigrad.checks.place import Call
from minigrad.checks.stamps import is_view, written_since
from minigrad.core import ops as core_ops
from minigrad.core import tensor as core
from minigrad.core.engine import Array, Node, Op, ancestors
from minigrad.nn import Module
from minigrad.ops import activations, neural, shapes
from minigrad.ops.function import FunctionOp
from minigrad.ops.op import label_of
from minigrad.tensors import Parameter, Tensor, node_of
from minigrad.tensors.arrays.following import tensor_behind
from minigrad.tensors.graph.bare import noted_copy
from minigrad.tensors.graph.careful import CarefulVisit
from minigrad.tensors.graph.grad_mode import grad_enabled
from minigrad.tensors.graph.node import NotedNode, Role
from minigrad.trees import leaves

S = TypeVar("S", bound=CarefulVisit)

# What a leaf is for. An "argument" is one that a function knows by a name of its own, and a
# "constant" is one that a function made.
Purpose: TypeAlias = Literal[
    "parameter", "data", "argument", "constant", "mask", "target", "carried over"
]

MOST_REDONE = 64 << 20  # bytes of values that are worked out again, after recorded writes
_TITLES: dict[Purpose, str] = {
    "parameter": "parameter",
    "mask": "mask",
    "target": "target",
    "carried over": "from an earlier step",
}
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
    purpose: Purpose | None = None  # Only a leaf has one.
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
    def in_layer(self) -> Role:
        """The role that its layer gave it, if any."""
        return self.node.meaning.role if self.node.meaning else None

    @property
    def function(self) -> Call | None:
        """The function of several ops that it belongs to, which the views show as one box."""
        return next((call for call in self.calls if call.kind == "function"), None)


class FirstFault(NamedTuple):
    """Where the first inf or NaN arose: in which box, in which array, and in which pass."""

    item: Item
    array: Array
    is_forward: bool
    sentence: str

    @property
    def label(self) -> str:
        """A few words for its box."""
        words = f"first {kind(self.array)}"
        return words if self.is_forward else f"{words} gradient"


class Snapshot:
    """The values that `output` was computed from, each listed after its operands."""

    def __init__(
        self, output: Any, view: str, limit: int | None = None, takes_several: bool = False
    ) -> None:
        copies: dict[Any, NotedNode] = {}  # of the core's nodes, if the tensors are the core's own
        roots = [_root(tensor, view, copies) for tensor in _outputs(output, takes_several)]
        above_all = Node(None, parents=roots)
        nodes = [node for node in ancestors(above_all) if node.op and not node.released]
        if limit and len(nodes) > limit:
            raise ValueError(
                f"{view} takes up to {limit:,} ops, and this graph has {len(nodes):,}. Give it "
                "fewer layers or loop steps, or use draw(), which folds large graphs."
            )
        outermost = [node.call.scope[0] for node in nodes if node.call.scope]
        self.models = list({id(model): model for model in outermost}.values())
        self._list_items(nodes)
        if isinstance(output, dict):
            self._name_after_keys(output, copies)
        if limit and any(item.is_lost for item in self.items):
            raise ValueError(
                f"{view} needs the tensor as it was after each write, and here those pass "
                f"{MOST_REDONE >> 20} MiB. Give it a smaller tensor or fewer writes, or use draw()."
            )

        self.note = ""
        # From the number of each node with a bad gradient, to that of the op that spoiled it.
        self._culprits: dict[int, int] = {}
        if passed := [root for root in roots if root.backward_pass]:
            # Gradients of different losses must not be mixed, so show those of the latest pass.
            root = max(passed, key=lambda root: root.backward_pass.time)
            self._recall_gradients(root)
            self._fill_gaps(root.backward_pass, has_one_root=len(roots) == 1)
        elif copies:
            self._catch_up_with_the_core(has_one_root=len(roots) == 1)

    def _list_items(self, nodes: list[NotedNode]) -> None:
        self.items: list[Item] = []
        self.item_of: dict[NotedNode, Item] = {}
        self._member_names = {
            node_of(member): name
            for model in self.models
            for name, member in (*model.named_parameters(), *model.named_buffers())
        }
        self._rewritten: set[Item] = set()  # Their memory has changed, so they are redone or lost.
        self._room = MOST_REDONE
        for node in nodes:
            self._add_result(node)
        self.results = [item for item in self.items if item.role == "result"]
        self.parameters = [item for item in self.items if item.role == "parameter"]
        self.output = self.items[-1]
        self._add_unrecorded_operands()
        self._find_weights()

    def other_names(self) -> dict[Item, list[str]]:
        """List the further names of each tied weight, such as "out.weight" for "emb.weight"."""
        names: dict[Item, list[str]] = {}
        for model in self.models:
            for path, module in model._mg_walk():
                for own_name, parameter in module._parameters.items():
                    name = f"{path}.{own_name}" if path else own_name
                    item = self.item_of.get(node_of(parameter))
                    if item and name != item.title:
                        names.setdefault(item, []).append(name)
        return names

    def _name_after_keys(self, outputs: dict[Any, Any], copies: dict[Any, NotedNode]) -> None:
        for key, tensor in outputs.items():
            node = _node_behind(tensor, copies) if isinstance(tensor, core.Tensor) else None
            item = self.item_of.get(node) if node else None
            if item and not item.name:
                item.name = item.title = str(key)

    def _recall_gradients(self, root: NotedNode) -> None:
        """Give each item the gradient that backward() kept for it, unless that has been changed."""
        self._culprits = root.backward_pass.culprits
        for item in self.items:
            gradient = root.backward_pass.gradients.get(item.node.number)
            if gradient is not None and not written_since(gradient, root.number):
                item.gradient = np.asarray(gradient)

    def _fill_gaps(self, latest: Any, has_one_root: bool) -> None:
        """Repeat the latest backward pass, if what it kept is not fit to show."""
        # A plain pass may leave a NaN on the way, in an element that the loss does not use.
        found = [item.gradient for item in self.items if item.gradient is not None]
        has_nan = not self._culprits and not all(map(all_finite, found))
        # A large graph, or a read of part of a large tensor, keeps no gradients on the way.
        has_gap = any(x.gradient is None and x.node.backward_pass is latest for x in self.results)
        # Looking at a graph must not run the user's hooks or Functions again.
        is_plain = not any(x.node.hooks or isinstance(x.node.op, FunctionOp) for x in self.items)
        has_seed = has_one_root and self.output.gradient is not None
        if (has_nan or has_gap) and is_plain and has_seed and not self.is_stale:
            self.compute_gradients(seed=self.output.gradient)
        elif has_gap:
            self.note = "Some gradients on the way were not kept, to save memory."

    @quietly
    def _catch_up_with_the_core(self, has_one_root: bool) -> None:
        """The core notes neither its writes nor its passes, so repeat its work to find them out."""
        for item in self.results:
            again = item.op.forward(*item.node.inputs, **item.node.options)
            if not np.array_equal(again, item.value, equal_nan=True):
                for source in item.sources:
                    source.overwritten |= source.role != "result"
        weights = [item.node.tensor and item.node.tensor() for item in self.parameters]
        has_run = any(weight is not None and weight.grad is not None for weight in weights)
        if has_run and has_one_root and not self.is_stale:
            self.compute_gradients()

    @property
    def is_stale(self) -> bool:
        """Whether any value has been overwritten since it was used."""
        return any(item.overwritten for item in self.items)

    def _add_result(self, node: NotedNode) -> None:
        assert node.op is not None
        title = node.name or label_of(node.op)
        result = Item("result", node, node.value, node.name, title, node.call.chain())
        for position, (value, source) in enumerate(zip(node.inputs, node.sources)):
            if isinstance(value, np.ndarray):
                operand = self._item_for(source or NotedNode(value), value, result, position)
                operand.users.append(result)
                result.operands.append(operand)
            else:
                result.operands.append(value)
        for index in filter(None, node.sources[len(node.inputs) :]):
            indices = np.asarray(node.options["key"][0])
            result.also_from.append(self._item_for(index, indices, result))
        self._notice_writes(result)
        self.items.append(result)
        self.item_of[node] = result

    def _notice_writes(self, result: Item) -> None:
        """Mark an op's values that have changed since it ran, or else work them out again."""
        node = result.node
        # A view has no values of its own, and a recorded write changes its tensor's memory.
        if node.op is shapes.write or is_view(node):
            if node.op is shapes.write or result.sources[0] in self._rewritten:
                self._work_out_again(result)
            return
        result.overwritten = written_since(node.value, node.number)
        for operand, used in zip(result.operands, node.inputs):
            if not isinstance(operand, Item):
                continue
            if operand in self._rewritten:
                if node.op in shapes.MOVES:  # It saved no copy, so later writes are to be expected.
                    continue
                if not (operand.is_lost or np.array_equal(operand.value, used, equal_nan=True)):
                    operand.overwritten = True
            if written_since(used, node.number):
                operand.overwritten = True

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
        """Add a value that no op in this graph made. `position` is -1 if it is not an operand."""
        function = user.function
        argument = (function or user.calls[-1]).operands.get(node) if user.calls else None
        purpose = _purpose(node, value, user, position, argument)
        is_member = node in self._member_names
        if function and purpose == "data" and position >= 0 and not (argument or is_member):
            purpose = "constant"
        name = node.name or self._member_names.get(node)
        title = name or _describe_leaf(node, user, purpose, argument)
        is_parameter = purpose == "parameter"
        leaf = Item("parameter" if is_parameter else "input", node, value, name, title)
        leaf.purpose = purpose
        origin = node.origin
        if function and not (argument or is_member or is_parameter):  # The function made it.
            if purpose == "target" and "target" not in function.operands.values():
                # It is the only sign of the targets, so it is shown outside the function's box.
                leaf.calls = user.calls[: user.calls.index(function)]
            else:
                leaf.calls = user.calls
                origin = None  # The function's operands have the arrows.
        elif is_member or purpose in ("mask", "target"):
            leaf.calls = tuple(call for call in user.calls if call.kind == "module")
        elif origin:
            leaf.calls = user.calls[:1]
        if origin:
            leaf.also_from = [self._item_for(given, given.value, leaf) for given in origin.inputs]
        self.items.append(leaf)
        self.item_of[node] = leaf
        return leaf

    def _add_unrecorded_operands(self) -> None:
        """Add the constants that a function was given, but used only in unrecorded ops."""
        results_in: dict[Call, list[Item]] = {}
        for item in self.results:
            if item.function:
                results_in.setdefault(item.function, []).append(item)
        listed = self.items
        self.items = []  # so that the new leaves come first, before anything that needs them
        for function, results in results_in.items():
            used = {source.node for item in results for source in item.needs}
            missed = [node for node in function.operands if not node.op and node not in used]
            # They reach the graph through a constant that the function has made of them.
            readers = (item for item in results if _reads_a_new_constant(item, function))
            first = next(readers, results[0])
            first.also_from += [self._item_for(node, node.value, first) for node in missed]
        self.items += listed

    def _find_weights(self) -> None:
        """Where there are Parameters, they are the weights. Otherwise, any leaf with grad is."""
        tensors = {item: item.node.tensor and item.node.tensor() for item in self.parameters}
        has_parameters = any(isinstance(tensor, Parameter) for tensor in tensors.values())
        for item, tensor in tensors.items():
            item.is_weight = isinstance(tensor, Parameter) or not has_parameters
            if not item.is_weight:
                item.purpose = "data"
                item.title = item.name or "input"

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
        return self._first_bad_value() or self._first_bad_gradient()

    def _first_bad_value(self) -> FirstFault | None:
        finder = FaultFinder()
        for item in filter(_has_bad_value, self.results):
            bad = list(filter(_has_bad_value, item.sources))
            if any(s.role == "result" and kind(s.value) == kind(item.value) for s in bad):
                continue  # only passed along
            if found := finder.value(item.node):
                culprit = self.item_of[found.node]
                inputs = (s for s in culprit.sources if s.role != "result" and s in bad)
                culprit = next(inputs, culprit)
                return FirstFault(culprit, culprit.value, True, found.message)
        return None

    def _first_bad_gradient(self) -> FirstFault | None:
        results = {item.node.number: item.node for item in self.results}
        for item in reversed(self.items):
            spoiler = results.get(self._culprits.get(item.node.number, 0))
            if spoiler and item.gradient is not None and not all_finite(item.gradient):
                found = FaultFinder().gradient(item.gradient, spoiler)
                return FirstFault(self.item_of[found.node], item.gradient, False, found.message)
        return None


def _has_bad_value(item: Item) -> bool:
    return not (item.is_lost or all_finite(item.value))


def _is_integers(value: Any) -> bool:
    return isinstance(value, Tensor) and not value.is_floating_point()


def _purpose(
    node: NotedNode, value: Array, user: Item, position: int, argument: str | None
) -> Purpose:
    """`argument` is the parameter under which the user's function was given this leaf."""
    if node.released:
        return "carried over"
    if position >= 0 and user.node.parents[position]:
        return "parameter"
    if value.dtype == bool and not node.origin:
        return "mask"
    if argument == "target" or (position > 0 and user.node.op in _LOSSES):
        return "target"
    return "data" if argument in (None, "input") else "argument"


def _describe_leaf(node: NotedNode, user: Item, purpose: Purpose, argument: str | None) -> str:
    if node.meaning and not node.released:
        return node.meaning.words
    is_given_target = user.function and "target" in user.function.operands.values()
    if purpose == "target" and is_given_target and not argument:
        return "from the target"
    if purpose in _TITLES:
        return _TITLES[purpose]
    origin = node.origin
    if not origin:
        return "constant" if purpose == "constant" else argument or "input"
    if origin.layer in (origin.model, *user.calls):
        return f"{label_of(origin.op)} (no grad)"
    return f"from {origin.layer.title} (no grad)"


def _outputs(output: Any, takes_several: bool) -> list[Any]:
    outputs = [output]
    if takes_several and isinstance(output, list | tuple | dict):
        # Indices and counts, as in a PackedSequence or the result of max(dim), have no graph.
        outputs = [x for x in leaves(output) if x is not None and not _is_integers(x)] or outputs
    return list(map(tensor_behind, outputs))


def _not_a_tensor(output: Any, view: str) -> TypeError:
    fixes: dict[Any, str] = {
        float: " Leave out any .item().",
        tuple | list: " Pick one of its items.",
        Module: " For a model, pass its output: model(x).",
    }
    fix = next((fix for kind, fix in fixes.items() if isinstance(output, kind)), "")
    name = type(output).__name__
    if name == "Tensor":  # PyTorch's, or one from a copy of the core
        name = f"{type(output).__module__}.Tensor"
        fix = " It must be a minigrad.Tensor or a minigrad.core.Tensor."
    return TypeError(f"{view} takes a tensor such as the loss, not {name}.{fix}")


def _node_behind(tensor: core.Tensor, copies: dict[Any, NotedNode]) -> NotedNode | None:
    return tensor.grad_fn if isinstance(tensor, Tensor) else noted_copy(tensor, copies)


def _root(output: Any, view: str, copies: dict[Any, NotedNode]) -> NotedNode:
    if not isinstance(output, core.Tensor):
        raise _not_a_tensor(output, view)
    root = _node_behind(output, copies)
    if root is None:
        raise ValueError(
            f"This tensor has no recorded ops for {view} to show. Compute it from tensors with "
            "requires_grad=True, outside no_grad(), and without detach()."
        )
    if root.released:
        raise ValueError(
            "This tensor's graph was released by a later backward() to the same parameters, or for "
            f"a large graph by their next use. Call {view} before the next training step, or "
            "compute the tensor again."
        )
    return root


def _reads_a_new_constant(item: Item, function: Call) -> bool:
    leaves = [source.node for source in item.needs if not source.node.op]
    return any(node not in function.operands for node in leaves)
