"""The changes that `troubleshoot` tries. Each is made to a copy that has new weights."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from minigrad import nn, optim
from minigrad.optim.optimizer import parameters_of
from minigrad.tensors import Tensor
from minigrad.troubleshooting.reference import Clipping, Scaling, Setup, is_regression
from minigrad.troubleshooting.trials import Lab, Make

Edit: TypeAlias = Callable[[Setup], Setup]

RATES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
MILD_DROPOUT = 0.1
TOO_HIGH = "The learning rate is too high"
TOO_LOW = "The learning rate is too low"
SEVERAL = "Several changes together do better"
EXTREME = "The inputs have extreme values"


class Change(NamedTuple):
    """`kind` is the finding if it helps, `name` follows "with", and `fix` says what to write."""

    kind: str
    name: str
    fix: str
    make: Make
    is_last_resort: bool = False


class _Idea(NamedTuple):
    """One edit, with the words for it. A Change is made of one of these, or of several."""

    kind: str
    name: str
    fix: str
    edit: Edit
    is_of_inputs: bool = False


def _trained(setup: Setup) -> dict[Tensor, None]:
    return dict.fromkeys(p for p in parameters_of(setup.optimizer) if p.requires_grad)


def new_weights(setup: Setup) -> Setup:
    """Start again, but keep what is frozen: it may have been trained elsewhere."""
    trained = _trained(setup)
    kept = {p: p.detach().clone() for p in setup.model.parameters() if p not in trained}
    for p in trained:  # A vector may be a scale, so it must not start near 0.
        nn.init.xavier_normal_(p) if p.ndim > 1 else nn.init.uniform_(p, 0.5, 1)
    for module in setup.model.modules():
        if hasattr(module, "reset_parameters") and any(p in trained for p in module.parameters()):
            module.reset_parameters()
    for p, value in kept.items():
        p.data.copy_(value)
    setup.optimizer.state.clear()
    return setup


def rates_to_try(rate: float) -> Iterator[tuple[str, float]]:
    """Yield the usual powers of 10, and one on each side of `rate`, each after its finding."""
    rates = sorted({float(f"{x:.2g}") for x in (*RATES, rate / 10, rate * 10) if x})
    for x, last in zip(rates, [0, *rates]):
        if x > 2 * last and not rate / 2 < x < rate * 2:
            yield TOO_HIGH if x < rate else TOO_LOW, x


def _set(key: str, new: Any, setup: Setup) -> Setup:
    groups = setup.optimizer.param_groups
    old = groups[0][key]
    for group in groups:  # The groups' rates keep their ratios.
        group[key] = group[key] * new / old if key == "lr" and old else new
    return setup


def _kaiming(setup: Setup) -> Setup:
    for layer in setup.model.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d) and layer.weight.requires_grad:
            nn.init.kaiming_normal_(layer.weight)
    return setup


def _training_all(setup: Setup) -> Setup:
    listed = set(parameters_of(setup.optimizer))
    if left_out := [p for p in setup.model.requires_grad_().parameters() if p not in listed]:
        setup.optimizer.add_param_group({"params": left_out})
    return setup


def _dropouts(model: nn.Module) -> list[nn.Dropout]:
    return [m for m in model.modules() if isinstance(m, nn.Dropout) and m.p > 2 * MILD_DROPOUT]


def _with_less_dropout(setup: Setup) -> Setup:
    for layer in _dropouts(setup.model):
        layer.p = MILD_DROPOUT
    return setup


def _with_adam(rate: float, setup: Setup) -> Setup:
    return setup._replace(optimizer=optim.Adam(parameters_of(setup.optimizer), rate))


def _fields(**fields: Any) -> Edit:
    return lambda setup: setup._replace(**fields)


def _usual_settings(optimizer: optim.Optimizer) -> Iterator[_Idea]:
    """Yield each of an optimizer's settings, other than the rate, put back to its default."""
    for key, listed in inspect.signature(type(optimizer)).parameters.items():
        usual = listed.default
        others = [x[key] for x in optimizer.param_groups if key in x and str(x[key]) != str(usual)]
        if others and key not in ("lr", "params") and usual is not listed.empty:
            kind = f"The optimizer's {key} holds it back"
            name = f"{key}={usual} in place of {others[0]}"
            yield _Idea(kind, name, f"Leave out {key}=.", partial(_set, key, usual))


def _preparations(lab: Lab, setup: Setup) -> Iterator[_Idea]:
    """Yield the changes to the data and the model. They can all be made together."""
    x, y = lab.training
    if x.is_floating_point():
        clipping = Clipping(x)
        scaling = Scaling(x, "x")
        if clipping.extreme is not None:
            edit = _fields(inputs=clipping.apply)
            yield _Idea(EXTREME, "clipped inputs", clipping.advice("x"), edit, is_of_inputs=True)
        fix = f"Write {scaling.line}, and use the same numbers on new data."
        edit = _fields(inputs=scaling.apply)
        yield _Idea("The inputs need scaling", "scaled inputs", fix, edit, is_of_inputs=True)
        if clipping.extreme is not None:
            both = Scaling(clipping.apply(x), "x")
            fix = f"{clipping.advice('x')} {fix}"
            edit = _fields(inputs=lambda x: both.apply(clipping.apply(x)))
            yield _Idea(SEVERAL, "clipped and scaled inputs", fix, edit, is_of_inputs=True)
    if is_regression(lab.objective, lab.output, y):
        scaling = Scaling(y, "y")
        fix = f"Write {scaling.line}, and undo that on the predictions."
        edit = _fields(targets=scaling.apply, outputs=scaling.undo)
        yield _Idea("The targets need scaling", "scaled targets", fix, edit)
    trained = _trained(setup)
    if names := [name for name, p in setup.model.named_parameters() if p not in trained]:
        fix = f"Give the optimizer model.parameters(), and unfreeze any such as '{names[0]}'."
        yield _Idea("Some weights are not trained", "all the weights trained", fix, _training_all)
    if dropouts := _dropouts(setup.model):
        name = f"Dropout({MILD_DROPOUT}) in place of {max(layer.p for layer in dropouts):g}"
        fix = "Its number is the share of units to drop."
        yield _Idea("The dropout is too strong", name, fix, _with_less_dropout)


def changes(lab: Lab, setup: Setup) -> Iterator[Change]:
    """Yield the changes to try. Of two that do about as well, the earlier one is reported first."""

    def change(*ideas: _Idea, is_last_resort: bool = False) -> Change:
        """Join some ideas. The last one names the finding."""
        name = " and ".join(x.name for x in ideas)
        fix = " ".join(x.fix for x in ideas)

        def make() -> Setup:
            return reduce(lambda setup, idea: idea.edit(setup), ideas, lab.new())

        return Change(ideas[-1].kind, name, f"{fix} Start from new weights.", make, is_last_resort)

    prepared = list(_preparations(lab, setup))
    group = setup.optimizer.param_groups[0]
    for idea in *_usual_settings(setup.optimizer), *prepared:
        yield change(idea, is_last_resort=idea.kind == SEVERAL)
    note = "A schedule sets your rate, so first check how often it steps. "
    for kind, rate in rates_to_try(old := float(group["lr"])) if "lr" in group else ():
        name = f"lr={rate:g} in place of {old:g}"
        fix = note * ("initial_lr" in group) + f"Write lr={rate:g}."
        yield change(_Idea(kind, name, fix, partial(_set, "lr", rate)))

    kind = "Other starting weights do better"
    fix = "Call nn.init.kaiming_normal_(layer.weight) for each layer of a new model."
    yield Change(kind, "Kaiming's weights", fix, lambda: _kaiming(lab.new()), is_last_resort=True)
    # Only the last change to the inputs is needed, since that includes the others.
    of_inputs = [x for x in prepared if x.is_of_inputs]
    together = of_inputs[-1:] + [x for x in prepared if not x.is_of_inputs]
    for kind, needed in ("Another optimizer does better", []), (SEVERAL, together):
        for rate in (0.001, 0.01) if needed or type(setup.optimizer) is not optim.Adam else ():
            fix = f"Write optim.Adam(model.parameters(), {rate})."
            adam = _Idea(kind, f"a plain Adam at lr={rate}", fix, partial(_with_adam, rate))
            yield change(*needed, adam, is_last_resort=True)
