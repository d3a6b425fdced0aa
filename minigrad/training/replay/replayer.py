"""When a run's steps are replayed. A stale step is a wrong result, so any doubt means eager."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minigrad.checks.owners import Owner, owner_of
from minigrad.checks.stamps import owner
from minigrad.core.engine import Array
from minigrad.optim import Optimizer
from minigrad.optim.optimizer import parameters_of
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.graph.node import NotedNode
from minigrad.tensors.graph.tape import Tape
from minigrad.training.replay.proof import Proof, check_unpatched
from minigrad.training.replay.recording import CannotReplay, Recording
from minigrad.training.replay.step import Replay

FEWEST_STEPS = 25  # A shorter run would not win back the time that tracing takes.
MOST_WEIGHTS = 200_000  # With more, the arithmetic takes the time, and a replay saves little.
MOST_TRIES = 6  # The first steps may set things up, or take different paths.
MOST_MISSES = 4  # This many steps in a row may fail a guard.

log = logging.getLogger("minigrad")


class Replayer:
    """Watches a run's eager steps, and makes a `replay` of one as soon as that is safe.

    `roots` are the model, loss or function that a step calls. Put each eager step between
    `before_eager_step` and `after_eager_step`, and its forward pass inside `checking`.
    """

    def __init__(self, who: str, optimizer: Optimizer, roots: Sequence[Any]) -> None:
        self.who = who
        self.optimizer = optimizer
        self.roots = roots
        self._replays: dict[int, Replay] = {}  # by the number of rows in the batch
        self._rows = 0
        self.has_given_up = False
        self.replayed = 0
        self._misses = 0  # in a row
        self._proof: Proof | None = None
        self._outlines: list[Any] = []  # of the latest recordings
        self._changed = ""  # the name of what changed last
        self._tries = 0

    @property
    def replay(self) -> Replay | None:
        return self._replays.get(self._rows)

    def choose(self, rows: int) -> None:
        """Say how many rows the next batch has. An epoch's short last one has its own replay."""
        if rows != self._rows:
            self.write_back()
            self._rows = rows

    def _forget(self) -> None:
        self._replays.clear()
        self._proof = None

    def start_again(self) -> None:
        """Call this when code that is no part of a step may have changed anything."""
        self._forget()
        self.has_given_up = False
        self._tries = 0

    def plan(self, steps: int, obstacles: Iterable[str], data: Iterable[Tensor] = ()) -> None:
        """Call this before a stretch of steps, with any reasons of the caller's not to replay."""
        self._check_for_change()
        if self._replays or self.has_given_up:
            return
        if steps < FEWEST_STEPS:
            self.give_up("the run, or the time between callbacks, is too short to gain")
        elif sum(p.numel() for p in parameters_of(self.optimizer)) > MOST_WEIGHTS:
            self.give_up("the model is too large to gain")
        elif reason := next(iter(obstacles), None) or obstacle_in(self.optimizer):
            self.give_up(reason)
        elif proof := self._prove():
            # Batches are fetched ahead of their steps, so those must not change the data.
            reached = {id(owner(array)) for array in proof.arrays}
            if any(id(owner(unwrap(tensor))) in reached for tensor in data):
                self.give_up("its code can reach the training data")

    def _prove(self) -> Proof | None:
        try:
            self._proof = self._proof or Proof(self.roots)
        except CannotReplay as error:
            self.give_up(str(error))
        return self._proof

    @property
    def has_users_code(self) -> bool:
        return bool(self._proof and self._proof.functions)

    def give_up(self, reason: str) -> None:
        log.debug("%s runs eagerly, because %s.", self.who, reason)
        self._forget()
        self.has_given_up = True

    def step(self, *batch: Array) -> list[Array] | None:
        """Replay a step, and return its results. Or else change nothing, and return None."""
        results = self._replays[self._rows].step(*batch)
        if results is None:
            self._misses += 1
        else:
            self._misses = 0
            self.replayed += 1
        return results

    def write_back(self) -> None:
        """Call this before anything looks at the weights or the optimizer."""
        if replay := self.replay:
            if self.has_users_code:  # Ours never reads a `.grad` from the step before.
                replay.set_gradients()
            replay.write_back()

    def before_eager_step(self, repeats: float = math.inf) -> Tape | None:
        """Return a tape to record the step on, if that pays for a step that `repeats` so often."""
        self.write_back()
        if self.replay and self._misses >= MOST_MISSES:
            del self._replays[self._rows]  # The code now takes another path, so record that one.
            self._misses = 0
            self._count_a_try("its guards keep failing")
        if self.replay or self.has_given_up or repeats < FEWEST_STEPS:
            return None
        return [] if self._prove() else None

    def checking(self, tape: Tape | None) -> contextlib.AbstractContextManager[None]:
        if tape is None or not self._proof:
            return contextlib.nullcontext()
        return self._proof.checking(tape)

    def after_eager_step(
        self,
        tape: Tape | None,
        batch: Sequence[Tensor],
        loss: Tensor,
        results: Sequence[Tensor],
        weight_at: Callable[[NotedNode], Tensor | None],
    ) -> None:
        """A replay will return `results`. `weight_at` gives the tensor that a leaf stands for."""
        self._check_for_change(is_recorded=tape is not None)
        if not all(replay.can_go_on() for replay in self._replays.values()):
            self.give_up("a step left out some of the weights")
        if tape is None or not self._proof:
            return
        try:
            lasting = [*self._proof.tensors, *parameters_of(self.optimizer)]
            recording = Recording(tape, list(map(unwrap, batch)), map(unwrap, lasting))
            if self.has_users_code and not self._has_been_seen(recording):
                return
            self._replays[self._rows] = Replay(recording, loss, results, weight_at, self.optimizer)
            log.debug("%s replays this step:\n%s", self.who, self.replay)
        except CannotReplay as error:
            self.give_up(str(error))

    def _has_been_seen(self, recording: Recording) -> bool:
        """As a second line of defence, the user's code must do the same in two steps."""
        if recording.outline in self._outlines:
            return True
        self._outlines = [recording.outline, *self._outlines[:MOST_TRIES]]
        self._count_a_try("its steps differ, as they do after item() or a branch on the data")
        return False

    def _check_for_change(self, is_recorded: bool = False) -> None:
        """The user's code may change something whenever it runs, and a lazy layer at first."""
        if not self._proof or not (self.has_users_code or is_recorded):
            return
        if name := self._proof.first_change():
            self.write_back()
            self._forget()
            is_in_every_step = is_recorded and name == self._changed
            self._changed = name
            self._count_a_try(f"`{name}` changes as it runs", is_last=is_in_every_step)

    def _count_a_try(self, reason: str, is_last: bool = False) -> None:
        self._tries += 1
        if is_last or self._tries >= MOST_TRIES:
            self.give_up(reason)


def obstacle_in(part: Any) -> str | None:
    """Say why not, unless an optimizer, a loader or the like runs only our own code."""
    kind = type(part)
    has_a_function = any(map(callable, getattr(part, "__dict__", {}).values()))
    if owner_of(kind) is not Owner.MINIGRAD or has_a_function:
        return f"this {kind.__name__} is or holds code of the user's own"
    try:
        for base in kind.__mro__:
            if owner_of(base) is Owner.MINIGRAD:
                check_unpatched(base)
    except CannotReplay as error:
        return str(error)
    return None
