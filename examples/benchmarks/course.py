"""Time the checks of the course's web page, with our solutions."""

import argparse
import shutil
import time

from playwright.sync_api import sync_playwright

from minigrad.course.content.steps import FILES, solution_source

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("address", help="of the course's page")
args = parser.parse_args()

with sync_playwright() as driver:
    page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.set_default_timeout(300_000)

    def report(name, start):
        page.wait_for_function("() => document.getElementById('doing').textContent === 'Ready'")
        print(f"{name}: {time.perf_counter() - start:.1f} s. {page.inner_text('#result')[:17]}")

    start = time.perf_counter()
    page.goto(args.address)
    report("starting Python", start)
    for file in FILES:
        page.select_option("#file", f"{file}.py")
        page.evaluate("text => ace.edit('editor').setValue(text)", solution_source(file))
    for step, button in [(8, "#check"), (13, "#check"), (13, "#check-all")]:
        page.click(f"#steps a:nth-child({step})")
        page.wait_for_selector(f"text=Check step {step}")
        start = time.perf_counter()
        page.click(button)
        page.wait_for_selector("#result .verdict")
        report(page.inner_text(button), start)
