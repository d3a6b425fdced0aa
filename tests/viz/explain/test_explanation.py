import ast

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad as mg
from tests.catalog import CASES, example
from tests.helpers import AWKWARD_NAMES, assert_close, classifier_loss, leaf


@np.errstate(all="ignore")
def run(text, **replacements):
    names = {}
    exec(text, names)
    return names["forward_and_backward"](**text.inputs | replacements)


def assert_explains(loss, leaves):
    value, found = run(mg.explain(loss))
    loss.backward()
    assert_close(value, loss, atol=1e-12)
    assert found.keys() == {x.name for x in leaves if x.grad is not None}
    for x in leaves:
        if x.grad is not None:
            assert_close(found[x.name], x.grad, atol=1e-10)


@pytest.mark.parametrize("name", CASES)
@given(st.data(), st.booleans())
def test_the_text_gives_the_same_gradients(name, data, of_a_gradient):
    f, arrays = example(data, name)
    leaves = [leaf(array, name=f"p{i}") for i, array in enumerate(arrays)]
    loss = f(mg, *leaves).sin().sum()
    if of_a_gradient:
        loss = loss + mg.autograd.grad(loss, leaves[0], create_graph=True)[0].sin().sum()
    assert_explains(loss, leaves)


@pytest.mark.parametrize(
    "f",
    [
        lambda w: mg.where(w > 0, w.sqrt(), w),
        lambda w: (np.array([[1, 2], [np.inf, 3]]) @ w)[0],
        lambda w: w.masked_fill(w < 0, -np.inf).softmax(0)[1],
        lambda w: (-2) ** w.detach().round() * w.float() * mg.arange(2),
        lambda w: w[np.arange(40) % 2][::-3],
    ],
)
def test_guards_conversions_and_long_indices(f):
    w = leaf([-1, 4], name="w")
    assert_explains(f(w).sum(), [w])


def test_a_custom_function():
    class Cube(mg.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x**3)
        backward = staticmethod(lambda ctx, g: 3 * g * ctx.saved_tensors[0] ** 2)

    w = leaf([1, 2], name="w")
    assert_explains(Cube.apply(w * 2).sin().sum(), [w])


def test_it_reads_as_one_would_write_it_and_runs_on_other_numbers():
    text = mg.explain(classifier_loss())
    assert "    d_linear2 = d_relu2 * (relu2 != 0)  # (32, 16)\n" in text
    assert "    d_layer0_weight = d_linear1.T @ x  # (16, 2)\n" in text
    loss, _ = run(text, layer4_weight=np.zeros((2, 16)), layer4_bias=np.zeros(2))
    assert_close(loss, np.log(2))


def test_names_cannot_become_code():
    names = [*AWKWARD_NAMES, "np", "softmax", "len", "w", "w", "d_w", "ｗ", "1", "", "a\nimport os"]
    leaves = [leaf([i, 1], name=name) for i, name in enumerate(names)]
    loss = mg.nn.functional.cross_entropy(mg.stack(leaves), [0] * len(names))
    text = mg.explain(loss)
    assert sum(isinstance(node, ast.Import) for node in ast.walk(ast.parse(text))) == 1
    loss.backward()
    assert_close(list(run(text)[1].values()), [x.grad.tolist() for x in leaves])


@pytest.mark.parametrize(("n", "slope"), [(3, "3 * x ** 2"), (-4, "-4 * x ** (-5)")])
def test_a_whole_power_shows_the_power_rule(n, slope):
    assert slope in mg.explain(leaf(2, name="x") ** n)
