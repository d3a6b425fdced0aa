import math

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from tests.helpers import assert_close, leaf


def test_linear_starts_with_pytorchs_distribution():
    layer = nn.Linear(400, 300)
    assert (layer.weight.shape, layer.bias.shape) == ((300, 400), (300,))
    assert 0.049 < layer.bias.abs().max() <= 0.05 and layer.weight.abs().max() <= 0.05
    assert_close(layer.weight.std(), 0.05 / math.sqrt(3), rtol=0.01)


@pytest.mark.parametrize(
    ("fill", "std"),
    [
        (nn.init.xavier_uniform_, math.sqrt(2 / 500)),
        (
            lambda w: nn.init.xavier_normal_(w, nn.init.calculate_gain("tanh")),
            5 / 3 / math.sqrt(250),
        ),
        (nn.init.kaiming_normal_, math.sqrt(2 / 400)),
        (lambda w: nn.init.kaiming_uniform_(w, a=1, mode="fan_out"), 0.1),
    ],
)
def test_init_schemes(fill, std):
    assert_close(fill(nn.Linear(400, 100).weight).std(), std, rtol=0.02)


def test_dropout():
    layer, x = nn.Dropout(0.25), leaf(np.ones(20_000))
    y = layer(x)
    y.sum().backward()
    assert_close(np.unique(y.detach().numpy()), [0, 4 / 3])
    assert_close(y.mean(), 1, rtol=0.01)
    assert_close(x.grad, y)
    assert layer.eval()(x) is x


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_labels_may_be_any_integers(dtype):
    assert_close(F.cross_entropy(leaf([[0, 0, 0]]), np.array([2], dtype)), math.log(3))


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range(loss, label):
    with pytest.raises(IndexError, match=f"Label {label} is out of range.*0 to 2"):
        loss(leaf([[1, 2, 3]]), [label])


@pytest.mark.parametrize(
    "loss", [nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.BCELoss, nn.BCEWithLogitsLoss]
)
def test_a_column_against_a_row_is_refused(loss):
    with pytest.raises(ValueError, match=r"\(2, 1\).*\(2,\).*squeeze"):
        loss()(leaf([[0.1], [0.5]]), mg.ones(2))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: F.cross_entropy(mg.ones(2, 3), [[0], [1]]), r"squeeze\(1\)"),
        (lambda: F.cross_entropy(mg.ones(2, 3), [0.0, 1.0]), r"Use \.long"),
        (lambda: F.binary_cross_entropy([2.0], [1.0]), "with_logits"),
        (lambda: F.mse_loss([1.0], [1.0], reduction="avg"), "'mean', 'sum' or 'none'"),
        (lambda: nn.Embedding(3, 2)(mg.tensor([-1])), "not from 0 to 2"),
        (lambda: nn.BatchNorm1d(2)(mg.ones(1, 2)), "more than one sample"),
        (lambda: nn.LayerNorm(3)(mg.ones(1, 2)), r"ends in \(3,\)"),
        (lambda: nn.Sequential(nn.ReLU), "such as nn.ReLU"),
        (lambda: nn.MLP([2]), "two or more"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(Exception, match=message):
        action()


def test_bce_has_a_finite_gradient_at_a_subnormal_probability():
    z = leaf([0, 90], np.float32)
    loss = F.binary_cross_entropy(z.softmax(0), mg.tensor([1.0, 0]))
    loss.backward()
    assert_close(loss, (90 + 100) / 2, rtol=1e-5)
    assert z.grad.isfinite().all()


def test_one_score_or_one_feature_per_sample():
    with pytest.raises(ValueError, match="always 0"):
        F.cross_entropy(mg.randn(2, 1), mg.tensor([[0.0], [1]]))
    with pytest.raises(ValueError, match=r"reshape\(-1, 1\)"):
        nn.Linear(1, 4)(mg.ones(32))
    with pytest.raises(TypeError, match="Softmax needs the dim"):
        nn.Softmax()


def test_dropout2d_drops_whole_channels():
    found = nn.Dropout2d(0.25)(mg.ones(50, 40, 3, 2))
    assert found.amin((2, 3)).equal(found.amax((2, 3)))
    assert_close(found.unique(), [0, 4 / 3], rtol=1e-6)
    assert_close(found.mean(), 1, rtol=0.05)


def test_a_last_batch_of_one_may_be_squeezed():
    for loss in (F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.binary_cross_entropy_with_logits):
        for shape in [(1,), (1, 3)]:
            x, y = mg.randn(shape), mg.rand(shape)
            assert loss(x.squeeze(), y) == loss(x, y.squeeze()) == loss(x, y)
    scores, label = mg.randn(1, 3), mg.tensor([2])
    expected = F.cross_entropy(scores, label)
    assert F.cross_entropy(scores[0], label) == F.cross_entropy(scores, label[0]) == expected


@pytest.mark.parametrize("shape", [(4, 768), (1, 100_000)])
@pytest.mark.parametrize("value", [7.3, 1000.1])
def test_layer_norm_of_a_constant_row_is_zero(shape, value):
    assert nn.functional.layer_norm(mg.full(shape, value), shape[1:]).abs().max() < 1e-3


def test_a_pooling_patch_of_padding_alone_sends_no_gradient():
    x = mg.ones(2, 1, 1, 1, requires_grad=True)
    nn.functional.max_pool2d(x, 2, 1, 1, 2).backward(mg.tensor([1.0, 10.0]).view(2, 1, 1, 1))
    assert not x.grad.any()
