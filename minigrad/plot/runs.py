"""Plots of what `minimize` returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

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
BLOW_UP = 10  # times the size of f: how far above its start a run may end
SPIKE = 1000  # times the size of f: how far above its start a run may go on the way
LARGEST = 1e100  # that is drawn. Matplotlib's own arithmetic overflows on numbers near 1e308.
_SYMBOLS = {"grad": "g", "m_hat": r"$\hat{m}$", "v_hat": r"$\hat{v}$"}


class _Shown(NamedTuple):
    """A run as the plots show it. If it blew up for good, `x` and `f` stop just after it did."""

    run: Trajectory
    label: str
    x: Array  # with one flat row for each step
    f: Array
    blew_up: bool
    ended_well: bool  # It did not blow up, or else it came back.
    calm_steps: int  # how many points come before the one at which it blew up


def _kinds(runs: list[Trajectory]) -> list[str]:
    """Name each run's optimizer, with the options in which it differs from another of its class."""

    def differs(run: Trajectory, key: str) -> bool:
        return any(x.label == run.label and x.options.get(key) != run.options[key] for x in runs)

    return [
        ", ".join([run.label, *(f"{k}={v}" for k, v in run.options.items() if differs(run, k))])
        for run in runs
    ]


def _named(runs: Runs) -> list[tuple[str, Trajectory]]:
    """Pair each run with its key in a dict, or else with what tells it from the others."""
    listed = [runs] if isinstance(runs, Trajectory) else runs
    pairs = list(listed.items()) if isinstance(listed, Mapping) else [("", run) for run in listed]
    if not pairs or not all(isinstance(run, Trajectory) for _, run in pairs):
        raise TypeError("Pass what minigrad.minimize returns: one run, or a list or dict of them.")
    every = [run for _, run in pairs]
    is_swept = len({(run.label, run.lr) for run in every}) > len({run.label for run in every})
    named = []
    for (key, run), kind in zip(pairs, _kinds(every)):
        rate = f", lr={run.lr:g}" if run.lr and is_swept else ""
        named.append((str(key or kind + rate), run))
    return named


def _shown(runs: Runs) -> list[_Shown]:
    """Cut off and label the runs that blew up, by the rule in this package's docstring."""
    named = _named(runs)
    fall = max((run.f[0] - run.f.min() for _, run in named if not run.diverged_at), default=0)
    shown = []
    for label, run in named:
        size = max(abs(float(run.f[0])), float(fall)) or 1
        rise = run.f - run.f[0]
        ended_well = not (run.diverged_at or rise[-1] > BLOW_UP * size)
        blew_up = bool(not ended_well or rise.max() > SPIKE * size)
        if blew_up:
            label += f" ({_fate(run)})"
        beyond = np.flatnonzero(np.abs(rise) > BLOW_UP * size)
        calm_steps = int(beyond[0]) if beyond.size else len(run.f) - 1
        drawn = slice(None if ended_well else calm_steps + 1)
        x = _drawable(run.x.reshape(len(run.x), -1)[drawn])
        f = _drawable(run.f[drawn])
        shown.append(_Shown(run, label, x, f, blew_up, ended_well, calm_steps))
    return shown


def _fate(run: Trajectory) -> str:
    """Say what became of a run that blew up."""
    if run.diverged_at:
        return f"diverged at step {run.diverged_at}"
    if run.f[-1] < run.f.max():
        return f"blew up to {run.f.max():.2g},\nthen fell to {run.f[-1]:.2g}"
    return f"blew up to {run.f[-1]:.2g}"


def _drawable(array: Array) -> Array:
    return np.asarray(array.astype(float).clip(-LARGEST, LARGEST))


def _steps_to_fit(shown: list[_Shown]) -> list[list[int]]:
    """Say which steps of each run the axes must hold.

    Of a run that blew up that is only the start, and its end if it came back. But if all blew up,
    it is the calm steps too.
    """
    all_blew_up = all(one.blew_up for one in shown)
    has_only_leaps = all_blew_up and all(one.calm_steps <= 1 for one in shown)
    fitted = []
    for one in shown:
        steps = list(range(len(one.f)))
        if has_only_leaps:  # There is nothing but the first leap to show.
            steps = steps[:2]
        elif all_blew_up:
            steps = steps[: max(1, one.calm_steps)]
        elif one.blew_up:
            steps = [0]
        if one.blew_up and one.ended_well:
            steps.append(len(one.f) - 1)
        fitted.append(steps)
    return fitted


def values(runs: Runs, ax: Any = None, log: bool = False) -> Any:
    """Plot f against the step for a run, or a list or dict of runs. Returns the axes."""
    shown = _shown(runs)
    (ax,) = panels(ax)
    ax.set(xlabel="step", ylabel="f(x)", yscale="log" if log else "linear")
    if any(one.blew_up for one in shown):
        for one, steps in zip(shown, _steps_to_fit(shown)):
            ax.update_datalim(list(zip(steps, one.f[steps])))
        # Leave room above the start, to see a run climb out of the picture.
        ax.update_datalim([(0, ax.dataLim.y1 + ax.dataLim.height / 2)])
        ax.autoscale_view(scalex=False)
        ax.set_autoscaley_on(False)
    for i, one in enumerate(shown):
        ax.plot(one.f, label=one.label, **line_style(i))
    legend(ax)
    return ax


def sweep(runs: Runs, ax: Any = None) -> Any:
    """Plot the final value against the rate, with a line for each optimizer. Returns the axes."""
    shown = sorted(_shown(runs), key=lambda one: one.run.lr or 0)
    if not all(one.run.lr and one.run.lr > 0 for one in shown):
        raise ValueError("plot.sweep needs runs whose optimizers have an lr above 0.")
    (ax,) = panels(ax)
    kinds = _kinds([one.run for one in shown])
    rows_of_crosses = 0
    for i, label in enumerate(dict.fromkeys(kinds)):
        own = [one for one, kind in zip(shown, kinds) if kind == label]
        finals = [one.f[-1] if one.ended_well else np.nan for one in own]
        ax.plot([one.run.lr for one in own], finals, label=label, **line_style(i) | run_style(i))
        rates = [one.run.lr for one in own if not one.ended_well]
        if rates:  # They have no place on the scale, so they go along the top edge.
            heights = [0.97 - 0.05 * rows_of_crosses] * len(rates)
            place = {"transform": ax.get_xaxis_transform(), "color": run_style(i)["color"]}
            ax.plot(rates, heights, "x", label=f"{label} diverged", **place)
            rows_of_crosses += 1
    ends = [one.f[-1] for one in shown if one.ended_well]
    ax.set(xlabel="learning rate", ylabel="final f(x)", xscale="log")
    if not ends:
        ax.set_yticks([])
    elif min(ends) > 0:
        ax.set_yscale("log")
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
    gap = 1 + sum(map(len, paths)) // 500  # About 500 points are enough, and keep the SVD quick.
    moves = np.concatenate([x[::-gap] for x in paths]) - start
    moves = np.vstack([moves, np.zeros_like(start)])  # Even a single move must give two directions.
    _, sizes, directions = np.linalg.svd(moves, full_matrices=False)
    return start, directions[:2], np.sum(sizes[:2] ** 2) / (np.sum(sizes**2) or 1)


def _draw_contours(ax: Any, run: Trajectory, seen: Array, lift: Callable[[Array], Array]) -> None:
    """Shade f around the points `seen`. `lift` turns a point of the picture into an x."""
    widths = np.ptp(seen, axis=0)
    is_plane = run.x[0].size > 2
    has_one_scale = is_plane or widths.max() <= MOST_STRETCH * widths.min()
    count = PLANE_GRID if is_plane else GRID
    shortest = 0.7 * widths.max() if has_one_scale else 0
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
        label = "f(x) on the plane" if is_plane else "f(x)"
        ax.figure.colorbar(shading, ax=ax, label=label, format="%.3g")
    # With a gap on their left, the axes would get too small a margin, and lose their labels.
    ax.set_anchor("W")
    ax.locator_params(nbins=6)  # The ticks must not change once the margins have been set.


def _draw_landscape(ax: Any, shown: list[_Shown]) -> list[Array]:
    """Draw the first run's f, and return each run's points in the picture."""
    first = shown[0].run
    seen = [one.x[steps] for one, steps in zip(shown, _steps_to_fit(shown))]
    if first.x[0].size == 1:
        xs = _span(np.concatenate(seen), GRID)
        ax.plot(xs, _heights(first, xs), color="0.6", zorder=0)
        ax.set(xlabel="x", ylabel="f(x)")
        return [np.column_stack([one.x, one.f]) for one in shown]
    origin: Array = np.zeros(2)
    axes: Array = np.eye(2)
    ax.set(xlabel="x[0]", ylabel="x[1]")
    if first.x[0].size > 2:
        origin, axes, share = _plane(seen)
        xlabel = f"first direction (this plane holds {share:.0%} of the movement)"
        ax.set(xlabel=xlabel, ylabel="second direction")
    _draw_contours(ax, first, (np.concatenate(seen) - origin) @ axes.T, lambda x: origin + x @ axes)
    return [(one.x - origin) @ axes.T for one in shown]


def _draw_paths(runs: Runs, ax: Any) -> tuple[Any, list[Any]]:
    shown = _shown(runs)
    if len({one.run.x[0].shape for one in shown}) > 1:
        raise ValueError("Paths need runs that all have the same variables. Use plot.values.")
    # Many labels, or the long one of a run that blew up, would cover the paths.
    is_crowded = ax is None and (len(shown) > 5 or any(one.blew_up for one in shown))
    (ax,) = panels(ax, margin=2 if is_crowded else 0)
    paths = _draw_landscape(ax, shown)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # so that the paths do not widen the axes
    lines = []
    for i, (one, points) in enumerate(zip(shown, paths)):
        style = line_style(i) | run_style(i) | {"markevery": [-1]}
        if one.run.x[0].size == 1:  # On a curve the paths overlap, so show the steps themselves.
            style |= {"markevery": None, "fillstyle": "none", "markersize": 4 + 3 * i}
            if not one.blew_up:  # Steps that lie outside the picture need a line to lead to them.
                style["linestyle"] = ""
        if one.blew_up:  # It swings to and fro, and must not hide the others.
            style |= {"linewidth": 0.8, "zorder": 1.5}
        lines += ax.plot(*points.T, label=one.label, **style)
        (star,) = ax.plot(*points[0], "k*", markersize=10)
    star.set_label("start")
    if is_crowded:
        legend(ax.figure, lines=[*lines, star], loc="outside right center")
        ax.figure.draw_without_rendering()  # The narrower axes get other ticks, which need room.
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
            series = run.internals[name].reshape(len(run.f) - 1, -1)
            column = _drawable(series[:, min(index, series.shape[1] - 1)])
            panel.plot(
                run.internals["step"], column, label=_SYMBOLS.get(name, name), **line_style(i)
            )
        is_log = names is sizes and any((run.internals[name] > 0).any() for name in names)
        panel.set(xlabel="step", ylabel=title, yscale="log" if is_log else "linear")
        panel.legend(title=run.label)
    return axes[0].figure
