import pytest

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from minigrad.viz.snapshot import Snapshot
from tests.helpers import leaf

every_view = pytest.mark.parametrize("view", [mg.draw, mg.walkthrough, mg.explain, mg.diagnose])


@every_view
def test_a_graph_that_is_not_there(view):
    w = leaf(1)
    old, new = w * 2, w * 2
    old.backward()
    new.backward()
    with pytest.raises(ValueError, match=r"released by a later backward.*compute the tensor again"):
        view(old)
    with pytest.raises(ValueError, match=r"no recorded ops.*requires_grad=True"):
        view(mg.ones(1) * 2)
    with pytest.raises(TypeError, match=r"Leave out any \.item"):
        view(new.item())


@every_view
def test_looking_changes_nothing(view):
    w = leaf(3)
    loss = w * w
    view(loss)
    assert w.grad is None
    loss.backward()
    view(loss)
    assert w.grad.item() == 6
    assert "grad" in mg.draw(loss).source


def test_a_value_from_a_released_graph_is_an_input():
    w = leaf(3)
    carried = w * w
    carried.backward()
    (w * 1).backward()
    assert "earlier step" in mg.draw(carried * w).source


@pytest.mark.parametrize("view", [mg.walkthrough, mg.explain])
def test_limits(view):
    y = leaf(1)
    for _ in range(5001):
        y = -y
    with pytest.raises(ValueError, match="up to 5,000 ops"):
        view(y)


def constants_of(output):
    return [item for item in Snapshot(output, "a view").items if item.role == "input"]


@pytest.mark.parametrize("loss", [F.cross_entropy, nn.CrossEntropyLoss()])
def test_the_constants_that_ignore_a_target_say_so(loss):
    output = loss(mg.zeros(2, 3, requires_grad=True), mg.tensor([2, -100]))
    assert {item.title: item.value.tolist() for item in constants_of(output)} == {
        "target": [2, -100],
        "target, 0 if ignored": [2, 0],
        "is ignored": [False, True],
        "count of kept targets": 1,
    }


def test_the_constants_of_a_padded_embedding_say_what_they_are():
    output = nn.Embedding(3, 1, padding_idx=0)(mg.tensor([0, 1, 1]))
    titles = {item.title for item in constants_of(output)}
    assert titles == {"input", "is not padding", "rows (no grad)"}


@pytest.mark.parametrize(
    ("function", "target"),
    [
        (F.cross_entropy, [[2, 1]]),
        (lambda x, y: F.cross_entropy(x, y, mg.ones(3), label_smoothing=0.1), [[2, -100]]),
        (lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1), [[[1.0, 0], [0, 1], [0, 0]]]),
        (lambda x, y: F.nll_loss(x.log_softmax(1), y), [[2, -100]]),
        (lambda x, y: F.mse_loss(x, y, weight=mg.ones(2)), [[0.5, 0.5]] * 3),
        (F.binary_cross_entropy, [[[0.5, 0.25]] * 3]),
        (lambda x, y: F.binary_cross_entropy_with_logits(x, y, pos_weight=2), [[[1.0, 0]] * 3]),
        (lambda x, y: F.kl_div(x.log(), y), [[[0.5, 0.5]] * 3]),
        (lambda x, _: F.pad(x, (1, 1)), 0),
        (lambda x, _: F.adaptive_avg_pool2d(x, 2), 0),
        (lambda x, _: F.max_pool2d(x, 2, padding=1, dilation=2), 0),
    ],
)
def test_a_constant_that_a_function_made_is_neither_the_input_nor_the_target(function, target):
    y = mg.tensor(target)
    for item in constants_of(function(mg.rand(1, 3, 2, requires_grad=True), y)):
        assert item.title != "input"
        assert item.title != "target" or item.node.tensor() is y


def test_recurrent_layers_name_their_own_values():
    titles = [item.title for item in constants_of(nn.LSTMCell(3, 2)(mg.ones(3))[0])]
    assert titles == ["input", "h_0", "c_0"]
    padded = nn.utils.rnn.pad_sequence([leaf([1, 2]), leaf([3])])
    assert {item.title for item in constants_of(padded)} == {"padding"}
    page = mg.walkthrough(nn.GRU(1, 1)(mg.ones(2, 1))[0].sum()).html
    assert "n from x at time 2" in page and "n from h at time 2" in page


@pytest.mark.parametrize("labels", [[[1, 0]], [[1, -100]]])
def test_labels_lead_to_the_op_that_reads_them(labels):
    target = mg.tensor(labels)
    loss = F.cross_entropy(mg.randn(1, 3, 2, requires_grad=True), target)
    results = Snapshot(loss, "a view").results
    readers = [item for item in results if any(x.value.shape == (1, 2) for x in item.also_from)]
    assert [item.op.name for item in readers] == ["cross_entropy"]
