import itertools
import operator
import warnings

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import minigrad
from minigrad.core.engine import backpropagate, chain_rule
from tests.catalog import CASES, dims, example, shapes
from tests.helpers import assert_close, numbers


def value_and_gradients(T, f, arrays):
    leaves = [T.tensor(array, requires_grad=True) for array in arrays]
    out = f(T, *leaves)
    out.backward(T.tensor(np.random.default_rng(0).normal(size=tuple(out.shape))).to(out.dtype))
    return [numbers(out), *(np.zeros(x.shape) if x.grad is None else x.grad for x in leaves)]


def assert_same(ours, theirs, **tolerance):
    assert_close(ours, theirs, **tolerance)
    assert numbers(ours).dtype == numbers(theirs).dtype


@pytest.mark.parametrize("name", CASES)
@given(st.data())
def test_values_and_gradients(torch, name, data):
    f, arrays = example(data, name)
    for found in zip(*(value_and_gradients(T, f, arrays) for T in (minigrad, torch))):
        assert_close(*found, atol=1e-12)


SECOND_ORDER = [
    "sinh", "cosh", "atan2", "cumprod", "long cumprod", "kl", "kl of logs", "categorical", "normal",
    "multinomial", "transposed_convolution", "cells", "pad", "narrow", "repeat each", "swapaxes",
]  # fmt: skip


@pytest.mark.parametrize("name", SECOND_ORDER)
@given(st.data())
def test_second_derivatives(torch, name, data):
    f, arrays = example(data, name)
    assume(all(array.size for array in arrays))  # PyTorch's slope then has no graph

    def squared_slope(T, *xs):
        slopes = T.autograd.grad((f(T, *xs) ** 2).sum(), xs, create_graph=True)
        return sum((slope**2).sum() for slope in slopes)

    for found in zip(*(value_and_gradients(T, squared_slope, arrays) for T in (minigrad, torch))):
        assert_close(*found, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    ("f", "values"),
    [
        (lambda T, x: x.cumprod(0), [2, 0, 3, 0, 5, 0.5]),
        (lambda T, x: x[:3].atan2(x[3:]), [0, 0, -1, 0, -2, 0]),
        (lambda T, x: T.nn.KLDivLoss(reduction="sum")(x, T.tensor([0.0, 1]).to(x.dtype)), [-1, -2]),
        (lambda T, x: T.distributions.Categorical(logits=x).entropy(), [-np.inf, 1, 2]),
        (lambda T, x: T.distributions.Categorical(x).log_prob(T.arange(3)), [0, 1, 3]),
    ],
)
def test_at_zeros(torch, f, values):
    results = (value_and_gradients(T, f, [np.array(values, float)]) for T in (minigrad, torch))
    for found in zip(*results):
        assert_close(*found, atol=1e-12)


@pytest.mark.parametrize("name", CASES)
@given(st.data())
def test_float32_stays_float32(name, data):
    f, arrays = example(data, name)
    leaves = [minigrad.tensor(array, minigrad.float32, requires_grad=True) for array in arrays]
    out = f(minigrad, *leaves)
    slope = minigrad.autograd.grad((out * out).sum(), leaves[0], create_graph=True)[0]
    assert out.dtype == slope.dtype == minigrad.float32
    on_the_way = []

    def visit(node, g):
        on_the_way.append(g)
        return chain_rule(node, g)

    on_the_way += backpropagate(out.grad_fn, np.ones(out.shape, np.float32), visit).values()
    assert {g.dtype for g in on_the_way} == {minigrad.float32}


def test_a_conversion_has_derivatives_of_both_orders(torch):
    def derivatives(T):
        x = T.tensor([0.5, 2.0], requires_grad=True)
        y = (x.double() ** 2).float() * x * T.tensor([3.0, 4], dtype=T.float64)
        (slope,) = T.autograd.grad(y.sum(), x, create_graph=True)
        return slope, T.autograd.grad(slope.sum(), x)[0]

    for found in zip(derivatives(minigrad), derivatives(torch)):
        assert_same(*found)


CORNERS = {
    "abs": lambda T, x: x.abs(),
    "relu": lambda T, x: x.relu(),
    "leaky_relu": lambda T, x: T.nn.functional.leaky_relu(x),
    "elu": lambda T, x: T.nn.functional.elu(x, 0.5),
    "clamp": lambda T, x: x.clamp(0, 1),
    "maximum": lambda T, x: T.maximum(x, x[1]),
    "minimum": lambda T, x: T.minimum(x, x[3]),
    "max": lambda T, x: x.max(),
    "max along a dim": lambda T, x: x.max(0).values,
    "amin": lambda T, x: x[1:].amin(0),
    "norm": lambda T, x: x[1:3].norm() + x.norm(1),
    "std": lambda T, x: x[3:].std(),
    "prod": lambda T, x: x.prod() + x[2:].prod(),
    "powers": lambda T, x: x**0 + x**1 + x**2,
    "tensor powers": lambda T, x: x[1:] ** x[3],
    "l1": lambda T, x: T.nn.functional.l1_loss(x, T.zeros_like(x)),
    "smooth l1": lambda T, x: T.nn.functional.smooth_l1_loss(x, T.zeros_like(x)),
}


@pytest.mark.parametrize("f", CORNERS.values(), ids=CORNERS)
def test_corners_and_ties(torch, f):
    x = np.array([-1.0, 0, 0, 1, 1])
    for found in zip(*(value_and_gradients(T, f, [x]) for T in (minigrad, torch))):
        assert_close(*found, atol=1e-12)


@pytest.mark.parametrize("name", ["argmax", "argmin", "any", "all", "sum", "prod"])
@given(st.data())
def test_reductions_of_integers(torch, name, data):
    shape = data.draw(shapes(min_side=1))
    array = np.random.default_rng(0).integers(0, 3, shape, np.int32)
    for args in [(), (data.draw(dims(shape)), data.draw(st.booleans()))]:
        assert_same(*(getattr(T.tensor(array), name)(*args) for T in (minigrad, torch)))


@pytest.mark.parametrize("name", ["mean", "var", "std", "logsumexp", "softmax", "cumsum", "norm"])
def test_reducing_nothing(torch, name):
    ours = getattr(minigrad.zeros(2, 0), name)(dim=1)
    with warnings.catch_warnings(action="ignore"):
        assert_same(ours, getattr(torch.zeros(2, 0), name)(dim=1))


@pytest.mark.parametrize("name", ["add", "mul", "truediv", "pow", "floordiv", "mod", "lt", "eq"])
def test_type_promotion(torch, name):
    kinds = ["uint8", "int32", "int64", "float32", "float64"]
    operands = [np.full(shape, 3, kind) for kind in kinds for shape in [(), (2,)]]
    for a, b in itertools.product(operands, [*operands, 2, 2.5]):
        pairs = [
            (T.tensor(a), T.tensor(b) if hasattr(b, "shape") else b) for T in (minigrad, torch)
        ]
        assert_same(*(getattr(operator, name)(x, y) for x, y in pairs), rtol=1e-6)
        assert_same(*(getattr(operator, name)(y, x) for x, y in pairs), rtol=1e-6)


@pytest.mark.parametrize(
    "code",
    [
        "T.tensor([1, 2])", "T.tensor([1, 2.5])", "T.tensor(True)", "T.tensor([])", "T.zeros(2, 0)",
        "T.ones((2, 3), dtype=T.long)", "T.full((2,), 7)", "T.full((2,), 7.0)", "T.eye(2, 3)",
        "T.arange(4)", "T.arange(1, 2, 0.25)", "T.arange(5, 0, -2)", "T.linspace(-1, 1, 5)",
        "T.zeros_like(T.arange(2))", "T.full_like(T.ones(2), 3)", "T.Tensor([1, 2])",
        "T.arange(3).exp()", "T.tensor([-1.7, 2.5]).long()", "T.tensor([0.5, 1.5, -2.5]).round()",
        "(T.arange(3) > 0).float().mean()", "(T.arange(3) > 0).sum()", "~(T.arange(3) > 0)",
        "T.where(T.arange(3) > 0, 1.0, 0.0)", "T.cat([T.tensor([]), T.ones(2, 2)])",
        "T.cat([T.arange(2), T.ones(2)])", "T.nn.functional.one_hot(T.tensor([0, 2]))",
        "T.arange(24).reshape(2, 3, 4)[0, :, [1, 2]]", "T.arange(6).view(2, 3)[:, True]",
        "T.arange(6).view(2, 3)[T.arange(6).view(2, 3) > 2]", "T.ones(2, 1).expand(3, -1, 4)",
        "T.arange(6).view(2, 3)[[0, 1], [2, 0]]", "T.arange(6).split([1, 5])[1]",
        "T.tensor([1.0, float('nan')]).max()", "T.tensor([float('nan')]).relu()",
        "T.arange(end=3)", "T.tensor([1.26, -0.75, 150]).round(decimals=1)",
        "T.sum(input=T.ones(2))",
        "T.reshape(shape=(2, 1), input=T.ones(2))", "T.permute(T.eye(2, 3), dims=(1, 0))",
        "T.stack(T.where(T.eye(2, 3) == 0))", "T.eye(2).nonzero()", "T.tensor([3, 1, 3]).argsort()",
        "T.cat(T.tensor([3, 1, 3]).unique(return_inverse=True, return_counts=True))",
        "T.tensor([[2, 1], [0, 5], [2, 1]]).unique(dim=0)", "T.tensor([1, 3, 3]).sort(0, True)[1]",
        "T.cat(T.histogram(T.arange(9.0) ** 2, bins=4))", "T.ones(2).isclose(T.tensor([1.0, 1.1]))",
        "T.histogram(T.arange(9.0), 2, range=(1, 5), weight=T.arange(9.0), density=True).hist",
        "T.zeros(3).scatter_(dim=0, index=T.tensor(1).view(1), value=2)", "T.eye(2).logical_not()",
        "T.zeros(3).scatter_(0, T.tensor(1), value=2)", "T.ones(2, 2, dtype=T.bool).tril()",
        "T.logical_and(T.arange(3), T.arange(3.0) - 1)", "T.logical_or(T.eye(2), T.zeros(2))",
        "T.logical_xor(T.eye(2), T.ones(2))",
        "T.stack(T.meshgrid(T.arange(2), T.arange(3), indexing='ij'))",
        "(T.add(T.ones(2), 1, out=(out := T.empty(0))), out)[1]", "T.zeros(2, out=T.ones(2))",
        "(T.matmul(T.eye(2), T.ones(2), out=(out := T.zeros(2, 2))[0]), out)[1]",
        "T.max(T.eye(2), 0, out=(T.empty(0), T.zeros(2).long())).indices",
        "T.tensor(T.ones(2, requires_grad=True).numpy(force=True))", "T.normal(T.zeros(2, 3)) * 0",
    ],
)  # fmt: skip
def test_expression(torch, code):
    assert_same(*(eval(code, {"T": T}) for T in (minigrad, torch)), rtol=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_a_large_weight_with_many_uses_of_every_kind(torch, seed):
    rng = np.random.default_rng(seed)
    uses, is_leaf = rng.integers(6, size=rng.integers(1, 7)), seed % 3

    def f(T, h, leaf):
        w, linear = leaf if is_leaf else (2 * leaf).T, T.nn.functional.linear
        for use in uses:
            if use < 2:
                h = linear(h, w, w[0] if use else None).tanh()
            else:
                h = [h + w[[3, 3]], h @ w, linear(h, w.T), linear(h[None], w[:])[0]][use - 2]
        return h

    arrays = rng.normal(size=(2, 70)), rng.normal(size=(70, 70)) / 8
    for pair in zip(*(value_and_gradients(T, f, arrays) for T in (minigrad, torch))):
        assert_close(*pair, atol=1e-12)


@pytest.mark.parametrize("name", ["cholesky", "eigh"])
def test_a_symmetric_matrix_gets_pytorchs_symmetric_gradient(torch, name):
    def f(T, a):
        return T.linalg.cholesky(a) if name == "cholesky" else T.linalg.eigh(a)[1] ** 2

    matrix = np.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 6]])
    for found in zip(*(value_and_gradients(T, f, [matrix]) for T in (minigrad, torch))):
        assert_close(*found, atol=1e-12)
