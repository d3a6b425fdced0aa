import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.helpers import classifier_loss, leaf, line_with


def kinds(loss, *model):
    return [finding.partition(":")[0] for finding in mg.diagnose(loss, *model).findings]


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU])
@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_model_gets_no_finding(activation, seed):
    mg.manual_seed(seed)
    model = nn.MLP([2, 16, 16, 2], activation)
    assert kinds(classifier_loss(model)) == kinds(classifier_loss(model, n=2)) == []
    optimizer = mg.optim.Adam(model.parameters(), 0.02)
    mg.fit(model, *mg.datasets.moons(), optimizer=optimizer, epochs=20, progress=False)
    ending = str(mg.diagnose(classifier_loss(model))).split("\n\n")[-1]
    assert "No problems found in this batch" in ending and "troubleshoot" in ending


def test_the_table_before_and_after_a_step():
    model = nn.Sequential(nn.Linear(2, 1), nn.Tanh())
    model.load_state_dict({"0.weight": mg.tensor([[0.25, 0.25]]), "0.bias": mg.zeros(1)})
    loss = model(mg.ones(4, 2)).mean()
    tables = [mg.diagnose(loss).table]
    loss.backward()
    mg.optim.SGD(model.parameters()).step()
    for table in [*tables, mg.diagnose(loss).table]:
        assert [" ".join(line.split()) for line in table.splitlines()[1:]] == [
            "0: Linear (4, 1) 3 0.5 0.2 0.79",  # tanh's slope at 0.5 is 0.79
            "1: Tanh (4, 1) 0.46 0.25",
            "mean () 0.46 1",
        ]


@pytest.mark.parametrize("dead", [8, 16])
def test_dead_relus(dead):
    model = nn.MLP([2, 16, 2])
    model[0].bias.data[:dead] = -20
    (finding,) = mg.diagnose(classifier_loss(model)).findings
    assert finding.startswith("Dead ReLUs") and "layer '1'" in finding


@pytest.mark.parametrize("activation", [nn.Tanh, nn.Sigmoid])
def test_saturation(activation):
    model = nn.MLP([2, 16, 2], activation)
    model[0].weight.data *= 100
    assert kinds(classifier_loss(model)) == ["Saturated activations"]


def test_vanishing_and_exploding():
    assert kinds(classifier_loss(nn.MLP([2, *[16] * 19, 2], nn.Sigmoid))) == ["Vanishing gradients"]
    model = nn.MLP([2, *[16] * 12, 2])
    for layer in model[::2]:
        nn.init.normal_(layer.weight)
    assert kinds(classifier_loss(model)) == ["Exploding gradients"]


def test_unreached_parameters():
    class Net(nn.Module):
        def __init__(self):
            self.body, self.head, self.spare = (nn.Linear(2, 2) for _ in range(3))
            self.frozen = nn.Linear(2, 2).requires_grad_(False)

        def forward(self, x):
            return self.head(self.frozen(self.body(x).detach()))

    (finding,) = mg.diagnose(classifier_loss(Net())).findings
    assert "depend on body.weight, body.bias, spare.weight, spare.bias. " in finding
    net = Net()
    assert kinds(classifier_loss(net.head), net) == ["Unreached parameters"]


def test_an_accidental_broadcast_but_not_a_pairwise_difference():
    errors = nn.Linear(2, 1)(mg.randn(5, 2)) - np.ones(5)  # broadcasts
    (finding,) = mg.diagnose((errors**2).mean()).findings
    assert f"{line_with('broadcasts')} turned shapes (5, 1) and (5,) into (5, 5)" in finding
    w, fixed = leaf([1, 2, 3]), mg.ones(3)
    assert kinds((w[:, None] - w).abs().sum() + (w.unsqueeze(1) * fixed[None]).sum()) == []


def test_a_nan():
    assert kinds(leaf([-1]).log().sum()) == ["inf or NaN"]


def test_a_penalty_computed_first_does_not_hide_vanishing_gradients():
    model = nn.MLP([2, *[8] * 15, 2], nn.Sigmoid)
    penalty = 1e-12 * (model[-1].weight ** 2).sum()
    assert kinds(penalty + classifier_loss(model)) == ["Vanishing gradients"]


def test_zeros_are_a_fault_in_every_layer_but_not_in_the_last_alone():
    model = nn.MLP([2, 8, 2], nn.Tanh)
    nn.init.zeros_(model[2].weight)
    assert kinds(classifier_loss(model)) == []
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    assert kinds(classifier_loss(model)) == ["Identical units"]


def test_a_satisfied_hinge_is_not_a_dead_relu():
    w = mg.tensor([[5.0]], requires_grad=True)
    assert kinds((1 - mg.ones(32, 1) @ w).relu().mean()) == []


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_saturation_is_found_in_recurrent_layers(kind):
    def findings(scale):
        return mg.diagnose(kind(2, 3)(mg.randn(5, 32, 2) * scale)[0].square().mean() + 1).findings

    assert findings(1000)[0].startswith("Saturated") and findings(1) == []


def test_an_input_that_requires_grad_is_no_parameter():
    x = mg.randn(4, 3, requires_grad=True)
    first_row = str(mg.diagnose(nn.Sequential(nn.Linear(3, 2))(x).sum())).splitlines()[1]
    assert first_row.split()[:5] == ["0:", "Linear", "(4,", "2)", "8"]
