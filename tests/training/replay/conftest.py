import logging
import re

import pytest

import minigrad


@pytest.fixture(autouse=True)
def float64():
    minigrad.set_default_dtype(minigrad.float64)
    yield
    minigrad.set_default_dtype(minigrad.float32)


@pytest.fixture
def replayed(caplog):
    """Return a function that tells how many steps the latest run replayed."""
    caplog.set_level(logging.DEBUG, "minigrad")
    return lambda: int(re.findall(r"replayed (\d+) steps", caplog.text)[-1])


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr("minigrad.training.replay.replayer.FEWEST_STEPS", 1)
