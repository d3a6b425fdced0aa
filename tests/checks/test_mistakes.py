import copy
import math
from math import inf, nan

import pytest

import minigrad as mg
from minigrad import nn
from tests.helpers import classifier_loss, leaf, line_with, step_with

# Any warning that a test does not ask for fails it, NumPy's own included; see pyproject.toml.


def refusal(loss, *parameters):
    loss.backward()
    with pytest.raises(FloatingPointError) as caught:
        mg.optim.SGD(parameters).step()
    return str(caught.value)


def test_a_forward_nan_is_traced_to_its_op_layer_and_line():
    class Head(nn.Module):
        def forward(self, x):
            return (x - 100).log()  # logs a negative

    model = nn.Sequential(nn.Linear(2, 2), Head(), nn.Linear(2, 2))
    message = refusal(classifier_loss(model), *model.parameters())
    place = f"log in layer '1' (Head) at {line_with('logs a negative')}"
    assert f"first NaN arose in the forward pass of {place}" in message


def test_an_op_inside_built_in_layers_is_traced_to_the_call():
    model = nn.MLP([1, 1, 1], nn.Identity)
    for parameter in model.parameters():
        nn.init.constant_(parameter, 1e30)
    loss = (model(mg.ones(1)) ** 2).sum()  # overflows
    message = refusal(loss, *model.parameters())
    assert f"linear in layer '2' (Linear) at {line_with('overflows')}" in message


def test_a_backward_inf_is_traced():
    w = leaf([0, 1])
    root = (w * 2).sqrt()  # has an infinite slope
    message = refusal(root.sum(), w)
    assert (
        f"inf arose in the backward pass of sqrt at {line_with('has an infinite slope')}" in message
    )


def test_a_nan_in_the_data_is_named():
    w, x = leaf([1, 1]), mg.tensor([nan, 1.0], name="features")
    assert "already NaN in 'features' given to multiply" in refusal((w * x).sum(), w)


@pytest.mark.parametrize(
    "mask", [lambda w: w.masked_fill(w < 1.5, -inf), lambda w: w + mg.tensor([-inf, 0, 0])]
)
def test_a_deliberate_mask_is_not_blamed(mask):
    w = leaf([1, 2, 3])
    probabilities = mask(w).softmax(0)
    assert "forward pass of sqrt" in refusal((probabilities - 0.5).sqrt().sum(), w)


def test_a_refused_step_changes_nothing():
    good, bad = leaf([1]), leaf([1])
    optimizer = mg.optim.Adam([good, bad])
    (good + bad).backward()
    optimizer.step()
    before = good.item(), bad.item(), repr(copy.deepcopy(optimizer.state_dict()))
    bad.grad[0] = inf
    with pytest.raises(FloatingPointError, match=r"a change to \.grad"):
        optimizer.step()
    assert (good.item(), bad.item(), repr(optimizer.state_dict())) == before


@pytest.mark.parametrize("is_scaled_afterwards", [False, True])
def test_a_sum_of_gradients_that_overflows_is_not_blamed_on_a_change(is_scaled_afterwards):
    w = mg.ones(1, requires_grad=True)
    for _ in range(2):
        (w * 3e38).sum().backward()
    if is_scaled_afterwards:
        w.grad /= 2
    with pytest.raises(FloatingPointError, match=r"their sum in \.grad overflowed") as caught:
        mg.optim.SGD([w]).step()
    assert "a change" not in str(caught.value)


def test_an_inf_that_was_written_between_passes_is_not_taken_for_an_overflow():
    w = leaf([1])
    w.sum().backward()
    w.grad[0] = inf
    assert "was changed before backward()" in refusal(w.sum(), w)


def test_a_change_to_a_finite_sum_of_gradients_is_blamed():
    w = leaf([1])
    for _ in range(2):
        w.sum().backward()
    w.grad[0] = inf
    with pytest.raises(FloatingPointError, match=r"a change to \.grad"):
        mg.optim.SGD([w]).step()


def test_a_gradient_that_is_too_large_for_its_tensors_dtype_is_not_blamed_on_a_change():
    w = mg.ones(1, dtype=mg.float64, requires_grad=True)
    loss = (w * 1e300).sum()
    w.data = w.data.float()
    assert "overflowed as backward() made it float32" in refusal(loss, w)


def test_a_forgotten_zero_grad_warns_once():
    w = leaf([1])
    optimizer = mg.optim.SGD([w])
    with pytest.warns(UserWarning, match="zero_grad") as said:
        for _ in range(5):
            (w * w).backward()
            optimizer.step()
    assert [warning.filename for warning in said] == [__file__]


@pytest.mark.parametrize(
    "clear",
    [
        lambda w, optimizer: optimizer.zero_grad(),
        lambda w, optimizer: optimizer.zero_grad(set_to_none=False),
        lambda w, optimizer: w.grad.zero_(),
        lambda w, optimizer: w.grad.data.zero_(),
        lambda w, optimizer: setattr(w, "grad", None),
        lambda w, optimizer: setattr(w, "grad", mg.zeros(1)),
    ],
)
def test_deliberate_accumulation_is_silent(clear):
    w = leaf([0])
    optimizer = mg.optim.SGD([w], lr=1)
    for _ in range(3):
        (w * 1).backward()
        (w * 2).backward()
        optimizer.step()
        clear(w, optimizer)
    assert w.item() == -9


def test_softmax_before_cross_entropy_warns():
    with pytest.warns(UserWarning, match="applies softmax itself"):
        classifier_loss(nn.Sequential(nn.Linear(2, 2), nn.Softmax(1)))


def test_a_step_with_no_gradient_warns_once():
    w = leaf([1])
    optimizer = mg.optim.SGD([w])
    with pytest.warns(UserWarning, match="no parameter has a gradient") as said:
        optimizer.step()
        optimizer.step()
    assert len(said) == 1


def test_overflow_gives_no_numpy_warning():
    x = leaf([0, 1e30], "float32")
    (1 / x + x.exp() + x.log() + x**2).sum().backward()
    assert mg.tensor([1e300]).item() == mg.tensor(1e300, mg.float64).float().item() == inf
    w = leaf([1], "float32")
    step_with(mg.optim.Adam([w]), w, 1e30)
    assert w.isfinite()


def test_a_sigmoid_before_a_loss_that_takes_logits():
    with pytest.warns(UserWarning, match="Remove the model's last sigmoid"):
        nn.BCEWithLogitsLoss()(leaf([[1], [2]]).sigmoid().squeeze(1), mg.ones(2))


def test_the_math_module_warns_but_logging_a_finished_loss_does_not():
    w = leaf(0.5)
    with pytest.warns(UserWarning, match="not math.sin"):
        math.exp(-w)
    loss = w * w
    loss.backward()
    assert float(loss) == 0.25
