"""The changes that `troubleshoot` tries. Each is made to a copy of the model and its optimizer."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from minigrad import nn, optim
from minigrad.optim.optimizer import parameters_of
from minigrad.tensors import Tensor
from minigrad.trees import leaves
from minigrad.troubleshooting.reference import Scaling, Setup, is_regression
from minigrad.troubleshooting.trials import Lab

Edit: TypeAlias = Callable[[Setup], Setup]

RATES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
MILD_DROPOUT = 0.1
NEED_SCALING = "need scaling"
DEEP = 4  # hidden layers
TOO_DEEP, SEVERAL = "The network is too deep for its activation", "It takes several changes at once"


class Cure(NamedTuple):
    """`name` follows "With", and `fix` says what to write."""

    cause: str
    name: str
    fix: str
    edits: Sequence[Edit]


def copy_of(model: nn.Module, optimizer: optim.Optimizer, *edits: Edit) -> Setup:
    """Return an edited copy, whose rates are as they were before any schedule."""
    kept = (x for module in model.modules() for x in leaves(vars(module)) if isinstance(x, Tensor))
    memo = {id(x): x.detach().clone() for x in kept if not x.is_leaf}  # such as a last output
    setup = Setup(*copy.deepcopy((model, optimizer), memo))
    setup.model.zero_grad()
    for group in setup.optimizer.param_groups:
        group.update({"lr": group["initial_lr"]} if "initial_lr" in group else {})
    return functools.reduce(lambda setup, edit: edit(setup), edits, setup)


def _trained(setup: Setup) -> set[Tensor]:
    return {p for p in parameters_of(setup.optimizer) if p.requires_grad}


def new_weights(setup: Setup) -> Setup:
    """Start again, but keep what is frozen: it may have been trained elsewhere."""
    trained = _trained(setup)
    for module in setup.model.modules():
        own = [p for p in vars(module).values() if isinstance(p, nn.Parameter)]
        if own and trained.issuperset(own) and hasattr(module, "reset_parameters"):
            module.reset_parameters()
            continue
        for weight in (p for p in own if p in trained and p.ndim > 1):
            nn.init.xavier_normal_(weight)
    setup.optimizer.state.clear()
    return setup


def _kaiming(setup: Setup) -> Setup:
    for layer in setup.model.modules():
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d) and layer.weight.requires_grad:
            nn.init.kaiming_normal_(layer.weight)
    return setup


def _hidden_layers(model: nn.Module) -> list[tuple[nn.Module, str, nn.Linear]]:
    children = ((parent, *child) for parent in model.modules() for child in parent.named_children())
    return [(parent, name, x) for parent, name, x in children if isinstance(x, nn.Linear)][:-1]


def _with_batch_norm(setup: Setup) -> Setup:
    for parent, name, layer in _hidden_layers(setup.model):
        norm = nn.BatchNorm1d(layer.out_features, affine=False).to(layer.weight.dtype)
        parent.add_module(name, nn.Sequential(layer, norm))
    return setup


def _training_all(setup: Setup) -> Setup:
    listed = set(parameters_of(setup.optimizer))
    if left_out := [p for p in setup.model.requires_grad_().parameters() if p not in listed]:
        setup.optimizer.add_param_group({"params": left_out})
    return setup


def _without_decay(setup: Setup) -> Setup:
    for group in setup.optimizer.param_groups:
        group["weight_decay"] = 0
    return setup


def _dropouts(model: nn.Module) -> list[nn.Dropout]:
    return [m for m in model.modules() if isinstance(m, nn.Dropout) and m.p > 2 * MILD_DROPOUT]


def _with_less_dropout(setup: Setup) -> Setup:
    for layer in _dropouts(setup.model):
        layer.p = MILD_DROPOUT
    return setup


def _with_rate(old: float, new: float, setup: Setup) -> Setup:
    for group in setup.optimizer.param_groups:
        group["lr"] = group["lr"] * new / old if old else new
    return setup


def _with_adam(rate: float, setup: Setup) -> Setup:
    return setup._replace(optimizer=optim.Adam(parameters_of(setup.optimizer), rate))


def rates_to_try(rate: float) -> list[float]:
    """Return the usual powers of 10, and one on each side of `rate`."""
    rates = sorted({float(f"{x:.2g}") for x in (*RATES, rate / 10, rate * 10) if x})
    rates = [x for x, last in zip(rates, [0, *rates]) if x > 2 * last]
    return [x for x in rates if not rate / 2 < x < rate * 2]


def preparations(lab: Lab, setup: Setup) -> Iterator[Cure]:
    """Yield the changes that apply only to some set-ups, and can all be made together."""
    (x, y), scaled, changed = lab.training, {}, dict[str, Any]()
    if x.is_floating_point() and (inputs := Scaling(x, "x")).is_needed:
        scaled["inputs"] = f"Write {inputs.line}, and use the same two numbers on new data."
        changed |= {"inputs": inputs.apply}
    if is_regression(lab.objective, lab.output, y) and (targets := Scaling(y, "y")).is_needed:
        scaled["targets"] = f"Write {targets.line}, and undo that on the predictions."
        changed |= {"targets": targets.apply, "outputs": targets.undo}
    if what := " and ".join(scaled):
        fix, edits = " ".join(scaled.values()), [lambda setup: setup._replace(**changed)]
        yield Cure(f"The {what} {NEED_SCALING}", f"scaled {what}", fix, edits)
    trained = _trained(setup)
    if names := [name for name, p in setup.model.named_parameters() if p not in trained]:
        fix = f"Give the optimizer model.parameters(), and unfreeze any such as '{names[0]}'."
        yield Cure("Some weights are not trained", "all of them trained", fix, (_training_all,))
    if decay := max(group.get("weight_decay", 0) for group in setup.optimizer.param_groups):
        name = f"weight_decay=0 in place of {decay:g}"
        yield Cure("The weight decay is too strong", name, "", (_without_decay,))
    if dropouts := _dropouts(setup.model):
        name = f"Dropout({MILD_DROPOUT}) in place of {max(layer.p for layer in dropouts):g}"
        fix = "Its number is the share of units to drop."
        yield Cure("The dropout is too strong", name, fix, (_with_less_dropout,))


def cures(lab: Lab, setup: Setup, is_new: bool) -> Iterator[Cure]:
    """Yield single changes. Where several work, an earlier one is the likelier cause."""
    yield from preparations(lab, setup)
    if not is_new:
        fix = "Leave each layer the weights that it is made with, or call its reset_parameters()."
        yield Cure("The starting weights are poor", "new default weights", fix, (new_weights,))
    if "lr" in (group := setup.optimizer.param_groups[0]):
        for rate in rates_to_try(old := float(group["lr"])):
            cause = f"The learning rate is too {'high' if rate < old else 'low'}"
            edit = functools.partial(_with_rate, old, rate)
            yield Cure(cause, f"lr={rate:g} in place of {old:g}", "", (edit,))
    has_rows = all(op.out.ndim == 2 for op in lab.ops if op.op.name == "linear")
    if len(_hidden_layers(setup.model)) >= DEEP and has_rows and lab.batch_size > 1:
        fix = "Put nn.BatchNorm1d(width) after each hidden Linear layer."
        yield Cure(TOO_DEEP, "batch norm in the hidden layers", fix, (_with_batch_norm,))


def last_resorts(lab: Lab, setup: Setup) -> Iterator[Cure]:
    """Yield the changes to try before the model itself is blamed."""
    fix = "Call nn.init.kaiming_normal_(layer.weight) for each layer."
    yield Cure("The starting weights are poor", "Kaiming's weights", fix, (new_weights, _kaiming))
    for rate in (0.001, 0.01) if type(setup.optimizer) is not optim.Adam else ():
        edit, fix = (
            functools.partial(_with_adam, rate),
            f"Write optim.Adam(model.parameters(), lr={rate}).",
        )
        yield Cure("The optimizer does not suit it", f"Adam at lr={rate}", fix, (edit,))
    needed = list(preparations(lab, setup))
    for rate in (0.001, 0.01):
        name = ", ".join(
            [*(cure.name for cure in needed), f"new weights and a plain Adam at lr={rate}"]
        )
        edits = [*(edit for cure in needed for edit in cure.edits), new_weights]
        edits.append(functools.partial(_with_adam, rate))
        yield Cure(SEVERAL, name, " ".join(cure.fix for cure in needed), edits)
