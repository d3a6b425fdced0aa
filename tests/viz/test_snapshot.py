import pytest

import minigrad as mg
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
