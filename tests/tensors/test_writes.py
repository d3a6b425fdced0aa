import numpy as np
import pytest

import minigrad as mg
from minigrad.core.engine import tick
from tests.helpers import assert_close, leaf


@pytest.fixture(autouse=True, params=["plain rules", "in parts"])
def both_ways_back(request, monkeypatch):
    if request.param == "in parts":
        monkeypatch.setattr("minigrad.ops.partial.SMALL", 0)


def through_data(x):
    x.data -= 1


def through_view(x):
    x.detach()[:1][0] = 5


CHANGES = [
    through_data,
    through_view,
    mg.no_grad()(lambda x: x.sub_(1)),
    lambda x: x.data.zero_(),
    lambda x: x.detach().view(2, 1).T.fill_(3),
    lambda x: mg.nn.init.normal_(x),
    lambda x: (setattr(x, "grad", [1, 1]), mg.optim.SGD([x]).step(), setattr(x, "grad", None)),
]


@pytest.mark.parametrize("change", CHANGES)
def test_backward_refuses_a_value_that_has_changed(change):
    x = leaf([3, 4])
    loss = (x * x).sum()
    change(x)
    with pytest.raises(RuntimeError, match=r"multiply at test_writes.*changed in place"):
        loss.backward()
    assert x.grad is None


def test_a_changed_result_or_constant_is_refused_too():
    x, constant = leaf([1, 2]), mg.tensor([3.0, 4.0], dtype=mg.float64)
    product, result = (x * constant).sum(), x.exp()
    constant[:1] *= 100
    result.detach().zero_()
    for loss in (product, result.sum()):
        with pytest.raises(RuntimeError, match="changed in place"):
            loss.backward()


def test_a_change_that_no_rule_needs_is_harmless():
    x = leaf([3, 4])
    loss = (x * 2 + 1).mean()
    x.data += 1
    loss.backward()
    assert x.grad.tolist() == [1, 1]


def test_arrays_and_indices_from_outside_are_copied():
    source, batch = np.array([3.0, 5.0]), np.array([1.0, 2.0])
    index, listed, tensor_index = np.array([0]), [0], mg.tensor([0])
    x = mg.tensor(source, requires_grad=True)
    picked = x[index] + x[listed] + x[tensor_index]
    loss = (x * x + x * batch + x * mg.from_numpy(batch)).sum() + picked.sum()
    source[:] = batch[:] = x.detach().numpy()[:] = 0
    index[0] = listed[0] = tensor_index[0] = 1
    loss.backward()
    assert x.grad.tolist() == [6 + 2 + 3, 10 + 4]


def test_updates_by_hand():
    w = leaf(0)
    for step in range(60):
        ((w - 3) ** 2).backward()
        if step % 2:
            w.data -= 0.2 * w.grad
        else:
            with mg.no_grad():
                w -= 0.2 * w.grad
        w.grad.zero_()
    assert w.is_leaf and w.requires_grad
    assert_close(w, 3)


def test_a_leaf_cannot_be_changed_while_recording():
    w = leaf([1, 2])
    for change in (lambda: w.add_(1), lambda: w[0].zero_(), lambda: w.__setitem__(0, 1)):
        with pytest.raises(RuntimeError, match="no_grad"):
            change()
    assert w.tolist() == [1, 2]


@pytest.mark.parametrize(
    "program",
    [
        "y = x.sum(); y += (x * x).sum(); y *= 3",
        "y = T.zeros(3, 2, dtype=T.float64); y[0] = x[0] ** 2; y[2][1] = x[1, 1]",
        "y = x * 1; row = y[0]; row *= 5",
        "z = x * 1; y = z.T[0]; z += x.exp()",
        "y = x * 1; y.view(4)[1:3] = 7",
        "y = x * 1; y[y > 2] *= 3",
        "y = x + 1; y[[0, 1], [1, 1]] += x[0, 0]",
        "y = T.ones(2, 2, dtype=T.float64); y.copy_(x[0]); y.T.add_(x, alpha=2)",
        "y = T.nn.functional.relu(x - 2.5, inplace=True)",
    ],
)
def test_recorded_writes_match_pytorch(torch, program):
    def run(T):
        names = {"T": T, "x": T.tensor([[1.0, 2], [3, 4]], dtype=T.float64, requires_grad=True)}
        exec(program, names)
        (names["y"] ** 2).sum().backward()
        return names["y"], names["x"].grad

    for found in zip(run(mg), run(torch)):
        assert_close(*found)


def test_a_write_reaches_every_view():
    x = mg.zeros(2, 2)
    column = x.T[1]
    x[0][1] = 5
    assert (x.tolist(), column.tolist()) == ([[0, 5], [0, 0]], [5, 0])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: mg.ones(1).expand(3).add_(1), "clone"),
        (lambda: mg.ones(2).add_(mg.ones(3, 2)), "does not fit"),
        (lambda: mg.arange(2).mul_(0.5), "does not fit"),
        (lambda: mg.ones(2).copy_(mg.ones(3)), "Cannot write"),
        (lambda: mg.arange(2).copy_(leaf([1, 2])), "cut the value's gradient"),
    ],
)
def test_impossible_writes(write, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        write()


def test_a_recorded_write_to_a_detached_tensor_keeps_the_value_that_it_replaces():
    source, x = mg.tensor([2.0, 3]), leaf([5, -7], np.float32)
    alias = source.detach()
    alias *= x
    mg.nn.functional.relu(alias, inplace=True).sum().backward()
    assert (x.grad.tolist(), source.tolist()) == ([2, 0], [10, 0])


def random_program(rng):
    """Write statements that change a 12 x 3 tensor through its views, and read it in between."""

    def place():
        i, j = rng.integers(12), rng.integers(3)
        places = [f"y[{i}]", f"y[{i}][{j}]", f"y[:, {j}]", f"y.T[{j}, {i}]", f"y[{i}:{i + 2}]"]
        return rng.choice([*places, f"y.view(-1)[{i * j}]", "row", "column[1:]", "y"])

    def value():
        sources = [
            "x[0]",
            "x.sum()",
            "2.0",
            f"({place()} * 1).mean().sin()",
            f"y[{rng.integers(12)}, 0] * 1",
        ]
        return rng.choice([*sources, f"y[[{rng.integers(12)}, 1]].sum().cos()"])

    kinds = [
        "{p}[...] = {v}",
        "{p}.add_({v})",
        "{p}.mul_(0.5)",
        "total = total + ({p} * 1).sum() ** 2",
    ]
    start = rng.choice(["y = T.zeros(12, 3, dtype=T.float64); y[1] = x", "y = x.expand(12, 3) * 1"])
    lines = [start, "row, column, total = y[2], y.T[1], 0", "y[0] = x"]
    lines += [rng.choice(kinds).format(p=place(), v=value()) for _ in range(12)]
    return "\n".join([*lines, f"total = total + (y[3] * y[4]).sum() + {place()}.sum()"])


@pytest.mark.parametrize("seed", range(150))
def test_any_mixture_of_writes_and_reads_matches_pytorch(torch, seed):
    program = random_program(np.random.default_rng(seed))

    def run(T):
        names = {"T": T, "x": T.tensor([0.3, -1, 2], dtype=T.float64, requires_grad=True)}
        exec(program, names)
        x, y, total = (names[name] for name in ("x", "y", "total"))
        y.retain_grad()
        total.backward(retain_graph=True)
        first_order = x.grad.clone(), y.grad.clone()
        for_x, for_y = T.autograd.grad(total, [x, y], create_graph=True)
        (second,) = T.autograd.grad((for_x * x).sum(), x)
        return y, names["row"], names["column"], total, for_x, for_y, second, *first_order

    for found in zip(run(mg), run(torch)):
        assert_close(*found, atol=1e-12)


def test_earlier_results_and_aliases_keep_their_values_through_recorded_writes():
    x, out, history = leaf([1, 2]), mg.zeros(2, dtype=mg.float64), []
    squares = 0
    for i in range(2):
        out[i] = x[i]
        history.append(out.detach())
        squares = squares + (out * out).sum()
    squares.backward()
    assert [h.tolist() for h in history] == [[1, 0], [1, 2]] and x.grad.tolist() == [4, 4]


def test_retain_grad_and_the_name_follow_a_tensor_through_writes():
    out = mg.zeros(16, name="out")
    out[0] = leaf(3)
    out.retain_grad()
    out[1] = 2
    (out[0] * out[1]).backward()
    assert out.grad[:3].tolist() == [2, 3, 0] and out.name == "out"


def test_a_failed_write_changes_nothing():
    out = mg.zeros(2)
    with pytest.raises(RuntimeError, match="Cannot write"):
        out[:] = leaf([1, 2, 3])
    assert not out.requires_grad


def test_a_write_reaches_through_thousands_of_nested_views():
    x = leaf(np.ones(3000))
    view = y = x * 1
    for _ in range(2999):
        view = view[1:]
    view *= 5
    (y.sum() + view.sum()).backward()
    assert x.grad[-2:].tolist() == [1, 10]


def test_an_unrecorded_write_after_a_recorded_one_keeps_the_tensors_place_in_the_graph():
    out = mg.zeros(3)
    out[:2] = leaf([1, 2])
    out.retain_grad()
    before = (out * out).sum()
    out.data[2] = 5
    (before + (out * out).sum()).backward()
    assert out.grad.tolist() == [4, 8, 10]


READS = [
    "x[3]", "x[3][5]", "x.T[2][7:9]", "x.view(-1)[11]", "x[2:][1:][::2][3]", "x[[1, 1, 4]][2, 3]",
    "x.T.reshape(-1)[40]", "x.expand(2, 40, 30)[:, 1, 2]", "x[x > 2.5]", "x",
    "x[:, 4:9].T[[0, 0], 1]",
    "x.view(4, 10, 30).permute(2, 0, 1)[5, 1]", "x[None, ..., 3][0, 2]", "x[0:0]",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(20))
def test_any_mixture_of_reads_through_views_matches_pytorch(torch, seed):
    rng = np.random.default_rng(seed)
    start, reads = rng.normal(size=(40, 30)), rng.choice(READS, 5)

    def run(T):
        w = T.tensor(start, requires_grad=True)
        x, seen = w[:], []
        if seed % 3 == 1:
            x.register_hook(lambda g: seen.append(g * 1) or g * 2)
        if seed % 3 == 2:
            x.retain_grad()
        sum(eval(read, {"x": x}).sin().sum() for read in reads).backward()
        return w.grad, *seen, *([x.grad] if seed % 3 == 2 else [])

    for found in zip(run(mg), run(torch), strict=True):
        assert_close(*found, atol=1e-12)


def test_retain_grad_gives_the_gradient_of_the_value_after_a_write_through_a_view():
    base = leaf(np.ones((3, 2))) * 1
    flat = base.view(-1)
    base.retain_grad()
    flat.retain_grad()
    flat.mul_(2)
    (3 * flat).sum().backward()
    assert (base.grad == 3).all() and (flat.grad == 3).all()


def test_a_nan_in_a_row_is_traced_through_later_writes_unless_it_is_unused():
    def rows():
        w, out = leaf([4, -1]), mg.zeros(3, 2, dtype=mg.float64)
        out[0] = w
        out[1] = w.sqrt()
        out[2] = w
        return w, out

    w, out = rows()
    (out[1][0] + out[2].sum()).backward()
    assert w.grad.tolist() == [1.25, 1]
    w, out = rows()
    (out[1] * out[0]).sum().backward()
    with pytest.raises(FloatingPointError, match="forward pass of sqrt"):
        mg.optim.SGD([w]).step()


def test_the_views_show_a_tensor_as_it_was_between_writes():
    w, out = leaf([2, 3], name="w"), mg.zeros(2, dtype=mg.float64)
    out[0] = w[0]
    out[1] = out[0] * w[1]
    out[0] = 7
    loss = (out * out).sum()
    loss.backward()
    for value in ("2, 0", "2, 6", "7, 6"):
        assert f"&#91;{value}&#93;" in mg.draw(loss).source
    assert "not kept" not in mg.draw(loss).source and "write" in mg.walkthrough(loss).html
    exec(text := mg.explain(loss), names := {})
    assert_close(names["forward_and_backward"](**text.inputs)[1]["w"], [36, 24])


def test_the_views_stay_within_their_memory_on_many_writes(monkeypatch):
    monkeypatch.setattr("minigrad.viz.snapshot.MOST_REDONE", 100)
    w, out = leaf([2, 3]), mg.zeros(4, 2, dtype=mg.float64)
    for i in range(4):
        out[i] = out[i - 1] * w + 1
    assert "overwritten later" in mg.draw(out.sum()).source
    assert mg.diagnose(out.sum()).layers[0].weight_gradient is not None
    with pytest.raises(ValueError, match="smaller tensor or fewer writes"):
        mg.walkthrough(out.sum())


@pytest.mark.parametrize("copy", [mg.clone, lambda y: mg.cat([y, y]), lambda y: y[[0, 1]], mg.exp])
def test_the_views_take_a_copy_that_was_made_between_writes(copy):
    y = leaf([1, 2, 3]) * 1
    y[0] = 5
    copied = copy(y)
    y[1] = 7
    loss = (copied * copied).sum() + y.sum()
    assert "overwritten" not in mg.draw(loss).source and "write" in mg.walkthrough(loss).html


def test_looking_at_a_view_records_nothing():
    base = leaf([1, 2]) * 1
    view = base[:1]
    base[0] = leaf(5)
    before = tick()
    assert "grad_fn=<read>" in repr(view) and not view.is_leaf
    assert tick() == before + 1
