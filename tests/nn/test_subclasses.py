"""A user's subclass may use any private name that PyTorch leaves free, and keeps what it adds."""

import pytest

import minigrad as mg
from minigrad import nn
from tests.helpers import assert_close

SETTINGS = [(), (2,), (2, 2), (2, 2, 2), ([2, 2],)]
KINDS = [
    name
    for name in nn.__all__
    if isinstance(getattr(nn, name), type) and issubclass(getattr(nn, name), nn.Module)
]


def example(kind):
    for settings in SETTINGS:
        try:
            return kind(*settings)
        except (TypeError, ValueError):
            continue
    raise AssertionError(f"No settings suit {kind}.")


@pytest.mark.parametrize("name", KINDS)
def test_our_private_names_have_a_prefix_of_their_own(name):
    module = example(getattr(nn, name)).eval()
    module.register_buffer("kept", mg.ones(1))
    module.register_forward_hook(print)
    private = {x for x in dir(module) if x.startswith("_") and not x.startswith(("__", "_mg_"))}
    assert private <= {"_parameters", "_flat_weights_names"}  # PyTorch has these two


@pytest.mark.parametrize("value", [None, ["mine"]])
def test_a_model_with_private_fields_of_its_own_trains_saves_and_keeps_them(value):
    names = ["_hooks", "_state", "_walk", "_members", "_columns", "_is_mode_chosen", "_named"]
    plain = nn.MLP([2, 3, 2])
    marked = nn.MLP([2, 3, 2])
    for module in marked.modules():
        for name in names:
            setattr(module, name, value)
    marked.load_state_dict(plain.state_dict())
    for model in (plain, marked):
        mg.fit(model, *mg.datasets.moons(8), epochs=2, progress=False)
    assert repr(marked.state_dict()) == repr(plain.state_dict())
    assert all(getattr(marked, name) is value for name in names)


@pytest.mark.parametrize("calls_super", [True, False])
@pytest.mark.parametrize("is_loaded", [True, False])
def test_a_subclass_of_a_lazy_layer_is_as_in_pytorch(torch, calls_super, is_loaded):
    def build(T):
        class Scaled(T.nn.LazyLinear):
            cls_to_become = None  # PyTorch needs this to keep the subclass.

            def __init__(self):
                super().__init__(2)
                self.scale = T.nn.Parameter(T.tensor(3.0))

            def reset_parameters(self):
                if self.in_features:
                    T.nn.init.constant_(self.weight, 0.5)
                    T.nn.init.ones_(self.bias)

            def forward(self, x):
                y = super().forward(x) if calls_super else x @ self.weight.T
                return y * self.scale

        return Scaled()

    ours = build(mg)
    theirs = build(torch)
    expected = theirs(torch.ones(4, 3))
    if is_loaded:
        ours.load_state_dict({key: x.numpy() for key, x in theirs.state_dict().items()})
    for _ in range(2):
        assert_close(ours(mg.ones(4, 3)), expected)
    assert (type(ours).__name__, ours.in_features) == ("Scaled", 3)


@pytest.mark.parametrize("name", ["Linear", "Conv2d", "LayerNorm", "BatchNorm1d"])
def test_reset_parameters_leaves_what_a_subclass_added(name):
    layer = example(getattr(nn, name))
    layer.gain = nn.Parameter([7.0])
    nn.init.constant_(layer.weight, 7)
    layer.reset_parameters()
    assert layer.gain == 7 and (layer.weight <= 1).all()
