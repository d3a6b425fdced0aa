"""The wrapper around the core's `step`, which checks `update` and makes it fast.

An `update` that treats each weight on its own cannot tell how the weights are grouped. So small
parameters are laid end to end, to save NumPy calls, and a long array is cut into blocks that stay
in the processor's cache. The core then steps the blocks as if they were the parameters.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from minigrad import core
from minigrad.checks import stamps
from minigrad.checks.errors import ShapeError, broadcasts_to
from minigrad.checks.place import is_library
from minigrad.checks.stamps import owner, stamp, written_since
from minigrad.core.engine import Array, tick
from minigrad.core.optimizers import Quantities, Settings, State
from minigrad.optim.subnormals import FLUSH_EVERY, flush_subnormals
from minigrad.tensors import Tensor, unwrap, wrap

Update: TypeAlias = Callable[[Array, Array, State, Settings], Quantities]
States: TypeAlias = MutableMapping[Tensor, State]
F = TypeVar("F", bound=Callable[..., Any])

SMALL = 8192  # elements
BLOCK = 65536


def elementwise(update: F) -> F:
    """Mark an optimizer's `update` as treating each weight on its own, which makes it faster.

    It may then be given several parameters end to end, or a part of one. Everything that it keeps
    in `state` or returns must have the shape of `w`.
    """
    update.is_elementwise = True  # type: ignore[attr-defined]
    return update


def is_elementwise(update: Update) -> bool:
    return getattr(update, "is_elementwise", False)


def is_ours(update: Update) -> bool:
    code = getattr(update, "__code__", None)
    return code is not None and is_library[code.co_filename]


class _Block(core.Tensor):
    """A core Tensor around part of a bundle's weights, with no copy."""

    def __init__(self, weights: Array) -> None:
        self._array = weights


class Bundle(core.Optimizer):
    """Some `members` that are stepped as one array, `w`.

    If it `is_flat`, they lie end to end, and their states become views of flat `buffers`. Otherwise
    there is one member, and `update` sees it and its state just as they are.
    """

    def __init__(self, members: list[Tensor], states: list[State], is_flat: bool) -> None:
        self.members, self.member_states, self.is_flat = members, states, is_flat
        self.weights = list(map(unwrap, members))
        self.ends = list(itertools.accumulate((w.size for w in self.weights), initial=0))
        self.w = self.weights[0]
        self.is_joined = is_flat and not (len(members) == 1 and self.w.flags.c_contiguous)
        if is_flat:
            self.w = np.concatenate(self.weights, None) if self.is_joined else self.w.reshape(-1)
        # Each member's weights beside their copy, if `w` is one.
        self.pairs = list(zip(self.weights, self.cut(self.w))) if self.is_joined else []
        starts = range(0, self.w.size or 1, BLOCK)
        self.blocks: list[Any] = [slice(i, i + BLOCK) for i in starts] if is_flat else [...]
        self.params = [_Block(self.w[block]) for block in self.blocks]
        self.buffers: dict[str, Array] = {}
        self.views: list[tuple[State, str, Tensor, Array]] = []
        for name in [name for name in states[0] if name != "step" and is_flat]:
            parts = [unwrap(state[name]) for state in states]
            self.add_buffer(name)[...] = np.concatenate(parts, axis=None)
        # The last step's number, time and gradient, and what `update` returned for each block.
        self.count, self.time, self.g = states[0].get("step", 0), 0, np.empty(0)
        self.returned: list[Quantities] = []
        self.so_far: list[Quantities] = []  # the same, for the step under way

    def cut(self, flat: Array) -> list[Array]:
        """Return each member's share of an array that is laid out like `w`."""
        shares = zip(self.weights, self.ends, self.ends[1:])
        return [flat[start:stop].reshape(w.shape) for w, start, stop in shares]

    def add_buffer(self, name: str) -> Array:
        buffer = self.buffers[name] = np.zeros(self.w.shape, self.w.dtype)
        for state, view in zip(self.member_states, self.cut(buffer)):
            state[name] = wrap(view)
            self.views.append((state, name, state[name], view))
        return buffer

    def is_current(self, states: States) -> bool:
        """Return False if a member or its state has been replaced, edited or copied."""
        length = len(self.buffers) + 1
        for member, w, state in zip(self.members, self.weights, self.member_states):
            if member._array is not w or states.get(member) is not state:
                return False
            if state.get("step") != self.count or (self.is_flat and len(state) != length):
                return False
        for state, name, tensor, view in self.views:
            if state.get(name) is not tensor or tensor._array is not view:
                return False
        return True

    def read_weights(self) -> None:
        if self.is_joined and stamps.latest > self.time:  # or else nothing has been written
            np.concatenate(self.weights, axis=None, out=self.w)

    def write_back(self, count: int) -> None:
        """Bring the members up to date with `w`, after step number `count`."""
        stamp(*self.weights)
        for state in self.member_states:
            state["step"] = count
        for weights, copy in self.pairs:
            weights[...] = copy
        self.count, self.time = count, tick()

    def run(self, rule: Update, gradients: Mapping[Tensor, Array], settings: Settings) -> None:
        """Take one step with `rule`, which is an optimizer's `update`."""
        if (self.count + 1) % FLUSH_EVERY == 0:
            flush_subnormals(self.buffers if self.is_flat else self.member_states[0])
        self.read_weights()
        if self.is_joined:
            self.g = np.concatenate([gradients[member] for member in self.members], axis=None)
        else:
            self.g = gradients[self.members[0]].reshape(self.w.shape)
        self.settings, self.rule, self.so_far = settings, rule, []
        try:
            self.step()
        except BaseException:
            stamp(*self.weights)  # some blocks may have changed
            raise
        finally:
            del self.rule  # it refers to the optimizer, which refers to this bundle
        self.returned = self.so_far
        self.write_back(self.count + 1)

    def step(self) -> None:
        arrays = self.buffers
        if not self.is_flat:
            arrays = {name: unwrap(value) for name, value in self.member_states[0].items()}
        self.states = []
        for param, block in zip(self.params, self.blocks):
            param.grad = self.g[block]
            state: State = {"step": self.count}
            for name, x in arrays.items():
                # A joined state is small enough to copy, so that `inspect` outlasts an edit to it.
                state[name] = x[block].copy() if self.is_joined else x[block] if self.is_flat else x
            self.states.append(state)
        super().step()

    def update(self, w: Array, g: Array, state: State, settings: Settings, /) -> Quantities:
        """Call the rule on one block, and keep its state and its result."""
        in_place = {} if self.is_joined else state.copy()
        if is_ours(self.rule):
            quantities = self.rule(w, g, state, settings)
        else:
            quantities = _checked(self.rule, w, g, state, settings)
        del state["step"]
        if self.is_flat:
            block, stored = self.blocks[len(self.so_far)], {}
            for name, value in state.items():
                buffer = self.buffers[name] if name in self.buffers else self.add_buffer(name)
                if self.is_joined:
                    buffer[block] = value
                elif value is not in_place.get(name):
                    home = stored[id(value)] = buffer[block]
                    home[...] = value
            if stored:  # so that a large state is not held twice
                quantities = {name: stored.get(id(x), x) for name, x in quantities.items()}
            state.clear()
        else:
            self.member_states[0].clear()
            kept = {name: _as_state(x) for name, x in state.items()}
            self.member_states[0].update(step=self.count, **kept)
        self.so_far.append(self.to_keep({"grad": g, **quantities}))
        return quantities

    def to_keep(self, quantities: Quantities) -> Quantities:
        return quantities

    def inspect(self, member: Tensor) -> Quantities:
        """Return copies of a member's share of what the last step returned."""
        if written_since(self.g, self.time):
            raise RuntimeError(
                "The gradient has been changed in place. Inspect right after step()."
            )
        if any(written_since(x, self.time) for x in self.read_by_inspect()):
            raise RuntimeError("The state has been changed in place. Inspect right after step().")
        return self.share_of(member)

    def read_by_inspect(self) -> Iterable[Any]:
        return self.returned[0].values()

    def share_of(self, member: Tensor) -> Quantities:
        found = self.quantities()
        if self.is_flat:
            position = [other is member for other in self.members].index(True)
            share = slice(self.ends[position], self.ends[position + 1])
            shape = self.weights[position].shape
            found = {k: x[share].reshape(shape) if np.ndim(x) else x for k, x in found.items()}
        return {"step": self.count} | {name: np.array(x) for name, x in found.items()}

    def quantities(self) -> Quantities:
        """Return what the last step returned, with the blocks put together."""
        found = self.returned[0].copy()
        for name in [name for name, x in found.items() if np.ndim(x) and len(self.returned) > 1]:
            found[name] = np.concatenate([block[name] for block in self.returned])
        return found


def _checked(rule: Update, w: Array, g: Array, state: State, settings: Settings) -> Quantities:
    """Call a user's `update`, and check what it did."""
    w, given_settings, given_state = w.view(), settings.copy(), state.copy()
    w.setflags(write=False)
    g.setflags(write=False)
    # It may still need a state's old values once the new ones are stored.
    state.update({k: x.copy() for k, x in state.items() if isinstance(x, np.ndarray)})
    quantities = rule(w, g, state, settings)
    if not isinstance(quantities, dict) or quantities.get("update") is None:
        raise TypeError('update() must return a dict such as {"update": -lr * g}.')
    if not broadcasts_to(shape := getattr(quantities["update"], "shape", ()), w.shape):
        raise ShapeError(f"update() returned shape {shape} for weights of shape {w.shape}.")
    if is_elementwise(rule) and (settings != given_settings or given_state.keys() - state.keys()):
        raise RuntimeError(
            "An @elementwise update() cannot change its group or delete from its state, since "
            "it may be called any number of times in a step. Leave out @elementwise."
        )
    if state.get("step") != given_state["step"]:
        raise RuntimeError('state["step"] is counted already. Only read it in update().')
    return quantities


def _as_state(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        return value
    # A read-only value is `w` or `g` itself, which will change.
    return wrap(np.asarray(value) if value.flags.writeable else np.array(value))


def make_bundles(
    params: Sequence[Tensor], states: States, update: Update, large: type[Bundle]
) -> list[Bundle]:
    """Share out some parameters. Small ones are joined if their dtypes and states are alike."""
    users = Counter(id(owner(unwrap(p))) for p in params)
    kinds: dict[tuple[Any, ...], list[Tensor]] = defaultdict(list)
    for p in params:
        is_flat = is_elementwise(update) and _is_per_weight(states[p], p)
        # Joined parameters are copied, which would lose an update if two of them shared memory.
        is_joined = is_flat and p.numel() <= SMALL and users[id(owner(unwrap(p)))] == 1
        kind = large if is_flat and p.numel() > SMALL else Bundle
        alike = (p.dtype, states[p].get("step"), *states[p]) if is_joined else (id(p),)
        kinds[kind, is_flat, *alike].append(p)
    return [kind(ps, [states[p] for p in ps], is_flat) for (kind, is_flat, *_), ps in kinds.items()]


def _is_per_weight(state: State, param: Tensor) -> bool:
    """Return whether every entry of the state, apart from `step`, has the parameter's shape."""
    others = (value for name, value in state.items() if name != "step")
    return all(isinstance(value, Tensor) and value.shape == param.shape for value in others)


def left_behind(bundle: Bundle, member: Tensor, state: State) -> Bundle:
    """Give a member with no gradient its own copy of its state, so the buffers can be freed."""
    for name in bundle.buffers.keys() & state.keys():
        state[name] = wrap(np.array(unwrap(state[name])))
    alone = Bundle([member], [state], is_flat=False)
    alone.time = tick()
    alone.returned, alone.count = [bundle.share_of(member)], bundle.count
    return alone
