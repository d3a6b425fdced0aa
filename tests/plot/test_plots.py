import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import minigrad as mg
from minigrad import nn, optim, plot
from tests.helpers import assert_close


@pytest.fixture(autouse=True)
def rendered():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()  # some faults show only now
    plt.close("all")


def bowl(p):
    return (p**2).sum() + p.sum()


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.get_lines()}


def test_values_on_given_axes_with_any_labels():
    runs = {"_a": mg.minimize(bowl, 1.0, steps=5), r"$\b$": mg.minimize(bowl, 2.0, optim.SGD)}
    _, ax = plt.subplots()
    assert plot.values(runs, ax) is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(runs)
    assert_close(lines(ax)["_a"][:, 1], runs["_a"].f)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("step", "f(x)")


def test_paths_in_one_and_two_dimensions():
    one, two = mg.minimize(bowl, 1.0, lr=0.1), mg.minimize(bowl, [1.0, 2.0], lr=0.1)
    ax = plot.paths(one)
    assert_close(lines(ax)["Adam"], np.column_stack([one.x, one.f]))
    x, f = ax.get_lines()[0].get_data()
    assert_close(f, x**2 + x)
    assert_close(lines(plot.paths([two]))["Adam"], two.x)


@pytest.mark.usefixtures("coarse_landscapes")
def test_a_diverged_run_does_not_squash_the_others():
    with pytest.warns(UserWarning, match="diverged"):
        runs = [mg.minimize(bowl, [1.0, 2], optim.SGD, 500, lr=lr) for lr in (0.1, 5)]
    for ax in (plot.values(runs), plot.paths(runs)):
        assert max(map(abs, ax.get_ylim())) < 1000
        assert f"SGD, lr={runs[1].lr:g} (diverged at step {runs[1].diverged_at})" in lines(ax)
    assert len(plot.internals(runs[1]).axes) == 2


@pytest.mark.usefixtures("coarse_landscapes")
def test_animation(tmp_path):
    plot.animate(mg.minimize(bowl, [1.0, 2], steps=3, lr=0.3)).save(tmp_path / "a.gif", "pillow")
    assert Image.open(tmp_path / "a.gif").n_frames == 4


def test_internals():
    run = mg.minimize(bowl, [1.0, 2], steps=7)
    averages, sizes, update = plot.internals(run, index=1).axes
    assert_close(lines(averages)["m"][:, 1], run.internals["m"][:, 1])
    assert_close(lines(sizes)[r"$\hat{v}$"][:, 1], run.internals["v_hat"][:, 1])
    assert_close(lines(update)["update"].T, [range(1, 8), np.diff(run.x[:, 1])])


def test_history():
    data = mg.datasets.moons()
    found = mg.fit(nn.MLP([2, 2]), *data, epochs=3, validation=data, progress=False)
    loss, accuracy = plot.history(found).axes
    assert_close(lines(loss)["training"][:, 1], found["loss"])
    assert_close(lines(accuracy)["validation"][:, 1], found["val_accuracy"])
    assert "B training" in lines(plot.history({"A": found, "B": found}).axes[0])


@pytest.mark.parametrize(
    "model",
    [
        lambda p: p[:, 0] - 0.5,
        lambda p: (p[:, :1] - 0.5).sigmoid().squeeze(1),
        lambda p: mg.stack([0.5 - p[:, 0], p[:, 0] - 0.5], 1),
    ],
)
def test_the_boundary_is_where_the_model_changes_its_mind(model):
    first, second = plot.decision_boundary(model, *mg.datasets.moons()).collections
    assert_close(first.get_paths()[0].vertices[:, 0].max(), 0.5, atol=0.02)
    assert_close(second.get_paths()[0].vertices[:, 0].min(), 0.5, atol=0.02)


def test_outputs_fitted_to_the_labels_are_cut_halfway_between_them():
    ax = plot.decision_boundary(lambda p: p[:, 0], [[0.1, 0], [0.9, 1]], [0, 1])
    assert_close(ax.collections[0].get_paths()[0].vertices[:, 0].max(), 0.5, atol=0.02)
    assert ax.get_legend().get_title().get_text() == "class (cut at 0.5)"


def test_plotting_leaves_the_model_alone():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 2))
    plot.decision_boundary(model, *mg.datasets.moons())
    assert model.training and model[0].num_batches_tracked == 0


def test_bad_input(monkeypatch):
    with pytest.raises(ValueError, match=r"Use plot\.values"):
        plot.paths([mg.minimize(lambda p: (p * p).sum(), [1] * n) for n in (2, 3)])
    with pytest.raises(ValueError, match=r"shape \(n, 2\)"):
        plot.decision_boundary(nn.Linear(3, 1), mg.ones(4, 3), mg.ones(4))
    with monkeypatch.context() as patch, pytest.raises(ImportError, match=r"\.\[viz\]"):
        patch.setitem(sys.modules, "matplotlib.pyplot", None)
        plot.values(mg.minimize(bowl, 1.0))


def test_logits_that_loosely_follow_the_labels_are_still_cut_at_zero():
    ax = plot.decision_boundary(lambda p: p[:, 0], [[-0.1, 0], [0.4, 1]], [0, 1])
    assert ax.get_legend().get_title().get_text() == "class (cut at 0)"


@pytest.mark.parametrize("has_axes", [False, True])
def test_twelve_histories_can_be_told_apart(has_axes):
    runs = {f"run {i}": {"loss": [1, 0.1**i], "val_loss": [2, 0.2**i]} for i in range(12)}
    figure = plot.history(
        runs, plt.subplots(layout="constrained")[1] if has_axes else None, log=True
    )
    figure.canvas.draw()
    (box,) = figure.legends or [figure.axes[0].get_legend()]
    assert [text.get_text() for text in box.get_texts()][:12] == list(runs)
    assert len({(key.get_color(), key.get_marker()) for key in box.legend_handles[:12]}) == 12
    for ax in figure.axes:
        assert ax.get_yscale() == "log"
        assert not ax.bbox.overlaps(box.get_window_extent())
    assert sum(len(ax.get_lines()) for ax in figure.axes) == 24


def test_layers_shows_each_layers_outputs_and_gradients():
    model, x = nn.MLP([2, 8, 3], nn.Tanh), mg.randn(11, 2)
    outputs, gradients = plot.layers(5 * model(x).sum()).axes
    names = [label.get_text() for label in outputs.get_yticklabels()]
    assert names == ["0: Linear", "1: Tanh", "2: Linear"]
    hidden = model[:2](x).detach().numpy()
    assert_close(outputs.get_lines()[1].get_xdata(), [np.median(hidden)], 1e-5)
    assert_close(outputs.patches[1].get_data().edges[[0, -1]], [hidden.min(), hidden.max()], 1e-6)
    assert_close(gradients.get_lines()[2].get_xdata(), [np.log10(5)], 1e-6)
    model[0].bias.data[0] = np.nan
    assert "inf or NaN" in plot.layers(model(x).sum()).axes[1].texts[0].get_text()


@pytest.mark.usefixtures("coarse_landscapes")
def test_paths_of_many_variables_lie_on_the_plane_that_holds_their_movement():
    def f(p):  # Only two of the five variables move.
        return (p[1] - 1) ** 2 + 4 * (p[3] + 2) ** 2

    runs = [mg.minimize(f, [0] * 5, kind, lr=0.1) for kind in (optim.Adam, optim.SGD)]
    ax = plot.paths(runs)
    assert "100% of the movement" in ax.get_xlabel() and ax.get_aspect() == 1
    drawn = np.linalg.norm(lines(ax)["SGD"], axis=1)
    np.testing.assert_allclose(drawn, np.linalg.norm(runs[1].x, axis=1), atol=1e-9)


def test_the_share_of_the_movement_is_that_of_the_two_longest_directions():
    def along(target):
        return mg.minimize(lambda p: ((p - target) ** 2).sum(), [0] * 3, optim.SGD, 1, lr=0.5)

    ax = plot.paths([along(target) for target in np.diag([3.0, 2, 1])])
    assert f"{13 / 14:.0%} of the movement" in ax.get_xlabel()


@pytest.mark.parametrize(("start", "aspect"), [([3, 1], 1), ([300, 1], "auto")])
@pytest.mark.usefixtures("coarse_landscapes")
def test_two_variables_share_a_scale_if_that_is_readable(start, aspect):
    run = mg.minimize(lambda p: (p * p).sum(), start, optim.SGD, lr=0.1)
    assert plot.paths(run).get_aspect() == aspect


@pytest.mark.filterwarnings("ignore:SGD diverged")
def test_a_sweep_has_a_line_for_each_optimizer_and_marks_what_diverged():
    runs = [mg.minimize(lambda x: x * x, 1, optim.SGD, 200, lr=lr) for lr in (0.01, 99, 0.001)]
    found = lines(plot.sweep([*runs, mg.minimize(lambda x: x * x, 1)]))
    np.testing.assert_allclose(found["SGD"], [[0.001, 0.998**400], [0.01, 0.98**400], [99, np.nan]])
    assert found["SGD diverged"][:, 0].tolist() == [99] and len(found["Adam"]) == 1


def test_history_takes_plain_lists_of_losses():
    losses = [mg.tensor(3.0), mg.tensor(2.0)]
    (ax,) = plot.history({"loss": losses}).axes
    assert lines(ax)["training"][:, 1].tolist() == [3, 2]
    (ax,) = plot.history({"mine": losses, "theirs": np.array([5, 4])}).axes
    assert lines(ax)["theirs"][:, 1].tolist() == [5, 4] and ax.get_xlabel() == "step"
    assert [len(plot.history(x).axes[0].lines) for x in ([3, 2], [[3, 2], [5]])] == [1, 2]


def test_layers_overlays_the_gradient_sizes_of_several_losses():
    model = nn.MLP([2, 4, 4, 1])
    loss = model(mg.randn(8, 2)).square().mean()
    found = lines(plot.layers({"once": loss, "twice": 2 * loss}).axes[0])
    loss.backward()
    gradients = (mg.cat([x.weight.grad.flatten(), x.bias.grad]) for x in model[::2])
    np.testing.assert_allclose(
        found["once"][:, 1], [g.square().mean().sqrt().item() for g in gradients], 1e-5
    )
    np.testing.assert_allclose(found["twice"][:, 1], 2 * found["once"][:, 1])


@pytest.mark.usefixtures("coarse_landscapes")
def test_runs_of_one_optimizer_are_told_apart_by_their_other_options():
    settings = [
        {"lr": lr, "momentum": m, "weight_decay": 0} for m in (0, 0.9) for lr in (0.1, 0.01)
    ]
    runs = [mg.minimize(bowl, [1, 2], optim.SGD, **x) for x in settings]
    assert {k: len(v) for k, v in lines(plot.sweep(runs)).items()} == {
        "SGD, momentum=0": 2,
        "SGD, momentum=0.9": 2,
    }
    assert "SGD, momentum=0.9, lr=0.01" in lines(plot.paths(runs))
    assert "SGD, momentum=0.9, lr=0.01" in lines(plot.paths(runs[::3]))


def runs_of_sgd(rates, f=bowl, start=(1.0, 2.0)):
    return [mg.minimize(f, list(start), optim.SGD, lr=lr, progress=False) for lr in rates]


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (-8, 1), (0, 1e-9), (50, 1e9)])
@pytest.mark.usefixtures("coarse_landscapes")
def test_a_run_that_blows_up_short_of_inf_is_cut_off_and_labelled(offset, scale):
    rates = np.array([0.01, 0.1, 1.1]) / scale
    *good, wild = runs = runs_of_sgd(rates, lambda p: (bowl(p) + offset) * scale)
    assert wild.diverged_at is None
    ax = plot.paths(runs)
    alone = plot.paths(good)
    assert (ax.get_xlim(), ax.get_ylim()) == (alone.get_xlim(), alone.get_ylim())
    (label,) = [label for label in lines(ax) if "blew up" in label]
    assert label.endswith(f"(blew up to {wild.f[-1]:.2g})")
    drawn = lines(ax)[label]
    assert 2 < len(drawn) < 20
    assert_close(drawn, wild.x[: len(drawn)])
    assert np.ptp(plot.values(runs).get_ylim()) < 2 * np.ptp(good[1].f)


def test_a_run_that_ends_a_little_higher_or_comes_back_is_shown_whole():
    rising = runs_of_sgd([1.002])[0]
    returning = mg.minimize(bowl, [1.0, 2], lr=50, steps=200)
    assert rising.f[-1] > 2 * rising.f[0] and returning.f.max() > 100 * returning.f[0]
    found = lines(plot.values({"rising": rising, "returning": returning}))
    assert {name: len(points) for name, points in found.items()} == {
        "rising": 101,
        "returning": 201,
    }


def valley(x):
    return x[0] ** 2 + 10 * x[1] ** 2


@pytest.mark.usefixtures("coarse_landscapes")
def test_a_run_that_blows_up_and_comes_back_is_labelled_and_keeps_its_end():
    def slowing(optimizer):
        return optim.lr_scheduler.StepLR(optimizer, 15, 0.25)

    good = mg.minimize(valley, [2.0, 1], optim.SGD, lr=0.05)
    wild = mg.minimize(valley, [2.0, 1], optim.SGD, lr=0.2, scheduler=slowing)
    ax = plot.paths([good, wild])
    assert np.ptp(ax.get_ylim()) < 2
    label = f"SGD, lr=0.2 (blew up to 2.1e+15,\nthen fell to {wild.f[-1]:.2g})"
    assert_close(lines(ax)[label], wild.x)
    assert plot.values([good, wild]).get_ylim()[1] < 30
    assert plot.paths(wild).get_xlim()[0] < wild.x[-1, 0]
    assert np.ptp(plot.paths(wild).get_ylim()) < 10
    (finals,) = lines(plot.sweep([good, wild])).values()
    assert_close(finals[:, 1], [good.f[-1], wild.f[-1]])


def test_on_a_curve_a_line_leads_to_where_a_run_blew_up():
    runs = [mg.minimize(lambda x: x**2, 2.0, optim.SGD, lr=lr) for lr in (0.1, 0.9, 1.3)]
    joined = [x.get_label() for x in plot.paths(runs).get_lines() if x.get_linestyle() != "None"]
    assert [label[:11] for label in joined if label.startswith("SGD")] == ["SGD, lr=1.3"]


@pytest.mark.parametrize(
    ("height", "rates"),
    [(1, [0.003, 0.01, 0.05, 0.09, 0.102, 0.13]), (0.9, [0.09, 0.13]), (0.3, [0.09, 0.13])],
)
def test_paths_keep_their_labels_inside_the_figure(height, rates):
    runs = [mg.minimize(valley, [2.0, height], optim.SGD, 40, lr=lr) for lr in rates]
    figure = plot.paths(runs).figure
    figure.canvas.draw()
    assert all(figure.bbox_inches.contains(*x) for x in figure.get_tightbbox().corners())


@pytest.mark.filterwarnings("ignore:SGD diverged")
def test_a_sweeps_scale_fits_the_runs_that_did_not_blow_up():
    runs = runs_of_sgd(np.logspace(-3, 1, 9), lambda w: w[0] ** 2 + 4 * w[1] ** 2 + 1, (1.0, 1.0))
    assert any(run.f[-1] > 1e200 and not run.diverged_at for run in runs)
    ax = plot.sweep(runs)
    assert lines(ax)["SGD diverged"][:, 0].tolist() == [run.lr for run in runs if run.lr > 0.25]
    assert 0.5 < ax.get_ylim()[0] < ax.get_ylim()[1] < 6


@pytest.mark.parametrize("rates", [[1.1], [1.1, 99], [1e6]])
@pytest.mark.filterwarnings("ignore:SGD diverged")
@pytest.mark.usefixtures("coarse_landscapes")
def test_if_every_run_blows_up_the_axes_fit_their_first_steps(rates):
    runs = runs_of_sgd(rates)
    assert 4 < np.ptp(plot.paths(runs).get_ylim()) < 20 * rates[0]
    assert plot.values(runs).get_ylim()[1] < 200 * rates[0] ** 2
    assert len(lines(plot.sweep(runs))["SGD diverged"]) == len(rates)
