import copy
import functools
import signal

import numpy as np
import pandas as pd
import pytest

import minigrad as mg
from minigrad import nn
from tests.helpers import assert_close, line_with

X, Y = mg.datasets.moons(100)


def fit(model, x=X, y=Y, **options):
    return mg.fit(model, x, y, **{"epochs": 2, "progress": False} | options)


@pytest.mark.parametrize("dataset", [mg.datasets.moons, mg.datasets.circles, mg.datasets.spirals])
def test_each_toy_problem_is_seeded_and_can_be_learned(dataset):
    assert dataset()[0].equal(dataset()[0]) and not dataset()[0].equal(dataset(seed=1)[0])
    model = nn.MLP([2, 32, 32, 2])
    optimizer = mg.optim.Adam(model.parameters(), 0.01)
    history = fit(model, *dataset(), optimizer=optimizer, epochs=40, validation=dataset(seed=1))
    assert history["val_accuracy"][-1] >= 0.97
    assert all(parameter.grad is None for parameter in model.parameters())


def test_the_history_averages_over_samples():
    model = nn.MLP([2, 2])
    frozen = mg.optim.SGD(model.parameters(), 0)
    history = fit(model, optimizer=frozen, batch_size=33, validation=(X[:7], Y[:7]))
    for prefix, rows in [("", slice(None)), ("val_", slice(7))]:
        out, y = model(X[rows]), Y[rows]
        assert_close(
            history[f"{prefix}loss"], [nn.functional.cross_entropy(out, y).item()] * 2, 1e-6
        )
        assert_close(history[f"{prefix}accuracy"][0], (out.argmax(1) == y).mean(), 1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x, y: (x.double().numpy(), y.int().numpy()),
        lambda x, y: (x.tolist(), y.tolist()),
        lambda x, y: (pd.DataFrame(x.numpy()), pd.Series(y.numpy(), index=range(100, 0, -1))),
        lambda x, y: (
            pd.DataFrame(x.numpy()).convert_dtypes(),
            pd.Series(y.numpy(), dtype="Int64"),
        ),
    ],
)
def test_any_kind_of_table_gives_the_same_result(convert):
    model, histories = nn.MLP([2, 4, 2]), []
    for data in [(X, Y), convert(X, Y)]:
        mg.manual_seed(1)
        histories.append(fit(copy.deepcopy(model), *data))
    assert histories[0] == histories[1]


def test_regression_and_binary_targets_as_a_plain_column():
    model = nn.Linear(2, 1)
    sgd = mg.optim.SGD(model.parameters(), 0.3)
    history = fit(model, y=X @ [2.0, -3] + 1, optimizer=sgd, epochs=300, batch_size=None)
    assert list(history) == ["loss"]
    assert_close(model.weight, [[2, -3]], rtol=1e-4)
    assert fit(model, loss=nn.BCEWithLogitsLoss(), optimizer=sgd, epochs=30)["accuracy"][-1] > 0.8


def test_ctrl_c_raises_with_the_epochs_so_far():
    calls = iter(range(9, -1, -1))

    def loss(output, y):
        if not next(calls):
            raise KeyboardInterrupt
        return nn.functional.cross_entropy(output, y)

    model = nn.MLP([2, 2])
    with pytest.raises(KeyboardInterrupt) as stop:
        fit(model, loss=loss, epochs=50, validation=(X, Y))
    assert len(stop.value.history["val_loss"]) == 1
    assert not model.training and mg.is_grad_enabled()
    assert len(fit(model)["loss"]) == 2


def test_the_bar_can_be_turned_off(capsys):
    fit(nn.MLP([2, 2]))
    assert capsys.readouterr() == ("", "")
    fit(nn.MLP([2, 2]), progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y[:99]}, "x has 100 rows but y has 99"),
        ({"x": np.where(np.arange(200).reshape(100, 2) == 7, np.nan, 1)}, r"NaN at x\[3, 1\]"),
        ({"validation": (X, [np.inf] * 100)}, "validation y has inf"),
        ({"y": ["cat"] * 100}, "y must be a table of numbers"),
        ({"x": [], "y": []}, "at least one row"),
        ({"batch_size": 0}, "at least 1"),
        ({"optimizer": mg.optim.Adam}, "objects, not classes"),
        ({"optimizer": mg.optim.Adam(nn.Linear(1, 1).parameters())}, "none of this model's"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(nn.MLP([2, 2]), **options)


def test_scores_on_the_same_data_agree_whatever_the_loss_ignores_or_sums():
    model, y = nn.MLP([2, 2]), Y.clone()
    y[::2] = 7
    loss = functools.partial(nn.functional.cross_entropy, ignore_index=7, reduction="sum")
    frozen = mg.optim.SGD([model[0].bias], 0)
    found = fit(model, X, y, loss=loss, optimizer=frozen, batch_size=25, validation=(X, y))
    assert_close(found["loss"], found["val_loss"], rtol=1e-5)
    assert_close(found["accuracy"][0], (model(X).argmax(1) == y)[1::2].double().mean())
    assert model[0].weight.grad is None


def test_arguments_as_other_libraries_take_them():
    with pytest.raises(ValueError, match=r"loss=nn\.MSELoss\(\) for regression"):
        fit(nn.Linear(2, 1), X, Y * 1000)
    with pytest.raises(TypeError, match=r"validation=\(x, y\)"):
        fit(nn.Linear(2, 2), validation=0.2)
    with pytest.raises(TypeError, match="not classes or names"):
        fit(nn.Linear(2, 2), loss="mse")


F = nn.functional
WEIGHTS = mg.tensor([1.0, 20])


@pytest.mark.parametrize(
    "loss",
    [
        nn.CrossEntropyLoss(WEIGHTS),
        nn.CrossEntropyLoss(ignore_index=1),
        nn.CrossEntropyLoss(WEIGHTS, reduction="sum"),
        nn.CrossEntropyLoss(mg.tensor([0.0, 1]), label_smoothing=0.2),
        functools.partial(F.cross_entropy, weight=WEIGHTS, ignore_index=0),
        lambda out, y: (1 / len(y)) * ((out[:, 0] - y) ** 2).sum(),
        lambda out, y: F.cross_entropy(out, y, reduction="sum") / len(y),
    ],
)
def test_an_epochs_loss_is_that_of_the_whole_set(loss):
    model = nn.Linear(2, 2)
    still = mg.optim.SGD(model.parameters(), 0)
    found = fit(model, loss=loss, optimizer=still, batch_size=3, validation=(X, Y), epochs=1)
    assert_close(found["loss"] + found["val_loss"], [loss(model(X), Y).item()] * 2, rtol=1e-5)


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
@pytest.mark.parametrize(
    "encode", [mg.eye(2).__getitem__, F.one_hot, lambda y: pd.get_dummies(y.numpy())]
)
def test_one_hot_rows_are_classes(encode, loss):
    model, histories = nn.Linear(2, 2), []
    for y in (Y, encode(Y)):
        mg.manual_seed(1)
        histories.append(fit(copy.deepcopy(model), y=y, loss=loss, validation=(X, y)))
    assert_close(*[list(history.values()) for history in histories], rtol=1e-5)


def test_the_advice_for_text_labels_works():
    y = pd.Series(["oak", "elm"] * 50)
    with pytest.raises(TypeError, match="number the classes") as refusal:
        fit(nn.Linear(2, 2), y=y)
    advice = str(refusal.value).split("as with ")[1].split(", before")[0]
    assert "accuracy" in fit(nn.Linear(2, 2), y=eval(advice, {"numpy": np, "y": y}))


def test_tables_are_matched_by_column_name_and_text_is_never_read_as_numbers():
    table, model = pd.DataFrame(X.numpy(), columns=["a", "b"]), nn.Linear(2, 2)
    still = mg.optim.SGD(model.parameters(), 0)
    found = fit(model, table, optimizer=still, validation=(table[["b", "a"]], Y))
    assert_close(found["loss"], found["val_loss"], rtol=1e-5)
    with pytest.raises(ValueError, match=r"columns: this one lacks \['b'\] and also has \['c'\]"):
        fit(model, table, validation=(table.rename(columns={"b": "c"}), Y))
    for kind in (object, "string", "category"):
        with pytest.raises(TypeError, match="Column 'b' holds text"):
            fit(model, table.assign(b=pd.Series(["01"] * 100, dtype=kind)))


def test_batch_norm_never_gets_a_lone_row_and_a_frozen_part_stays_as_it_is():
    body, sizes = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout()).requires_grad_(False).eval(), []
    model = nn.Sequential(body, nn.BatchNorm1d(2), nn.Linear(2, 2))
    fit(
        model,
        batch_size=33,
        epochs=1,
        loss=lambda o, y: sizes.append(len(y)) or F.cross_entropy(o, y),
    )
    assert sizes == [33, 33, 34]
    assert (body[0].num_batches_tracked, model[1].num_batches_tracked) == (0, 3)
    assert not any(module.training for module in model.modules())


class NotebooksInterrupt(KeyboardInterrupt):
    pass


def notebooks_handler(*_):
    raise NotebooksInterrupt


@pytest.fixture(params=[signal.default_int_handler, notebooks_handler, lambda *_: None])
def handler(request):
    usual = signal.signal(signal.SIGINT, request.param)
    yield request.param
    assert signal.signal(signal.SIGINT, usual) is request.param


def test_ctrl_c_lets_the_step_finish(handler):
    class Interrupted(mg.optim.SGD):
        def update(self, w, g, state, group):
            if w.ndim == 2:
                signal.raise_signal(signal.SIGINT)
            return super().update(w, g, state, group)

    model = nn.Linear(2, 2)
    sgd = Interrupted(model.parameters())
    with pytest.raises(KeyboardInterrupt) as stop:
        fit(model, optimizer=sgd)
    assert stop.value.history == {"loss": []}
    assert (stop.type is NotebooksInterrupt) == (handler is notebooks_handler)
    assert [state["step"] for state in sgd.state.values()] == [1, 1]


@pytest.mark.parametrize("epochs", [3, 9])
def test_ctrl_c_puts_back_the_best_weights_and_raises_even_in_the_last_epoch(handler, epochs):
    def callback(history):
        if len(history["loss"]) == 3:
            signal.raise_signal(signal.SIGINT)

    model = nn.Linear(2, 2)
    options = dict(optimizer=mg.optim.SGD(model.parameters(), 0.5), validation=(X, 1 - Y))
    with pytest.raises(KeyboardInterrupt) as stop:
        fit(model, epochs=epochs, patience=5, callback=callback, **options)
    first, _, last = stop.value.history["val_loss"]
    assert first < last and not model.training
    assert_close(F.cross_entropy(model(X), 1 - Y), first, rtol=1e-5)


def test_a_nan_loss_with_finite_gradients_stops_the_run_and_names_its_line():
    def loss(out, y):
        return (out - 9).log().mean()  # no logarithm

    model = nn.Linear(2, 1)
    before = model.weight.clone()
    with pytest.raises(FloatingPointError, match=f"NaN.* log at {line_with('no logarithm')}"):
        fit(model, loss=loss)
    assert model.weight.equal(before)


@pytest.mark.filterwarnings("ignore:nll_loss takes")
def test_a_nan_loss_stops_a_replayed_run_at_that_step():
    model = nn.Embedding(3, 2)
    model.weight.data[2] = np.nan
    tokens, sgd = mg.tensor([0, 1] * 40 + [2, 0]), mg.optim.SGD(model.parameters())
    loader = mg.utils.data.DataLoader(mg.utils.data.TensorDataset(tokens, tokens * 0), 2)
    with pytest.raises(FloatingPointError, match="training loss is NaN"):
        fit(model, loader, None, loss=nn.NLLLoss(), optimizer=sgd)
    assert sgd.state[model.weight]["step"] == 40


def after_a_plot(model):
    with nn.module.modes_restored(model):
        return model.eval()


@pytest.mark.parametrize("between", [lambda model: model, copy.deepcopy, after_a_plot])
@pytest.mark.parametrize("is_resting", [False, True])
def test_a_second_fit_gives_a_frozen_part_the_mode_that_the_first_did(is_resting, between):
    body = nn.Sequential(nn.Linear(2, 2), nn.Dropout()).requires_grad_(False).train(not is_resting)
    model, modes = nn.Sequential(body, nn.Linear(2, 2)), []
    body[1].register_forward_hook(lambda layer, *_: modes.append(layer.training))
    for _ in range(3):
        fit(model := between(model))
    assert set(modes) == {not is_resting}
    model[0].eval()
    fit(model)
    assert not modes[-1]


TABLE = pd.DataFrame({"a": X[:, 0].double().numpy(), "b": Y.numpy() > 0, "c": range(100)})


def test_a_model_reads_a_table_by_name_as_fit_did():
    model, backwards = nn.MLP([3, 4, 2]), TABLE[["c", "b", "a"]]
    fit(model, TABLE)
    wanted = model(TABLE.to_numpy(np.float32))
    for found in (model(TABLE), model(backwards), model(input=backwards)):
        assert found.equal(wanted)
    assert_close(copy.deepcopy(model)(backwards.iloc[7]), wanted[7], rtol=1e-5)
    still = mg.optim.SGD(model.parameters(), 0)
    loss = fit(model, backwards, optimizer=still, validation=(backwards, Y))["val_loss"][0]
    assert_close(loss, F.cross_entropy(wanted, Y), rtol=1e-5)
    assert model(backwards).equal(wanted)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE[["a", "b"]], r"lacks \['c'\]"),
        (TABLE.assign(y=1), r"also has \['y'\]"),
        (TABLE[["a", "b", "c", "a"]], "a name is repeated"),
        (TABLE.set_axis(range(3), axis=1), "to_numpy"),
        (TABLE.assign(b="yes"), "Column 'b' holds text"),
    ],
)
def test_a_table_that_does_not_match_is_refused_with_the_cause(table, cause):
    fit(model := nn.Linear(3, 2), TABLE)
    for action in (model, lambda table: fit(model, table)):
        with pytest.raises((TypeError, ValueError), match=cause):
            action(table)


def test_only_a_fit_that_trains_sets_the_names_and_a_later_one_keeps_them():
    model, backwards = nn.Linear(3, 2), TABLE[["c", "b", "a"]]
    with pytest.raises(ValueError, match="expects 3 features"):
        fit(model, TABLE.assign(label=1))
    fit(model, TABLE)
    rows = mg.utils.data.TensorDataset(mg.tensor(TABLE.to_numpy(np.float32)), Y)
    still = mg.optim.SGD(model.parameters(), 0)
    found = fit(model, rows, None, optimizer=still, validation=(backwards, Y))
    assert_close(found["loss"], found["val_loss"], rtol=1e-5)
    assert model(backwards).equal(model(TABLE))
    with pytest.raises(ValueError, match="part '0' was fitted on these columns in another order"):
        fit(nn.Sequential(model, nn.Identity()), backwards)
    with pytest.raises(TypeError, match="Dropout does not know the names"):
        nn.Sequential(nn.Dropout(), model)(backwards.rename(columns={"b": "new"}))


def test_a_later_fit_reads_the_targets_by_name_too():
    model, y = nn.Linear(3, 2), TABLE[["a", "c"]]
    still = mg.optim.SGD(model.parameters(), 0)
    first, second = (
        fit(model, TABLE, y[order], optimizer=still) for order in (["a", "c"], ["c", "a"])
    )
    assert_close(first["loss"], second["loss"], rtol=1e-5)


class Points:
    """A dataset that is no subclass, and gives float64 arrays and Python integers."""

    def __len__(self):
        return len(X)

    def __getitem__(self, i):
        return X[i].double().numpy(), Y[i].item()


@pytest.mark.parametrize("make", [Points, lambda: mg.utils.data.TensorDataset(X, Y)])
@pytest.mark.parametrize(
    "wrap",
    [lambda data, _: data, lambda data, shuffle: mg.utils.data.DataLoader(data, 32, shuffle)],
)
def test_a_loader_or_dataset_gives_the_same_result(make, wrap):
    model, histories = nn.MLP([2, 4, 2]), []
    for x, y, held_out in [(X, Y, (X, Y)), (wrap(make(), True), None, wrap(make(), False))]:
        mg.manual_seed(1)
        histories.append(fit(copy.deepcopy(model), x, y, validation=held_out))
    assert_close(*[list(history.values()) for history in histories], rtol=1e-5)
    with pytest.raises(TypeError, match="give the rest by name"):
        fit(model, make(), nn.MSELoss())


def test_a_callback_can_stop_the_run_and_a_schedule_steps_each_epoch():
    model, rates = nn.Linear(2, 2), []
    sgd = mg.optim.SGD(model.parameters(), 1.0)

    def callback(history):
        rates.append(sgd.param_groups[0]["lr"])
        return len(history["loss"]) == 3 or "a figure"

    schedule = mg.optim.lr_scheduler.ExponentialLR(sgd, 0.5)
    assert len(fit(model, epochs=9, callback=callback, scheduler=schedule)["loss"]) == 3
    assert rates == [0.5, 0.25, 0.125]


def test_patience_stops_early_and_restores_the_best_weights():
    model = nn.Linear(2, 2)
    plateau = mg.optim.lr_scheduler.ReduceLROnPlateau(
        mg.optim.SGD(model.parameters(), 0.5), patience=1
    )
    held_out = X, 1 - Y  # so that learning makes it worse
    losses = fit(model, epochs=50, validation=held_out, patience=3, scheduler=plateau)["val_loss"]
    assert len(losses) == 4 and plateau.get_last_lr() == [0.05]
    assert_close(F.cross_entropy(model(X), 1 - Y), losses[0], rtol=1e-5)
    with pytest.raises(ValueError, match="needs validation"):
        fit(model, patience=3)


@pytest.mark.parametrize(
    "loss",
    [
        lambda out, y: ((out[:, 0] - y) ** 2).sum(),
        lambda out, y: 2 * F.cross_entropy(out, y, WEIGHTS) + 1,
        type("Doubled", (nn.MSELoss,), {"forward": lambda _, out, y: out.sum()})(reduction="sum"),
    ],
)
def test_a_loss_of_ones_own_is_averaged_over_the_batches_by_their_sizes(loss):
    model, loader = nn.Linear(2, 2), mg.utils.data.DataLoader(mg.utils.data.TensorDataset(X, Y), 30)
    found = fit(model, loader, None, loss=loss, optimizer=mg.optim.SGD(model.parameters(), 0))
    mean = sum(loss(model(x), y).item() * len(y) for x, y in loader) / len(X)
    assert_close(found["loss"], [mean] * 2, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "size"), [(mg.float32, 1e18), (mg.float64, 1e153)])
@pytest.mark.parametrize("loss", [F.mse_loss, lambda out, y: F.mse_loss(out, y)])
def test_the_history_does_not_overflow(dtype, size, loss):
    model, y = nn.Linear(2, 1, dtype=dtype), np.full((1024, 1), size)
    still = mg.optim.SGD(model.parameters(), 0)
    found = fit(model, np.zeros((1024, 2)), y, loss=loss, optimizer=still)
    assert_close(found["loss"], [size**2] * 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("y", "loss"),
    [
        (X[:, 0], lambda out, y: ((out - y) ** 2).mean()),
        (X[:, 0], lambda out, y: -(y * out.sigmoid().log()).mean()),
        (X[:, :1], lambda out, y: (out.squeeze(1) * 2 - y.exp()).abs().mean()),
        (Y, lambda out, y: mg.where(y == 1, out, -out).mean()),
    ],
)
def test_a_loss_that_pairs_every_output_with_every_target_is_refused_before_a_step(y, loss):
    model = nn.Linear(2, 1)
    before = model.weight.clone()
    with pytest.raises(ValueError, match=r"\(32, 1\) against \(32,\).*squeeze"):
        fit(model, y=y, loss=loss)
    assert model.weight.equal(before)


@pytest.mark.parametrize(
    "loss",
    [
        lambda out, y: ((out.squeeze(1) - y) ** 2).mean(),
        lambda out, y: (-(out - out.squeeze(1)) * (y[:, None] - y).sign()).exp().mean(),
        lambda out, y: (out - y[None]).abs().amin(1).mean(),
    ],
)
def test_a_loss_of_ones_own_gets_y_as_it_was_given_and_may_compare_pairs(loss):
    shapes = set()
    fit(nn.Linear(2, 1), y=X[:, 0], loss=lambda out, y: shapes.add(y.shape) or loss(out, y))
    assert shapes == {(32,), (4,)}


@pytest.mark.parametrize(
    ("outputs", "y", "loss", "has_accuracy"),
    [
        (2, Y, lambda out, y: 2 * F.cross_entropy(out, y), True),
        (2, Y + 1, lambda out, y: F.cross_entropy(out, y - 1), False),
        (2, Y, lambda out, y: F.cross_entropy(-out, y), False),
        (2, Y, lambda out, y: ((out[:, 0] - y) ** 2 / out[:, 1].exp() + out[:, 1]).mean(), False),
        (1, Y, nn.MSELoss(), False),
        (1, Y * 0.8 + 0.1, nn.BCEWithLogitsLoss(), False),
        (2, X.softmax(1), nn.CrossEntropyLoss(), False),
    ],
)
def test_accuracy_is_reported_only_where_its_meaning_is_certain(outputs, y, loss, has_accuracy):
    assert ("accuracy" in fit(nn.Linear(2, outputs), y=y, loss=loss)) == has_accuracy


def test_a_sequence_models_accuracy_is_right_or_absent():
    words = mg.randint(6, (64, 6))
    model = nn.Embedding(6, 6)
    model.weight.data = 9 * mg.eye(6)
    own = fit(model, words, words, loss=lambda out, y: F.cross_entropy(out.mT, y))
    assert list(own) == ["loss"]
    model.register_forward_hook(lambda module, args, out: out.mT)
    assert fit(model, words, words)["accuracy"] == [1, 1]


@pytest.mark.parametrize(("outputs", "loss"), [(2, None), (1, nn.BCEWithLogitsLoss())])
def test_a_nan_output_is_never_right(outputs, loss):
    held_out = mg.utils.data.TensorDataset(X * np.nan, Y * 0)
    assert fit(nn.Linear(2, outputs), loss=loss, validation=held_out)["val_accuracy"] == [0, 0]


def test_a_run_that_raises_still_gives_back_its_best_weights_in_eval_mode():
    model, seen = nn.Linear(2, 2), []

    def callback(history):
        seen.append(history["val_loss"][-1])
        return 1 / (3 - len(seen))

    sgd = mg.optim.SGD(model.parameters(), 0.5)
    with pytest.raises(ZeroDivisionError):
        fit(model, optimizer=sgd, epochs=9, validation=(X, 1 - Y), patience=5, callback=callback)
    assert_close(F.cross_entropy(model(X), 1 - Y), min(seen), rtol=1e-5)
    assert min(seen) < seen[-1] and not model.training


@pytest.mark.parametrize("loss", [None, lambda out, y: (out - y).abs().mean()])
def test_a_plateau_in_max_mode_needs_an_accuracy(loss):
    model = nn.Linear(2, 2)
    plateau = mg.optim.lr_scheduler.ReduceLROnPlateau(mg.optim.SGD(model.parameters()), "max")
    with pytest.raises(ValueError, match=r"watches the accuracy.*mode='min'"):
        fit(model, y=X, loss=loss, scheduler=plateau)


@pytest.mark.parametrize(
    "loss",
    [
        lambda out, y: ((8 * y + 1) * (out - y[:, None]) ** 2).mean(),
        lambda out, y: ((out - y[:, None]).abs() / y.abs()).mean(),
        lambda out, y: ((out - mg.tensor(y.tolist())) ** 2).mean(),
        lambda out, y: ((out - y.double()) ** 2).mean(),
        lambda out, y: ((out - y.numpy()) ** 2).mean(),
        lambda out, y: ((out - mg.tensor([-1.0, 1])[(y > 0).long()]) ** 2).mean(),
    ],
)
def test_a_broadcast_is_caught_through_weights_and_copies_of_y(loss):
    x, y = mg.randn(64, 2), mg.randn(64)
    with pytest.raises(ValueError, match="every prediction with every target"):
        mg.fit(nn.Linear(2, 1), x, y, loss, progress=False)


def test_pairs_that_do_not_set_predictions_against_targets_are_allowed():
    model, x, y = nn.Linear(2, 1), mg.randn(64, 2), mg.randn(64)

    def loss(out, y):
        w, scores = model.weight.flatten(), out[:, 0]
        ranking = ((scores[:, None] - scores) * (y[:, None] < y)).relu().mean()
        return ranking + (w[:, None] - w).abs().sum() + (out * mg.ones(32)).mean()

    assert len(mg.fit(model, x, y, loss, epochs=2, progress=False)["loss"]) == 2


def test_a_weight_for_each_row_meets_its_own_row_in_a_single_batch():
    model, x, y = nn.Linear(1, 1), mg.ones(40, 1), (mg.arange(40) < 20).float()[:, None]
    loss = functools.partial(nn.functional.mse_loss, weight=8 * y + 1)
    sgd = mg.optim.SGD(model.parameters(), 0.02)
    mg.fit(model, x, y, loss, sgd, 300, batch_size=None, progress=False)
    assert model(x[:1]).item() == pytest.approx(0.9, abs=1e-3)


@pytest.mark.parametrize("ignored", [0, 2, -100])
def test_an_own_loss_leaves_its_ignored_labels_out_of_the_accuracy(ignored):
    y = mg.tensor([1, 3, ignored, ignored] * 8)
    model = nn.Linear(4, 4, bias=False)
    model.weight.data = mg.eye(4)
    x = nn.functional.one_hot(y.where(y != ignored, 1), 4) * 9.0

    def loss(out, y):
        other = nn.functional.nll_loss(out.log_softmax(1), y)
        return other + nn.functional.cross_entropy(out, y, ignore_index=ignored)

    assert mg.fit(model, x, y, loss, epochs=1, progress=False)["accuracy"] == [1]


def test_a_model_that_squeezes_a_last_batch_of_one_keeps_its_accuracy():
    model = nn.Sequential(nn.Linear(2, 2), nn.containers.Activation(mg.squeeze))
    x, y = mg.datasets.moons(33)
    for labels in (y, nn.functional.one_hot(y), nn.functional.one_hot(y).float()):
        assert "accuracy" in mg.fit(model, x, labels, epochs=1, progress=False)
    own = mg.fit(model, x, y, lambda out, y: nn.functional.cross_entropy(out, y), progress=False)
    assert "accuracy" in own


def test_a_constant_as_long_as_the_batch_is_not_taken_for_the_targets():
    def loss(out, y):
        return (out - mg.arange(5.0)).sigmoid().mean()

    assert mg.fit(nn.Linear(2, 1), mg.randn(5, 2), mg.arange(5), loss, progress=False)["loss"]


def test_a_last_sequence_alone_may_give_many_rows_of_scores():
    def collate(samples):
        inputs, labels = zip(*samples)
        return mg.as_tensor(inputs), mg.cat(labels)

    rows = mg.utils.data.TensorDataset(mg.randn(33, 5, 2), mg.randint(3, (33, 5)))
    loader = mg.utils.data.DataLoader(rows, 32, collate_fn=collate)
    model = nn.Sequential(nn.Linear(2, 3), nn.Flatten(0, 1))
    assert "accuracy" in mg.fit(model, loader, epochs=1, progress=False)


def test_a_notebook_shows_a_history_in_one_line():
    pretty = pytest.importorskip("IPython.lib.pretty").pretty
    history = mg.fit(nn.Linear(2, 2), *mg.datasets.moons(8), epochs=60, progress=False)
    assert pretty(history).startswith("<history of 60 epochs, loss ")
    assert f"{history['loss'][-1]:.4g}" in pretty(history)
