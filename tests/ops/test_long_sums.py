"""A sum of half a million float32 terms must agree with the same sum in float64."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.nn import functional as F

ROWS = 500_000
YEARS = 2000 + np.random.default_rng(0).integers(0, 21, size=(ROWS, 3))
CHOICES = mg.tensor(YEARS[:, 0] % 3)

# Each takes the table of years, and three weights.
PROGRAMS = {
    "sum": lambda x, w: x.sum(0),
    "mean": lambda x, w: x.mean(0),
    "std": lambda x, w: x.std(0),
    "var along the middle": lambda x, w: x.reshape(2, -1, 3).var(1),
    "several axes": lambda x, w: x.reshape(-1, 1000, 3).mean((0, 1)),
    "rows of a transpose": lambda x, w: x.T.mean(1),
    "all of a slice": lambda x, w: x[:, :2].mean(),
    "norm": lambda x, w: x.norm(2, 0) + x.norm(3, 0),
    "cumsum": lambda x, w: (x * w).cumsum(0)[-1],
    "logsumexp": lambda x, w: (x / 1000).logsumexp(0),
    "softmax": lambda x, w: (x / 1000 * w)[None].softmax(1)[0, 0],
    "log_softmax": lambda x, w: (x / 1000)[None].log_softmax(1)[0, 0],
    "broadcasting": lambda x, w: (x * w + w[None]).mean(),
    "expand": lambda x, w: (w.expand(ROWS, 3) * x).mean(),
    "a bias": lambda x, w: (F.linear(x, mg.eye(3, dtype=x.dtype), w) * x).mean(),
    "batch norm": lambda x, w: F.batch_norm(x, None, None, w, w, True)[:2],
    "a convolution's bias": lambda x, w: F.conv1d(x[:, :1, None], x[:3, :1, None], w).mean(),
    "an index": lambda x, w: (w[CHOICES] * x[:, 0]).mean(),
    "a second derivative": lambda x, w: mg.grad(lambda v: (x * v**3).mean())(w),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_value_and_gradient_keep_their_digits(name):
    def run(dtype):
        w = mg.tensor([0.7, 1.1, 1.3], dtype, requires_grad=True)
        result = PROGRAMS[name](mg.tensor(YEARS, dtype), w)
        assert result.dtype == dtype
        (result.sum() + w.sum() * 0).backward()
        return result.detach().numpy(), w.grad.numpy()

    for single, double in zip(run(mg.float32), run(mg.float64)):
        np.testing.assert_allclose(single, double, rtol=0, atol=3e-5 * abs(double).max())
