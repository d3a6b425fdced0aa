"""Under `grad`, awkward NumPy code is right, or is refused in words that name the user's call."""

import collections
import copy
import functools
import math
import pickle
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from tests.helpers import assert_close
from tests.one_rule import check

VECTOR = np.array([0.3, -0.71, 1.23, 0.57])
SINGLE = np.linspace(1, 2, 4, dtype=np.float32)
SERIES = pd.Series([1.0, np.nan, 4, 3])
MASKED = np.ma.array([1.0, -999, 2, 3], mask=[0, 1, 0, 0])


def newtons_root(a):
    x = a
    for _ in range(6):
        x -= (x * x - a) / (2 * x)
    return x


def test_newtons_root_of_two():
    assert_close(mg.value_and_grad(newtons_root)(2.0), [2**0.5, 2**-1.5])
    assert_close(mg.hessian(newtons_root)(2.0), -(2**-1.5) / 4)


class Pair:
    """A user's own kind of number."""

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __rmul__(self, factor):
        return Pair(factor * self.x, factor * self.y)


def pair_potential(v):
    points = np.stack([v[:2], v[2:], v[:2] * v[2:]])
    gaps = points[:, None] - points
    pairs = np.triu_indices(3, 1)
    return 1 / np.linalg.norm(gaps, axis=-1)[pairs] + np.hypot(gaps[..., 0], gaps[..., 1])[pairs]


def in_threads(v):
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(np.sin, v))


def changes_a_constant_later(v):
    scale, empty = np.ones(4), np.ones_like(v)
    first = v * scale * empty + np.dot(np.eye(4), v)
    scale *= 3
    empty += 2
    return first * scale * empty


RIGHT = {
    "item": lambda v: v[0].item() * v[1],
    "a tensor's item": lambda v: mg.sigmoid(v)[0].item() * sum(mg.tanh(v).tolist()),
    "copies": lambda v: copy.copy(v) * copy.deepcopy({"v": v})["v"],
    "a constant": lambda v: max(0.0, v[1]),
    "whole numbers": lambda v: (int(v[2]) + round(v[3]) + math.floor(v[1])) * v,
    "a mask in float64": lambda v: (v > 0) * 0.1 * v,
    "float32 data": lambda v: v * SINGLE,
    "a mixed index": lambda v: (v * np.arange(24.0).reshape(2, 3, 4))[0, :, [0, 1, 1]] ** 3,
    "a list with values": lambda v: np.dot(v[:2], [v[3], 2]) * v[2:] * [v[0], 1],
    "divmod": lambda v: divmod(v, 0.4),
    "the user's own class": lambda v: (v[0] * Pair(v[1], 2)).x,
    "formatting": lambda v: len("%.3f" % v[0] + f"{v[1]:.2f}{v.round(1)}") * v,  # noqa: UP031
    "isscalar": lambda v: np.isscalar(v[0]) * v + np.iterable(v[0]),
    "distances that leave out a point's own": pair_potential,
    "a matrix of values": lambda v: np.block([[1, v[0]], [-1 / v[1], 1]]) @ v[2:],
    "threads": in_threads,
    "a constant that changes later": changes_a_constant_later,
    "an inner derivative": lambda v: mg.grad(lambda u: (u * v).std())(v * v).std(),
    "an inner Jacobian": lambda v: mg.jacobian(np.cumsum)(v * v).max(0) * v.repeat(2)[1],
    "an inner value": lambda v: mg.value_and_grad(lambda s: s**3 * v[1])(v[0]),
    "equal eigenvalues": lambda v: np.sum(np.linalg.eigvalsh(np.eye(3) * v[0]) ** 2),
    "a singular determinant": lambda v: np.linalg.det(
        np.outer(v[:2], [1, 1]) + np.diag(v[2:] - VECTOR[2:])
    ),
    "an op of the user's": lambda v: mg.Op("sin", np.sin, [lambda g, out, x: g * np.cos(x)])(
        v
    ).std(),
}


@pytest.mark.parametrize("name", RIGHT)
def test_these_are_right(name):
    check(RIGHT[name], VECTOR, order=1 if name == "equal eigenvalues" else 2)


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (np.abs, 0),
        (np.sign, 0),
        (lambda x: np.maximum(x, 0), 0.5),
        (lambda x: np.minimum(x, 0), 0.5),
        (lambda x: np.clip(x, 0, 1), 0.5),
        (lambda x: x.clip(max=0), 0.5),
        (lambda x: np.clip(0, x, 1), 0.5),
        (lambda x: np.clip(x, 0, None) + np.log1p(np.exp(-abs(x))), 0.5),
        (lambda x: np.interp(x, [-1, 0, 1], [-3, 0, 3]), 3),
        (lambda x: mg.clip(x, 0, 1), 1),
    ],
)
def test_the_slope_at_a_kink(f, slope):
    assert mg.grad(f)(np.array(0.0)) == slope


def test_a_python_number_acts_as_one():
    check(lambda x: ((x > 0) + (x > 0.1) - (x < 0)) * x, 0.7)
    value, slope = mg.value_and_grad(lambda x: (x * SINGLE).sum())(0.7)
    assert value == (0.7 * SINGLE).sum() and slope == pytest.approx(6)


def test_float32_meets_other_dtypes_as_in_numpy():
    def f(v):
        v *= np.arange(4)
        return np.sum(v * np.float64(0.1)) + np.sum(v * 0.1) + v @ VECTOR

    value, gradient = mg.value_and_grad(f)(SINGLE)
    assert value == f(SINGLE.copy()) and gradient.dtype == np.float32
    assert_close(gradient, np.arange(4) * (0.2 + VECTOR), rtol=1e-6)


def fill_a_plain_array(v):
    out = np.zeros(2)
    out[0] = v[0]


def add_to_a_plain_array(v):
    total = np.zeros(4)
    total += v


def write_after_asarray(v):
    out = np.zeros_like(v)
    plain = np.asarray(out)
    out[0] = v[0]
    return plain.sum()


def float_in_a_thread(v):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: math.sin(v[0])).result()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (fill_a_plain_array, r"`out\[0\]` writes into a plain array.*zeros_like.*np.stack"),
        (add_to_a_plain_array, r"`total \+= v` writes.*a = a \+ x"),
        (write_after_asarray, "np.asarray"),
        (lambda v: np.array([v[0], 1]), r"`np.array\(\[v\[0\], 1\]\)`.*np.stack"),
        (lambda v: np.mean([v[0], 1]), r"`np.mean\(\[v\[0\], 1\]\)`.*np.stack"),
        (lambda v: np.array([[v, -v], [v, v]]), "np.stack.*at each level"),
        (lambda v: np.random.default_rng(0).choice(v, 2), "draw positions"),
        (lambda v: np.random.default_rng(0).normal(v[0]), r"a \+ rng.normal"),
        (lambda v: np.zeros(2).fill(v[0]), "like=w"),
        (lambda v: np.pad(v, 2, "mean"), '"mean".*What is refused'),
        (lambda v: VECTOR.dot(v), r"`VECTOR.dot\(v\)`.*np.dot\(X, w\)"),
        (lambda v: math.sin(v[0]), r"`math.sin\(v\[0\]\)`.*np.sin"),
        (lambda v: math.sin(v[0].item()), "math.sin"),
        (float_in_a_thread, "math.sin"),
        (special.j0, "^scipy.special.j0 has no derivative rule"),
        (lambda v: special.logsumexp(v), r"`special.logsumexp\(v\)` has SciPy"),
        (lambda v: linalg.norm(v), r"`linalg.norm\(v\)` has SciPy"),
        (lambda v: np.linalg.svd(np.diag(v)), "^np.linalg.svd has no"),
        (lambda v: np.sum(v, where=v > 0), "^np.sum has no derivative rule .* with where="),
        (lambda v: np.pad(v, 1, constant_values=v[0]), "^np.pad has no"),
        (lambda v: setattr(v, "shape", (2, 2)), "reshape"),
        (np.fft.fft, "^np.fft.fft has no"),
        (lambda v: np.add.reduceat(v, [0, 2]), "^np.add.reduceat has no"),
        (lambda v: np.place(v, v > 0, 1), "^np.place has no"),
        (lambda v: v * 1j, "complex"),
        (lambda v: v.astype(np.float16), "float16"),
        (lambda v: v.view(np.int64), "astype"),
        (lambda v: v - MASKED, "masked"),
        (lambda v: MASKED - v, "masked"),
        (lambda v: np.ma.masked_less(v, 0), "masked"),
        (lambda v: np.dot(MASKED, v), "masked"),
        (lambda v: v * np.eye(4).view(np.matrix), "np.matrix"),
        (lambda v: np.eye(4).view(np.matrix) * v, "np.matrix"),
        (lambda v: SERIES * v, "pandas"),
        (lambda v: v[0] * SERIES, "pandas"),
        (lambda v: np.add(SERIES, v), "pandas"),
        (lambda v: pd.DataFrame({"v": v}).sum().iloc[0], "pandas"),
        (lambda v: functools.cache(np.sin)(v[0]), "cache"),
        (pickle.dumps, "pickle"),
        (lambda v: mg.minimize(lambda x: (x - v[0]) ** 2, 0.0).x[-1], "minimize has no derivative"),
        (lambda v: mg.minimize(lambda x: x @ x, v).x[-1], "cut the graph"),
    ],
)
def test_these_are_refused_by_name(f, message):
    with pytest.raises(TypeError, match=message):
        mg.grad(f)(VECTOR)


@pytest.mark.parametrize("w", [SERIES, MASKED, np.eye(2).view(np.matrix)])
@pytest.mark.parametrize("run", [mg.compute_gradient, mg.minimize])
def test_other_kinds_of_array_are_refused_as_arguments(run, w):
    with pytest.raises(TypeError, match=r"pandas|masked|np\.matrix"):
        run(np.sum, w)


def test_errors_for_a_tensor_name_the_users_call_too():
    w = mg.tensor(VECTOR)
    for f, message in [
        (fill_a_plain_array, "writes into a plain array|cut its graph"),
        (lambda w: w / w.size, r"the function size itself"),
        (special.j0, "scipy.special.j0"),
    ]:
        with pytest.raises((TypeError, RuntimeError), match=message):
            mg.grad(f)(w)


def test_integers_are_right_where_floats_would_do_the_same():
    check(lambda v: (v**2 / 3 + v @ v - np.sqrt(v).std(), v[::-1] * 2), np.array([1, 2, 4]), 2)
    check(lambda n: (n**2 - 2 * n, n / 2, n**-1, np.exp(n)), 3, 2)
    w = {"x": 1.5, "n": 3, "rows": np.array([2, 0]), "keep": np.array([True, False, True, True])}

    def f(w):
        powers = sum(w["x"] ** k for k in range(w["n"]))
        return powers + (w["x"] * VECTOR)[w["rows"]].sum() + (w["x"] * VECTOR)[~w["keep"]].sum()

    value, gradient = mg.value_and_grad(f)(w)
    assert value == f(w) and gradient["x"] == pytest.approx(4 + VECTOR[:3].sum())


def halve_the_first(v):
    v[0] = v[0] / 2


@pytest.mark.parametrize(
    ("f", "w"),
    [
        (halve_the_first, np.array([3, 4])),
        (lambda v: (v - 5).sum(), np.array([3, 4], np.uint8)),
        (lambda v: np.reciprocal(v).sum(), np.array([3, 4])),
        (lambda v: (v + v).sum(), np.array([True, False])),
        (lambda v: v.choose([0.5, 1.5]).sum(), np.array([1, 0])),
        (lambda v: np.gcd(v, 6).sum(), np.array([3, 4])),
        (lambda n: int(n) * n, 3),
    ],
)
def test_integers_that_are_used_as_such_are_refused(f, w):
    with pytest.raises(TypeError, match=r"integers or bools.*Pass floats"):
        mg.grad(f)(w)


def test_a_value_that_outlives_the_call_acts_as_a_plain_one():
    kept = []

    def f(v):
        kept.append((total := np.sum(v * v)).item())
        return total + (math.sqrt(kept[0]) if len(kept) > 1 else 0)

    for _ in range(2):
        assert_close(mg.grad(f)(VECTOR), 2 * VECTOR)
    assert np.array(kept).tolist() == [np.sum(VECTOR**2)] * 2
    assert type(kept[0] - kept[1]) is type(pickle.loads(pickle.dumps(kept[0]))) is float


def test_a_tensors_names_and_arguments_still_work_on_an_array():
    def f(v):
        return v.relu().sum(dim=0) + v.sum(dim=0) + v.view(2, 2).flatten(1).t()[0, 1]

    assert mg.grad(f)(VECTOR).tolist() == [2, 1, 3, 2]
    assert mg.grad(lambda x: x.exp() + x.detach() * x)(0.0) == 1
    assert mg.grad(lambda v: v.sort(dim=0).values[0])(VECTOR).tolist() == [0, 1, 0, 0]


class Cube(mg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x := mg.as_tensor(x))
        return x**3

    @staticmethod
    def backward(ctx, g):
        return g * 3 * ctx.saved_tensors[0] ** 2


def write_into_a_tensor(m):
    t = mg.zeros(2, 2, dtype=mg.float64)
    t[0] = m[1]
    return t


def add_a_tensor_in_place(m):
    m += mg.sin(m)
    return m.std()


LAYER = nn.Linear(2, 3).double()
TENSOR = mg.tensor([[1.0, 2], [3, 5]], mg.float64)
MEETINGS = [
    mg.tensor, mg.as_tensor, mg.from_numpy, mg.std, mg.linalg.inv, LAYER, nn.Sequential(LAYER),
    Cube.apply, write_into_a_tensor, add_a_tensor_in_place, lambda m: (m * TENSOR).std(),
    lambda m: TENSOR @ m, lambda m: np.concatenate([m, TENSOR]), lambda m: np.dot(TENSOR, m),
    lambda m: mg.cat([m, TENSOR]), lambda m: mg.stack([m, m]), lambda m: mg.einsum("ii", m),
    lambda m: mg.where(TENSOR > 1, m, 0), lambda m: F.linear(TENSOR, m, m[0]),
    lambda m: F.cross_entropy(m, mg.tensor([0, 1])), lambda m: F.mse_loss(TENSOR, m),
    lambda m: F.conv1d(TENSOR, m[..., None], m[0]), lambda m: F.embedding(mg.tensor([1]), m),
    lambda m: F.layer_norm(TENSOR, 2, m[0], m[1]), lambda m: mg.linalg.cholesky(m + 3 * np.eye(2)),
    lambda m: F.batch_norm(TENSOR, None, None, m[0], m[1], True), lambda m: TENSOR.clamp(max=m * 9),
    lambda m: mg.distributions.Normal(m, np.exp(m)).log_prob(m * m), lambda m: TENSOR.mm(m),
    lambda m: F.binary_cross_entropy_with_logits(TENSOR, m * m / 2, m * m, pos_weight=m[0] ** 2),
    lambda m: F.scaled_dot_product_attention(m, m, m, m), lambda m: TENSOR.clone().copy_(m),
]  # fmt: skip


@pytest.mark.parametrize("f", MEETINGS)
def test_an_array_keeps_its_gradient_in_our_own_functions(f):
    m, step = VECTOR.reshape(2, 2), 1e-6 * np.array([[1, -2], [0.5, 3]])

    def plain(m):
        return float((f(m.copy()) ** 2).sum().item())

    value, gradient = mg.value_and_grad(lambda m: (f(m) ** 2).sum())(m)
    assert value == pytest.approx(plain(m), rel=1e-12)
    assert np.sum(gradient * step) == pytest.approx((plain(m + step) - plain(m - step)) / 2, 1e-5)


def test_minimize_gives_f_arrays_and_numbers():
    def f(w):
        return (w["v"].std() - 1) ** 2 + newtons_root(w["a"]) + w["t"].std()

    start = {"v": VECTOR, "a": 2.0, "t": mg.tensor(VECTOR)}
    run = mg.minimize(f, start, steps=3)
    assert run.f[0] == pytest.approx(f(start).item())
    assert run.f[-1] == pytest.approx(f(run.model).item()) == run.function(run.x[-1])
    assert type(run.model["v"]) is np.ndarray and mg.is_tensor(run.model["t"])


def test_the_views_take_a_value_inside_f():
    def f(v):
        total = np.sum(special.expit(v))
        assert "expit" in str(mg.explain(total))
        return total

    mg.grad(f)(VECTOR)


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffle_is_right_for_numbers_and_refused_for_rows():
    def shuffled(x):
        np.random.default_rng(0).shuffle(x)
        return x

    check(shuffled, VECTOR)
    with pytest.raises(TypeError, match="permutation"):
        mg.jacobian(shuffled)(VECTOR.reshape(4, 1))


def test_a_kind_of_dict_stays_that_kind():
    gradient = mg.grad(lambda w: w["a"] ** 2 + w["b"])(collections.defaultdict(float, a=3.0))
    assert gradient == {"a": 6} and type(gradient) is collections.defaultdict
    with pytest.raises(TypeError, match="with respect to a SimpleNamespace"):
        mg.grad(lambda w: w.a)(types.SimpleNamespace(a=1.0))
