"""A whole training step, compiled: the traced gradients, and then the optimizer's own `update`."""

import functools
import math
import re
import textwrap
from typing import Any

import numpy as np

from minigrad.checks.floats import quietly
from minigrad.checks.owners import GENERATED
from minigrad.checks.stamps import owner, stamp
from minigrad.core.engine import Array
from minigrad.core.optimizers import Quantities, State
from minigrad.ops.symbols import Symbol, as_symbol
from minigrad.optim import Optimizer
from minigrad.optim.optimizer import parameters_of
from minigrad.optim.settings import Group, in_python_numbers
from minigrad.optim.subnormals import FLUSH_EVERY, flush_subnormals
from minigrad.tensors import Tensor, node_of, random, unwrap
from minigrad.tensors.graph.tape import Called, Tape
from minigrad.training.replay.joining import Joined, can_be_joined
from minigrad.training.replay.tracing import Trace
from minigrad.trees import leaves

_compiled = functools.lru_cache(16)(functools.partial(compile, filename=GENERATED, mode="exec"))


class CannotReplay(Exception):
    """This step has to run eagerly."""


class Replay:
    """Repeats the step that has just run, on other batches of the same shape.

    It steps joined copies of the weights and of the optimizer's state. Call `write_back` before
    anything else looks at the model or the optimizer.
    """

    @quietly
    def __init__(
        self, tape: Tape, x: Tensor, y: Tensor, output: Tensor, loss: Tensor, optimizer: Optimizer
    ) -> None:
        self.shapes = (x.shape, y.shape)
        self.output_shape = output.shape
        self.draws = any(isinstance(e, Called) and isinstance(e.answer, np.ndarray) for e in tape)
        self.optimizer = optimizer
        self.joined: list[Joined] = []
        # The optimizer's count of steps, or 0 while the joined copies are out of date.
        self.count = 0
        self.names: list[list[str]] = []  # of what `update` returns, for each group
        self.returned: list[Any] = []  # the values for those names, from the latest step
        try:
            self._write(Trace(tape, unwrap(x), unwrap(y)), output, loss)
        except (TypeError, AttributeError, KeyError, IndexError, RecursionError) as error:
            raise CannotReplay(f"it could not be traced ({error!r})") from error
        self.function = self._link()

    def _write(self, trace: Trace, output: Tensor, loss: Tensor) -> None:
        program = trace.program
        writes = list(trace.writes.values())
        self.buffers = [array for array, _ in writes]
        by_node = trace.gradients(node_of(loss))
        gradients = {node.tensor(): g for node, g in by_node.items() if node.tensor}
        if not gradients.keys() <= set(parameters_of(self.optimizer)):
            raise CannotReplay("a weight is not in the optimizer")
        if not can_be_joined(self.optimizer, list(gradients)):
            raise CannotReplay("the weights differ in their dtypes, their states or their steps")
        if len({id(owner(unwrap(p))) for p in gradients}) < len(gradients):
            raise CannotReplay("two weights share their memory")
        # The loss is not computed here, so it takes finite outputs to rule out a loss of NaN.
        returned = [out := trace.symbol_of(unwrap(output))]
        updates = []
        program.statement("if not {}(np.vdot({}, {})): return", math.isfinite, out, out)
        for group in self.optimizer.param_groups:
            if params := [p for p in group["params"] if p in gradients]:
                self.joined.append(joined := Joined(self.optimizer, params))
                g = np.zeros_like(joined.w)
                for p, part in zip(params, joined.cut(g)):
                    program.store(part, gradients[p])
                program.statement("if not {}({}.dot({})): return", math.isfinite, g, g)
                state, found = self._trace_update(joined, g, in_python_numbers(group))
                writes += [(flat, state[name]) for name, flat in joined.state.items()]
                updates.append((joined.w, found["update"], joined.w))
                self.names.append(list(found))
                returned.append(list(found.values()))

        # Nothing changes until every guard has passed, and every old value has been read.
        for value in leaves([returned, [value for _, value in writes]]):
            program.pin(value)
        for array, value in writes:
            program.statement("{}[...] = {}", array, value)
        for update in updates:
            program.statement("np.add({}, {}, out={})", *update)
        program.statement("return {}", returned)
        self.source = program.source()
        self.constants = program.constants

    def _trace_update(
        self, joined: Joined, gradient: Array, group: Group
    ) -> tuple[State, Quantities]:
        """Run `update` on Symbols. Return the new state, and what it returned."""
        w = as_symbol(joined.w)
        g = as_symbol(gradient)
        state = {name: as_symbol(flat) for name, flat in joined.state.items()}
        state["step"] = Symbol(joined.w.dtype.type(joined.read() + 1), "t")
        found = self.optimizer.update(w, g, state, group)  # type: ignore[arg-type]
        # The next step overwrites this array even if a guard fails, so `inspect` needs a copy.
        if found["grad"] is g:
            found["grad"] = Symbol(gradient, "{}.copy()", g)
        return state, found

    def _link(self) -> Any:
        """Compile the source, with the copy of each joined weight in the place of the weight."""
        pairs = [x for j in self.joined for x in zip(map(unwrap, j.params), j.cut(j.w))]
        copy_of = {id(original): copy for original, copy in pairs}
        copied = {id(owner(original)) for original, _ in pairs}
        names: dict[str, Any] = {"np": np}
        for name, value in self.constants.items():
            names[name] = copy_of.get(id(value), value)
            if isinstance(value, np.ndarray) and id(owner(names[name])) in copied:
                raise CannotReplay("a layer holds a view of a trained weight")
        exec(_compiled(self.source), names)
        return names["step"]

    def step(self, x: Array, y: Array) -> Array | None:
        """Take a step and return the model's output. Or else change nothing, and return None."""
        if not self.count:
            for joined in self.joined:
                self.count = joined.read()
        if (self.count + 1) % FLUSH_EVERY == 0:
            for joined in self.joined:
                flush_subnormals(joined.state)
        before = random.source().bit_generator.state if self.draws else None
        if results := self.function(x, y, self.count + 1):
            self.count = self.count + 1
            self.returned = results[1:]
            return results[0]  # type: ignore[no-any-return]
        if before:
            random.source().bit_generator.state = before
        return None

    def write_back(self) -> None:
        """Bring the model and the optimizer up to date. Anything may then take a step."""
        for joined, names, values in zip(self.joined, self.names, self.returned):
            joined.write_back(self.count, dict(zip(names, values)))
        for buffer in self.buffers if self.returned else ():
            stamp(buffer)
        self.count = 0
        self.returned = []

    def __str__(self) -> str:
        """Return the source, and what each of its constants is."""
        used = set(re.findall(r"\w+", self.source))
        shown = {k: v for k, v in self.constants.items() if k in used and not callable(v)}
        notes = textwrap.wrap(", ".join(f"{k}={_describe(v)}" for k, v in shown.items()), 90)
        return "\n# ".join([self.source, *notes])


def _describe(value: Any) -> str:
    if np.ndim(value):
        return f"[{'×'.join(map(str, value.shape))}]"
    return ":" if isinstance(value, slice) and value == slice(None) else str(value)
