import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import minigrad as mg
from tests.helpers import classifier_loss, leaf


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("run_backward", [False, True])
def test_a_graph_is_freed_without_the_cycle_collector(no_collector, run_backward):
    model = mg.nn.MLP([2, 4, 2])
    loss = classifier_loss(model)
    if run_backward:
        loss.backward()
    held = [weakref.ref(x) for x in (model, loss, loss.grad_fn, loss.grad_fn.inputs[0])]
    del loss, model
    assert [reference() for reference in held] == [None] * 4


@pytest.mark.slow
def test_memory_is_flat_when_losses_are_kept(no_collector):
    w, losses, used = leaf(np.zeros(5000)), [], []
    optimizer = mg.optim.Adam([w])
    tracemalloc.start()
    for step in range(10_000):
        optimizer.zero_grad()
        losses.append(w.exp().tanh().sum())
        losses[-1].backward()
        optimizer.step()
        if step in (999, 9999):
            used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert (used[1] - used[0]) / 9000 < 1000  # the loss itself; one activation is 40,000 bytes


def test_the_next_backward_releases_the_previous_graph_unless_it_was_retained():
    x = leaf(2)
    retained, spent = x * 2, x * 3
    retained.backward(retain_graph=True)
    spent.backward()
    assert not spent.grad_fn.released
    retained.backward()
    assert spent.grad_fn.released
    assert (spent.item(), x.grad.item()) == (6, 7)


def test_a_graph_outlives_passes_that_have_nothing_to_do_with_it():
    w = leaf([1, 2], name="w")
    loss = (w * w).sum()
    loss.backward()
    model, kept = mg.nn.MLP([2, 4, 2]), []
    for _ in range(30):
        kept.append(classifier_loss(model))
        kept[-1].backward()
        (leaf(1) * 2).backward()
    assert mg.autograd.gradgradcheck(mg.sin, w)
    assert "&#91;2, 4&#93;" in mg.draw(loss).source  # the gradient


def test_kept_losses_stay_cheap_when_no_two_steps_share_a_leaf():
    losses = [leaf(1).exp() for _ in range(50)]
    for loss in losses:
        loss.backward()
    assert [loss.grad_fn.released for loss in losses] == [True] * 42 + [False] * 8


def test_kept_losses_stay_cheap_when_each_step_has_a_thread_of_its_own():
    w, losses = leaf(1), []
    for _ in range(5):
        losses.append(w.exp())
        thread = threading.Thread(target=losses[-1].backward)
        thread.start()
        thread.join()
    assert [loss.grad_fn.released for loss in losses] == [True] * 4 + [False]


def test_a_long_graph_is_freed_by_a_loop():
    """A node's options go after its parents do, so by recursion the oldest would go first."""
    order, y = [], leaf([1])
    for position in range(3000):
        y = y * 1
        y.grad_fn.options = {"own": (last := np.zeros(1))}  # the attribute after `parents`
        weakref.finalize(last, order.append, position)
    del y, last
    assert order[:2800] == list(range(2998, 198, -1)) and len(order) == 3000


def test_a_large_graph_keeps_no_gradients_and_goes_before_the_next_is_built():
    model, x = mg.nn.MLP([64] * 21), mg.randn(2048, 64)
    sgd = mg.optim.SGD(model.parameters())
    tracemalloc.start()
    for _ in range(3):
        sgd.zero_grad()
        loss = model(x).mean()
        loss.backward()
        sgd.step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * 39 * 4 * x.numel()  # a forward pass makes 39 arrays like x


def test_the_views_of_a_large_graph_work_its_gradients_out_again_or_say_so(monkeypatch):
    model = mg.nn.MLP([2, 4, 2])
    reports = []
    for limit in (1 << 20, 0):
        monkeypatch.setattr("minigrad.tensors.graph.lifetime.LARGE", limit)
        loss = classifier_loss(model)
        (3 * loss).backward()
        reports.append(mg.draw(loss * 1).source + str(mg.diagnose(loss)))
        loss = classifier_loss(model)
        loss.backward()
        reports.append(mg.draw(loss).source.replace("test_lifetime", ""))
    assert reports[:2] == reports[2:]
    mg.optim.SGD(model.parameters()).step()
    assert "not kept" in mg.draw(loss).source and "not kept" in str(mg.diagnose(loss))
    classifier_loss(model)
    with pytest.raises(ValueError, match="for a large graph by their next use"):
        mg.draw(loss)
