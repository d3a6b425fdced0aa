"""A whole training step, compiled: the traced gradients, and then the optimizer's own `update`."""

import functools
import math
import re
import textwrap
from typing import Any

import numpy as np

from minigrad.checks.floats import quietly
from minigrad.checks.place import GENERATED
from minigrad.checks.stamps import owner, stamp
from minigrad.core.engine import Array
from minigrad.ops.symbols import Symbol, as_symbol
from minigrad.optim import Optimizer
from minigrad.optim.bundles import Bundle
from minigrad.optim.fused import FusedAdam
from minigrad.optim.optimizer import latest_bundles
from minigrad.optim.subnormals import FLUSH_EVERY, flush_subnormals
from minigrad.tensors import Tensor, node_of, random, unwrap
from minigrad.tensors.tape import Called, Tape
from minigrad.training.replay.tracing import Trace
from minigrad.trees import leaves

_compiled = functools.lru_cache(16)(functools.partial(compile, filename=GENERATED, mode="exec"))


class CannotReplay(Exception):
    """This step has to run eagerly."""


class Replay:
    """Repeats the step that has just run, on other batches of the same shape.

    It steps the optimizer's own bundles, in which small weights are copies. Call `write_back`
    before anything else looks at the model or the optimizer.
    """

    @quietly
    def __init__(
        self, tape: Tape, x: Tensor, y: Tensor, output: Tensor, loss: Tensor, optimizer: Optimizer
    ) -> None:
        self.shapes, self.output_shape = (x.shape, y.shape), output.shape
        self.draws = any(isinstance(e, Called) and isinstance(e.answer, np.ndarray) for e in tape)
        self.optimizer, self.bundles = optimizer, latest_bundles(optimizer)
        self.count = 0  # of steps, or 0 while the copies are out of date
        self.names: list[list[str]] = []  # of what `update` returns, for each bundle
        self.returned: list[Any] = []  # the values for those names, from the latest step
        try:
            self._write(Trace(tape, unwrap(x), unwrap(y)), output, loss)
        except (TypeError, AttributeError, KeyError, IndexError, RecursionError) as error:
            raise CannotReplay(f"it could not be traced ({error!r})") from error
        self.function = self._link()

    def _write(self, trace: Trace, output: Tensor, loss: Tensor) -> None:
        program, writes = trace.program, list(trace.writes.values())
        self.buffers = [array for array, _ in writes]
        found = trace.gradients(node_of(loss))
        gradients = {node.tensor(): g for node, g in found.items() if node.tensor}
        counts = {self.optimizer.state.get(p, {}).get("step") for p in gradients}
        if len(counts) != 1 or None in counts:
            raise CannotReplay("the optimizer has not stepped every weight equally often")
        returned = [trace.symbol_of(unwrap(output))]
        for bundle in self.bundles:
            if not bundle.is_flat or isinstance(bundle, FusedAdam):
                raise CannotReplay("a weight's state has notes of the user's own, or it is fused")
            g = np.zeros_like(bundle.w)
            for p, part in zip(bundle.members, bundle.cut(g)):
                program.store(part, gradients.pop(p))
            program.statement("if not {}({}.dot({})): return", math.isfinite, g, g)
            changes, quantities = self._trace_update(bundle, g)
            writes += changes
            returned.append(quantities)
        if gradients:
            raise CannotReplay("a weight is not in the optimizer")

        # Nothing changes until every guard has passed, and every old value has been read.
        for value in leaves([returned, [value for _, value in writes]]):
            program.pin(value)
        for array, value in writes:
            program.statement("{}[...] = {}", array, value)
        program.statement("return {}", returned)
        self.source, self.constants = program.source(), program.constants

    def _trace_update(self, bundle: Bundle, gradient: Array) -> tuple[list[Any], list[Symbol]]:
        """Run `update` on Symbols. Return each array with its new value, and what it returned."""
        w, g = as_symbol(bundle.w), as_symbol(gradient)
        state = {name: as_symbol(buffer) for name, buffer in bundle.buffers.items()}
        state["step"] = Symbol(bundle.w.dtype.type(bundle.count + 1), "t")
        found = self.optimizer.update(w, g, state, bundle.settings)  # type: ignore[arg-type]
        if found["grad"] is g:  # the next step overwrites that array, even if it then fails
            found["grad"] = Symbol(gradient, "{}.copy()", g)
        self.names.append(list(found))
        new_state = [(buffer, state[name]) for name, buffer in bundle.buffers.items()]
        return [(bundle.w, w + found["update"]), *new_state], list(found.values())

    def _link(self) -> Any:
        """Compile the source, with the copy of each joined weight in the place of the weight."""
        pairs = [pair for bundle in self.bundles for pair in bundle.pairs]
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
            self.count = self.bundles[0].count
            for bundle in self.bundles:
                bundle.read_weights()
        if (self.count + 1) % FLUSH_EVERY == 0:
            for bundle in self.bundles:
                flush_subnormals(bundle.buffers)
        before = random.source().bit_generator.state if self.draws else None
        if results := self.function(x, y, self.count + 1):
            self.count, self.returned = self.count + 1, results[1:]
            return results[0]  # type: ignore[no-any-return]
        if before:
            random.source().bit_generator.state = before
        return None

    def write_back(self) -> None:
        """Bring the model and the optimizer up to date. Anything may then take a step."""
        for bundle, names, values in zip(self.bundles, self.names, self.returned):
            bundle.returned, bundle.g = [bundle.to_keep(dict(zip(names, values)))], np.empty(0)
            bundle.write_back(self.count)
        for buffer in self.buffers if self.returned else ():
            stamp(buffer)
        self.count, self.returned = 0, []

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
