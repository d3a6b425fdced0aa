import math

import pytest

import minigrad as mg
from minigrad.autograd import grad
from tests.helpers import assert_close, leaf


def test_any_order():
    x = leaf(0.7)
    y, found = x.sin() * x.exp(), []
    for _ in range(6):
        (y,) = grad(y, x, create_graph=True)
        found.append(y.item())
    expected = [2 ** (n / 2) * math.exp(0.7) * math.sin(0.7 + n * math.pi / 4) for n in range(1, 7)]
    assert_close(found, expected)


def test_dot_grad_is_left_alone():
    x, w = leaf(3), leaf(5)
    assert grad(x * w, [x])[0].item() == 5
    assert x.grad is w.grad is None


def test_several_outputs_seeds_and_an_inner_input():
    x = leaf([1, 2])
    inner = x * x
    found = grad([inner * 3, inner.sum()], [inner, x], [mg.tensor([1.0, 0]), None])
    assert [g.tolist() for g in found] == [[4, 1], [8, 4]]


def test_unused_inputs():
    x, unused = leaf(1), leaf([1, 2])
    with pytest.raises(RuntimeError, match="not computed from input 1"):
        grad(x * 2, [x, unused])
    assert grad(x * 2, [x, unused], allow_unused=True)[1] is None
    assert grad(x * 2, unused, materialize_grads=True)[0].tolist() == [0, 0]


def test_a_gradient_penalty_reaches_the_weights():
    x, w = leaf(2), leaf(3)
    (slope,) = grad(w * x * x, x, create_graph=True)
    (slope**2).backward()
    assert (w.grad.item(), x.grad.item()) == (8 * 3 * 4, 8 * 9 * 2)


def test_a_dict_of_inputs_gives_a_dict():
    a, b = leaf(2), leaf(3)
    assert grad(a * a, {"a": a, "b": b}, allow_unused=True) == {"a": 4, "b": None}
    with pytest.raises(RuntimeError, match="from input 'b'"):
        grad(a * a, {"a": a, "b": b})
