"""The three pages in Firefox. Playwright cannot drive the system's own, so this uses Marionette."""

import os
import shutil
import subprocess
import zipfile

import pytest

from minigrad.course.content.steps import solution_source
from tests.course.folders import untrained
from tests.playground import hosts

pytestmark = pytest.mark.slow
marionette = pytest.importorskip("marionette_driver")
Keys = marionette.keys.Keys


@pytest.fixture
def firefox(tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    port, profile = hosts.free_port(), tmp_path / "profile"
    settings = {"marionette.port": port, "browser.download.folderList": 2}
    settings["browser.download.dir"] = f'"{tmp_path}"'
    profile.mkdir()
    (profile / "user.js").write_text(
        "".join(f'user_pref("{k}", {v});' for k, v in settings.items())
    )
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    environment = os.environ | {"HOME": str(tmp_path)}
    with hosts.listening(command, port, env=environment, stderr=subprocess.DEVNULL):
        driver = marionette.marionette.Marionette("127.0.0.1", port)
        driver.start_session({"unhandledPromptBehavior": "accept"})
        driver.timeout.implicit = 60
        yield driver
        driver.delete_session()


def find(driver, selector):
    return driver.find_element("css selector", selector)


def wait_for(driver, selector, words):
    marionette.Wait(driver, 240).until(
        lambda _: words in find(driver, selector).text, message=words
    )


def test_the_course(firefox, address, tmp_path):
    work = untrained(tmp_path / "work", ("slopes", "", solution_source("slopes") + "oops"))
    firefox.navigate(f"{address}course/#1-slopes.md")
    wait_for(firefox, "#doing", "Ready")
    find(firefox, "#chooser").send_keys(shutil.make_archive(work, "zip", work))
    wait_for(firefox, "#result", "Loaded")
    find(firefox, "#check").click()
    wait_for(firefox, "#result", "nothing called oops")
    find(firefox, "#result button").click()  # which goes to that line
    firefox.actions.sequence("key", "keyboard").send_keys("# ").perform()
    find(firefox, "#check-all").click()
    wait_for(firefox, "#score", "10 of 14 pass")
    find(firefox, "#arguments").send_keys("some words", Keys.ENTER)
    wait_for(firefox, "#result", "python slopes.py some words")
    find(firefox, "#download").click()
    marionette.Wait(firefox, 60).until(
        lambda _: zipfile.is_zipfile(tmp_path / "minigrad-course.zip")
    )
    assert (
        zipfile.Path(tmp_path / "minigrad-course.zip", "slopes.py").read_text().endswith("# oops")
    )
    firefox.refresh()
    wait_for(firefox, "#score", "10 of 14 pass")


def test_the_playground_and_a_walkthrough(firefox, address):
    firefox.navigate(f"{address}playground/")
    wait_for(firefox, "body", "training: loss")
    find(firefox, "[name=play]").click()
    find(firefox, "[name=reset]").click()
    wait_for(firefox, ".counter", "step 0")
    find(firefox, "[name=step]").send_keys(Keys.ENTER)
    wait_for(firefox, ".counter", "step 1")

    firefox.navigate(f"{address}walkthrough.html")
    find(firefox, "body").send_keys(Keys.ARROW_RIGHT)
    wait_for(firefox, "#position", "step 2")
