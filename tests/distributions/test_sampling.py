"""Samples against their known means and spreads. The catalog compares the rest with PyTorch."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.distributions import Categorical, Normal
from minigrad.distributions.multinomial import Multinomial
from tests.helpers import assert_close, leaf

SHARES = np.array([[0.1, 0, 0.9], [0.5, 0.5, 0]])


def test_categorical_draws_each_row_by_its_own_shares():
    drawn = Categorical(mg.tensor(7 * SHARES)).sample((20_000,))
    assert (drawn.shape, drawn.dtype) == ((20_000, 2), mg.int64)
    found = mg.nn.functional.one_hot(drawn, 3).double().mean(0)
    assert_close(found, SHARES, rtol=0.07)
    assert Categorical(logits=mg.zeros(3)).sample().shape == ()


def test_multinomial_counts():
    counts = Multinomial(10, mg.tensor(SHARES).float()).sample((5000,))
    assert counts.dtype == mg.float32 and (counts.sum(-1) == 10).all()
    assert_close(counts.mean(0), 10 * SHARES, rtol=0.05)


def test_normal_samples_and_their_gradients():
    loc, scale = leaf([1, -2]), leaf(3)
    drawn = Normal(loc, scale).rsample((50_000,))
    assert_close([drawn.mean(0).tolist(), drawn.std(0).tolist()], [[1, -2], [3, 3]], atol=0.05)
    (drawn**2).mean(0).sum().backward()  # which is loc² + scale² for each
    assert_close([*loc.grad.tolist(), scale.grad.item()], [2, -4, 12], rtol=0.04)
    assert not Normal(loc, 1).sample().requires_grad
    assert Normal(0, 1).sample([3]).dtype == mg.float32


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Categorical([-1.0, -2]), "logits="),
        (lambda: Categorical([0.0, 0]), "not all 0"),
        (lambda: Categorical(), "either probs or logits"),
        (lambda: Categorical([1.0, 1]).log_prob(-1), "from 0 to 1"),
        (lambda: Multinomial(2, logits=[np.nan, 1]), "no NaN"),
        (lambda: Normal(np.nan, 1), "no NaN"),
        (lambda: Normal(0, 0), "scale above 0"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()
