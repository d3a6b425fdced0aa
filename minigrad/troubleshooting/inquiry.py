"""Which trials `troubleshoot` runs, and what it concludes from them."""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np

from minigrad import nn
from minigrad.checks.history import history_of
from minigrad.checks.mistakes import producer
from minigrad.core import ops as core_ops
from minigrad.core.engine import Array, ancestors
from minigrad.ops.elementwise import sigmoid
from minigrad.ops.neural import standardize
from minigrad.ops.op import label_of
from minigrad.optim import Optimizer
from minigrad.optim.optimizer import parameters_of
from minigrad.tensors import Tensor, node_of, unwrap
from minigrad.training.batches import Pair
from minigrad.training.scores import Objective, one_tensor
from minigrad.troubleshooting import changes
from minigrad.troubleshooting.changes import Cure, Edit
from minigrad.troubleshooting.reference import HIDDEN, is_regression, plain_mlp
from minigrad.troubleshooting.trials import Lab, Trial, fall, seeded, show
from minigrad.viz.diagnose.diagnosis import diagnose

Tried: TypeAlias = list[tuple[Cure, Trial]]

LONGER = 4  # times the usual steps
MORE_STEPS = "It needs more steps"
RANGES = {
    core_ops.relu: (0, math.inf),
    core_ops.tanh: (-1, 1),
    sigmoid: (0, 1),
    core_ops.softmax: (0, 1),
}
IN_THE_LOOP = (
    "Check that every batch gets zero_grad(), backward() and step(), in that order, and that the "
    "loop uses this model, loss and data, with the rows shuffled and each x beside its own y."
)


class Inquiry:
    """Every change is compared with `control`: the user's own set-up, from the same seed."""

    def __init__(
        self,
        model: nn.Module,
        optimizer: Optimizer,
        objective: Objective,
        data: tuple[Pair, Pair],
        batch_size: int,
        count_trial: Callable[[], object],
    ) -> None:
        self.optimizer, self.count_trial = optimizer, count_trial
        self.steps_taken = max((x.get("step", 0) for x in optimizer.state.values()), default=0)
        self.copy = functools.partial(changes.copy_of, model, optimizer)
        self.new = seeded(lambda: self.copy(changes.new_weights))  # to look at, and never to train
        self.new.model.eval()
        self.x, self.y = (part[:batch_size] for part in data[0])
        self._refuse_shared_weights(objective)
        self.lab = lab = Lab(self.new.model, objective, *data, batch_size)
        self.now = lab.run("your model as it is", self.copy, steps=0)
        # A trained model has seen the held-out rows, so its trials start again.
        self.is_trained = optimizer._has_stepped or lab.is_better(self.now, lab.guess)
        if self.is_trained:
            lab.trials[-1] = self.now = self.now._replace(held_out=math.nan)
        self.start: tuple[Edit, ...] = (changes.new_weights,) * self.is_trained
        self.control = self._run("your set-up" + ", from new weights" * self.is_trained)
        self.reference = self.control  # until a plain MLP is needed

    def findings(self, has_mistake: bool, is_sample: bool) -> Iterator[str]:
        """Yield the causes, the likeliest first. A known mistake may explain a poor fit."""
        lab = self.lab
        if self._mixes_samples():
            yield (
                "Samples are mixed: in eval mode, one sample's output changed when only the other "
                "samples in its batch did. Look for a recurrent layer without batch_first=True, a "
                "view() or reshape() that regroups the samples, or a softmax or mean over dim=0."
            )
            return
        if lab.guess.loss < 0 and (longer := lab.guess_for_longer()).loss < 2 * lab.guess.loss:
            yield (
                f"The loss has no floor: with no look at x, it fell to {show(lab.guess.loss)}, and "
                f"then on to {show(longer.loss)}. Look in the loss for a missing square, abs() or "
                "log(), or a wrong sign."
            )
            return
        is_fine = lab.is_near_zero(self.control) and lab.predicts(self.control)
        tried = [] if is_fine else self._try_cures()
        started_anew = [trial for trial in lab.trials if trial is not self.now]
        if not any(map(lab.predicts, started_anew)):
            yield self._about_no_signal(started_anew)
            return
        # A model that has learned well by now needs no cure, however slowly it got there.
        if not self.is_trained or any(lab.is_better(trial, self.now) for trial in lab.trials):
            found = [*self._about_the_loop(), *self._about_the_setup(tried, has_mistake)]
            yield from (text for text in found if not text.startswith(MORE_STEPS))
            yield from [text for text in found if text.startswith(MORE_STEPS)][:1]
        if not is_sample:  # fewer rows are easier to learn by heart
            yield from self._about_overfitting()

    # Trials

    def _run(self, name: str, *edits: Edit, steps: int | None = None) -> Trial:
        self.count_trial()
        return self.lab.run(name, lambda: self.copy(*self.start, *edits), steps)

    @functools.cached_property
    def as_long(self) -> Trial:
        """The control, for as many steps as the user has taken, if that is known."""
        steps = min(self.steps_taken, LONGER * self.lab.steps)
        return (
            self._run(f"your set-up, for {steps:,} steps", steps=steps) if steps else self.control
        )

    def _try_cures(self) -> Tried:
        def attempt(cures: Iterable[Cure]) -> Tried:
            return [(cure, self._run(cure.name, *cure.edits)) for cure in cures]

        lab = self.lab
        tried = attempt(changes.cures(lab, self.new, self.is_trained))
        make = functools.partial(plain_mlp, lab.objective, lab.output, *lab.training)
        self.reference = lab.run(f"a plain MLP, with hidden layers of {HIDDEN}", make)
        if self._falls_short(tried):
            tried += attempt(changes.last_resorts(lab, self.new))
        if self._falls_short(tried):
            steps = LONGER * lab.steps
            longer = Cure(MORE_STEPS, f"{steps:,} steps", "Train for longer.", ())
            tried.append((longer, self._run(longer.name, steps=steps)))
        return tried

    def _best(self, tried: Tried) -> Trial:
        return min([self.control, *(trial for _, trial in tried)], key=lambda trial: trial.loss)

    def _falls_short(self, tried: Tried) -> bool:
        """Tell whether the model has yet to do as well as the plain MLP, or to learn at all."""
        best = self._best(tried)
        return self.lab.cures(self.reference, best) or not self.lab.is_better(best, self.lab.guess)

    # Conclusions

    def _about_no_signal(self, trials: list[Trial]) -> str:
        if not len(self.lab.held_out[0]):
            return (
                f"Nothing helped: no trial clearly beat guessing, at {show(self.lab.guess.loss)}."
            )
        return (
            "No signal was found: on held-out rows, no trial clearly beat guessing, whose loss is "
            f"{show(self.lab.guess.held_out)}. The lowest on the way was "
            f"{show(min(trial.lowest_held_out for trial in trials))}. Check that each y belongs to "
            "its x, and that the two were not shuffled apart. If they do belong together, the "
            "pattern needs more rows or steps than were tried."
        )

    def _about_the_loop(self) -> Iterator[str]:
        """Explain why the model stands where it does, if the same set-up learns here."""
        lab, control, steps, now = self.lab, self.control, self.steps_taken, show(self.now.loss)
        gradients = {p: unwrap(p.grad) for p in parameters_of(self.optimizer) if p.grad is not None}
        if not (self.optimizer._has_stepped or gradients) or not lab.is_better(control, self.now):
            return
        learns, why = f"Your model's loss is {now}, and here the same set-up reached", ""
        if not self.optimizer._has_stepped:
            why = "backward() has run, but this optimizer has never stepped"
        elif not steps:
            why = "step() has been called, but no parameter had a gradient then"
        elif any(history_of(*pair).stale_sums > 1 for pair in gradients.items()):
            why = "the gradients were not cleared between steps, so they added up"
        if why:
            yield f"The fault is in your loop: {why}. {learns} {show(control.loss)}. {IN_THE_LOOP}"
            return
        going_on = lab.run("your set-up, from its present weights", self.copy)
        if lab.is_better(control, going_on):
            yield (
                "The weights are poor: from new default weights the loss reached "
                f"{show(control.loss)}, and from the present ones {show(going_on.loss)}. If you "
                "set the starting weights yourself, make them small random numbers. If not, this "
                f"start was unlucky, or your loop has spoiled them. {IN_THE_LOOP}"
            )
            return
        # Another start may be quicker by luck, so it gets only half of the user's steps.
        half = min(steps // 2, lab.steps)
        sooner = self._run(f"your set-up, for {half:,} steps", steps=half)
        if not lab.is_better(sooner, self.now, out_of=control):
            if lab.cures(control, self.as_long):
                yield (
                    f"{MORE_STEPS}: this optimizer's count of steps is {steps:,}, and the loss is "
                    f"{now}. With {lab.steps:,} more it fell to {show(going_on.loss)}. If your "
                    "loop ran more batches than that count, move step() into its innermost part. "
                    "If not, go on for as long as a held-out loss falls."
                )
            return
        first, last = (x.param_groups[0].get("lr") for x in (self.new.optimizer, self.optimizer))
        advice = IN_THE_LOOP
        if first and last is not None and last < first / 100:
            advice = f"A schedule took lr from {first:g} to {last:.2g}. Check how often it steps."
        yield (
            f"The fault is in your loop: this optimizer has stepped {steps:,} times. {learns} "
            f"{show(sooner.loss)} in {half:,} steps. {advice}"
        )

    def _about_the_setup(self, tried: Tried, has_mistake: bool) -> Iterator[str]:
        """Give the cures that did about as well as the best, or else blame the model."""
        lab, control = self.lab, self.control
        helped = [(cure, trial) for cure, trial in tried if lab.cures(trial, control)]
        is_outdone = lab.cures(self.reference, self._best(helped)) and not has_mistake
        if not (helped or is_outdone):
            return
        if (
            not has_mistake
            and lab.cures(self.reference, control)
            and (text := self._about_the_output())
        ):
            yield text
            return
        start = seeded(lambda: self.copy(*self.start)).model.train()
        seen = {x.partition(":")[0]: x for x in diagnose(self._loss(start, lab.objective)).findings}
        if "Unreached parameters" in seen:
            yield seen.pop("Unreached parameters")
        elif is_outdone:  # a gradient that vanishes is a sharper cause than "it cannot fit"
            yield seen.pop("Vanishing gradients", "") or self._about_the_model(self._best(helped))
        if "Vanishing gradients" in seen:
            helped.sort(key=lambda pair: pair[0].cause != changes.TOO_DEEP)

        single = [pair for pair in helped if pair[0].cause != changes.SEVERAL]
        best = self._best(single)
        # Scaling counts even if a huge rate does better, since that rate only makes up for it.
        worth = [
            x for x in single if changes.NEED_SCALING in x[0].cause or not lab.is_better(best, x[1])
        ]
        worth += [pair for pair in helped if lab.is_better(pair[1], best)]
        for cause in dict.fromkeys(cure.cause for cure, _ in worth):
            cure, trial = min((x for x in worth if x[0].cause == cause), key=lambda x: x[1].loss)
            yield f"{cause}: with {cure.name}, {fall(control, trial)}. {cure.fix}".strip()
        yield from () if helped else seen.values()

    def _about_the_output(self) -> str:
        """Name a last activation that keeps the output from the values that the loss needs."""
        lab, op = self.lab, producer(self.lab.output.grad_fn)
        if op not in RANGES:
            return ""
        (low, high), y = RANGES[op], lab.training[1]
        outside = ((y < low) | (y > high)).float().mean().item()
        if is_regression(lab.objective, lab.output, y) and outside > 0.05:
            why = f"{outside:.0%} of the targets lie outside that"
        elif lab.objective.kind in ("classes", "logits"):
            why = "this loss takes raw scores"
        else:
            return ""
        return (
            f"The output is limited: it comes from {label_of(op)}, so it lies between {low} and "
            f"{high}, but {why}. The loss stayed at {show(self.control.loss)}, and a plain MLP "
            f"with no such step reached {show(self.reference.loss)}. Take that last step out."
        )

    def _about_the_model(self, best: Trial) -> str:
        fix = (
            f"Try hidden layers of {HIDDEN}, as the MLP has, and look in forward() for a step "
            "that loses information or limits the output."
        )
        if self._is_linear():
            fix = (
                "Its output is a linear function of its input. Put an activation, such as "
                "nn.ReLU(), between two or more layers. If you have one, check that forward() "
                "keeps its result, as in h = F.relu(h)."
            )
        return (
            f"The model cannot fit the data: its best trial reached {show(best.loss)}, and a "
            f"plain MLP {show(self.reference.loss)}. {fix}"
        )

    def _about_overfitting(self) -> Iterator[str]:
        lab, run = self.lab, self.as_long
        gain = lab.guess.held_out - run.lowest_held_out
        is_lost = run.held_out - run.lowest_held_out > max(gain / 2, lab.luck)
        # A few sure but wrong answers raise the loss too, while the accuracy stays high.
        if is_lost and run.loss < run.lowest_held_out and not run.accuracy_gap < 0.1:
            yield (
                f"It overfits: the training loss fell to {show(run.loss)}, but the held-out loss "
                f"rose from {show(run.lowest_held_out)} to {show(run.held_out)}. Stop sooner, as "
                "fit(..., validation=(held_x, held_y), patience=5) does."
            )

    # Experiments that need no training

    def _output(self, x: Tensor) -> Array:
        return np.asarray(unwrap(seeded(lambda: self.new.model(x))))

    def _mixes_samples(self) -> bool:
        """Replace every other sample, and see whether the rest notice. Batch norm may."""
        if any(op.op is standardize and 0 in op.options["axis"] for op in self.lab.ops):
            return False
        changed = self.x.clone()
        changed[::2] = self.lab.training[0][-len(changed[::2]) :]
        before, after = self._output(self.x), self._output(changed)
        if before.shape[:1] != self.x.shape[:1]:
            return False
        return bool(np.abs(before - after)[1::2].max(initial=0) > 1e-4 * np.abs(before).max())

    def _is_linear(self) -> bool:
        """A linear function's value halfway between two inputs is halfway between its values."""
        if not self.x.is_floating_point():
            return False
        a, b = self.x, self.x.roll(1, 0)
        at_a, at_b, halfway = map(self._output, (a, b, (a + b) / 2))
        return bool(np.abs(at_a + at_b - 2 * halfway).max() < 1e-3 * np.ptp(at_a, axis=0).max())

    def _loss(self, model: nn.Module, objective: Objective) -> Tensor:
        output = one_tensor(seeded(lambda: model(self.x)), "troubleshoot")
        return seeded(lambda: objective(output, objective.target(output.shape, self.y)))

    def _refuse_shared_weights(self, objective: Objective) -> None:
        """Two copies must have no weight in common, or training one would reach the user's own."""
        pairs = [copy.deepcopy((self.new.model, objective.loss)) for _ in range(2)]
        losses = [self._loss(model, Objective(loss)) for model, loss in pairs]
        if not losses[0].requires_grad:
            raise ValueError(
                "The loss does not depend on any weight that requires grad. Look for a detach(), "
                "item(), argmax() or no_grad() on the way, or for frozen parameters."
            )
        if {*ancestors(node_of(losses[0]))} & {*ancestors(node_of(losses[1]))}:
            raise ValueError(
                "The loss or forward() uses a weight from outside the model that it is given, so a "
                "copy cannot be trained alone. Make that weight a Parameter of the model. If it is "
                "a penalty on model.parameters(), leave it out here, or use weight_decay=."
            )
