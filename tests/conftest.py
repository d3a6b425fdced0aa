import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

import minigrad

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "usual",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("usual"), max_examples=300)
settings.register_profile("quick", settings.get_profile("usual"), max_examples=5)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")
    parser.addoption("--slow", action="store_true", help="also run the slow sweeps and the browser")


def pytest_configure(config):
    if not config.getoption("--hypothesis-profile"):
        settings.load_profile("usual" if config.getoption("--slow") else "quick")


def pytest_collection_modifyitems(config, items):
    def is_slow(item):
        return item.get_closest_marker("slow") or "browser" in item.fixturenames

    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


@pytest.fixture(autouse=True)
def seeded():
    minigrad.manual_seed(0)


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, chromium_sandbox=os.getuid() != 0)
