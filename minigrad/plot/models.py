"""Plots of a model and its training."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minigrad.nn.module import Module, modes_restored
from minigrad.ops import elementwise, shapes
from minigrad.plot.style import COLOURS, MARKERS, legend, matplotlib, panels, run_style
from minigrad.tensors import Tensor, unwrap
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.graph.grad_mode import no_grad
from minigrad.training.tables import as_read_by, table_columns
from minigrad.viz.diagnose.diagnosis import diagnose
from minigrad.viz.formatting import size

GRID = 200
MOST_LAYERS = 100


def _is_one_run(history: Any) -> bool:
    if isinstance(history, Mapping):
        return isinstance(history.get("loss"), list)
    is_series = isinstance(history, list | tuple | np.ndarray | Tensor) and len(history) > 0
    return is_series and np.ndim(unwrap(history[0])) == 0 and not isinstance(history[0], Mapping)


def history(histories: Any, ax: Any = None, log: bool = False) -> Any:
    """Plot the loss and accuracy from `fit`, or a plain list of losses. Returns the figure.

    Give a list or dict of these to compare runs.
    `ax` is one axes, for the loss alone, or a list of two. `log` puts the loss on a log scale.
    """
    runs = _by_name(histories)
    has_epochs = any(isinstance(run, Mapping) for run in runs.values())
    for name, run in runs.items():
        if not isinstance(run, Mapping):
            runs[name] = {"loss": list(map(float, run))}
    scores = ["loss"]
    if any("accuracy" in run for run in runs.values()):
        scores.append("accuracy")
    is_crowded = len(runs) > 3
    has_validation = any("val_loss" in run for run in runs.values())
    # Many runs are hard enough to tell apart, so their validation gets panels of its own.
    is_split = is_crowded and ax is None and has_validation
    rows = [["training"], ["validation"]] if is_split else [["training", "validation"]]
    axes = panels(ax, len(scores), len(rows), margin=2 if is_crowded else 0)
    for panel, (parts, score) in zip(axes, itertools.product(rows, scores)):
        _plot_score(panel, runs, score, parts, has_epochs)
        panel.set_xlabel("epoch" if has_epochs else "step")
        panel.set_ylabel(f"{parts[0]} {score}" if is_split else score)
        panel.set_yscale("log" if log and score == "loss" else "linear")
        panel.xaxis.get_major_locator().set_params(integer=True)
        if not is_crowded:
            legend(panel)
    if is_crowded:
        line = functools.partial(matplotlib("lines").Line2D, [], [])
        keys = [line(**_history_style(i, is_split), label=str(name)) for i, name in enumerate(runs)]
        if has_validation and not is_split:
            keys.append(line(color="0.3", linestyle=":", label="validation"))
        if ax is None:
            legend(axes[0].figure, lines=keys, loc="outside right center")
        else:
            legend(axes[: len(scores)][-1], lines=keys, loc="center left", bbox_to_anchor=(1, 0.5))
    return axes[0].figure


def _by_name(histories: Any) -> dict[str, Any]:
    if _is_one_run(histories):
        return {"": histories}
    if not isinstance(histories, Mapping):
        histories = {f"run {i}": found for i, found in enumerate(histories, 1)}
    if not histories or not all(map(_is_one_run, histories.values())):
        raise TypeError("Pass what minigrad.fit returns, a list of losses, or a dict of either.")
    return dict(histories)


def _history_style(i: int, is_split: bool) -> dict[str, Any]:
    """If validation does not need the dashes, they tell apart the runs that share a colour."""
    return run_style(i) | {"linestyle": "--" if is_split and i >= len(COLOURS) else "-"}


def _plot_score(
    ax: Any, runs: dict[str, Any], score: str, parts: list[str], has_epochs: bool
) -> None:
    """Plot each run's loss or accuracy: in training, in validation, or in both."""
    is_split = len(parts) == 1
    for (i, name), part in itertools.product(enumerate(runs), parts):
        series = runs[name].get(score if part == "training" else f"val_{score}")
        if not series:
            continue
        style = _history_style(i, is_split)
        if part == "validation" and not is_split:
            style["linestyle"] = ":"
        gap = max(1, len(series) // 6)
        style["markevery"] = i * gap // len(runs), gap  # staggered, so that none hides another
        label = f"{name} {part}" if has_epochs or not name else str(name)
        ax.plot(range(1, len(series) + 1), series, label=label.strip(), markersize=4, **style)


def layers(loss: Tensor | Mapping[str, Tensor], ax: Any = None) -> Any:
    """Plot how each layer's outputs, and their gradients, are spread. Returns the figure.

    The layers are those that `diagnose` lists. `ax` is a list of two axes. For a dict of losses,
    it plots the size of each layer's weight gradient against its depth, on one axes.
    """
    if isinstance(loss, Mapping):
        return _gradients_by_depth(loss, *panels(ax)[:1])
    found = [layer for layer in diagnose(loss).layers if layer.output.size > 1]
    if not 0 < len(found) <= MOST_LAYERS:
        raise ValueError(
            f"plot.layers shows 1 to {MOST_LAYERS} layers with more than one output, and this loss "
            f"has {len(found)}. Give it the loss of a model, or use diagnose()."
        )
    axes = panels(ax, 2)
    if len(axes) < 2:
        raise ValueError("ax must be a list of 2 axes, for the outputs and for their gradients.")
    if ax is None:
        axes[0].figure.set_figheight(max(3, 1.2 + 0.32 * len(found)))
    for row, layer in enumerate(found):
        sizes = np.abs(layer.gradient if layer.gradient is not None else [0]).ravel()
        _violin(axes[0], row, layer.output, COLOURS[0])
        _violin(axes[1], row, np.log10(sizes[sizes != 0]), COLOURS[1])
        notes = {"are 0": np.mean(sizes == 0), "are inf or NaN": np.mean(~np.isfinite(sizes))}
        note = ", ".join(f"{share:.0%} of these {what}" for what, share in notes.items() if share)
        axes[1].text(
            1.02, row, note, transform=axes[1].get_yaxis_transform(), va="center", size="small"
        )
    for panel, title in zip(axes, ["output", "size of its gradient"]):
        names = [layer.name for layer in found] if panel is axes[0] else [""] * len(found)
        panel.set_yticks(range(len(found)), names, parse_math=False)
        panel.set(xlabel=title, ylim=(len(found) - 0.4, -0.6))
    axes[1].xaxis.get_major_locator().set_params(integer=True)
    axes[1].xaxis.set_major_formatter(lambda exponent, _: f"$10^{{{exponent:g}}}$")
    return axes[0].figure


def _gradients_by_depth(losses: Mapping[str, Tensor], ax: Any) -> Any:
    for i, (name, loss) in enumerate(losses.items()):
        found = [layer.weight_gradient for layer in diagnose(loss).layers]
        sizes = [size(g) for g in found if g is not None]
        ax.plot(range(1, len(sizes) + 1), sizes, label=str(name), markersize=4, **run_style(i))
    ax.set(xlabel="layer with weights, from the input", ylabel="size of its weights' gradient")
    ax.set_yscale("log")
    ax.xaxis.get_major_locator().set_params(integer=True)
    legend(ax)
    return ax.figure


def _violin(ax: Any, row: int, values: Any, colour: str) -> None:
    """Draw a histogram mirrored about a row, with a tick at the median."""
    values = values[np.isfinite(values)].astype(float)
    if not values.size:
        return
    if np.ptp(values) > 1e-9 * np.abs(values).max():  # or there is no room for 25 bins
        counts, edges = np.histogram(values, 25)
        half = 0.42 * np.sqrt(counts / counts.max())
        ax.stairs(row + half, edges, baseline=row - half, fill=True, color=colour, alpha=0.7)
        ax.hlines(row, edges[0], edges[-1], colour, linewidth=1)
    ax.plot(np.median(values), row, "k|", markersize=9)


def decision_boundary(
    model: Callable[..., Any], x: Any, y: Any, ax: Any = None, threshold: float | None = None
) -> Any:
    """Shade the plane by the class that `model` predicts, under the points. Returns the axes.

    With a single output, the second class is above `threshold`. By default that is halfway
    between the labels if the outputs lie close to them, 0.5 after a sigmoid, and otherwise 0.
    """
    x = as_read_by(model, x)
    names = table_columns(x) or ["x[0]", "x[1]"]
    points = as_tensor(x).detach()
    labels = as_tensor(y).detach().flatten().numpy()
    if points.ndim != 2 or points.shape != (len(labels), 2) or not len(labels):
        raise ValueError(
            f"Expected points of shape (n, 2) and n labels, not {points.shape} and {len(labels)}."
        )
    xy = points.numpy()
    margin = 0.1 * np.ptp(xy, axis=0) + 1e-3
    grid = np.meshgrid(*np.linspace(xy.min(0) - margin, xy.max(0) + margin, GRID).T)
    with no_grad():
        scores = _outputs(model, np.stack(grid, axis=-1).reshape(-1, 2)).numpy()
    classes = np.unique(labels)
    title = "class"
    if scores.shape[1] == 1:
        middle = classes.mean() if len(classes) > 1 else 0
        if threshold is None:
            threshold = _likely_threshold(model, xy, labels, middle)
        predicted = scores[:, 0] > threshold
        shades = (classes > middle).astype(int)
        title = f"class (cut at {threshold:g})"
    else:
        predicted = scores.argmax(1)
        shades = classes.astype(int)

    (ax,) = panels(ax)
    for shade in np.unique(predicted).astype(int):
        region = (predicted == shade).reshape(GRID, GRID)
        ax.contourf(*grid, region, [0.5, 1.5], colors=COLOURS[shade % len(COLOURS)], alpha=0.2)
    for label, shade in zip(classes, shades):
        style = {"color": COLOURS[shade % len(COLOURS)], "markersize": 4, "markeredgewidth": 0}
        ax.plot(*xy[labels == label].T, MARKERS[shade % len(MARKERS)], label=f"{label:g}", **style)
    ax.set_xlabel(str(names[0]), parse_math=False)
    ax.set_ylabel(str(names[1]), parse_math=False)
    legend(ax, title)
    return ax


def _outputs(model: Callable[..., Any], points: Any) -> Tensor:
    """Run the model in eval mode, and return a row of outputs for each point."""
    module = model if isinstance(model, Module) else Module()
    points = as_tensor(points, next((p.dtype for p in module.parameters()), points.dtype))
    with modes_restored(module):
        module.eval()
        return as_tensor(model(points)).reshape(len(points), -1)


def _likely_threshold(model: Callable[..., Any], xy: Any, labels: Any, middle: float) -> float:
    """Tell from a single output whether it stands for the label, a probability or a logit."""
    with no_grad():
        error = np.mean((_outputs(model, xy).numpy()[:, 0] - labels) ** 2)
    if error < labels.var() / 2:
        return middle
    node = _outputs(model, as_tensor(xy[:2] * 1.0).requires_grad_()).grad_fn
    while node and node.op in shapes.VIEWS:
        node = node.parents[0]
    return 0.5 if node and node.op is elementwise.sigmoid else 0
