"""The copies that `state_dict()` returns.

Training leaves them alone, so "the best weights so far" stay as they were. But PyTorch programs
also write to a fresh `state_dict()` to change the model. So while the model is as it was, a write
to a copy reaches it. Once any of the model has changed, a write raises.
"""

from collections.abc import Collection
from typing import Any

from minigrad.checks.by_id import ById
from minigrad.checks.stamps import Watch, owner, stamp
from minigrad.core.engine import Array
from minigrad.tensors.graph.tape import peek
from minigrad.tensors.tensor import Tracked, wrap

# For the memory of each copy: the watch on the whole model, and the tensor that was copied.
_originals = ById[tuple[Watch, Tracked]]()


def take(tensors: Collection[Tracked]) -> dict[Any, Any]:
    """Return a copy of each tensor, by that tensor."""
    watch = Watch()
    copies = {tensor: wrap(peek(tensor).copy()) for tensor in tensors}
    for tensor, twin in copies.items():
        watch.add(tensor._array)
        twin._is_alias = True
        _originals.put(twin._array, (watch, tensor))
    return copies


def check_write(array: Array) -> None:
    """Call this before writing to an array."""
    if _originals and (found := _originals.get(id(owner(array)))) and found[0].has_changed:
        raise RuntimeError(
            "This tensor is from a state_dict(), and the model has changed since, so a write could "
            "not reach it. To change the model, call state_dict() again. For a copy of your own, "
            "use copy.deepcopy(model.state_dict())."
        )


def pass_on(written: Array) -> None:
    """Call this after writing to an array. If it is one of the copies, write to the model too."""
    if _originals and (found := _originals.get(id(memory := owner(written)))):
        watch, original = found
        stamp(original._array)
        original._array[...] = memory
        watch.has_changed = False  # The two are equal again, but any other copy is out of date.
        watch.add(original._array)
        pass_on(original._array)  # The model's tensor may itself be from a state_dict().
