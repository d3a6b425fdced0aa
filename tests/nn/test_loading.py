"""After a load that succeeds, the model equals what was loaded. One that fails changes nothing."""

import math

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn


def tied():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3, bias=False))
    model[1].weight = model[0].weight
    return model


def with_buffers(**buffers):
    model = nn.Linear(1, 1)
    for name, buffer in buffers.items():
        model.register_buffer(name, buffer)
    return model


def assert_refused(model, state, message):
    before = repr(model.state_dict())
    for strict in (True, False):
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(state, strict)
    assert repr(model.state_dict()) == before


def assert_loads(model, state):
    model.load_state_dict(state)
    for key, value in state.items():
        np.testing.assert_array_equal(model.state_dict()[key].numpy(), value.numpy())


@pytest.mark.parametrize(("key", "other"), [("0.weight", "1.weight"), ("1.weight", "0.weight")])
def test_a_tied_weight_takes_one_value(key, other):
    model = tied()
    new = mg.tensor([[1, 2], [3, 4], [5, math.nan]])
    assert_refused(model, model.state_dict() | {key: new}, "'0.weight' and '1.weight' are tied")
    assert_loads(model, {key: new, other: new.double()})
    assert_loads(model, {key: new + 1})


@pytest.mark.parametrize(
    "view", [lambda x: x.detach(), lambda x: x.T, lambda x: x[1:, ::2], lambda x: x[1, 2]]
)
def test_a_buffer_that_is_a_view_of_another_is_tied_to_it(view):
    whole = mg.zeros(2, 3)
    model = with_buffers(whole=whole, part=view(whole))
    new = mg.rand(2, 3) + 1
    assert_refused(model, model.state_dict() | {"whole": new}, "'whole' and 'part' are tied")
    assert_loads(model, nn.Linear(1, 1).state_dict() | {"whole": new, "part": view(new)})


def test_separate_parts_of_one_tensor_are_not_tied():
    whole = mg.zeros(4)
    model = with_buffers(even=whole[::2], odd=whole[1::2])
    assert_loads(model, model.state_dict() | {"even": mg.rand(2), "odd": mg.rand(2)})


def test_a_model_may_load_its_own_tensors_swapped():
    model = with_buffers(a=mg.zeros(2), b=mg.ones(2))
    model.load_state_dict({"a": model.b, "b": model.a}, strict=False)
    assert (model.a.tolist(), model.b.tolist()) == ([1, 1], [0, 0])


@pytest.mark.parametrize(
    ("buffer", "value", "message"),
    [
        (lambda: mg.tensor([0, 0]), [0.5, 1], "int64 cannot hold"),
        (lambda: mg.tensor([True, True]), [2, 1], "bool cannot hold"),
        (lambda: mg.zeros(2), [1e300, 1], "float32 cannot hold"),
        (lambda: mg.zeros(1).expand(2), [1.0, 2], "read-only"),
    ],
)
def test_a_value_that_the_model_cannot_hold_is_refused(buffer, value, message):
    model = with_buffers(kept=buffer())
    state = with_buffers(kept=buffer()).state_dict()
    assert_refused(model, state | {"kept": np.array(value)}, message)
    assert_loads(model, state)
