import math

import numpy as np
import pytest

import minigrad as mg
from minigrad.autograd import gradients
from tests.helpers import assert_close, leaf


def test_the_gradient_comes_back_in_the_form_of_the_argument():
    def f(w, scale):
        return scale * (w["a"] ** 2 + (w["rest"][0] ** 3).sum() + w["rest"][1].sum())

    w = {"a": 0.1, "rest": [np.array([1, 2], np.float32), mg.ones(2)], "unused": (3,)}
    found = mg.compute_gradient(f, w, 2)
    assert type(found["a"]) is float and found["a"] == 0.4
    assert found["rest"][0].dtype == np.float32 and found["rest"][0].tolist() == [6, 24]
    assert repr(found["rest"][1]) == "tensor([2., 2.])"
    assert found["unused"] == (0.0,)


def test_nothing_else_is_touched():
    w, other = leaf(2), leaf(3)
    kept = w * other
    with mg.no_grad():
        assert mg.compute_gradient(lambda x: x * other * w, w).item() == 6
    assert mg.value_and_grad(lambda x: x * kept)(2.0) == (12, 6)
    assert w.grad is other.grad is None
    kept.backward()
    assert w.grad.item() == 3


def test_nested_derivatives_keep_their_variables_apart():
    assert mg.grad(lambda x: x * mg.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert mg.grad(lambda x: mg.grad(lambda y: x * y)(x))(3.0) == 1
    assert mg.grad(mg.grad(mg.grad(lambda x: x**4)))(2.0) == 48
    assert mg.grad(mg.grad(lambda x: 3 * x))(2.0) == 0


def test_a_derivative_can_be_trained_through():
    w = leaf(3)
    mg.grad(lambda x: w * x * x)(mg.tensor(2.0)).backward()
    assert w.grad.item() == 4


def test_jacobian_and_hessian():
    matrix, x = np.array([[1.0, 2], [3, 4], [5, 6]]), np.array([-1.2, 1])
    assert_close(mg.jacobian(lambda x: np.sin(matrix @ x))(x), np.cos(matrix @ x)[:, None] * matrix)
    rosenbrock = mg.hessian(lambda p: (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2)
    assert_close(rosenbrock(x), [[1330, 480], [480, 200]])
    assert_close(rosenbrock([-1.2, 1.0]), [[1330, 480], [480, 200]])


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x * np.ones(2), "scalar"),
        (lambda x: None, "no graph"),
        (lambda x: x + math.sin(x), "np.sin, not math.sin"),
    ],
)
def test_a_function_that_cannot_be_differentiated(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.compute_gradient(f, 1.0)


@pytest.mark.parametrize("make", [float, np.array, mg.tensor, leaf])
def test_a_function_may_write_to_its_argument(make):
    def f(x):
        x *= 3
        return x * x

    x = make(2.0)
    assert mg.grad(f)(x) == 36 and mg.hessian(f)(x) == 18
    assert x == 2


def test_a_models_parameters_count_however_f_reaches_them():
    layer = mg.nn.Linear(1, 1).double()
    layer.load_state_dict({"weight": mg.tensor([[2.0]]), "bias": mg.tensor([1.0])})

    def fit(_):
        return (layer(mg.tensor([3.0])) ** 2).sum()  # (3w + b)²

    w = dict(layer.named_parameters())
    assert repr(mg.compute_gradient(fit, w)["weight"]) == "tensor([[42.]], dtype=float64)"
    assert mg.compute_gradient(lambda w: fit(w) + (w["weight"] ** 2).sum(), w)["weight"] == 46
    assert mg.hessian(fit)(layer.weight).item() == 18
    assert layer.weight.grad is None
    for copies in (layer.state_dict(), layer.weight.detach().numpy()):
        with pytest.raises(ValueError, match="does not depend on its argument"):
            mg.compute_gradient(fit, copies)
    with pytest.raises(TypeError, match=r"list\(model.parameters\(\)\)"):
        mg.compute_gradient(fit, layer.parameters())


def test_a_tensor_that_f_reaches_only_by_closure():
    w = leaf(3)
    assert (mg.grad(lambda _: w**3)(w).item(), mg.hessian(lambda _: w**3)(w).item()) == (27, 18)
    assert mg.grad(lambda x: mg.grad(lambda y: x * x)(x) + x)(mg.nn.Parameter(2.0)) == 1


def test_item_cuts_a_tensors_graph_but_not_an_arrays():
    with pytest.raises(TypeError, match="no graph"):
        mg.compute_gradient(lambda x: x.item(), mg.tensor(1.0))
    assert mg.compute_gradient(lambda x: x.item() * x, mg.tensor(3.0)) == 3
    assert mg.compute_gradient(lambda x: x.item() * x, 3.0) == 6


def curve(p):
    t = np.linspace(0, 4, 30).reshape(5, 6)
    return p["size"] * np.exp(-p["rates"][0] * t) + np.sign(p["rates"][1]) * p["rates"][1] * t


def test_a_tall_jacobian_takes_a_pass_for_each_column(monkeypatch):
    passes, pull_back = [], gradients.pull_back
    monkeypatch.setattr(
        gradients, "pull_back", lambda *args, **kw: passes.append(1) or pull_back(*args, **kw)
    )
    t = np.linspace(0, 4, 30).reshape(5, 6)
    found = mg.jacobian(curve)({"size": 2.0, "rates": np.array([0.5, -3]), "unused": np.ones(1)})
    assert len(passes) == 5
    assert_close(found["size"], np.exp(-0.5 * t))
    assert_close(found["rates"], np.stack([-2 * t * np.exp(-0.5 * t), -t], -1))
    assert_close(found["unused"], np.zeros((5, 6, 1)))


def test_a_tall_jacobian_can_be_differentiated_again():
    t = np.linspace(0, 1, 20)
    assert_close(mg.jacobian(mg.jacobian(lambda x: np.sin(x * t)))(0.3), -t * t * np.sin(0.3 * t))
    x = leaf(0.3)
    mg.jacobian(lambda x: np.sin(x * t))(x).sum().backward()
    assert_close(x.grad, np.sum(-t * t * np.sin(0.3 * t)))


def test_a_tall_jacobian_with_an_infinite_slope_or_a_rule_of_the_users():
    t = np.arange(20.0)
    found = mg.jacobian(lambda p: np.sqrt(p[0] + t) + p[1])(np.array([0.0, 1]))
    assert found[0, 0] == np.inf and (found[:, 1] == 1).all()
    assert_close(found[1:, 0], 0.5 / np.sqrt(t[1:]))
    opaque = mg.Op("double", lambda x: 2 * x, [lambda g, out, x: 2 * np.asarray(g)])
    assert_close(mg.jacobian(lambda x: opaque(x * t))(1.0), 2 * t)
