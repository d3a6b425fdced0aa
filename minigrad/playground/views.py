"""The numbers behind the page's pictures of a run. The model must be in eval mode."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import minigrad
from minigrad import Tensor, nn
from minigrad.playground.problems import Problem, rounded
from minigrad.playground.runs import Checkpoint, Run
from minigrad.viz.formatting import number, size
from minigrad.viz.walkthrough.tiles import Json

CELLS = 56  # across the picture of the predictions
UNIT_CELLS = 14  # across one unit's picture
UNITS_DRAWN = 8
LAYERS_DRAWN = 14
MOST_CLASSES = 20
DRAWN_SQUARE = [[-2.0, 2.0], [-2.0, 2.0]]


def extent(problem: Problem, is_drawn: bool) -> list[list[float]] | None:
    """Return the range of each feature, if there are only one or two."""
    if problem.x.ndim != 2 or problem.x.shape[1] > 2 or not problem.x.is_floating_point():
        return None
    if is_drawn:
        return DRAWN_SQUARE
    x = problem.x.numpy()
    margin = 0.08 * np.ptp(x, axis=0) + 1e-3
    return [[float(low), float(high)] for low, high in zip(x.min(0) - margin, x.max(0) + margin)]


def _grid(box: list[list[float]], cells: int, like: Tensor) -> Tensor:
    """Return the centres of the cells, row by row from the top."""
    axes = [low + (high - low) * (np.arange(cells) + 0.5) / cells for low, high in box]
    if len(axes) == 2:
        axes[1] = axes[1][::-1]
    columns = np.meshgrid(*axes)
    return minigrad.tensor(np.stack(columns, axis=-1).reshape(-1, len(box)), like.dtype)


def _classes(run: Run, x: Tensor) -> tuple[Any, Any]:
    """Return the class that is predicted for each row, and how sure that is, from 0 to 1."""
    output = run.model(x)
    if output.numel() == len(x):
        p = output.sigmoid() if run.problem.objective.kind == "logits" else output
        p = p.flatten().numpy()
        return p > 0.5, np.abs(2 * p - 1)
    ranked = output.softmax(1).topk(2)
    return ranked.indices[:, 0].numpy(), (ranked.values[:, 0] - ranked.values[:, 1]).numpy()


@minigrad.no_grad()
def prediction(run: Run, box: list[list[float]] | None, is_classifier: bool) -> Json:
    """Choose the picture that suits the data, and return what it shows."""
    x = run.problem.x
    y = run.problem.y.numpy().reshape(len(run.problem.x), -1)
    shape = run.model(x[:2]).shape[1:]
    has_one_label = y.shape[1] == 1 or run.problem.objective.has_classes
    if is_classifier and has_one_label and len(shape) <= 1:
        labels = y.argmax(1) if y.shape[1] > 1 else y[:, 0].round().astype(int)
        return _of_classes(run, box, labels, max((2, *shape)))
    if not is_classifier and math.prod(shape) == y.shape[1]:
        return _of_numbers(run, box, y[:, 0])
    return {"kind": "none"}


def _of_classes(run: Run, box: list[list[float]] | None, labels: Any, count: int) -> Json:
    x = run.problem.x
    if box and len(box) == 2:
        classes, sureness = _classes(run, _grid(box, CELLS, x))
        cells = {"classes": classes.astype(int).tolist(), "shades": rounded(sureness, 2)}
        return {"kind": "classes", "box": box, "points": np.c_[x.numpy(), labels].tolist(), **cells}
    if count > MOST_CLASSES:
        return {"kind": "none"}
    predicted, _ = _classes(run, x)
    is_valid = (labels >= 0) & (labels < count)
    pairs = (labels * count + predicted)[is_valid]  # one number for each cell of the table
    counts = np.bincount(pairs, minlength=count**2).reshape(count, count)
    return {"kind": "confusion", "counts": counts.tolist()}


def _of_numbers(run: Run, box: list[list[float]] | None, targets: Any) -> Json:
    def first_output(x: Tensor) -> Any:
        return run.model(x).reshape(len(x), -1)[:, 0].numpy()

    x = run.problem.x
    if not box or len(box) > 1:
        return {"kind": "scatter", "points": np.c_[targets, first_output(x)].tolist()}
    grid = _grid(box, 2 * CELLS, x)
    line = np.c_[grid.numpy(), first_output(grid)].tolist()
    return {"kind": "curve", "points": np.c_[x.numpy(), targets].tolist(), "line": line}


class _LayerCall(NamedTuple):
    layer: nn.Module
    input: Tensor
    output: Tensor


def _calls_of(layers: list[nn.Linear], model: nn.Module, x: Tensor) -> list[_LayerCall]:
    """Run the model, and return what went into and came out of these layers, in order."""
    calls: list[_LayerCall] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls.extend(_LayerCall(layer, given, output) for given in inputs)

    hooks = [layer.register_forward_hook(note) for layer in layers]
    try:
        model(x)
    finally:
        for hook in hooks:
            hook.remove()
    return calls


@minigrad.no_grad()
def network(run: Run, box: list[list[float]] | None) -> Json | None:
    """Return each unit's activations and the weights between, if the Linear layers form a chain."""
    is_plane = box is not None and len(box) == 2
    samples = run.problem.x[np.linspace(0, len(run.problem.x) - 1, 32).astype(int)]
    if box and is_plane:
        samples = _grid(box, UNIT_CELLS, samples)
    linears = [module for module in run.model.modules() if isinstance(module, nn.Linear)]
    calls = _calls_of(linears, run.model, samples)
    is_chain = all(a.output.shape == b.input.shape for a, b in itertools.pairwise(calls))
    if not (is_chain and 0 < len(calls) <= 8 and calls[0].input.ndim == 2):
        return None
    # With other matrices too, the picture shows only a part of the model.
    is_part = sum(w.ndim > 1 for w in run.weights.values()) > len(linears)
    columns = []
    for values in [*(call.input for call in calls), calls[-1].output]:
        shown = values[:, :UNITS_DRAWN].T.numpy()
        shown = shown / np.abs(shown).max(axis=1, keepdims=True, initial=1e-30)
        columns.append({"width": values.shape[1], "units": rounded(shown, 2)})
    names = {id(w): name for name, w in run.weights.items()}
    links = [
        {
            "name": names.get(id(layer.weight)),
            "weights": rounded(layer.weight[:UNITS_DRAWN, :UNITS_DRAWN].numpy()),
        }
        for layer, _, _ in calls
    ]
    return {"columns": columns, "links": links, "is_plane": is_plane, "is_part": is_part}


def layer_sizes(layers: list[Any]) -> list[list[Any]]:
    """Return each layer's name, and the sizes of its output, its gradient and its weights'."""
    shown = [layer for layer in layers if layer.output.ndim][:LAYERS_DRAWN]
    rows = []
    for name, *arrays in shown:
        sizes = [None if array is None else size(array) for array in arrays]
        rows.append([name, *sizes])
    return rows


def equations(run: Run) -> list[list[str]]:
    """Write the latest step for the followed weight: each formula, its numbers and its result."""
    if not (run.before and run.trail):
        return []
    options, _ = run.settings_at(run.before.steps)
    now = {key: number(value, 4) for key, value in run.trail[-1].items()}
    source = "∂loss/∂w + decay·w" if options["weight_decay"] else "∂loss/∂w"
    return [
        ["g", source, "", now["grad"]],
        *_update_lines(run, run.before, options, now),
        _weight_line(run, run.before, now),
    ]


def _update_lines(
    run: Run, before: Checkpoint, options: dict[str, Any], now: dict[str, str]
) -> Iterator[list[str]]:
    """Yield the optimizer's own equations. `now` has the numbers of the latest step, as text."""
    name, index = run.followed
    state = before.optimizer["state"].get(list(run.weights).index(name), {})

    def old(key: str) -> str:
        value = number(state[key].flatten()[index].item(), 4) if key in state else "0"
        return _bracketed(value)

    def average(letter: str, key: str, beta: str, rate: float, term: str, value: str) -> list[str]:
        formula = f"{beta}·{letter} + (1 − {beta})·{term}"
        return [letter, formula, f"{rate:g}·{old(key)} + {1 - rate:g}·{value}", now[letter]]

    def corrected(hat: str, letter: str, beta: str, rate: float) -> list[str]:
        result = now[f"{letter}_hat"]
        if not options["bias_correction"]:
            return [hat, letter, "", result]
        t = int(run.trail[-1]["step"])
        return [hat, f"{letter} / (1 − {beta}ᵗ)", f"{now[letter]} / (1 − {rate:g}^{t})", result]

    g = _bracketed(now["grad"])
    lr = f"{options['lr']:g}"
    if run.name == "Adam":
        beta1, beta2 = options["betas"]
        yield average("m", "exp_avg", "β1", beta1, "g", g)
        yield average("v", "exp_avg_sq", "β2", beta2, "g²", f"{g}²")
        yield corrected("m̂", "m", "β1", beta1)
        yield corrected("v̂", "v", "β2", beta2)
        formula = "−lr·m̂ / (√v̂ + ε)"
        numbers = f"−{lr}·{_bracketed(now['m_hat'])} / (√{now['v_hat']} + 1e-8)"
    elif run.name == "RMSprop":
        yield average("v", "square_avg", "β2", options["alpha"], "g²", f"{g}²")
        formula = "−lr·g / (√v + ε)"
        numbers = f"−{lr}·{g} / (√{now['v']} + 1e-8)"
    elif "velocity" in now:
        working = f"{options['momentum']:g}·{old('momentum_buffer')} + {g}"
        yield ["velocity", "β1·velocity + g", working, now["velocity"]]
        formula = "−lr·velocity"
        numbers = f"−{lr}·{_bracketed(now['velocity'])}"
    else:
        formula = "−lr·g"
        numbers = f"−{lr}·{g}"
    yield ["update", formula, numbers, now["update"]]


def _weight_line(run: Run, before: Checkpoint, now: dict[str, str]) -> list[str]:
    name, index = run.followed
    old = before.weights[name].flatten()[index].item()
    new = run.weights[name].flatten()[index].item()
    # Use enough digits to show the step, as far as the weight holds that many.
    ratio = abs(old / (run.trail[-1]["update"] or math.inf))
    digits = 4
    if 1 < ratio < math.inf:
        digits = int(np.clip(math.log10(ratio) + 3, 4, 9))
    result = number(new, digits)
    if new == old and ratio > 0:
        result += ": rounding loses the step"
    return ["w", "w + update", f"{number(old, digits)} + {_bracketed(now['update'])}", result]


def _bracketed(text: str) -> str:
    """Bracket a number that would be misread inside a formula."""
    return f"({text})" if "-" in text else text
