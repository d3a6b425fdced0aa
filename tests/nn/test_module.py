import copy
import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.helpers import assert_close, classifier_loss, step_with


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.norm, self.fc2 = nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Linear(3, 2)

    def forward(self, x):
        return self.fc2(self.norm(self.fc1(x)).relu())


def names(module):
    return [name for name, _ in module.named_parameters()]


def test_layers_in_plain_containers_are_found():
    model = nn.Module()
    model.layers = [nn.Linear(1, 1, bias=False)]
    model.extras = {"gains": (nn.Parameter([1.0]),)}
    model.layers.append(nn.Dropout())
    assert names(model) == ["extras.gains.0", "layers.0.weight"]
    assert not model.eval().layers[1].training


def test_a_tied_parameter_is_listed_once_and_collects_both_gradients():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = nn.init.constant_(model[0].weight, 3)
    model(mg.ones(1)).backward()
    assert (names(model), list(model.state_dict())) == (["0.weight"], ["0.weight", "1.weight"])
    assert model[0].weight.grad.item() == 6


def test_a_parameter_cannot_be_replaced_by_a_plain_tensor():
    layer = nn.Linear(1, 1)
    with pytest.raises(TypeError, match="no longer be trained"):
        layer.weight = layer.weight * 2


def test_state_dict_is_a_snapshot():
    layer = nn.Linear(1, 1)
    best, before = layer.state_dict(), layer.weight.item()
    step_with(mg.optim.SGD(layer.parameters(), lr=1), layer.weight, 1)
    assert best["weight"].item() == before != layer.weight.item()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("fc2.bias"), "'fc2.bias' is missing"),
        (lambda state: state.update(extra=mg.ones(1)), "'extra' is not in the model"),
        (
            lambda state: state.update({"fc2.weight": mg.ones(1, 3)}),
            r"'fc2.weight' has shape \(1, 3\)",
        ),
        (lambda state: state.update({"fc2.bias": "0"}), "'fc2.bias' is not a minigrad Tensor"),
    ],
)
def test_a_failed_load_changes_nothing(spoil, message):
    model, state = Net(), Net().state_dict()
    before = repr(model.state_dict())
    spoil(state)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(state)
    assert repr(model.state_dict()) == before


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_used_model_trains_on_its_own(duplicate):
    model = Net()
    classifier_loss(model).backward()
    twin, before = duplicate(model), repr(model.state_dict())
    assert repr(twin.state_dict()) == before
    mg.fit(twin, *mg.datasets.moons(), epochs=1, progress=False)
    assert repr(model.state_dict()) == before != repr(twin.state_dict())


def test_dtype_freezing_and_arrays_as_input():
    model = Net()
    assert model(np.ones((4, 2))).dtype == mg.float32
    assert model.double()(np.ones((4, 2), np.float32)).dtype == model.norm.running_var.dtype == "f8"
    model.fc1.requires_grad_(False)
    classifier_loss(model).backward()
    assert [p.grad is None for p in model.parameters()] == [True] * 2 + [False] * 4
    model.zero_grad()
    assert all(p.grad is None for p in model.parameters())


def test_apply_visits_children_first():
    visited = []
    nn.Sequential(nn.Sequential(nn.ReLU()), nn.Tanh()).apply(lambda m: visited.append(type(m)))
    assert visited == [nn.ReLU, nn.Sequential, nn.Tanh, nn.Sequential]


@pytest.mark.parametrize("activation", [nn.Tanh, nn.Tanh(), mg.tanh])
def test_mlp_is_the_sequential_that_it_stands_for(activation):
    mlp, x = nn.MLP([2, 3, 1], activation), mg.randn(4, 2)
    spelled_out = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    spelled_out.load_state_dict(mlp.state_dict())
    assert_close(mlp(x), spelled_out(x))
    assert_close(mlp[2:](mlp[:2](x)), mlp(x))


def test_a_wrong_width_names_the_layer_and_both_sizes():
    model = Net()
    model.fc2 = nn.Linear(5, 2)
    with pytest.raises(RuntimeError, match=r"Layer 'fc2' \(Linear\) expects 5 .* shape \(4, 3\)"):
        model(mg.ones(4, 2))


def test_train_reaches_a_childs_own_train():
    class Frozen(Net):
        def train(self, mode=True):
            super().train(mode).norm.eval()
            return self

    model = nn.Sequential(Frozen()).train()
    assert model[0].fc1.training and not model[0].norm.training


def test_apply_and_eval_visit_a_parent_once_though_a_child_points_back_at_it():
    model, visited = nn.Sequential(nn.Linear(1, 1)), []
    model[0].parent = [model]
    model.apply(visited.append).eval()
    assert visited == [model[0], model] and not model[0].training


def test_statistics_can_be_frozen_or_deleted():
    norm = nn.BatchNorm1d(1)
    norm.track_running_stats = False
    assert_close(norm(mg.tensor([[4.0], [6]])), [[-1], [1]], rtol=1e-4)
    assert norm.running_mean == 0 and norm.num_batches_tracked == 0
    del norm.running_var
    assert list(norm.state_dict()) == ["weight", "bias", "running_mean", "num_batches_tracked"]


def test_loading_a_path_or_a_whole_checkpoint_says_what_to_pass():
    with pytest.raises(TypeError, match=r"minigrad\.load\(path\)"):
        Net().load_state_dict("net.safetensors")
    with pytest.raises(RuntimeError, match=r"saved\['net'\]"):
        Net().load_state_dict({"epoch": 1, "net": Net().state_dict()})


def test_registering_and_filling_a_parameter_by_name():
    model = nn.Module().cpu()
    model.register_parameter("scale", nn.Parameter(mg.rand(2)))
    assert names(model) == ["scale"]
    assert (nn.init.ones_(model.scale).tolist(), nn.init.zeros_(model.scale).sum()) == ([1, 1], 0)
    with pytest.raises(TypeError, match=r"nn\.Parameter"):
        model.register_parameter("shift", mg.rand(2))


def test_a_write_through_a_state_dict_reaches_the_model_until_something_else_changes_it():
    model = nn.Linear(2, 1)
    state = model.state_dict()
    state["weight"].zero_()
    state["weight"][0][1] = 3
    state["bias"].data.fill_(1).add_(nn.Parameter([1.0]))  # a recorded write
    assert (model.weight.tolist(), model.bias.tolist()) == ([[0, 3]], [2])
    model.weight.data += 1
    for write in ('state["weight"] *= 2', 'state["weight"][0][0] = nn.Parameter(1.0)'):
        with pytest.raises(RuntimeError, match=r"state_dict\(\) again.*deepcopy"):
            exec(write)
    assert (model.weight.tolist(), state["weight"].tolist()) == ([[1, 4]], [[0, 3]])


def test_forward_hooks_may_replace_the_input_and_the_output():
    layer, seen = nn.Identity(), []
    handles = [
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
        layer.register_forward_hook(lambda module, args, out: seen.append((module, args, out))),
        layer.register_forward_hook(lambda module, args, out: out * 10),
    ]
    assert layer(1) == 20 and seen == [(layer, (2,), 2)]
    for handle in handles * 2:
        handle.remove()
    assert layer(1) == 1


def test_a_lazy_linear_takes_its_size_from_its_input_or_from_a_state():
    lazy, loaded = nn.LazyLinear(3), nn.Sequential(nn.LazyLinear(3))
    sgd = mg.optim.SGD(lazy.parameters(), 1)
    lazy(mg.ones(2, 400)).sum().backward()
    assert type(lazy) is nn.Linear and 0.045 < lazy.weight.abs().max() <= 0.05
    sgd.step()
    assert (lazy.weight < -1.9).all()
    loaded.load_state_dict(nn.Sequential(lazy).state_dict())
    assert loaded[0].in_features == 400 and loaded[0].weight.equal(lazy.weight)


def test_a_module_dict_and_an_optimizer_given_names():
    parts = nn.ModuleDict({"a": nn.Linear(1, 1), "b": nn.ReLU()})
    parts["c"] = nn.Linear(1, 1, bias=False)
    del parts["b"]
    assert (list(parts), len(parts), "a" in parts, parts["c"]) == (["a", "c"], 2, True, parts.c)
    (group,) = mg.optim.SGD(parts.named_parameters()).state_dict()["param_groups"]
    assert group["param_names"] == list(parts.state_dict()) == ["a.weight", "a.bias", "c.weight"]
    with pytest.raises(KeyError, match="cannot name a Module"):
        parts["train"] = nn.ReLU()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model[1].bias.data.add_(1),
        lambda model: setattr(model[1].bias, "data", mg.ones(2)),
        lambda model: model(mg.randn(4, 2)),  # which moves BatchNorm's running averages
        lambda model: model.state_dict()["1.bias"].add_(1),
        lambda model: model.double(),
        lambda model: model.__setitem__(0, nn.Linear(2, 2)),
        lambda model: setattr(model[1], "running_mean", mg.ones(2)),
        lambda model: mg.fit(model, *mg.datasets.moons(), epochs=1, progress=False),
    ],
)
def test_a_write_to_a_state_dict_raises_once_any_of_the_model_has_changed(change):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    old = model.state_dict()
    own = copy.deepcopy(old)
    change(model)
    before = repr(model.state_dict())
    for name, value in old.items():
        with pytest.raises(RuntimeError, match="model has changed"):
            value += 1
        assert value.equal(own[name])
        own[name] += 1
    assert repr(model.state_dict()) == before
    fresh, unrelated = model.state_dict(), mg.zeros(1)
    for value in fresh.values():
        value += 1
        unrelated += 1
    assert repr(model.state_dict()) == repr(fresh) != before


def test_a_state_dict_that_has_reached_part_of_a_model_does_not_skip_the_rest_in_silence():
    model = nn.Linear(2, 2)
    state = model.state_dict()
    state["weight"].zero_()
    model.weight.data += 1
    with pytest.raises(RuntimeError, match="model has changed"):
        state["bias"].zero_()


def test_a_model_may_load_its_own_state_dict_between_writes_to_it():
    model = nn.Linear(2, 2)
    state, before = model.state_dict(), model.bias.tolist()
    for value in state.values():
        value *= 0.5
        model.load_state_dict(state)
    assert (2 * model.bias).tolist() == before


LAZY = [
    ("LazyLinear(3)", "Linear(4, 3)", (2, 4)),
    ("LazyConv2d(2, 3, groups=2, bias=False)", "Conv2d(4, 2, 3, groups=2, bias=False)", (4, 3, 3)),
    ("LazyBatchNorm1d(affine=False)", "BatchNorm1d(4, affine=False)", (5, 4)),
    ("LazyBatchNorm2d(momentum=0.5)", "BatchNorm2d(4, momentum=0.5)", (2, 4, 2, 2)),
]


@pytest.mark.parametrize(("lazy", "ordinary", "shape"), LAZY)
def test_a_lazy_layer_loads_before_its_first_call_or_else_stays_as_it_was(lazy, ordinary, shape):
    model, source = (nn.Sequential(eval(code, vars(nn))) for code in (lazy, ordinary))
    source(x := mg.randn(shape))
    held = list(model.parameters())
    model.load_state_dict(model.state_dict())
    with pytest.raises(RuntimeError, match="'extra' is not in the model"):
        model.load_state_dict(source.state_dict() | {"extra": x})
    assert type(model[0]).__name__.startswith("Lazy")
    model.load_state_dict(source.state_dict())
    assert repr(model) == repr(source) and model.eval()(x).equal(source.eval()(x))
    assert all(a is b for a, b in zip(held, model.parameters(), strict=True))


def test_the_private_fields_that_textbooks_read(torch):
    ours, theirs = (T.nn.LSTM(2, 3, 2, bidirectional=True) for T in (mg, torch))
    assert ours._flat_weights_names == theirs._flat_weights_names == list(ours._parameters)
    assert ours._parameters["bias_hh_l1"] is ours.bias_hh_l1
    assert nn.parameter.Parameter is nn.Parameter
    with pytest.raises(TypeError):
        ours._parameters["bias_hh_l1"] = None
