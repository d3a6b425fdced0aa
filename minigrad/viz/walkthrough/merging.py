"""A convolution runs as several ops, which share a box. Merging them gives a walkthrough one
step."""

from collections import defaultdict
from typing import TypeAlias

from minigrad.checks.stamps import written_since
from minigrad.core.engine import Array, unbroadcast
from minigrad.tensors.node import NotedNode, OneBox
from minigrad.viz.snapshot import Item, Snapshot

Parts: TypeAlias = dict[NotedNode, dict[int, Array]]  # each rule's result, by node and position


def merge_boxes(snapshot: Snapshot, parts: Parts) -> dict[Item, OneBox]:
    """Change the snapshot and `parts`, so that each box's last item stands for all of it.

    Return those items, each with its box.
    """
    members: dict[OneBox, list[Item]] = defaultdict(list)
    for item in snapshot.results:
        if item.node.box:
            members[item.node.box].append(item)
    faulty = snapshot.fault and snapshot.fault[0]
    merged = {items[-1]: box for box, items in members.items() if _is_whole(box, items)}
    for last, box in merged.items():
        inside = members[box]
        operands = [_operand(snapshot, node, role, last) for role, node in box.operands.items()]
        arrived: dict[int, Array] = {}
        for item in inside:
            for position, part in parts.pop(item.node, {}).items():
                if (source := item.operands[position]) in operands and isinstance(source, Item):
                    i = operands.index(source)
                    arrived[i] = arrived.get(i, 0) + unbroadcast(part, source.value.shape)
        parts[last.node] = dict(sorted(arrived.items()))

        for source in {source for item in inside for source in item.sources}:
            source.users = [user for user in source.users if user not in inside]
        for operand in operands:
            operand.users.append(last)
        last.operands, last.title = [*operands], last.name or box.label
        kept = [item for item in snapshot.items if item.users or item is snapshot.output]
        if snapshot.fault and faulty and faulty not in kept:
            _, label, sentence = snapshot.fault
            if faulty.role == "input":  # the patches, which were cut from the first operand
                sentence = sentence.replace(faulty.title, operands[0].title)
            faulty = operands[0] if faulty.role == "input" else last
            snapshot.fault = faulty, label, sentence
        snapshot.items = kept
    snapshot.results = [item for item in snapshot.items if item.role == "result"]
    return merged


def _is_whole(box: OneBox, items: list[Item]) -> bool:
    """Tell whether the ops can be one step: nothing was written to, and no operand comes twice."""
    is_closed = all(user in items for item in items[:-1] for user in item.users)
    are_distinct = len({*box.operands.values()}) == len(box.operands)
    is_changed = any(written_since(x.value, items[0].node.number) for x in box.operands.values())
    return items[-1].node.number == box.end and is_closed and are_distinct and not is_changed


def _operand(snapshot: Snapshot, node: NotedNode, role: str, user: Item) -> Item:
    """Find an operand's item. One that needs no gradient has none yet, so make it."""
    if found := next((item for item in snapshot.items if item.node is node), None):
        return found
    item = Item("input", node, node.value, node.name, node.name or role)
    snapshot.items.insert(snapshot.items.index(user), item)
    return item
