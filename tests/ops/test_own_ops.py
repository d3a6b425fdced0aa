import contextlib

import numpy as np
import pytest

import minigrad as mg
from minigrad import Op
from tests.helpers import assert_close, leaf


def twice(rules):
    return Op("twice", lambda x, *others: np.repeat(x, 2), rules)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([lambda g, out, x: g], r"returned shape \(4,\) for input 0, which has shape \(2,\)"),
        ([lambda g, out, x: np.sum(g)], r"returned shape \(\)"),
        ([lambda g, out, x: (g, g)], "returned tuple"),
        ([lambda g, out, x: 2], "returned int"),
        ([lambda g, out, x: None], "returned NoneType"),
        (lambda g, out, x: g, "needs a list of rules"),
    ],
)
def test_a_slip_in_a_rule_is_named(rules, message):
    with pytest.raises(Exception, match=f"twice.*{message}"):
        twice(rules)(leaf([1, 2])).sum().backward()


def test_a_missing_rule():
    with pytest.raises(TypeError, match="2 operands but has a rule for only 1"):
        twice([lambda g, out, x, y: g])(leaf([1]), leaf([1]))


def test_a_rule_may_use_reshape_and_sum_in_every_view():
    op = twice([lambda g, out, x: g.reshape(-1, 2).sum(1)])
    x = leaf([1, 2], name="x")
    loss = (op(x) ** 2).sum()
    text, names = mg.explain(loss), {}
    exec(text, names)
    assert_close(names["forward_and_backward"](**text.inputs)[1]["x"], [4, 8])
    assert "np.reshape(g, (-1, 2))" in mg.walkthrough(loss).html
    assert mg.autograd.gradgradcheck(op, x)
    with pytest.raises(AttributeError, match=r"\.mean cannot be written out"):
        mg.explain(twice([lambda g, out, x: g.reshape(-1, 2).mean(1) * 2])(x))


SOURCE = """
import numpy as np
import minigrad

POWER = 3
def forward(x):
    return x**POWER
cube = minigrad.Op("cube", forward, [lambda g, out, x: g * 3 * x**2])
"""


def test_an_op_from_a_source_with_no_module_works_in_every_view():
    names = {}
    exec(SOURCE, names)
    loss = names["cube"](leaf([1, 2], name="x")).sum()
    text = mg.explain(loss)
    exec(text, names)
    assert_close(names["forward_and_backward"](**text.inputs)[1]["x"], [3, 12])
    assert "local derivative" in mg.walkthrough(loss).html and "cube" in mg.draw(loss).source
    assert mg.diagnose(loss).findings == []


@pytest.mark.parametrize("forward", [lambda x: x, lambda x: x[:], lambda x: x[::-1][::-1]])
def test_a_result_never_shares_memory_with_an_operand(forward):
    x = leaf([1, 2]) * 1
    y = Op("same", forward, [lambda g, out, x: g])(x)
    y.data[0] = 5
    x[1] = 7
    assert (x.tolist(), y.tolist()) == ([1, 7], [5, 2])


def zero_negatives(array, *others):
    array[(*others, array)[0] < 0] = 0
    return array


def test_an_op_may_not_write_to_its_arguments():
    x = leaf([-1, 2])
    with pytest.raises(TypeError, match="forward writes to one of its arguments"):
        Op("relu", zero_negatives, [lambda g, out, x: g])(x)
    relu = Op("relu", lambda x: np.maximum(x, 0), [zero_negatives])
    for _ in range(2):
        with pytest.raises(TypeError, match="rule writes to one of its arguments"):
            ((relu(x) + x) ** 2).sum().backward()
    assert (x.tolist(), x.grad) == ([-1, 2], None)


def test_an_ops_options_and_a_buffer_that_it_reuses_are_copied():
    buffer, k, x = np.zeros(2), np.ones(2), leaf([0, 1])
    exp = Op("exp", lambda x, k: np.exp(x, out=buffer), [lambda g, out, x, k: g * out * k])
    results = [exp(x * scale, k=k) for scale in (0, 1, 0)]
    k *= 5
    results[1].sum().backward()
    assert_close(x.grad, [1, np.e])
    with pytest.raises(TypeError, match="options get no gradient"):
        exp(x, k=x)


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_write_is_refused_on_any_call_and_not_just_the_first(create_graph):
    def rule(g, out, x):
        if (x < 0).any():
            g[x < 0] = 0
        return g

    def forward(x):
        if (x > 9).any():
            x -= 1
        return np.maximum(x, 0)

    relu = Op("own", forward, [rule])
    relu(leaf([1, 2])).sum().backward(create_graph=create_graph)
    with pytest.raises(TypeError, match="rule writes"):
        (relu(leaf([-1, 2])) * 2).sum().backward(create_graph=create_graph)
    with pytest.raises(TypeError, match="forward writes"):
        relu(leaf([10]))


def test_a_buffer_that_a_rule_reuses_is_copied():
    buffer, x = np.zeros(1), leaf([1])
    double = Op("double", lambda x: 2 * x, [lambda g, out, x: np.multiply(g, 2, out=buffer)])
    (double(x) + 10 * double(x)).backward()
    assert x.grad == 22


def test_a_rules_result_takes_its_operands_dtype():
    flat = Op("flat", np.floor, [lambda g, out, x: np.zeros(x.shape, bool)])
    w = mg.ones(2000, requires_grad=True)
    (w[0] * 0.5 + flat(w).sum()).backward()
    assert w.grad.sum() == 0.5
    Op("huge", np.floor, [lambda g, out, x: g * np.float64(1e100)])(w).sum().backward()
    with pytest.raises(FloatingPointError, match="huge"):
        mg.optim.SGD([w]).step()


def test_np_add_at_cannot_change_an_operand():
    def rule(g, out, x):
        np.add.at(x, [0], 5)
        return g

    w = mg.ones(2, requires_grad=True)
    with contextlib.suppress(TypeError):  # some versions of NumPy do refuse it
        mg.Op("same", lambda x: x, [rule])(w).sum().backward()
    assert w.tolist() == [1, 1]


def test_a_numpy_number_as_an_option_stays_a_number():
    op = mg.Op("times", lambda x, k: x * round(k), [lambda g, out, x, k: g * round(k)])
    assert op(mg.ones(2), k=np.float64(2.2)).tolist() == [2, 2]


def test_a_rule_with_too_few_arguments_names_its_op():
    cube = mg.Op("cube", lambda x: x**3, [lambda g, x: g * 3 * x**2])
    with pytest.raises(TypeError, match=r"cube's rule takes \(g, x\).* 3 arguments: g, out and"):
        cube(leaf(2)).backward()
