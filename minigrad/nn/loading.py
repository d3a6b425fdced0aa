"""What `load_state_dict` checks before it writes, so that a load does all or nothing."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from minigrad.checks import place
from minigrad.checks.stamps import owner
from minigrad.core.engine import Array
from minigrad.tensors import Tensor, dtypes, unwrap


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` could not match up."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Load:
    """Some `saved` values, set against a model's `own` tensors. Both are given by key.

    `new_shapes` has the shapes that the tensors of lazy layers are about to take.
    """

    def __init__(
        self,
        own: Mapping[str, Tensor],
        saved: Mapping[str, Any],
        new_shapes: Mapping[Tensor, tuple[int, ...]],
    ) -> None:
        self.own = own
        self.saved = saved
        self.new_shapes = new_shapes
        self.values: dict[str, Array] = {}  # copies of the saved values, in the model's dtypes
        # A tied weight has several keys, and a file may hold it under just one of them.
        given = {own[key] for key in own if key in saved}
        self.unmatched = IncompatibleKeys(
            missing_keys=[key for key in own if own[key] not in given],
            unexpected_keys=[key for key in saved if key not in own],
        )

    def check(self, model_name: str, strict: bool) -> None:
        """Read the values, and raise unless the model can come to equal all of them."""
        problems = []
        if strict:
            problems += [f"'{key}' is missing" for key in self.unmatched.missing_keys]
            problems += [f"'{key}' is not in the model" for key in self.unmatched.unexpected_keys]
        for key in self.own:
            if key in self.saved and (problem := self._read(key)):
                problems.append(f"'{key}' {problem}")
        if problems:
            _refuse(model_name, "; ".join(problems), self._likely_fix())
        for first, second in self._ties():
            if not self._can_hold_both(first, second):
                _refuse(
                    model_name,
                    f"'{first}' and '{second}' are tied in the model, but their values differ",
                    "Give both keys the value that you want, or untie the two",
                )
        if self.saved and self.own and not self.values:
            place.warn(
                "Nothing was loaded, because no key matches: the first is "
                f"'{next(iter(self.saved))}', and the model's is '{next(iter(self.own))}'. Look "
                "for a prefix to add or remove."
            )

    def write(self) -> None:
        """Copy the values into the model's tensors."""
        for key, value in self.values.items():
            # A needless write would put the model's earlier state_dict() out of date.
            if not _are_same(unwrap(self.own[key]), value):
                self.own[key].detach().copy_(value)

    def _read(self, key: str) -> str | None:
        """Put one key's value into `values`, or else say what is wrong with it."""
        target = self.own[key]
        saved = self.saved[key]
        if not isinstance(saved, Tensor | np.ndarray):
            return "is not a minigrad Tensor or a NumPy array"
        shape = self.new_shapes.get(target, target.shape)
        if saved.shape != shape:
            return f"has shape {saved.shape}, but the model's is {shape}"
        value = dtypes.to_array(saved, target.dtype)
        if not _is_only_rounded(unwrap(saved), value):
            return f"has numbers that the model's {target.dtype} cannot hold"
        if not unwrap(target).flags.writeable and not _are_same(unwrap(target), value):
            return "is read-only in the model, as the result of expand() is until it is cloned"
        self.values[key] = value
        return None

    def _likely_fix(self) -> str:
        for key, value in self.saved.items():
            if isinstance(value, Mapping):  # as in a checkpoint that holds an optimizer too
                return f"Pass the model's part, such as saved[{key!r}]"
        return "Build the model as it was when it was saved"

    def _ties(self) -> Iterator[tuple[str, str]]:
        """Yield the pairs of keys whose tensors lie in the same memory."""
        keys_by_memory = defaultdict(list)
        for key in self.values:
            keys_by_memory[id(owner(unwrap(self.own[key])))].append(key)
        for keys in keys_by_memory.values():
            yield from itertools.combinations(keys, 2)

    def _can_hold_both(self, first: str, second: str) -> bool:
        """Tell whether writing one key's value would leave the other's as it should be."""
        if self.own[first] is self.own[second]:
            return _are_same(self.values[first], self.values[second])
        # One is a view, such as a transpose. Compare the elements that the two share.
        _, in_first, in_second = np.intersect1d(
            _addresses(self.own[first]), _addresses(self.own[second]), return_indices=True
        )
        return _are_same(self.values[first].flat[in_first], self.values[second].flat[in_second])


def _refuse(model_name: str, problem: str, fix: str) -> NoReturn:
    raise RuntimeError(
        f"This state does not fit {model_name}, so nothing was loaded: {problem}. {fix}."
    )


def _are_same(a: Array, b: Array) -> bool:
    """Compare bit for bit, since with == a NaN would differ from itself."""
    return a.tobytes() == b.tobytes()


def _is_only_rounded(original: Array, converted: Array) -> bool:
    if converted.dtype.kind == "f":
        return np.array_equal(np.isinf(original), np.isinf(converted))
    return np.array_equal(original, converted)


def _addresses(tensor: Tensor) -> Any:
    """Return where in memory each element lies."""
    array = unwrap(tensor)
    offsets = np.tensordot(np.array(array.strides, np.int64), np.indices(array.shape), 1)
    return array.ctypes.data + offsets
