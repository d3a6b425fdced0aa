"""Which trials are run, and the findings that they give.

A finding compares two rows of the table, or is a thing that was seen in the model. None rests on
how the model came to be as it is, because that is not known.
"""

import math
from collections.abc import Iterable, Iterator

from minigrad.troubleshooting import probes
from minigrad.troubleshooting.changes import EXTREME, SEVERAL, TOO_HIGH, Change
from minigrad.troubleshooting.reference import HIDDEN, Clipping, is_regression, plain_mlp
from minigrad.troubleshooting.trials import FEWEST_STEPS, Lab, Make, Trial, show
from minigrad.viz.diagnose.findings import NOT_FINITE, Finding

LONGER = 4  # A longer trial takes this many times the usual steps.
MOST_SEARCHED = 64  # the number of batches in which to look for a NaN
MORE_STEPS = "It needs more steps"
NEW_WEIGHTS = "New weights learn better than these"
STUCK = "These weights no longer learn, and new ones do"
OVERFITS = "It overfits"
CHECK_THE_LOOP = (
    "Check that each batch gets zero_grad(), backward() and step(), in that order, with this "
    "model, loss and data, and with the rows shuffled and each x beside its own y."
)
TRAIN_ON = (
    "Train for longer, for as long as a held-out loss falls. If it has had that many steps "
    f"already, your loop may differ from fit's. {CHECK_THE_LOOP}"
)
START_AGAIN = (
    "Make the model anew, and leave each layer the weights that it is made with. If it gets stuck "
    f"again, your loop may differ from fit's. {CHECK_THE_LOOP}"
)


def compare(kind: str, first: Trial, second: Trial, fix: str, held_out: bool = False) -> Finding:
    """Make a finding from two rows' losses, or from their lowest held-out losses."""
    if held_out:
        what = "the lowest held-out loss"
        a = first.lowest_held_out
        b = second.lowest_held_out
    else:
        what = "the loss"
        a = first.loss
        b = second.loss
    evidence = f"{what} was {show(a)} with {first.name}, and {show(b)} with {second.name}."
    return Finding(kind, evidence, fix, (first, second))


class Inquiry:
    """Runs the trials for one model, and reads findings from them.

    Every change is compared with four trials: `guess` gives one answer for every input, `now` is
    the model as it is, `on` trains on from there, and `new` trains from new weights.
    """

    def __init__(self, lab: Lab, present: Make, start: str = "new weights") -> None:
        self.lab = lab
        self.guess = lab.guess
        self.now = lab.run("your model as it is", present, steps=0)
        self.on = lab.run(f"{lab.steps:,} more steps", present)
        self.new = lab.run(start, lab.new)
        self.tried: dict[str, Change] = {}  # by the name of its row
        self._present = present

    def findings(self, changes: Iterable[Change]) -> Iterator[Finding]:
        """Yield the findings, with the one to act on first."""
        lab = self.lab
        seen = [*probes.mixed_samples(lab), *self._about_the_loss(), *probes.cancelling_errors(lab)]
        if seen:  # These faults would make any comparison of trials meaningless.
            yield from seen
            return

        rows, mlp = self._try(list(changes))
        fresh = [self.new, *rows]  # the trials that started from new weights
        if mlp:
            fresh.append(mlp)
        causes = list(self._causes(rows, mlp))
        is_convincing = bool(causes) and any(map(lab.predicts, fresh))
        if not is_convincing and self._is_unexplained(fresh):
            causes = [self._about_no_signal(fresh)]
        if not causes:
            yield from self._about_overfitting(self.now)
            return

        nan = self._first_nan(self.new, self.now, self.on)
        # A NaN that no change cures is the cause, and not a symptom, so it comes first.
        if math.isinf(self.new.loss) and not any(lab.beats(x, self.new) for x in rows):
            yield from nan + causes
        else:
            yield from causes + nan
        if causes[0].kind == MORE_STEPS:
            yield from self._about_overfitting(self.on)

    def all_clear(self) -> Finding:
        """Return what to report if there are no findings."""
        best = min((x for x in self.lab.trials if x is not self.now), key=_loss)
        found = compare("No cause was found", self.now, self.guess, "")
        lowest = f"The lowest in a trial was {show(best.loss)}, with {best.name}"
        held_out = show(best.held_out)
        if held_out:
            lowest += f", whose held-out loss ended at {held_out}"
        return found._replace(evidence=f"{found.evidence} {lowest}.")

    def _try(self, changes: list[Change]) -> tuple[list[Trial], Trial | None]:
        """Run as many changes as are needed, and the plain MLP. Return their rows."""
        lab = self.lab
        best = min(self.now, self.on, self.new, key=_loss)
        if lab.is_near_zero(best) and lab.predicts(self.new):
            # The training loss cannot get clearly lower, but extreme inputs may still do harm.
            return self._run_each(x for x in changes if x.kind == EXTREME), None

        rows = self._run_each(x for x in changes if not x.is_last_resort)
        mlp = None
        if lab.suits_any_model:
            name = f"a plain MLP with hidden layers of {HIDDEN}"
            mlp = lab.run(name, lambda: plain_mlp(lab.objective, lab.output, *lab.training))
        if self._falls_short(rows, mlp):
            rows += self._run_each(x for x in changes if x.is_last_resort)
        if self._falls_short(rows, mlp):
            steps = LONGER * lab.steps
            longer = lab.run(f"{steps:,} more steps", self._present, steps)
            if lab.beats(longer, self.on):
                self.on = longer
        return rows, mlp

    def _run_each(self, changes: Iterable[Change]) -> list[Trial]:
        rows = []
        for change in changes:
            self.tried.setdefault(change.name, change)
            rows.append(self.lab.run(change.name, change.make))
        return rows

    def _falls_short(self, rows: list[Trial], mlp: Trial | None) -> bool:
        """Tell whether the best trial so far is no better than guessing, or loses to the MLP."""
        best = min(self.now, self.on, self.new, *rows, key=_loss)
        if not self.lab.leads(best, self.guess):
            return True
        return mlp is not None and self.lab.beats(mlp, best)

    def _causes(self, rows: list[Trial], mlp: Trial | None) -> Iterator[Finding]:
        """Of the trials that beat the model, report those that did about as well as the best."""
        lab = self.lab
        now = self.now
        on = self.on
        new = self.new
        extreme_inputs = self._about_extreme_inputs(rows)
        if extreme_inputs:
            yield extreme_inputs
            return
        better = self._better_than_the_model([on, new, *rows], mlp)
        if mlp and all(lab.beats(mlp, x) for x in (now, *better)):
            runner_up = min([now, *better], key=_loss)
            yield self._about_the_model(runner_up, rows, mlp)

        combined = [x for x in better if x in rows and self.tried[x.name].kind == SEVERAL]
        single = [x for x in better if x not in combined]
        best = min(single, key=_loss, default=now)
        worthwhile = self._worth_reporting(best, single, combined)
        findings: list[Finding] = []
        # No change is needed if new weights, or more steps, do about as well without one.
        if new not in worthwhile and on not in worthwhile:
            findings += self._about_the_changes(worthwhile)

        is_learning = lab.leads(on, now)
        # New weights may be a little ahead by luck, so they must get halfway to the best loss.
        is_halfway = 2 * new.loss < self.guess.loss + best.loss
        if new in better and lab.leads(new, on) and is_halfway:
            about_weights = compare(NEW_WEIGHTS if is_learning else STUCK, on, new, START_AGAIN)
            # Stuck weights come first, unless the rate is so high that new ones may get stuck too.
            if is_learning or any(x.kind == TOO_HIGH for x in findings):
                findings.append(about_weights)
            else:
                findings.insert(0, about_weights)
        yield from findings
        if on in better or (new in worthwhile and not lab.leads(new, on)):
            yield compare(MORE_STEPS, now, on if is_learning else new, TRAIN_ON)

    def _about_extreme_inputs(self, rows: list[Trial]) -> Finding | None:
        """A model can memorise extreme values, so only the held-out rows show their harm."""
        lab = self.lab
        for row in rows:
            change = self.tried[row.name]
            helps = change.kind == EXTREME and lab.predicts_better(row, self.new)
            if helps and not any(lab.beats(other, row) for other in rows):
                return compare(EXTREME, self.new, row, change.fix, held_out=True)
        return None

    def _about_the_model(self, runner_up: Trial, rows: list[Trial], mlp: Trial) -> Finding:
        """Say what limits the user's model, when even its best trial loses to the plain MLP."""
        make = self.tried[runner_up.name].make if runner_up in rows else self.lab.new
        limit = probes.limit_of_the_model(self.lab, make)
        found = compare(limit.kind, runner_up, mlp, limit.fix)
        return found._replace(evidence=f"{found.evidence} {limit.evidence}".strip())

    def _worth_reporting(
        self, best: Trial, single: list[Trial], combined: list[Trial]
    ) -> list[Trial]:
        """List the single changes that do about as well as the best, and combinations that beat it.

        A single change is simpler to make, so those usually come first.
        """
        as_good = [x for x in single if not self.lab.beats(best, x)]
        ahead = [x for x in combined if self.lab.beats(x, best)]
        # If new weights end far worse than guessing, one change may only bring them back to it.
        is_under_halfway = any(2 * best.loss > self.guess.loss + x.loss for x in ahead)
        if is_under_halfway and self.new.loss > 2 * self.guess.loss:
            return ahead + as_good
        return as_good + ahead

    def _better_than_the_model(self, rows: list[Trial], mlp: Trial | None) -> list[Trial]:
        lab = self.lab
        now = self.now
        better = [x for x in rows if lab.beats(x, now)]
        if mlp and not better and lab.beats(mlp, now):  # Some may have missed only narrowly.
            better = [x for x in rows if lab.leads(x, now) and not lab.beats(mlp, x)]
        # A run that swings wildly has a low held-out loss now and then, but does not keep it.
        steady = [x for x in better if x.held_out < self.guess.held_out]
        return steady or better

    def _about_the_changes(self, rows: list[Trial]) -> Iterator[Finding]:
        """Give the best of each kind that beats new weights alone. If none does, name no cause."""
        lab = self.lab
        new = self.new
        by_kind: dict[str, list[Trial]] = {}
        for row in rows:
            if lab.leads(row, new) or lab.predicts_better(row, new):
                by_kind.setdefault(self.tried[row.name].kind, []).append(row)
        for kind, alike in by_kind.items():
            row = min(alike, key=lambda x: x.held_out if lab.has_held_out else x.loss)
            change = self.tried[row.name]
            yield compare(kind, new, row, change.fix, held_out=not lab.leads(row, new))
        if rows and not by_kind:
            yield compare("A trial does better", self.now, rows[0], self.tried[rows[0].name].fix)

    def _is_unexplained(self, fresh: list[Trial]) -> bool:
        """Tell whether neither the model nor the trials show that there is something to learn."""
        lab = self.lab
        if all(lab.leads(self.now, x) for x in fresh):
            return False  # The model has got further than such short trials can.
        has_learned = lab.leads(self.now, self.guess) or lab.predicts(self.now)
        return not (has_learned and any(map(lab.predicts, fresh)))

    def _about_no_signal(self, fresh: list[Trial]) -> Finding:
        lab = self.lab
        if not lab.has_held_out or any(map(lab.predicts, fresh)):
            fix = (
                "Check the loss and the data. The pattern may also need more steps than were tried."
            )
            return compare("Nothing helped clearly", self.now, min(fresh, key=_loss), fix)
        fix = (
            "Check that each y belongs to its x, and that the two were not shuffled apart. If they "
            "do belong together, the pattern may need more rows or steps than were tried."
        )
        y = lab.training[1]
        if is_regression(lab.objective, lab.output, y):
            clipping = Clipping(y)
            if clipping.extreme is not None:
                fix = f"{clipping.advice('y')} {fix}"
        best = min(fresh, key=lambda x: x.lowest_held_out)
        return compare("No signal was found", self.guess, best, fix, held_out=True)

    def _first_nan(self, *rows: Trial) -> list[Finding]:
        """Find where the first inf or NaN arose in a trial that diverged. The list may be empty."""
        for row in rows:
            if not row.setup:
                continue
            for found in self.lab.look_inside(row.setup, MOST_SEARCHED):
                if found.kind == NOT_FINITE:
                    return [found._replace(evidence=f"this was with {row.name}. {found.evidence}")]
        return []

    def _about_the_loss(self) -> Iterator[Finding]:
        """Without a sound loss, no two trials can be compared."""
        lab = self.lab
        guess = self.guess
        if math.isinf(guess.loss):
            fix = "Check the loss, and look for inf or NaN in the data."
            found = self._first_nan(self.new, guess)
            yield found[0] if found else compare(NOT_FINITE, guess, self.new, fix)
        elif min(guess.loss, self.new.loss) < 0:
            # A sound loss has a floor. With the inputs hidden, it soon stops falling.
            shorter, longer = (
                lab.run(f"x hidden for {steps} steps", lab.blind, steps)
                for steps in (FEWEST_STEPS, LONGER * FEWEST_STEPS)
            )
            if longer.loss < 2 * shorter.loss < 0:
                fix = "Look for a missing square, abs() or log_softmax(), or a wrong sign."
                yield compare("The loss keeps falling below 0", shorter, longer, fix)

    def _about_overfitting(self, model: Trial) -> Iterator[Finding]:
        """The model may have seen the held-out rows, so train new weights to the same loss."""
        lab = self.lab
        new = self.new
        margin = max((self.guess.held_out - new.lowest_held_out) / 2, lab.luck)
        if not (lab.predicts(new) and new.held_out - new.lowest_held_out > margin):
            return
        run = lab.run(f"{new.name}, trained as far as {model.name}", lab.new, goal=model.loss)
        has_risen = margin < run.held_out - new.lowest_held_out < math.inf
        # A few confident but wrong answers raise the loss too, while the accuracy stays high.
        is_still_accurate = run.accuracy_gap < 0.1
        if has_risen and not is_still_accurate:
            evidence = (
                f"the held-out loss ended at {show(run.held_out)} with {run.name}. With "
                f"{new.name}, it was {show(new.lowest_held_out)} at its lowest."
            )
            fix = "Stop sooner, as fit(..., validation=(held_x, held_y), patience=5) does."
            yield Finding(OVERFITS, evidence, fix, (run, new))


def _loss(trial: Trial) -> float:
    return trial.loss
