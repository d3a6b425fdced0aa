import sys
import threading

import numpy as np
import pytest

import minigrad as mg
from tests.helpers import assert_close, gradients, leaf


def test_a_value_used_twice_collects_both_gradients():
    def f(x):
        square = x * x
        double = square + square
        return double * square + double  # 2x⁴ + 2x²

    assert gradients(f, 1.5) == [33]


def test_each_node_of_a_diamond_chain_is_visited_once():
    visits = []
    add = mg.Op("add", np.add, [lambda g, *_: visits.append(1) or g, lambda g, *_: g])
    x = y = leaf(1)
    for _ in range(100):
        y = add(y, y)
    y.backward()
    assert (x.grad.item(), len(visits)) == (2.0**100, 100)


@pytest.mark.slow
def test_a_million_ops_go_backward_and_are_freed():
    x = y = leaf(1)
    for _ in range(1_000_000):
        y = y + x
    y.backward()
    del y  # freeing by recursion would crash the interpreter
    assert x.grad.item() == 1_000_001


def test_gradients_add_up_over_passes_but_inner_ones_do_not():
    x = leaf(2)
    y = (x * x + 1) * 3
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 24


def test_a_second_pass_is_refused_and_changes_nothing():
    x = leaf(2)
    trunk = x * x
    first, second = trunk * 3, trunk * 5 + x
    first.backward()
    for again in (first, second):
        with pytest.raises(RuntimeError, match=r"second backward.*retain_graph=True"):
            again.backward()
    assert x.grad.item() == 12


def test_backward_needs_a_scalar_with_a_graph():
    with pytest.raises(RuntimeError, match=r"scalar.*shape \(2,\)"):
        (leaf([1, 2]) * 2).backward()
    with pytest.raises(RuntimeError, match=r"no graph.*requires_grad=True"):
        mg.ones(2).sum().backward()
    with pytest.raises(RuntimeError, match=r"shape \(3,\); it must match \(2,\)"):
        (leaf([1, 2]) * 2).backward(mg.ones(3))


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "f",
    [lambda a, b: a + b, lambda a, b: a.view(2) + b.clone(), lambda a, b: mg.cat([a, b])[:2] + b],
)
def test_each_grad_is_writable_and_shares_no_memory(f, create_graph):
    a, b, seed = leaf([1, 2]), leaf([3, 4]), mg.ones(2, dtype=mg.float64)
    out = f(a, b)
    out.retain_grad()
    out.backward(seed, create_graph=create_graph)
    a.grad *= 5
    assert a.grad.tolist() == [5, 5]
    assert b.grad.tolist() == out.grad.tolist() == seed.tolist() == [1, 1]


def test_backward_can_be_limited_to_some_inputs():
    a, b = leaf(2), leaf(3)
    (a * b).backward(inputs=[a])
    assert (a.grad.item(), b.grad) == (3, None)


def test_a_hook_sees_the_whole_gradient_and_may_replace_it():
    x, seen = leaf(0.1), []
    middle = x * x
    handle = middle.register_hook(lambda g: seen.append(g.item()) or g * 2)
    loss = middle * 0.1 + middle
    loss.backward(retain_graph=True)
    assert seen == [1.1]  # to the last digit of float64
    assert_close(x.grad, 0.44, rtol=1e-15)
    handle.remove()
    loss.backward()
    assert_close(x.grad, 0.66, rtol=1e-15)


def test_no_grad_nests_and_survives_errors():
    @mg.no_grad()
    def descend(n):
        return descend(n - 1) if n else 1 / n

    with pytest.raises(ZeroDivisionError):
        descend(3)
    assert mg.is_grad_enabled()
    with mg.no_grad():
        with mg.no_grad(), mg.enable_grad():
            assert (leaf(1) * 2).requires_grad
        assert not (leaf(1) * 2).requires_grad
    with mg.set_grad_enabled(False):
        assert not mg.is_grad_enabled()
    assert mg.is_grad_enabled()


def test_no_grad_on_a_generator_covers_only_its_body():
    @mg.no_grad()
    def modes():
        yield mg.is_grad_enabled()
        yield mg.is_grad_enabled()

    assert [(inside, mg.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


def test_threads_have_their_own_mode_and_can_share_a_parameter():
    w = leaf(np.zeros(1000))

    def work():
        for _ in range(200):
            (w * 2).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    with mg.no_grad():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert_close(w.grad, np.full(1000, 1600))


def test_a_hook_that_removes_itself_does_not_hide_the_next():
    x = leaf(1)
    handle = x.register_hook(lambda g: handle.remove() or g * 2)
    x.register_hook(lambda g: g * 10)
    for total in (20, 30):
        (x * 1).backward()
        assert x.grad == total


def test_a_plain_backward_keeps_the_graph_of_an_earlier_gradient():
    x = leaf(2)
    (x**3).backward(create_graph=True)
    (x * x).backward()
    assert mg.autograd.grad(x.grad * x, x)[0] == 40  # of (3x² + 4)·x


def test_retain_grad_holds_when_backward_is_given_inputs():
    x = leaf(2)
    y = x * 3
    y.retain_grad()
    (y * y).backward(inputs=[x])
    assert (x.grad, y.grad) == (36, 12)


def interrupted(action, event):
    """Press Ctrl-C at the nth call or return. Tell whether there were that many."""
    left = iter(range(event))

    def profile(frame, kind, argument):
        if next(left, None) is None and frame.f_code.co_filename != __file__:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("create_graph", [False, True])
def test_ctrl_c_leaves_no_setting_changed(create_graph):
    def train():
        w = leaf([1, 2])
        mg.nn.ReLU()(w * 2).sum().backward(create_graph=create_graph)
        mg.optim.SGD([w]).step()

    before, event = np.geterr(), 0
    while interrupted(train, event := event + 1):
        assert mg.is_grad_enabled() and np.geterr() == before, event
    assert event > 300
    other = threading.Thread(target=train, daemon=True)  # it would hang on a lock that is held
    other.start()
    other.join(60)
    assert not other.is_alive()


def test_a_generator_under_no_grad_is_still_a_generator():
    @mg.no_grad()
    def echo():
        try:
            yield (yield), mg.is_grad_enabled()
        except KeyError:
            yield "caught"
        return "done"

    generator = echo()
    next(generator)
    assert (generator.send(3), generator.throw(KeyError)) == ((3, False), "caught")
    with pytest.raises(StopIteration, match="done"):
        next(generator)


def test_a_pass_beside_a_used_graph_is_refused_only_if_it_would_enter_it():
    a, b = leaf(2), leaf(3)
    used = a * a
    (used * b).backward()
    for _ in range(3):
        b.grad = None
        (used * b).backward(inputs=[b])
        assert b.grad == 4
    with pytest.raises(RuntimeError, match="second backward"):
        (used * a).backward(inputs=[a])


def test_new_data_between_forward_and_backward():
    w = leaf([1, 2], np.float32)
    loss = (w * w).sum()
    w.data = w.data.double()
    loss.backward(retain_graph=True)
    assert (w.grad.tolist(), w.grad.dtype) == ([2, 4], mg.float64)
    w.data = mg.ones(3)
    with pytest.raises(RuntimeError, match=r"changed from shape \(2,\) to \(3,\)"):
        loss.backward()


MOVES = {
    "view": lambda x: x.view(-1, 1),
    "slice of a transpose": lambda x: x.view(2, 2).T[1:],
    "expand": lambda x: x.expand(3, 4),
    "cat": lambda x: mg.cat([x, x]),
    "stack": lambda x: mg.stack([x[0], x[3]]),
    "copies": lambda x: x.clone().float().flip(0),
    "index": lambda x: x[[0, 0, 2]],
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_an_op_that_only_moves_elements_can_be_passed_through_again(move):
    x, losses = leaf([1, 2, 3, 4]), []
    moved = move(x)
    for _ in range(4):
        losses.append((moved * moved).sum())
        losses[-1].backward()
    assert_close(x.grad, 4 * gradients(lambda x: move(x) ** 2, [1, 2, 3, 4])[0])
    assert "multiply" in mg.draw(losses[-1]).source and losses[0].grad_fn.released


def test_a_view_of_a_weight_follows_it_but_a_stale_copy_is_refused():
    w = leaf([[1, 2]])
    view, copy, sgd = w.T, w.clone(), mg.optim.SGD([w], 0.25)
    copy.sum().backward()
    for _ in range(2):
        sgd.zero_grad()
        loss = (view * view).sum()
        assert "transpose" in mg.walkthrough(loss).html
        loss.backward()
        sgd.step()
    assert w.tolist() == [[0.25, 0.5]]
    with pytest.raises(RuntimeError, match="second backward pass through copy"):
        copy.sum().backward()


def test_a_move_does_not_open_a_way_into_a_spent_graph():
    x = leaf([1, 2])
    moved = x.exp().view(2, 1)
    moved.sum().backward()
    for _ in range(2):  # before and after the graph is released
        with pytest.raises(RuntimeError, match="second backward"):
            moved.sum().backward()
        (x * 1).sum().backward()


@pytest.mark.parametrize(
    "copy",
    [
        lambda w: mg.stack([w, w]),
        lambda w: mg.cat([w[:1], w[1:]]),
        lambda w: w.T.contiguous(),
        lambda w: w.T.reshape(-1),
        lambda w: mg.zeros(2, 2).copy_(w),
    ],
)
@pytest.mark.parametrize("update", [lambda w: w.data.add_(1), lambda w: setattr(w, "data", w + 1)])
def test_any_stale_copy_of_a_weight_is_refused(copy, update):
    w = leaf(np.ones((2, 2)))
    copied = copy(w)
    copied.sum().backward()
    update(w)
    with pytest.raises(RuntimeError, match="second backward"):
        copied.sum().backward()
