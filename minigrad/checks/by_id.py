"""Where a check keeps its notes on a tensor or an array, so that it adds no field to them."""

import weakref
from typing import TypeVar

V = TypeVar("V")


class ById(dict[int, V]):
    """Maps `id(owner)` to a note, for as long as the owner lives.

    A WeakKeyDictionary would not do, because it compares keys with `==`, which for arrays and
    tensors compares their elements.
    """

    def put(self, owner: object, note: V) -> V:
        if (key := id(owner)) not in self:
            weakref.finalize(owner, self.pop, key, None)
        self[key] = note
        return note
