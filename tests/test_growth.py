"""Costs that must grow no faster than the job. They count calls and bytes, not seconds."""

import contextlib
import sys
import tracemalloc

import numpy as np
import pytest

import minigrad as mg
from tests.helpers import leaf


def costs(job, n):
    """Return the number of calls that a job makes, and its peak memory."""
    calls = [0]

    def count(*_):
        calls[0] += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        job(n)
        return np.array([calls[0], tracemalloc.get_traced_memory()[1]])
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


def filled_by(statement):
    def job(n):
        names = {"w": leaf(np.ones(64)), "out": mg.zeros(n, 64), "n": n}
        names |= {"x": leaf(np.ones((n, 64))), "flat": names["out"].view(-1), "total": 0}
        names["rows"] = list(names["out"])
        exec(f"for i in range(1, n): {statement}", names)
        (names["out"].sum() + names["total"]).backward()

    return job


def nan_through_many_layers(n):
    model = mg.nn.MLP([2] * n, mg.nn.Tanh)
    model(mg.tensor([np.nan, 1])).sum().backward()
    with contextlib.suppress(FloatingPointError):
        mg.optim.SGD(model.parameters()).step()


def inf_through_many_sums(n):
    total = leaf(1000).exp()
    for _ in range(n):
        total = total * leaf(1)
    total.backward()


def kept_losses_of_many_leaves(n):
    weights, losses = [leaf(1) for _ in range(n)], []
    for _ in range(2):
        losses.append(sum(w * w for w in weights))
        losses[-1].backward()


def pooling_a_long_row(n):
    mg.nn.AdaptiveAvgPool2d((1, 7 * n + 1))(leaf(np.ones((1, 1, 20 * n)))).sum().backward()


def einsum_of_vectors_and_a_matrix(n):
    x, matrix = leaf(np.ones((4 * n, 2))), leaf(np.ones((2, 2)))
    mg.einsum("ai,bj,ij,b->a", x, x, matrix, x[:, 0]).sum().backward()


def many_groups(n):
    class Counted(mg.Tensor):
        def __hash__(self):  # in Python, so that a set's work shows as calls
            return id(self)

    optimizer = mg.optim.Adam([{"params": Counted([1.0], requires_grad=True)} for _ in range(n)])
    for _ in range(n):
        optimizer.add_param_group({"params": Counted([1.0], requires_grad=True)})


def writing_to_a_state_dict_and_loading_it(n):
    model = mg.nn.MLP([2] * n)
    state = model.state_dict()
    for value in state.values():
        value.copy_(mg.ones(2).mul_(2))  # with a write to another tensor in between
    model.load_state_dict(state)


def many_parts(n):
    mg.stack([leaf(i) for i in range(3 * n)]).sum().backward()


def slopes_along_a_chain(n):
    y = leaf(1)
    for _ in range(n):
        y = y + mg.autograd.grad(y.sin(), y, create_graph=True)[0]


JOBS = {
    "rows": filled_by("out[i] = w * i"),
    "rows from the row before": filled_by("out[i] = (out[i - 1] * w).tanh() + w"),
    "rows added to": filled_by("out[i] += w"),
    "elements": filled_by("out[i][0] = w[0]"),
    "rows that are all kept as views": filled_by("rows[i] += w"),
    "rows through a view": filled_by("out[None][0][i] = w * i"),
    "rows of a view that is kept": filled_by("flat[i] = flat[i - 1] * w[0]"),
    "rows from a detached row": filled_by("last = out[i - 1].detach(); out[i] = last * w"),
    "a written tensor read whole": filled_by("i > 1 or out.copy_(w); total = total + out.T.sum()"),
    "columns kept": filled_by("out[i] = w; rows[i] = out[:2, 0].detach()"),
    "rows read": filled_by("total = total + x[i].sum()"),
    "rows read through views": filled_by("total = total + x.T[:, i].sum() + x.view(-1)[i]"),
    "rows beside an unused NaN": filled_by("out[i] = w.where(w > 0, (-w).sqrt()) * out[i - 1]"),
    **{job.__name__: job for job in [kept_losses_of_many_leaves, pooling_a_long_row]},
    **{job.__name__: job for job in [einsum_of_vectors_and_a_matrix]},
    **{job.__name__: job for job in [writing_to_a_state_dict_and_loading_it]},
    **{job.__name__: job for job in [nan_through_many_layers, inf_through_many_sums]},
    **{job.__name__: job for job in [many_groups, many_parts, slopes_along_a_chain]},
}


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_eight_times_the_job_costs_about_eight_times_as_much(job):
    job(50)  # so that nothing is loaded or cached while it is measured
    assert (costs(job, 400) < 11 * costs(job, 50)).all()


def test_an_optimizers_memory_as_its_parameters_are_frozen_in_turn():
    weights = [leaf(np.ones(2000)) for _ in range(40)]

    def train(count):
        optimizer = mg.optim.Adam(weights)
        for frozen in range(count):
            optimizer.zero_grad()
            sum(w.sum() for w in weights[frozen:]).backward()
            optimizer.step()

    assert costs(train, 40)[1] < 2 * costs(train, 2)[1]


@pytest.mark.parametrize("read", ["x[i]", "x.T[:, i]", "x.view(-1)[i]", "x[1:][i - 1][:5]"])
def test_reading_rows_makes_no_array_of_the_whole_size_for_each(read, monkeypatch):
    x, made = leaf(np.ones((200, 64))), []
    loss = sum(eval(read, {"x": x, "i": i}).sum() for i in range(1, 200))
    zeros = np.zeros
    monkeypatch.setattr(np, "zeros", lambda *args: made.append(zeros(*args)) or made[-1])
    loss.backward()
    assert 0 < sum(array.size for array in made) < 4 * x.numel()


@pytest.mark.parametrize("batch", [127, 254, 509])
def test_a_convolutions_memory_does_not_depend_on_the_factors_of_its_batch(batch):
    def job(n):
        mg.nn.Conv2d(128, 512, 1)(mg.ones(n, 128, 1, 1)).sum().backward()

    assert costs(job, batch)[1] < 1.5 * costs(job, 512)[1]


def test_the_gradient_of_a_reused_weight_takes_no_memory_for_each_use():
    w, x = leaf(np.ones((256, 256))), mg.ones(100, 256, dtype=mg.float64)
    losses = {n: sum(mg.nn.functional.linear(x, w).sum() for _ in range(n)) for n in (50, 400)}
    few, many = (costs(lambda n: losses[n].backward(), n)[1] for n in losses)
    assert many < 1.5 * few
