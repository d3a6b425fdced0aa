"""One NaN, inf or -inf in an operand of every op and layer. It must show there, and only there."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F
from minigrad.trees import leaves
from tests.catalog import CASES, MATRIX_CASES, example
from tests.helpers import assert_close, leaf, numbers
from tests.nn.test_images_and_sequences import SWEEPS
from tests.ops.test_against_pytorch import value_and_gradients

BAD = [np.nan, np.inf, -np.inf]
# Where PyTorch gives a NaN the value 0 or the slope 0, and we let it show.
SHOWN = ("abs", "sign", "cast", "norm p=1", "norm p=inf", "l1", "clamp", "quantile")
# Where the two differ on which of inf and NaN comes out, or on a mask that hides a NaN.
OTHER_VALUES = ("bce on logits", "batch_norm", "attention", "soft_cross_entropy", "kl of logs")
OTHER_VALUES += ("batch_norm_in_eval_mode",)
# Here the value is NumPy's, SciPy's or LAPACK's own, and PyTorch's library gives another.
OTHER_VALUES += ("np gammaln", "np cbrt", *MATRIX_CASES)
# These refuse a NaN, in both libraries.
REFUSING = ("categorical", "multinomial", "normal")


def compare(ours, theirs, shows_more=False):
    (value, *gradients), (their_value, *their_gradients) = ours, theirs
    if not shows_more:
        np.testing.assert_allclose(value, their_value, atol=1e-9)
    for found, expected in zip(map(numbers, gradients), map(numbers, their_gradients)):
        # Where PyTorch has a NaN, we may know that the loss does not use that element.
        known = np.isfinite(expected)
        assert shows_more or np.allclose(found[known], expected[known], atol=1e-9)
    assert not (np.isfinite(value) & ~np.isfinite(their_value)).any()


@pytest.mark.parametrize("name", [name for name in CASES if name not in OTHER_VALUES + REFUSING])
@settings(max_examples=4)
@given(st.data())
def test_each_op_against_pytorch(torch, name, data):
    f, arrays = example(data, name)
    for i, bad in [(i, bad) for i, array in enumerate(arrays) if array.size for bad in BAD]:
        spoiled = [array.copy() for array in arrays]
        spoiled[i].flat[arrays[i].size // 2] = bad
        if name == "bce" and bad != bad:
            continue  # PyTorch refuses it
        ours, theirs = (value_and_gradients(T, f, spoiled) for T in (mg, torch))
        is_shown = name.startswith(SHOWN) and (bad != bad or name == "quantile")
        compare(ours, theirs, is_shown or (name == "bce" and i == 0))


@pytest.mark.parametrize("name", SWEEPS)
@pytest.mark.parametrize("bad", BAD)
def test_each_layer_against_pytorch(torch, name, bad):
    for rng in map(np.random.default_rng, range(8)):
        options, shapes = SWEEPS[name](rng, lambda *xs, rng=rng: xs[rng.integers(len(xs))])
        layers = {T: getattr(T.nn, name)(*options).double().eval() for T in (mg, torch)}
        layers[mg].load_state_dict({k: numbers(x) for k, x in layers[torch].state_dict().items()})
        x = rng.normal(size=shapes[0])
        x.flat[rng.integers(x.size)] = bad
        with warnings.catch_warnings(action="ignore"):  # of a copy that "same" padding needs
            found = [
                value_and_gradients(T, lambda _, x, layer=layer: leaves(layer(x))[0], [x])
                for T, layer in layers.items()
            ]
        compare(*found)


@pytest.mark.parametrize(
    "f",
    [
        F.relu, F.leaky_relu, F.elu, F.gelu, F.silu, F.softplus, mg.abs, mg.amax,
        lambda x: x.clamp(0, 6), lambda x: x.maximum(0), lambda x: x.quantile(0.1),
        lambda x: F.max_pool2d(x[None, None], (1, 3)), lambda x: x.max(0).values,
        lambda x: F.binary_cross_entropy(x.sigmoid(), mg.ones(3)),
    ],
)  # fmt: skip
def test_a_nan_loss_stops_the_step(f):
    w = leaf([1, np.nan, 3])
    (f(w) ** 2).sum().backward()
    assert w.grad.isnan().tolist()[1]
    with pytest.raises(FloatingPointError):
        mg.optim.SGD([w]).step()


def test_max_pooling_sends_nothing_to_its_padding(torch):
    x = np.full((1, 4, 4), -np.inf)
    for options in [(2, 2, 1), (3, 1, 1), (2, 1, 1, 2)]:
        f = lambda T, x, options=options: T.nn.functional.max_pool2d(x, *options)  # noqa: E731
        assert_close(*(value_and_gradients(T, f, [x])[1] for T in (mg, torch)))


def test_infinities_in_a_quantile_a_mask_and_a_norm():
    x = mg.tensor([-np.inf, 1, 2, np.inf, np.inf])
    assert x.quantile([0, 0.1, 0.5, 0.6, 0.9]).tolist() == [-np.inf, -np.inf, 2, np.inf, np.inf]
    keys = mg.tensor([[1.0], [np.nan]])
    seen = mg.tensor([[True, False], [True, True]])
    found = F.scaled_dot_product_attention(mg.ones(2, 1), keys, mg.ones(2, 1), seen)
    assert found.isnan().tolist() == [[False], [True]]
    assert nn.BatchNorm1d(2)(x[[0, 1, 2, 1]].view(2, 2)).isnan().tolist() == [[True, False]] * 2
