"""`fit` replays a traced step. Whatever it does, the plain loop must give the same model."""

import copy
import functools
import logging
import random
import re

import numpy as np
import pytest

import minigrad
from minigrad import nn, optim
from minigrad.nn import functional as F
from minigrad.utils.data import DataLoader, Subset, TensorDataset, WeightedRandomSampler
from tests.helpers import AWKWARD_NAMES, assert_close

WIDTH, CLASSES = 6, 3
OPTIMIZERS = [
    (optim.SGD, dict(lr=0.02)),
    (optim.SGD, dict(lr=0.01, momentum=0.9, dampening=0.2, weight_decay=0.01)),
    (optim.SGD, dict(lr=0.01, momentum=0.5, nesterov=True)),
    (optim.Adam, dict(lr=0.01, eps=1e-4)),
    (optim.Adam, dict(eps=1e-4, amsgrad=True, maximize=True, bias_correction=False)),
    (optim.AdamW, dict(lr=0.01, eps=1e-4)),
    (optim.Adamax, dict(eps=1e-4)),
    (optim.Adagrad, dict(lr_decay=0.1, eps=1e-4, initial_accumulator_value=0.1)),
    (optim.Adadelta, dict()),
    (optim.RMSprop, dict(lr=0.001, eps=1e-4, momentum=0.5, centered=True)),
]
MIDDLES = [
    nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Softplus, nn.Tanh, nn.Sigmoid, nn.Identity,
    nn.Dropout, lambda: nn.GELU("tanh"), lambda: nn.Softmax(1), lambda: nn.LayerNorm(WIDTH),
    lambda: nn.BatchNorm1d(WIDTH), lambda: nn.BatchNorm1d(WIDTH, track_running_stats=False),
    lambda: nn.MLP([WIDTH, 4, WIDTH], minigrad.tanh), lambda: nn.Linear(WIDTH, WIDTH, bias=False),
    lambda: nn.Sequential(*[nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, WIDTH), nn.Dropout(0.1)] * 2),
    lambda: nn.Linear(WIDTH, WIDTH).requires_grad_(False),
]  # fmt: skip
FRONTS = [  # the shape of a sample, and layers that take it to WIDTH features
    ((4,), lambda: [nn.Linear(4, WIDTH)]),
    ((4,), lambda: [nn.Dropout(0.2), nn.Linear(4, WIDTH)]),
    ((2,), lambda: [nn.Embedding(5, 3, padding_idx=0), nn.Flatten()]),
    ((2, 5), lambda: [nn.Conv1d(2, 2, 3, groups=2), nn.Flatten()]),
    ((1, 4, 4), lambda: [
        nn.Conv2d(1, WIDTH, 3), nn.BatchNorm2d(WIDTH), nn.MaxPool2d(2), nn.Dropout2d(0.1),
        nn.Flatten(),
    ]),
    ((1, 3, 3), lambda: [
        nn.Conv2d(1, WIDTH, 2, padding=1), nn.MaxPool2d(2, 1, 1),
        nn.AvgPool2d(2, 1, 1, count_include_pad=False), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
    ]),
]  # fmt: skip


def labels(n):
    return minigrad.randint(CLASSES, (n,))


def shares(n):
    return minigrad.randn(n, CLASSES).softmax(1)


ENDS = [  # last layers, a loss, and its targets
    ([], nn.CrossEntropyLoss, labels),
    ([], lambda: nn.CrossEntropyLoss([1.0, 5, 2], label_smoothing=0.1), labels),
    ([], lambda: nn.CrossEntropyLoss(ignore_index=1, reduction="sum"), labels),
    ([], lambda: F.cross_entropy, shares),
    ([nn.LogSoftmax(1)], nn.NLLLoss, labels),
    ([], nn.MSELoss, shares),
    ([], nn.L1Loss, shares),
    ([], nn.SmoothL1Loss, shares),
    ([nn.Sigmoid()], nn.BCELoss, shares),
    ([], lambda: nn.BCEWithLogitsLoss(pos_weight=[1.0, 2, 3]), shares),
]


def inspected(optimizer, p):
    """Once a callback has written to the state, both ways must refuse to show the last step."""
    try:
        return optimizer.inspect(p)
    except RuntimeError:
        return {}


@pytest.fixture
def compare(caplog):
    """Train copies of a model both ways, require the same results, and count replayed steps."""
    caplog.set_level(logging.DEBUG, "minigrad")

    def train(model, loader, loss=None, make=optim.Adam, between=None, epochs=2, rtol=1e-7):
        loss, twin = loss or nn.CrossEntropyLoss(), copy.deepcopy(model)
        optimizer, its_twin = make(model.parameters()), make(twin.parameters())
        minigrad.manual_seed(1)
        callback = between and (lambda history: between(model, optimizer))
        options = dict(epochs=epochs, callback=callback, progress=False)
        minigrad.fit(model, loader, loss=loss, optimizer=optimizer, **options)
        next_draw = minigrad.rand(1)

        minigrad.manual_seed(1)
        for _ in range(epochs):
            for x, y in loader:
                its_twin.zero_grad()
                loss(twin(x), y).backward()
                its_twin.step()
            if between:
                between(twin, its_twin)
        assert next_draw == minigrad.rand(1)
        for name, value in twin.state_dict().items():
            assert_close(model.state_dict()[name], value, rtol, rtol / 100)
        for p, q in zip(model.parameters(), twin.parameters()):
            for ours, theirs in [(optimizer.state[p], its_twin.state[q])] + (
                [(inspected(optimizer, p), inspected(its_twin, q))] if its_twin.state[q] else []
            ):
                assert ours.keys() == theirs.keys()
                for name in ours:
                    assert_close(ours[name], theirs[name], rtol, rtol / 100)
        return int(re.findall(r"replayed (\d+) steps", caplog.text)[-1])

    return train


def keeps_eager(*_):
    """A hook that cannot be replayed."""
    random.random()


def batches(n=120, size=4, **options):
    return DataLoader(TensorDataset(minigrad.randn(n, 4), labels(n)), size, **options)


def mlp(*middle):
    return nn.Sequential(nn.Linear(4, WIDTH), *middle, nn.Tanh(), nn.Linear(WIDTH, CLASSES))


def random_problem(seed):
    choose, n = random.Random(seed), 160 + seed % 3 * 2
    (shape, front), (last, loss, targets) = FRONTS[seed % len(FRONTS)], choose.choice(ENDS)
    middle = [MIDDLES[seed % len(MIDDLES)](), *[m() for m in choose.sample(MIDDLES, 2)]]
    model = nn.Sequential(*front(), *middle, nn.Linear(WIDTH, CLASSES), *last)
    takes_integers = isinstance(model[0], nn.Embedding)
    x = minigrad.randint(5, (n, *shape)) if takes_integers else minigrad.randn(n, *shape)
    loader = DataLoader(TensorDataset(x, targets(n)), 8, True, drop_last=choose.random() < 0.3)
    kind, settings = OPTIMIZERS[seed % len(OPTIMIZERS)]
    return model, loader, loss(), functools.partial(kind, **settings)


@pytest.mark.parametrize(
    "seed", [*range(15), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(15, 60))]
)
def test_a_random_stack_trains_as_in_the_plain_loop(compare, seed):
    assert compare(*random_problem(seed), rtol=1e-6) >= 37


def test_the_random_stacks_cover_every_optimizer():
    kinds = {getattr(optim, name) for name in optim.__all__} - {optim.Optimizer, optim.lr_scheduler}
    assert {kind for kind, _ in OPTIMIZERS} == kinds


@pytest.mark.parametrize(("kind", "settings"), OPTIMIZERS)
def test_float32_stays_float32(compare, kind, settings):
    minigrad.set_default_dtype(minigrad.float32)
    model = mlp(nn.Dropout(), nn.LayerNorm(WIDTH))
    assert compare(model, batches(), make=functools.partial(kind, **settings), rtol=5e-3) == 59


@pytest.mark.parametrize("loss", [end[1] for end in ENDS[:3]])
def test_the_history_is_that_of_eager_steps(loss):
    model, loader, histories = mlp(nn.BatchNorm1d(WIDTH)), batches(121, shuffle=True), []
    for twin in (model, copy.deepcopy(model)):
        minigrad.manual_seed(0)
        if twin is not model:
            twin.register_forward_hook(keeps_eager)
        histories.append(minigrad.fit(twin, loader, loss=loss(), epochs=3, progress=False))
    for name in ("loss", "accuracy"):
        assert_close(*(history[name] for history in histories))


def test_many_chunks_groups_subsets_and_samplers(compare, monkeypatch):
    monkeypatch.setattr("minigrad.training.epochs.CHUNK", 50)
    sampler = WeightedRandomSampler(range(1, 61), 123)
    loader = DataLoader(Subset(batches().dataset, range(0, 120, 2)), 4, sampler=sampler)

    def make(params):
        first, *rest = params
        return optim.Adam([{"params": [first], "lr": 0.1}, {"params": rest}])

    assert compare(mlp(), loader, make=make) == 59


def halve_the_rate(model, optimizer):
    optimizer.param_groups[0]["lr"] /= 2


CHANGES = [
    halve_the_rate,
    lambda model, optimizer: model[0].weight.data.mul_(0.5),
    lambda model, optimizer: setattr(model[0].bias, "data", minigrad.ones(WIDTH)),
    lambda model, optimizer: setattr(model[1], "p", 0.1),
    lambda model, optimizer: model.__setitem__(2, nn.ReLU()),
    lambda model, optimizer: model[0].requires_grad_(False),
    lambda model, optimizer: optimizer.state[model[0].bias]["exp_avg"].zero_(),
    lambda model, optimizer: model[0].bias.data.sub_(model[0].bias.grad),
    lambda model, optimizer: optimizer.param_groups[0].update(betas=(0.5, 0.9)),
]


@pytest.mark.parametrize("change", CHANGES)
def test_what_a_callback_changes_takes_effect(compare, change):
    assert compare(mlp(nn.Dropout()), batches(), between=change) == 56


def test_a_hook_that_a_callback_adds_is_heeded(compare):
    def add_hook(model, optimizer):
        model[0].register_forward_hook(lambda module, args, out: out * out.max().item())

    assert compare(mlp(), batches(), between=add_hook) == 28


def test_a_rare_ignored_label_takes_the_eager_path(compare):
    loader = batches()
    loader.dataset.tensors[1][50] = -100
    assert compare(mlp(nn.Dropout()), loader) == 57


def test_a_number_that_keeps_changing_is_not_frozen(compare):
    assert compare(mlp(nn.BatchNorm1d(WIDTH, momentum=None)), batches()) == 0


class Doubled(nn.Tanh):
    def forward(self, input):
        return input * input.numpy(force=True).max()


class OwnAdam(optim.Adam):
    pass


def by_its_data(*args):
    return args[-1] * float(args[-1].numpy(force=True).max())


def with_hook(model):
    model[1].register_forward_pre_hook(lambda module, args: by_its_data(*args))
    return model


@pytest.mark.parametrize(
    "arrange",
    [
        lambda patch: dict(model=mlp(Doubled())),
        lambda patch: dict(model=with_hook(mlp())),
        lambda patch: dict(model=nn.MLP([4, 5, CLASSES], by_its_data)),
        lambda patch: dict(make=OwnAdam),
        lambda patch: dict(make=lambda params: optim.Adam(list(params)[1:])),
        lambda patch: dict(loss=lambda out, y: F.cross_entropy(by_its_data(out), y)),
        lambda patch: dict(loader=batches(40)),
        lambda patch: dict(loader=DataLoader(list(zip(*batches().dataset.tensors)), 4)),
        lambda patch: patch(nn.Tanh, "forward", by_its_data),
        lambda patch: patch(minigrad.Tensor, "tanh", by_its_data),
        lambda patch: patch(F, "linear", lambda x, w, b: by_its_data(x) @ w.T + b),
        lambda patch: patch(optim.Adam, "step", lambda self: optim.Optimizer.step(self)),
    ],
)
def test_anything_else_runs_eagerly(compare, monkeypatch, arrange):
    usual = dict(model=mlp(), loader=batches())
    assert compare(**usual | (arrange(monkeypatch.setattr) or {})) == 0


def test_a_patched_instance_and_a_tensors_hook_see_every_step():
    for patch in (
        lambda model, see: setattr(model[1], "forward", see),
        lambda model, see: model[0].bias.register_hook(see),
    ):
        model, seen = mlp(), []
        patch(model, lambda x, seen=seen: seen.append(x) or x)
        minigrad.fit(model, batches(), epochs=2, progress=False)
        assert len(seen) == 60


def test_a_non_finite_step_is_explained_and_changes_nothing():
    loader, model = batches(), mlp()
    optimizer = optim.Adam(model.parameters())
    twin, (x, y) = copy.deepcopy(model), loader.dataset.tensors
    x[100] = np.nan
    with pytest.raises(FloatingPointError, match="changed no weight"):
        minigrad.fit(model, loader, optimizer=optimizer, progress=False)
    its_twin = optim.Adam(twin.parameters())
    for start in range(0, 100, 4):
        its_twin.zero_grad()
        F.cross_entropy(twin(x[start : start + 4]), y[start : start + 4]).backward()
        its_twin.step()
    for p, q in zip(model.parameters(), twin.parameters()):
        assert_close(p, q)
        for name, value in its_twin.inspect(q).items():
            assert_close(optimizer.inspect(p)[name], value)


def test_a_bad_label_in_a_late_batch_is_still_refused():
    loader = batches()
    loader.dataset.tensors[1][100] = -1
    with pytest.raises(IndexError, match="Label -1 is out of range"):
        minigrad.fit(mlp(), loader, progress=False)


def test_a_graph_from_before_the_fit_notices_the_new_weights():
    model = mlp()
    loss = model(minigrad.ones(1, 4)).sum()
    minigrad.fit(model, batches(), epochs=1, progress=False)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_no_name_reaches_the_text(compare, caplog):
    model = nn.Sequential({name: nn.Linear(4, 4) for name in AWKWARD_NAMES})
    for layer, name in zip(model, AWKWARD_NAMES):
        layer.weight.name = name
    assert compare(model, batches()) == 59
    assert not any(name in caplog.text for name in AWKWARD_NAMES if len(name) > 1)


def test_a_view_of_a_trained_weight_does_not_go_stale():
    x, losses = minigrad.randn(320, 4), []
    for is_eager in (False, True):
        minigrad.manual_seed(0)
        encoder, decoder = nn.Linear(4, 2), nn.Linear(2, 4)
        del decoder.weight
        decoder.weight = encoder.weight.detach().T
        if is_eager:
            decoder.register_forward_hook(keeps_eager)
        losses.append(minigrad.fit(nn.Sequential(encoder, decoder), x, x, progress=False)["loss"])
    assert_close(*losses)


def test_a_loss_with_a_weight_for_each_row_is_scored_step_by_step(compare):
    loader = DataLoader(TensorDataset(minigrad.randn(120, 4), minigrad.rand(120)), 4)
    model, loss = (
        nn.Sequential(nn.Linear(4, 1), nn.Flatten(0)),
        nn.BCEWithLogitsLoss([1.0, 2, 3, 4]),
    )
    assert compare(model, loader, loss) == 59


def test_a_warning_from_a_replayed_step_points_at_the_user():
    with pytest.warns(UserWarning, match="log-probabilities") as said:
        minigrad.fit(mlp(), batches(size=np.int16(4)), loss=nn.NLLLoss(), epochs=1, progress=False)
    assert {warning.filename for warning in said} == {__file__}


def test_a_state_with_notes_of_the_users_own_runs_eagerly(compare):
    def with_a_note(params):
        adam = optim.Adam(params := list(params))
        adam.state[params[0]]["best"] = 0.5
        return adam

    assert compare(mlp(), batches(), make=with_a_note) == 0


def test_an_activation_in_place_is_replayed(compare):
    assert compare(mlp(nn.ReLU(inplace=True), nn.Dropout(inplace=True)), batches()) == 59
