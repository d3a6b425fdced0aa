"""Plots of what `minimize` returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.core.engine import Array
from minigrad.optim.minimizing import Trajectory
from minigrad.plot.style import MARKERS, legend, line_style, matplotlib, panels
from minigrad.tensors.creation import tensor
from minigrad.tensors.grad_mode import no_grad

Runs: TypeAlias = Trajectory | Sequence[Trajectory] | Mapping[str, Trajectory]

GRID = 90
MAX_FRAMES = 120
_SYMBOLS = {"grad": "g", "m_hat": r"$\hat{m}$", "v_hat": r"$\hat{v}$"}


def _labelled(runs: Runs) -> list[tuple[str, Trajectory]]:
    listed = [runs] if isinstance(runs, Trajectory) else runs
    pairs = list(listed.items()) if isinstance(listed, Mapping) else [("", run) for run in listed]
    if not pairs or not all(isinstance(run, Trajectory) for _, run in pairs):
        raise TypeError("Pass what minigrad.minimize returns: one run, or a list or dict of them.")
    endings = [f" (diverged at step {r.diverged_at})" if r.diverged_at else "" for _, r in pairs]
    return [(f"{name or run.label}{end}", run) for (name, run), end in zip(pairs, endings)]


def _in_view(runs: list[Trajectory]) -> list[tuple[Array, Array]]:
    """Return each run's x and f, up to where it runs away: that would squash all the rest."""
    settled = [run for run in runs if not run.diverged_at]
    reach = 10 * max([1, *(abs(r.x).max() for r in settled), *(abs(r.x[0]).max() for r in runs)])
    ends = [np.argmax([*(abs(r.x.reshape(len(r.x), -1)).max(1) > reach), True]) for r in runs]
    return [(run.x[:end], run.f[:end]) for run, end in zip(runs, ends)]


def values(runs: Runs, ax: Any = None, log: bool = False) -> Any:
    """Plot f against the step for a run, or a list or dict of runs. Returns the axes."""
    labelled, (ax,) = _labelled(runs), panels(ax)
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


def _span(points: Array) -> Array:
    low, high = points.min(), points.max()
    margin = 0.2 * (high - low) or 1
    return np.linspace(low - margin, high + margin, GRID)


@no_grad()
def _heights(f: Callable[..., Any], points: Array) -> Array:
    return np.ma.masked_invalid([float(f(tensor(point))) for point in points])


def _draw_landscape(ax: Any, run: Trajectory, visited: Array) -> None:
    if run.x[0].size == 1:
        xs = _span(visited)
        ax.plot(xs, _heights(run.function, xs.reshape(-1, *run.x.shape[1:])), color="0.6", zorder=0)
        ax.set(xlabel="x", ylabel="f(x)")
        return
    grid = np.stack(np.meshgrid(*map(_span, visited.reshape(-1, 2).T)), axis=-1)
    heights = _heights(run.function, grid.reshape(-1, *run.x.shape[1:]))
    # Levels at quantiles show a narrow valley as clearly as the walls around it.
    levels = np.unique(np.quantile(np.ma.compressed(heights), np.linspace(0, 1, 14) ** 1.5))
    if len(levels) > 1:
        norm = matplotlib("colors").BoundaryNorm(levels, 130)
        shading = ax.contourf(
            *grid.T, heights.reshape(GRID, GRID).T, levels, cmap="Greys", norm=norm
        )
        ax.figure.colorbar(shading, ax=ax, label="f(x)", format="%.3g")
    ax.set(xlabel="x[0]", ylabel="x[1]")


def _draw_paths(runs: Runs, ax: Any) -> tuple[Any, list[Any]]:
    labelled = _labelled(runs)
    first = labelled[0][1]
    if first.x[0].size not in (1, 2) or any(r.x[0].shape != first.x[0].shape for _, r in labelled):
        raise ValueError("Paths need runs that all have 1 variable, or all 2. Use plot.values.")
    (ax,) = panels(ax)
    _draw_landscape(ax, first, np.concatenate([x for x, _ in _in_view([r for _, r in labelled])]))
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    lines = []
    for i, (label, run) in enumerate(labelled):
        points = run.x.reshape(len(run.x), -1)
        xy = np.clip(np.column_stack([points, run.f])[:, :2].T, -1e100, 1e100)
        style = line_style(i) | {"marker": MARKERS[i % len(MARKERS)], "markevery": [-1]}
        if points.shape[1] == 1:  # on a curve the paths overlap, so show the steps themselves
            style |= {
                "linestyle": "",
                "markevery": None,
                "fillstyle": "none",
                "markersize": 4 + 3 * i,
            }
        lines += ax.plot(*xy, label=label, **style)
        ax.plot(
            *xy[:, :1],
            "k*",
            markersize=10,
            **({"label": "start"} if run is labelled[-1][1] else {}),
        )
    legend(ax)
    return ax, lines


def paths(runs: Runs, ax: Any = None) -> Any:
    """Plot the runs on the first one's curve (1 variable) or contours (2). Returns the axes."""
    return _draw_paths(runs, ax)[0]


def animate(runs: Runs, ax: Any = None) -> Any:
    """Return `paths` as a matplotlib animation, to `.save("race.gif")` or show `.to_jshtml()`."""
    ax, lines = _draw_paths(runs, ax)
    ax.set_title("step")
    # Settle the layout and the legend's place now, or they would move from frame to frame.
    ax.figure.draw_without_rendering()
    ax.figure.set_layout_engine("none")
    corner = ax.transAxes.inverted().transform(ax.get_legend().get_window_extent().p0)
    ax.get_legend().set_loc(tuple(corner))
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
    if not 0 <= index < run.x[0].size:
        raise IndexError(f"index must be from 0 to {run.x[0].size - 1}, not {index}.")
    sizes = [name for name in run.internals if name in ("v", "v_hat")]
    others = [name for name in run.internals if name not in (*sizes, "step", "update")]
    groups = {"gradient and averages": others, "squared gradients": sizes, "update": ["update"]}
    groups = {title: names for title, names in groups.items() if names}
    axes = panels(ax, len(groups))
    if len(axes) < len(groups):
        raise ValueError(f"ax must be a list of {len(groups)} axes, for: {', '.join(groups)}.")
    for panel, (title, names) in zip(axes, groups.items()):
        for i, name in enumerate(names):
            series = run.internals[name].reshape(len(run.f) - 1, -1)
            column = np.clip(series[:, min(index, series.shape[1] - 1)], -1e100, 1e100)
            panel.plot(
                run.internals["step"], column, label=_SYMBOLS.get(name, name), **line_style(i)
            )
        is_log = names is sizes and any((run.internals[name] > 0).any() for name in names)
        panel.set(xlabel="step", ylabel=title, yscale="log" if is_log else "linear")
        panel.legend(title=run.label)
    return axes[0].figure
