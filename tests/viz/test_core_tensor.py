"""The views on the core's own Tensor."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import core
from tests.helpers import assert_close
from tests.viz.walkthrough.shown import data_of, numbers_of, rows_of


def weights_and_loss():
    rng = np.random.default_rng(0)
    w = core.Tensor(rng.normal(size=(2, 3)), requires_grad=True)
    x = core.Tensor(rng.normal(size=(4, 2)))
    return w, core.cross_entropy((x @ w).tanh() + x @ w, [0, 2, 1, 1]) + 0.1 * (w * w).mean()


def test_the_walkthrough_and_explain_give_the_cores_gradient():
    w, loss = weights_and_loss()
    shown = data_of(loss)
    text = mg.explain(loss)
    assert w.grad is None
    loss.backward()
    assert_close(numbers_of(shown, rows_of(shown)[-1]["terms"][-1]), w.grad, rtol=1e-3)
    assert [node["title"] for node in shown["nodes"]].count("input") == 1
    assert {step["place"] for step in shown["steps"]} == {""}
    names = {}
    exec(text, names)
    value, gradients = names["forward_and_backward"](**text.inputs)
    assert_close(value, loss.item())
    assert_close(gradients["parameter"], w.grad)


def test_a_drawing_has_gradients_after_backward_and_no_stale_ones_after_a_write():
    w = core.Tensor(3.0, requires_grad=True)
    loss = w * w * 7
    assert "Call backward() first" in mg.draw(loss).source
    loss.backward()
    before = mg.draw(loss).source
    assert ">42<" in before
    used = w._array
    core.SGD([w], lr=0.5).step()  # It changes a copy, so the graph is still right.
    assert mg.draw(loss).source == before
    used += 1
    source = mg.draw(loss).source
    assert "overwritten later" in source and ">grad <" not in source
    with pytest.raises(RuntimeError, match="Compute the loss again"):
        mg.walkthrough(loss)


def test_several_outputs_share_their_boxes():
    h = core.Tensor(3.0, requires_grad=True).tanh()
    source = mg.draw({"first": h * 2, "second": h.exp()}).source
    assert [source.count(f"<b>{name}</b>") for name in ("tanh", "first", "second")] == [1, 1, 1]


def test_a_nan_is_traced_with_no_line():
    loss = core.Tensor(1.0, requires_grad=True) - 2
    with np.errstate(invalid="ignore"):
        loss = loss.log()
    assert data_of(loss)["fault"]["sentence"].endswith("forward pass of log.")


def test_what_is_refused():
    with pytest.raises(ValueError, match="no recorded ops"):
        mg.draw(core.Tensor(1.0, requires_grad=True))
    with pytest.raises(TypeError, match=r"not torch\.Tensor\. It must be a minigrad\.Tensor"):
        mg.draw(type("Tensor", (), {"__module__": "torch"})())


def test_a_node_prints_its_op_and_its_value():
    node = (core.Tensor(3.0, requires_grad=True) * 2)._node
    assert repr(node) == f"<node {node.number}: multiply = 6.0>"
    assert repr(node.parents) == f"[<node {node.number - 1}: leaf = 3.0>, None]"
