"""Plots of what `minimize` returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.engine import Array
from minigrad.plot.style import legend, line_style, matplotlib, panels, run_style
from minigrad.tensors.random import private_context
from minigrad.training.minimizing import Trajectory

Runs: TypeAlias = Trajectory | Sequence[Trajectory] | Mapping[str, Trajectory]

GRID = 90
PLANE_GRID = 41  # A network's loss takes longer to compute.
MOST_STRETCH = 8  # The paths may be this much wider than tall, and still have one scale.
MAX_FRAMES = 120
_SYMBOLS = {"grad": "g", "m_hat": r"$\hat{m}$", "v_hat": r"$\hat{v}$"}


def _kinds(runs: list[Trajectory]) -> list[str]:
    """Name each run's optimizer, with the options in which it differs from another of its class."""

    def differs(run: Trajectory, key: str) -> bool:
        return any(x.label == run.label and x.options.get(key) != run.options[key] for x in runs)

    return [
        ", ".join([run.label, *(f"{k}={v}" for k, v in run.options.items() if differs(run, k))])
        for run in runs
    ]


def _labelled(runs: Runs) -> list[tuple[str, Trajectory]]:
    listed = [runs] if isinstance(runs, Trajectory) else runs
    pairs = list(listed.items()) if isinstance(listed, Mapping) else [("", run) for run in listed]
    if not pairs or not all(isinstance(run, Trajectory) for _, run in pairs):
        raise TypeError("Pass what minigrad.minimize returns: one run, or a list or dict of them.")
    kinds = _kinds([run for _, run in pairs])
    is_swept = len({(r.label, r.lr) for _, r in pairs}) > len({r.label for _, r in pairs})
    rates = [f", lr={r.lr:g}" if r.lr and is_swept else "" for _, r in pairs]
    names = [name or kind + rate for (name, _), kind, rate in zip(pairs, kinds, rates)]
    endings = [f" (diverged at step {r.diverged_at})" if r.diverged_at else "" for _, r in pairs]
    return [(f"{name}{end}", run) for name, (_, run), end in zip(names, pairs, endings)]


def _in_view(runs: list[Trajectory]) -> list[tuple[Array, Array]]:
    """Return each run's x and f, up to where it runs away: that would squash all the rest."""
    settled = [run for run in runs if not run.diverged_at]
    reach = 10 * max([1, *(abs(r.x).max() for r in settled), *(abs(r.x[0]).max() for r in runs)])
    ends = [np.argmax([*(abs(r.x.reshape(len(r.x), -1)).max(1) > reach), True]) for r in runs]
    return [(run.x[:end], run.f[:end]) for run, end in zip(runs, ends)]


def values(runs: Runs, ax: Any = None, log: bool = False) -> Any:
    """Plot f against the step for a run, or a list or dict of runs. Returns the axes."""
    labelled = _labelled(runs)
    (ax,) = panels(ax)
    ax.set(xlabel="step", ylabel="f(x)", yscale="log" if log else "linear")
    if any(run.diverged_at for _, run in labelled):
        for _, f in _in_view([run for _, run in labelled]):
            ax.update_datalim(np.column_stack([np.arange(len(f)), f]))
        ax.autoscale_view(scalex=False)
        ax.set_autoscaley_on(False)
    for i, (label, run) in enumerate(labelled):
        ax.plot(np.clip(run.f, -1e100, 1e100), label=label, **line_style(i))
    legend(ax)
    return ax


def sweep(runs: Runs, ax: Any = None) -> Any:
    """Plot the final value against the rate, with a line for each optimizer. Returns the axes."""
    listed = [run for _, run in _labelled(runs)]
    (ax,) = panels(ax)
    if not all(run.lr and run.lr > 0 for run in listed):
        raise ValueError("plot.sweep needs runs whose optimizers have an lr above 0.")
    ends = [run.f[-1] for run in listed if not run.diverged_at]
    listed.sort(key=lambda run: run.lr or 0)
    for i, label in enumerate(dict.fromkeys(kinds := _kinds(listed))):
        own = [run for run, kind in zip(listed, kinds) if kind == label]
        finals = [np.nan if run.diverged_at else run.f[-1] for run in own]
        ax.plot([run.lr for run in own], finals, label=label, **line_style(i) | run_style(i))
        if rates := [run.lr for run in own if run.diverged_at]:  # along the top edge
            place = {"transform": ax.get_xaxis_transform(), "color": run_style(i)["color"]}
            ax.plot(rates, [0.97 - 0.05 * i] * len(rates), "x", label=f"{label} diverged", **place)
    ax.set(xlabel="learning rate", ylabel="final f(x)", xscale="log")
    ax.set_yscale("log" if ends and min(ends) > 0 else "linear")
    legend(ax)
    return ax


def _span(points: Array, count: int, shortest: float = 0) -> Array:
    middle = (points.max() + points.min()) / 2
    half = max(0.7 * np.ptp(points), shortest / 2) or 1
    return np.linspace(middle - half, middle + half, count)


def _heights(run: Trajectory, points: Iterable[Array]) -> Array:
    # Each point gets the same random numbers, or dropout would make the surface rough.
    return np.ma.masked_invalid([private_context(0).run(run.function, x) for x in points])


def _plane(paths: Sequence[Array]) -> tuple[Array, Array, float]:
    """Return the plane through the start that holds most of the movement, and that share."""
    start = paths[0][0].astype(float)
    gap = 1 + sum(map(len, paths)) // 500
    moves = np.concatenate([x[::-gap] for x in paths]) - start
    _, sizes, directions = np.linalg.svd(np.vstack([moves, 0 * start]), full_matrices=False)
    return start, directions[:2], np.sum(sizes[:2] ** 2) / (np.sum(sizes**2) or 1)


def _draw_contours(ax: Any, run: Trajectory, seen: Array, lift: Callable[[Array], Array]) -> None:
    """Shade f around the points `seen`. `lift` turns a point of the picture into an x."""
    widths = np.ptp(seen, axis=0)
    is_plane = run.x[0].size > 2
    has_one_scale = is_plane or widths.max() <= MOST_STRETCH * widths.min()
    count = PLANE_GRID if is_plane else GRID
    shortest = 0.7 * widths.max() * has_one_scale
    grid = np.stack(np.meshgrid(*(_span(x, count, shortest) for x in seen.T)), axis=-1)
    heights = _heights(run, map(lift, grid.reshape(-1, 2)))
    # Levels at quantiles show a narrow valley as clearly as the walls around it.
    levels = np.unique(np.quantile(np.ma.compressed(heights), np.linspace(0, 1, 14) ** 1.5))
    ax.set_aspect("equal" if has_one_scale else "auto")
    if len(levels) > 1:
        norm = matplotlib("colors").BoundaryNorm(levels, 130)
        shading = ax.contourf(
            *grid.T, heights.reshape(count, -1).T, levels, cmap="Greys", norm=norm
        )
        ax.figure.colorbar(shading, ax=ax, label="f(x)" + " on the plane" * is_plane, format="%.3g")


def _draw_landscape(ax: Any, runs: list[Trajectory]) -> list[Array]:
    """Draw the first run's f, and return each run's points in the picture."""
    first = runs[0]
    seen = [x.reshape(len(x), -1) for x, _ in _in_view(runs)]
    paths = [run.x.reshape(len(run.x), -1) for run in runs]
    if first.x[0].size == 1:
        xs = _span(np.concatenate(seen), GRID)
        ax.plot(xs, _heights(first, xs), color="0.6", zorder=0)
        ax.set(xlabel="x", ylabel="f(x)")
        return [np.column_stack([x, run.f]) for x, run in zip(paths, runs)]
    origin: Array = np.zeros(2)
    axes: Array = np.eye(2)
    ax.set(xlabel="x[0]", ylabel="x[1]")
    if first.x[0].size > 2:
        origin, axes, share = _plane(seen)
        xlabel = f"first direction (this plane holds {share:.0%} of the movement)"
        ax.set(xlabel=xlabel, ylabel="second direction")
    _draw_contours(ax, first, (np.concatenate(seen) - origin) @ axes.T, lambda x: origin + x @ axes)
    return [(x - origin) @ axes.T for x in paths]


def _draw_paths(runs: Runs, ax: Any) -> tuple[Any, list[Any]]:
    labels, listed = zip(*_labelled(runs))
    if any(run.x[0].shape != listed[0].x[0].shape for run in listed):
        raise ValueError("Paths need runs that all have the same variables. Use plot.values.")
    is_crowded = len(listed) > 5 and ax is None
    (ax,) = panels(ax, margin=2 * is_crowded)
    paths = _draw_landscape(ax, list(listed))
    lines = []
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    for i, (label, points) in enumerate(zip(labels, paths)):
        xy = np.clip(points.T, -1e100, 1e100)
        style = line_style(i) | run_style(i) | {"markevery": [-1]}
        if listed[0].x[0].size == 1:  # On a curve the paths overlap, so show the steps themselves.
            style |= {"linestyle": "", "markevery": None, "fillstyle": "none"}
            style["markersize"] = 4 + 3 * i
        lines += ax.plot(*xy, label=label, **style)
        star = ax.plot(*xy[:, :1], "k*", markersize=10)[0]
    star.set_label("start")
    if is_crowded:
        legend(ax.figure, lines=[*lines, star], loc="outside right center")
    else:
        legend(ax)
    return ax, lines


def paths(runs: Runs, ax: Any = None) -> Any:
    """Plot the runs on the first one's curve or contours. Returns the axes.

    With over two variables, these are on the plane that holds most of the paths' movement.
    """
    return _draw_paths(runs, ax)[0]


def animate(runs: Runs, ax: Any = None) -> Any:
    """Return `paths` as a matplotlib animation, to `.save("race.gif")` or show `.to_jshtml()`."""
    ax, lines = _draw_paths(runs, ax)
    ax.set_title("step")
    # Settle the layout and the legend's place now, or they would move from frame to frame.
    ax.figure.draw_without_rendering()
    ax.figure.set_layout_engine("none")
    if box := ax.get_legend():
        box.set_loc(tuple(ax.transAxes.inverted().transform(box.get_window_extent().p0)))
    whole = [line.get_xydata() for line in lines]
    last = max(map(len, whole)) - 1

    def show(step: int) -> None:
        ax.set_title(f"step {step}")
        for line, points in zip(lines, whole):
            line.set_data(*points[: step + 1].T)

    frames = np.linspace(0, last, min(last + 1, MAX_FRAMES)).round().astype(int)
    return matplotlib("animation").FuncAnimation(ax.figure, show, frames, interval=60)


def internals(run: Trajectory, ax: Any = None, index: int = 0) -> Any:
    """Plot an optimizer's quantities over time, for one variable. Returns the figure.

    `ax` is a list of three axes: for the gradient and its averages, its squares, and the update.
    """
    if not isinstance(run, Trajectory) or not run.internals:
        raise ValueError("Pass one run of minigrad.minimize that took at least one step.")
    if index not in range(run.x[0].size):
        raise IndexError(f"index must be from 0 to {run.x[0].size - 1}, not {index!r}.")
    sizes = [name for name in run.internals if name in ("v", "v_hat")]
    others = [name for name in run.internals if name not in (*sizes, "step", "update")]
    groups = {"gradient and averages": others, "squared gradients": sizes, "update": ["update"]}
    groups = {title: names for title, names in groups.items() if names}
    axes = panels(ax, len(groups))
    if len(axes) < len(groups):
        raise ValueError(f"ax must be a list of {len(groups)} axes, for: {', '.join(groups)}.")
    for panel, (title, names) in zip(axes, groups.items()):
        for i, name in enumerate(names):
            series = run.internals[name].astype(float).reshape(len(run.f) - 1, -1)
            column = np.clip(series[:, min(index, series.shape[1] - 1)], -1e100, 1e100)
            panel.plot(
                run.internals["step"], column, label=_SYMBOLS.get(name, name), **line_style(i)
            )
        is_log = names is sizes and any((run.internals[name] > 0).any() for name in names)
        panel.set(xlabel="step", ylabel=title, yscale="log" if is_log else "linear")
        panel.legend(title=run.label)
    return axes[0].figure
