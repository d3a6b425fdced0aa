"""One optimizer training one model, and what the page needs to remember of it."""

import collections
import copy
import math
import re
from typing import Any, NamedTuple

import minigrad
from minigrad import Tensor, nn, optim
from minigrad.playground import settings
from minigrad.playground.problems import MOST_SCORED, Problem, keywords
from minigrad.tensors.random import private_context

LONGEST_CURVE, STEPS_FOLLOWED = 400, 200
RUNAWAY = 1e6  # times the first loss
FEWEST_TO_STALL = 300  # steps

# In place of the last sentence of `diagnose`'s findings, which speaks of code.
ADVICE = {
    "Dead ReLUs": "Lower the learning rate, or choose another activation.",
    "Saturated activations": "Lower the learning rate, or choose ReLU.",
    "Vanishing gradients": "Use fewer hidden layers, or another activation.",
    "Exploding gradients": "Lower the learning rate.",
}


class Before(NamedTuple):
    """How things stood just before the latest step."""

    weights: dict[str, Tensor]
    states: dict[int, dict[str, Any]]
    random: Tensor


class Run:
    """Call `step` and `walkthrough` through `context.run`, for random numbers of their own."""

    def __init__(self, problem: Problem, choices: dict[str, Any], suffix: str) -> None:
        self.problem, self.choices, self.name = problem, choices, choices[f"optimizer{suffix}"]
        self.label, self.suffix = self.name, suffix
        self.kind, self.options = settings.optimizer(choices, suffix)
        self.context = private_context(choices["seed"])
        self.model = self.context.run(problem.make_model)
        self.weights = dict(self.model.named_parameters())
        self.optimizer = getattr(optim, self.kind)(self.weights.values(), **self.options)
        self.steps, self.stopped, self.first_loss = 0, "", 0.0
        self.before: Before | None = None
        self.curve: list[tuple[int, float, float | None]] = []
        self.spacing = 1  # steps between the curve's points
        self.findings: dict[str, dict[str, Any]] = {}
        self.followed = (next(name for name, w in self.weights.items() if w.requires_grad), 0)
        self.is_chosen = False  # by the user
        self.trail: collections.deque[dict[str, float]] = collections.deque(maxlen=STEPS_FOLLOWED)

    def _loss(self, model: nn.Module) -> Tensor:
        x, y = self.problem.training
        batch = minigrad.randint(len(x), (self.choices["batch"],))
        loss_fn = self.problem.loss
        return loss_fn(model(x[batch]), y[batch])

    def step(self, is_last: bool) -> None:
        """Take a step, unless the run has stopped. A frame's last one can be shown afterwards."""
        if self.stopped:
            return
        self.before = None
        if is_last:
            states = self.optimizer.state_dict()["state"]
            self.before = Before(self.model.state_dict(), states, minigrad.get_rng_state())
        loss = self._loss(self.model)
        self.first_loss = self.first_loss or max(abs(loss.item()), 1)
        try:
            self.optimizer.zero_grad()
            loss.backward()
            if abs(loss.item()) > RUNAWAY * self.first_loss:
                raise FloatingPointError(f"The loss has run away, to {loss.item():.3g}.")
            self.optimizer.step()
        except FloatingPointError as error:
            cause = _without_lines(str(error).partition(" Check that")[0])
            self._stop(self.steps + 1, cause)
            return
        self.steps += 1
        name = self.followed[0]
        if self.steps == 1 and not self.is_chosen and (g := self.weights[name].grad) is not None:
            self.followed = name, int(g.abs().argmax())  # so that there is something to see
        self._note_followed()

    def _stop(self, step: int, cause: str) -> None:
        self.stopped = f"{self.label} diverged at step {step:,}. {cause} Lower its learning rate."
        self.before = None

    def follow(self, name: Any, index: Any) -> None:
        self.is_chosen = True
        if (name, index) != self.followed and name in self.weights:
            if not (isinstance(index, int) and 0 <= index < self.weights[name].numel()):
                raise ValueError(f"Choose an element from 0 to {self.weights[name].numel() - 1}.")
            self.followed = name, index
            self.trail.clear()
            self._note_followed()

    def _note_followed(self) -> None:
        name, index = self.followed
        if self.optimizer.state.get(weight := self.weights[name]):
            working = self.optimizer.inspect(weight)
            numbers = {key: float(x.flat[index]) for key, x in working.items() if key != "step"}
            self.trail.append({"step": working["step"]} | numbers)

    def look(self) -> dict[str, Any]:
        """Score the model, which must be in eval mode."""
        parts = self.problem.training, self.problem.held_out
        training, held_out = (self.problem.score(self.model, *part) for part in parts)
        if not (self.stopped or math.isfinite(training["loss"])):
            self._stop(self.steps, "The loss is not finite.")
        if not self.curve or self.steps >= self.curve[-1][0] + self.spacing:
            self.curve.append((self.steps, training["loss"], held_out.get("loss")))
        if len(self.curve) > LONGEST_CURVE:  # so that a long run takes no more memory
            self.curve, self.spacing = self.curve[::2], 2 * self.steps // LONGEST_CURVE
        return {"name": self.label, "steps": self.steps, "stopped": self.stopped} | {
            "training": training, "held_out": held_out, "curve": self.curve,
        }  # fmt: skip

    def has_stalled(self) -> bool:
        """Tell whether the loss is still high, and the second half of the run hardly lowered it."""
        if self.steps < FEWEST_TO_STALL or self.stopped:
            return False
        halfway = min((x for step, x, _ in self.curve if step <= self.steps / 2), default=math.inf)
        lowest = min(loss for _, loss, _ in self.curve[-5:])
        return lowest > 0.9 * halfway and lowest > 0.25 * self.curve[0][1]

    def diagnose(self, is_own: bool) -> list[Any]:
        """Note any new findings, and return the layers."""
        x, y = (part[:128] for part in self.problem.training)
        report = minigrad.diagnose(self.problem.loss(self.model(x), y))
        for text in report.findings:
            kind, (evidence, _, advice) = text.partition(":")[0], text.rpartition(". ")
            advice = advice if is_own else ADVICE.get(kind, "Lower the learning rate.")
            seen = self.findings.setdefault(kind, {"first": self.steps})
            seen.update(last=self.steps, text=f"{_without_lines(evidence)}.", advice=advice)
        return report.layers

    def walkthrough(self) -> str:
        """Compute the latest step's loss again, from the same weights and random numbers."""
        if not self.before:
            raise ValueError("There is no step to show. Take one, after a reset if it diverged.")
        model, now = copy.deepcopy(self.model), minigrad.get_rng_state()
        model.load_state_dict(self.before.weights)
        minigrad.set_rng_state(self.before.random)
        try:
            return minigrad.walkthrough(self._loss(model)).html
        finally:
            minigrad.set_rng_state(now)

    def script(self) -> str:
        """Write a program that repeats this run. Only checked numbers and our own words go in."""
        scored = f"[:{MOST_SCORED}]" * (len(self.problem.training[0]) > MOST_SCORED)
        held_out = f"loss_fn(model(held_x{scored}), held_y{scored})"
        return "\n".join([
            "import minigrad",
            "from minigrad import nn, optim",
            "",
            f"minigrad.manual_seed({self.choices['seed']})",
            *self.problem.code,
            f"optimizer = optim.{self.kind}(model.parameters(), {keywords(self.options)})",
            "",
            "model.train()",
            f"for step in range({self.steps}):",
            f"    batch = minigrad.randint(len(x), ({self.choices['batch']},))",
            "    optimizer.zero_grad()",
            "    loss_fn(model(x[batch]), y[batch]).backward()",
            "    optimizer.step()",
            "",
            "model.eval()",
            f'print(f"training loss: {{loss_fn(model(x{scored}), y{scored}):.4g}}")',
            *[f'print(f"held-out loss: {{{held_out}:.4g}}")'] * bool(len(self.problem.held_out[0])),
            "",
        ])  # fmt: skip


def _without_lines(message: str) -> str:
    """The line that ran an op is the playground's own, and of no use to the reader."""
    return re.sub(r" at \S+:\d+", "", message)
