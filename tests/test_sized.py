"""The benchmark's list of features leaves none out, and each gives PyTorch's results."""

import numpy as np
import pytest

import minigrad
from minigrad import nn, optim
from tests.catalog import CASES
from tests.helpers import numbers
from tests.sized import FEATURES, LARGE, SMALL, STANDS_FOR, floats

# These only hold other layers, or become one of the others on their first call.
NOT_TIMED = {"Module", "ModuleDict", "ModuleList", "Sequential", "MLP", "Parameter", "Optimizer"}


def test_every_op_layer_loss_and_optimizer_is_timed():
    public = {x for home in (nn, optim) for x in home.__all__ if isinstance(getattr(home, x), type)}
    wanted = {x for x in public - NOT_TIMED if not x.startswith("Lazy")} | CASES.keys()
    assert wanted <= {name.split(",")[0] for name in FEATURES} | STANDS_FOR


@pytest.mark.parametrize("size", [SMALL, pytest.param(LARGE, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [name for name in FEATURES if "Dropout" not in name])
def test_each_agrees_with_pytorch_in_float32(torch, name, size, monkeypatch):
    ours = FEATURES[name](minigrad, size)()
    if name == "eigh":  # PyTorch's own float32 result is further from the truth than we allow.
        monkeypatch.setattr("tests.sized.floats", lambda *a, **k: floats(*a, **k).double())
        theirs = [found.float() for found in FEATURES[name](torch, size)()]
    else:
        theirs = FEATURES[name](torch, size)()
    for found, expected in zip(map(numbers, ours), map(numbers, theirs), strict=True):
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4 * np.abs(expected).max() + 1e-30)
