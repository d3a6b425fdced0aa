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

LONGER = 4  # times the usual steps
MOST_SEARCHED = 64  # batches, for a NaN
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
    a, b = (show(x.lowest_held_out if held_out else x.loss) for x in (first, second))
    what = "the lowest held-out loss" if held_out else "the loss"
    evidence = f"{what} was {a} with {first.name}, and {b} with {second.name}."
    return Finding(kind, evidence, fix, (first, second))


class Inquiry:
    """Scores a model as it is, trains on from there, and trains from new weights."""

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
        now = self.now
        seen = [*probes.mixed_samples(lab), *self._about_the_loss(), *probes.cancelling_errors(lab)]
        if seen:
            yield from seen
            return
        rows, mlp = self._try(list(changes))
        fresh = [self.new, *rows, *filter(None, [mlp])]
        causes = list(self._causes(rows, mlp))
        if not (causes and any(map(lab.predicts, fresh))) and self._is_unexplained(fresh):
            causes = [self._about_no_signal(fresh)]
        if causes:  # A NaN that no change cures is the cause, and not a symptom.
            nan = self._first_nan(self.new, now, self.on)
            is_first = math.isinf(self.new.loss) and not any(lab.beats(x, self.new) for x in rows)
            yield from [*nan, *causes] if is_first else [*causes, *nan]
        if not causes or causes[0].kind == MORE_STEPS:
            yield from self._about_overfitting(self.on if causes else now)

    def all_clear(self) -> Finding:
        best = min((x for x in self.lab.trials if x is not self.now), key=_loss)
        found = compare("No cause was found", self.now, self.guess, "")
        lowest = f"The lowest in a trial was {show(best.loss)}, with {best.name}"
        if held_out := show(best.held_out):
            lowest += f", whose held-out loss ended at {held_out}"
        return found._replace(evidence=f"{found.evidence} {lowest}.")

    def _try(self, changes: list[Change]) -> tuple[list[Trial], Trial | None]:
        """Run as many changes as are needed, and the plain MLP. Return their rows."""
        lab = self.lab

        def attempt(chosen: Iterable[Change]) -> list[Trial]:
            return [lab.run(self.tried.setdefault(x.name, x).name, x.make) for x in chosen]

        def falls_short() -> bool:
            best = min(self.now, self.on, self.new, *rows, key=_loss)
            return not lab.leads(best, self.guess) or bool(mlp and lab.beats(mlp, best))

        if lab.is_near_zero(min(self.now, self.on, self.new, key=_loss)) and lab.predicts(self.new):
            return attempt(x for x in changes if x.kind == EXTREME), None
        rows = attempt(x for x in changes if not x.is_last_resort)
        mlp = None
        if lab.suits_any_model:
            name = f"a plain MLP with hidden layers of {HIDDEN}"
            mlp = lab.run(name, lambda: plain_mlp(lab.objective, lab.output, *lab.training))
        if falls_short():
            rows += attempt(x for x in changes if x.is_last_resort)
        if falls_short():
            steps = LONGER * lab.steps
            longer = lab.run(f"{steps:,} more steps", self._present, steps)
            self.on = longer if lab.beats(longer, self.on) else self.on
        return rows, mlp

    def _causes(self, rows: list[Trial], mlp: Trial | None) -> Iterator[Finding]:
        """Of the trials that beat the model, report those that did about as well as the best."""
        lab = self.lab
        now = self.now
        on = self.on
        new = self.new
        # A model can learn extreme values by heart, so only held-out rows show their harm.
        for row in (x for x in rows if self.tried[x.name].kind == EXTREME):
            if lab.predicts_better(row, new) and not any(lab.beats(x, row) for x in rows):
                yield compare(EXTREME, new, row, self.tried[row.name].fix, held_out=True)
                return
        better = self._better_than_the_model([on, new, *rows], mlp)
        if mlp and all(lab.beats(mlp, x) for x in (now, *better)):
            nearest = min([now, *better], key=_loss)
            make = self.tried[nearest.name].make if nearest in rows else lab.new
            kind, seen, fix, _ = probes.limit_of_the_model(lab, make)
            found = compare(kind, nearest, mlp, fix)
            yield found._replace(evidence=f"{found.evidence} {seen}".strip())

        several = [x for x in better if x in rows and self.tried[x.name].kind == SEVERAL]
        best = min((x for x in better if x not in several), key=_loss, default=now)
        worth = [x for x in better if x not in several and not lab.beats(best, x)]
        ahead = [x for x in several if lab.beats(x, best)]
        # If new weights end far worse than guessing, one change may only bring them back to it.
        falls_short = any(2 * best.loss > self.guess.loss + x.loss for x in ahead)
        worth = ahead + worth if falls_short and new.loss > 2 * self.guess.loss else worth + ahead
        is_learning = lab.leads(on, now)
        listed = [] if new in worth or on in worth else list(self._about_the_changes(worth))
        # New weights may be a little ahead by luck, so they must get at least halfway.
        if new in better and lab.leads(new, on) and 2 * new.loss < self.guess.loss + best.loss:
            # Stuck weights come first, unless the rate is so high that new ones may get stuck too.
            is_first = not is_learning and all(x.kind != TOO_HIGH for x in listed)
            about_weights = compare(NEW_WEIGHTS if is_learning else STUCK, on, new, START_AGAIN)
            listed.insert(0 if is_first else len(listed), about_weights)
        yield from listed
        if on in better or (new in worth and not lab.leads(new, on)):
            yield compare(MORE_STEPS, now, on if is_learning else new, TRAIN_ON)

    def _better_than_the_model(self, rows: list[Trial], mlp: Trial | None) -> list[Trial]:
        lab = self.lab
        now = self.now
        found = [x for x in rows if lab.beats(x, now)]
        if mlp and not found and lab.beats(mlp, now):  # Some may have missed only narrowly.
            found = [x for x in rows if lab.leads(x, now) and not lab.beats(mlp, x)]
        # A run that swings wildly has a low held-out loss now and then, but does not keep it.
        return [x for x in found if x.held_out < self.guess.held_out] or found

    def _about_the_changes(self, rows: list[Trial]) -> Iterator[Finding]:
        """Give the best of each kind that beats new weights alone. If none does, name no cause."""
        lab = self.lab
        new = self.new
        by_kind: dict[str, list[Trial]] = {}
        for row in (x for x in rows if lab.leads(x, new) or lab.predicts_better(x, new)):
            by_kind.setdefault(self.tried[row.name].kind, []).append(row)
        for kind, alike in by_kind.items():
            row = min(alike, key=lambda x: x.held_out if len(lab.held_out[0]) else x.loss)
            change = self.tried[row.name]
            yield compare(kind, new, row, change.fix, held_out=not lab.leads(row, new))
        if rows and not by_kind:
            yield compare("A trial does better", self.now, rows[0], self.tried[rows[0].name].fix)

    def _is_unexplained(self, fresh: list[Trial]) -> bool:
        """Tell whether nothing learned, unless the model got further than such short trials can."""
        is_beyond = all(self.lab.leads(self.now, x) for x in fresh)
        has_learned = self.lab.leads(self.now, self.guess) or self.lab.predicts(self.now)
        return not is_beyond and not (has_learned and any(map(self.lab.predicts, fresh)))

    def _about_no_signal(self, fresh: list[Trial]) -> Finding:
        lab = self.lab
        y = self.lab.training[1]
        if not len(lab.held_out[0]) or any(map(lab.predicts, fresh)):
            fix = (
                "Check the loss and the data. The pattern may also need more steps than were tried."
            )
            return compare("Nothing helped clearly", self.now, min(fresh, key=_loss), fix)
        fix = (
            "Check that each y belongs to its x, and that the two were not shuffled apart. If they "
            "do belong together, the pattern may need more rows or steps than were tried."
        )
        if is_regression(lab.objective, lab.output, y) and Clipping(y).extreme is not None:
            fix = f"{Clipping(y).advice('y')} {fix}"
        best = min(fresh, key=lambda x: x.lowest_held_out)
        return compare("No signal was found", self.guess, best, fix, held_out=True)

    def _first_nan(self, *rows: Trial) -> list[Finding]:
        for row in rows:
            for found in self.lab.look_inside(row.setup, MOST_SEARCHED) if row.setup else ():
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
            guess, longer = (
                lab.run(f"x hidden for {steps} steps", lab.blind, steps)
                for steps in (FEWEST_STEPS, LONGER * FEWEST_STEPS)
            )
            if longer.loss < 2 * guess.loss < 0:
                fix = "Look for a missing square, abs() or log_softmax(), or a wrong sign."
                yield compare("The loss keeps falling below 0", guess, longer, fix)

    def _about_overfitting(self, model: Trial) -> Iterator[Finding]:
        """The model may have seen the held-out rows, so train new weights to the same loss."""
        lab = self.lab
        new = self.new
        margin = max((self.guess.held_out - new.lowest_held_out) / 2, lab.luck)
        if not (lab.predicts(new) and new.held_out - new.lowest_held_out > margin):
            return
        run = lab.run(f"{new.name}, trained as far as {model.name}", lab.new, goal=model.loss)
        # A few sure but wrong answers raise the loss too, while the accuracy stays high.
        if margin < run.held_out - new.lowest_held_out < math.inf and not run.accuracy_gap < 0.1:
            evidence = (
                f"the held-out loss ended at {show(run.held_out)} with {run.name}. With "
                f"{new.name}, it was {show(new.lowest_held_out)} at its lowest."
            )
            fix = "Stop sooner, as fit(..., validation=(held_x, held_y), patience=5) does."
            yield Finding(OVERFITS, evidence, fix, (run, new))


def _loss(trial: Trial) -> float:
    return trial.loss
