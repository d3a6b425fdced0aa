"""Inputs at which the textbook formula, taken literally, gives a wrong gradient."""

import math
from math import exp, inf, nan

import numpy as np
import pytest

import minigrad
import minigrad as mg
from minigrad.nn import functional as F
from tests.helpers import assert_close, gradients, leaf

MATRIX, VECTOR, WEIGHTS = [[1, 2], [3, 5]], [7, 11], np.array([1, 10])


def add_one_twice(x):
    y = x.clone()
    y[[0, 0]] += 1
    return y


# name: (function, operands, the gradient of its sum for each)
EXACT = {
    "repeated index": (
        lambda x: x[[2, 0, 2, -1]] * np.array([1, 10, 100, 1000]), [[5, 6, 7]], [[10, 0, 1101]]
    ),
    "repeated pair": (lambda x: x[[1, 1, 0], [0, 0, 1]], [MATRIX], [[[0, 1], [2, 0]]]),
    "repeated write": (add_one_twice, [VECTOR], [[1, 1]]),
    "reversed slice": (lambda x: x[::-1] * WEIGHTS, [VECTOR], [[10, 1]]),
    "broadcast": (
        lambda a, b, c: a * b + c,
        [[[[2]], [[3]]], [[1, 4, 7]], 5],
        [[[[12]], [[12]]], [[5] * 3], 6]
    ),
    "zero base": (lambda x: x**0 + 3 * x**1 + x**2, [0], [3]),
    "zero base and exponent": (lambda x, y: x**y, [[0, 0], [0, 2]], [[0, 0], [0, 0]]),
    "negative base": (lambda x: x**3 + x**-2, [-2], [12.25]),
    "tied maximum": (lambda x: x.max(), [[4, -1, 4]], [[0.5, 0, 0.5]]),
    "zeros in a product": (
        lambda x: x.prod(1),
        [[[5, 0, 7], [0, 0, 4], [2, 3, 4]]],
        [[[0, 35, 0], [0] * 3, [12, 8, 6]]]
    ),
    "norm of zero": (lambda x: x.norm() + x.norm() ** 2 + x.norm(3), [[0, 0]], [[0, 0]]),
    "std of a constant": (lambda x: x.std(), [[2, 2]], [[0, 0]]),
    "matrix @ vector": (
        lambda m, v: (m @ v) * WEIGHTS, [MATRIX, VECTOR], [[[7, 11], [70, 110]], [31, 52]]
    ),
    "vector @ matrix": (
        lambda m, v: (v @ m) * WEIGHTS, [MATRIX, VECTOR], [[[7, 70], [11, 110]], [21, 53]]
    ),
    "vector @ itself": (lambda v: v @ v, [VECTOR], [[14, 22]]),
    "batch @ vector": (
        lambda b, v: b @ v, [[MATRIX] * 3, VECTOR], [[[VECTOR] * 2] * 3, [12, 21]]
    ),
    "masked logit": (lambda z: F.cross_entropy(z, [0]), [[[5000, -inf, 5000]]], [[[-0.5, 0, 0.5]]]),
    "masked logit, soft labels": (
        lambda z: F.cross_entropy(z, [[1.0, 0, 0]]), [[[1, -inf, 1]]], [[[-0.5, 0, 0.5]]]
    ),
    "confident logits": (
        lambda z: F.binary_cross_entropy_with_logits(z, [1, 0]),
        [[45, -45]],
        [[-exp(-45) / 2, exp(-45) / 2]],
    ),
    "all labels ignored": (lambda z: F.cross_entropy(z, [-100]), [[[1, 2]]], [[[0, 0]]]),
    "ignored row of NaN": (
        lambda z: F.cross_entropy(z, [0, -100]), [[[0, 0], [nan, 1]]], [[[-0.5, 0.5], [0, 0]]]
    ),
    "other branch": (lambda x: mg.where(x > 0, x.sqrt(), 2 * x), [[-9, 16]], [[2, 0.125]]),
    "ReLU before a root": (lambda x: x.relu().sqrt(), [[-9, 16]], [[0, 0.125]]),
    "unused row of a product": (
        lambda x, w: (x @ w)[0], [[[1, 2], [inf, nan]], [3, 4]], [[[3, 4], [0, 0]], [1, 2]]
    ),
}  # fmt: skip

# In float32, where a square or a product on the way would leave the range.
EXTREME = {
    "division": (lambda b: b.detach() / b, [3e-25, 3e25], [-1 / 3e-25, -1 / 3e25]),
    "sigmoid": (mg.sigmoid, [-900, 0, 900], [0, 0.25, 0]),
    "tanh": (mg.tanh, [-900, 0, 900], [0, 1, 0]),
    "softplus": (F.softplus, [-900, 0, 900], [0, 0.5, 1]),
    "elu": (F.elu, [-900, 900], [0, 1]),
    "silu": (F.silu, [-900, 900], [0, 1]),
    "logsumexp": (lambda x: x.logsumexp(0), [1e30, 1e30, -1e30], [0.5, 0.5, 0]),
    "product": (mg.prod, [1e-25, 3e-25], [3e-25, 1e-25]),
    "tiny norm": (mg.norm, [3e-25, 4e-25], [0.6, 0.8]),
    "huge norm": (mg.norm, [3e25, 4e25], [0.6, 0.8]),
}


@pytest.mark.parametrize(("f", "operands", "expected"), EXACT.values(), ids=EXACT)
def test_exact_gradient(f, operands, expected):
    for found, wanted in zip(gradients(f, *operands), expected, strict=True):
        assert_close(found, wanted)


@pytest.mark.parametrize(("f", "x", "expected"), EXTREME.values(), ids=EXTREME)
def test_extreme_scale(f, x, expected):
    assert_close(gradients(f, x, dtype=np.float32)[0], expected, rtol=1e-5, atol=1e-36)


ROW_WISE = {
    **{name: getattr(mg, name) for name in
       ["exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "sigmoid", "abs"]},
    **{name: lambda x, name=name: getattr(x, name)(dim=1) for name in
       ["softmax", "log_softmax", "logsumexp", "prod", "norm", "std", "var", "amax", "cumsum"]},
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": lambda x: x**x,
    "gelu": F.gelu,
    "layer_norm": lambda x: F.layer_norm(x, 2),
    "linear": lambda x: F.linear(x, mg.ones(3, 2)),
}  # fmt: skip


@pytest.mark.parametrize("bad", [0, -1, inf, -inf, nan])
@pytest.mark.parametrize("f", ROW_WISE.values(), ids=ROW_WISE)
def test_a_row_that_the_loss_never_uses_gets_zero(f, bad):
    (alone,) = gradients(lambda x: f(x)[0] ** 2, [[0.5, 1.5]])
    (found,) = gradients(lambda x: f(x)[0] ** 2, [[0.5, 1.5], [bad, bad]])
    assert_close(found, [alone[0], [0, 0]], atol=1e-15)


def test_a_nan_that_the_loss_does_use_is_not_hidden():
    assert np.isnan(gradients(mg.sqrt, [-1])[0]).all()
    assert np.isnan(gradients(lambda w: mg.tensor([[nan, 1.0]]) @ w, [1, 1])[0]).tolist() == [1, 0]


def test_a_zero_upstream_gradient_still_has_a_derivative():
    assert mg.grad(mg.grad(lambda x: np.sin(x) ** 2))(0.0) == 2
    second = mg.hessian(lambda x: mg.where(x > 0, x.sqrt(), x**2).sum())(np.array([-1.0, 4]))
    assert_close(second, [[2, 0], [0, -1 / 32]])


# At 0, each meets 0 · ∞ in an element that the loss does use. By the formula, the slope is not 0.
SINGULAR = [
    lambda x: x.sqrt() ** 2,
    lambda x: x.sqrt() * x.sqrt(),
    lambda x: (x ** (1 / 3)) ** 3,
    lambda x: x.sqrt().cos(),
    lambda x: x.log().exp(),
    lambda x: x.sqrt() @ x.sqrt(),
    lambda x: x.sqrt().norm() ** 2,
    lambda x: F.mse_loss(x.sqrt(), [0.0]),
    lambda x: mg.where(x >= 0, x.sqrt(), 0) ** 2,
]


@pytest.mark.parametrize("f", SINGULAR)
def test_a_gradient_that_only_happens_to_be_zero_hides_no_infinity(f):
    assert not np.isfinite(gradients(f, [0])[0]).any()


@pytest.mark.parametrize(
    "f",
    [lambda x: x.norm() ** 2, lambda x: x.norm(3) ** 2, lambda x: x.std() ** 2, mg.norm],
)
def test_the_second_derivative_at_the_tip_of_a_norm(f):
    assert_close(mg.grad(f)(np.zeros(2)), [0, 0])
    assert not np.isfinite(np.diag(mg.hessian(f)(np.zeros(2)))).any()


class Double(mg.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, g: g * 2)


def written_over(y):
    y = y.clone()
    y[0] = 0
    return y


def hooked(y):
    y.register_hook(lambda g: g * 1)
    return y[1]


# Each cuts off the first of two elements, whose value is 0, and passes the second on as it is.
CUTS = {
    "where": lambda y: mg.where(y > 0, y, 5),
    "index": lambda y: y[[1]],
    "mask": lambda y: y * mg.tensor([0.0, 1]),
    "bool mask": lambda y: y * (y > 0),
    "zero": lambda y: 0 * y + y[1] / 2,
    "selecting matrix": lambda y: np.array([[0.0, 1]]) @ y,
    "relu": lambda y: (y - 1).relu(),
    "clamp": lambda y: y.clamp(min=1),
    "maximum": lambda y: y.maximum(1),
    "max": lambda y: y.max(),
    "write": written_over,
    "hook": hooked,
    "Function": lambda y: Double.apply(y)[1] / 2,
    "own op": mg.Op("own", lambda y: y * (y > 1), [lambda g, out, y: (y > 1) * g]),
    "own op on arrays": lambda y: mg.Op("own", np.copy, [lambda g, out, y: g.copy()])(y)[1],
}


@pytest.mark.parametrize("root", [mg.sqrt, mg.Op("root", np.sqrt, [lambda g, out, x: g / 2 / out])])
@pytest.mark.parametrize("cut", CUTS)
def test_every_way_to_cut_an_element_off(cut, root):
    def f(x):
        return CUTS[cut](root(x)).sum()

    assert_close(gradients(f, [0, 4])[0], [0, 1 / 4])
    if cut != "own op on arrays":
        assert_close(mg.hessian(f)(np.array([0.0, 4])), [[0, 0], [0, -1 / 32]])


def test_a_zero_in_the_seed_cuts_an_element_off():
    x = leaf([0, 4])
    x.sqrt().backward([0, 1])
    assert_close(x.grad, [0, 1 / 4])


def test_an_unused_row_of_nan_leaves_a_networks_gradients_alone():
    model, x = (
        mg.nn.MLP([2, 4, 3], mg.nn.Tanh).double(),
        mg.tensor([[1, 2], [nan, inf]], mg.float64),
    )
    found = [
        mg.autograd.grad(F.cross_entropy(model(x[:n]), [1, -100][:n]), list(model.parameters()))
        for n in (1, 2)
    ]
    for pair in zip(*found):
        assert_close(*pair)


def test_only_the_last_write_to_a_place_counts():
    out, values = mg.zeros(2, dtype=mg.float64), leaf([1, 2, 3])
    out[[0, 0, 1]] = values
    out.sum().backward()
    assert (out.tolist(), values.grad.tolist()) == ([2, 3], [0, 1, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_gelu_is_as_accurate_as_erfc(dtype):
    x = np.random.default_rng(0).uniform(-45, 12, 20_000).astype(dtype)
    exact = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
    error = abs(minigrad.nn.functional.gelu(minigrad.tensor(x)).numpy() - exact)
    rounding = 3 + (x * x if dtype is np.float64 else 0)  # of erfc's own argument
    assert (error <= rounding * np.finfo(dtype).eps * abs(exact) + 50 * np.finfo(dtype).tiny).all()
    ends = minigrad.nn.functional.gelu(minigrad.tensor([np.inf, np.nan, 0], dtype))
    np.testing.assert_array_equal(ends.numpy(), [np.inf, np.nan, 0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softplus_and_its_loss_are_exact_far_into_the_tails(dtype):
    z = np.r_[np.linspace(-80, 19, 991), 0, 1e-20].astype(dtype)
    exact, rtol = np.logaddexp(0, z.astype(np.longdouble)).astype(float), 4 * np.finfo(dtype).eps
    assert_close(F.softplus(mg.tensor(z)), exact, rtol)
    losses = F.binary_cross_entropy_with_logits(mg.tensor(-z), np.ones_like(z), reduction="none")
    assert_close(losses, exact, rtol)


@pytest.mark.parametrize("n", [3, 4, 5, 6, 15, -2, -3, -4, -8, 3.0])
def test_a_small_whole_power_equals_numpys(n):
    x = np.array([0, -0.0, 0.3, -7, 1e-30, -1e200, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(mg.tensor(x).pow(n).numpy(), np.power(x, n), rtol=2e-15)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_topk_is_the_start_of_a_stable_sort_with_any_ties_or_nans(largest, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(9, 2, 11)).round(seed % 4 * 2)
    x.flat[: seed % 3] = np.nan
    for dim, k in [(0, 1), (0, 4), (2, 3), (1, 2), (2, 0)]:
        order = mg.tensor(x).argsort(dim, descending=largest).narrow(dim, 0, k)
        assert mg.tensor(x).topk(k, dim, largest).indices.tolist() == order.tolist()


@pytest.mark.parametrize(("offset", "size"), [(0, 1), (1.9, 1), (3, 1), (1e4, 1), (3e18, 1e13)])
def test_a_norm_in_float32_keeps_its_digits_far_from_0(offset, size):
    x = (offset + size * np.random.default_rng(0).normal(size=(3, 500))).astype("float32")
    exact = x.astype(float) - x.astype(float).mean(1, keepdims=True)
    exact /= np.sqrt(exact.var(1, keepdims=True) + 1e-5)
    assert_close(F.layer_norm(mg.tensor(x), 500), exact, rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize(
    ("make", "tolerance"),
    [
        (lambda rng: (rng.random((2, 2, 700, 700)) < 0.78) * 0.7, 2e-6),
        (lambda rng: (rng.random((64, 3, 64, 64)) < 0.78) * 0.7, 5e-6),
        (lambda rng: 1e6 + rng.normal(size=(60_000, 4)), 5e-4),
    ],
)
def test_a_norm_in_float32_keeps_its_digits_over_a_long_sum(make, tolerance):
    x = make(np.random.default_rng(0)).astype("float32")
    axis = (0, *range(2, x.ndim))
    exact = x - x.mean(axis, float, keepdims=True)
    exact /= np.sqrt(exact.var(axis, keepdims=True) + 1e-5)
    assert_close(F.batch_norm(mg.tensor(x), None, None, training=True), exact, 0, tolerance)


@pytest.mark.parametrize(
    "f", [F.leaky_relu, F.elu, F.softplus, lambda x, beta: F.smooth_l1_loss(x, -x, beta=beta)]
)
def test_an_activations_setting_never_loses_its_gradient_in_silence(f):
    x = leaf([-1, 2])
    assert_close(f(x, mg.tensor(0.5)), f(x, 0.5))
    for setting in leaf(1), mg.ones(2):
        with pytest.raises(TypeError, match="one fixed number"):
            f(x, setting)


def test_an_unsigned_argument_counts_as_its_number():
    x, two = mg.arange(25).reshape(5, 5), np.uint8(2)
    assert x.diag(two).tolist() == [2, 8, 14]
    assert x[0].topk(two).values.tolist() == [4, 3]
    assert x[0].roll(two).tolist() == [3, 4, 0, 1, 2]


@pytest.mark.parametrize("size", [5, 50])
def test_indices_that_do_not_broadcast_raise_the_same_error_at_any_size(size):
    with pytest.raises(IndexError):
        mg.zeros(size, size)[[3, 1], [4, 1, 2]]
