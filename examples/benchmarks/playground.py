"""Measure the frame rate and the memory of a running playground, minute by minute."""

import argparse
import shutil
import time

import psutil
from playwright.sync_api import sync_playwright

COUNT_FRAMES = """() => {
    window.frames_seen = 0;
    const count = new MutationObserver(() => window.frames_seen++);
    count.observe(document.querySelector(".counter"), { childList: true });
}"""


def resident_mib(pid):
    return psutil.Process(pid).memory_info().rss / 2**20


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("address", help="of a running playground")
parser.add_argument("--minutes", type=int, default=10)
parser.add_argument("--pid", type=int, help="of its Python server, to measure that too")
args = parser.parse_args()

with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(args.address)
    page.wait_for_selector(".sizes tr + tr")
    page.evaluate(COUNT_FRAMES)
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    for minute in range(1, args.minutes + 1):
        time.sleep(60)
        rate = page.evaluate("[frames_seen, frames_seen = 0][0]") / 60
        tab = max(resident_mib(p["id"]) for p in processes if p["type"] == "renderer")
        server = f", server {resident_mib(args.pid):.0f} MiB" if args.pid else ""
        print(f"minute {minute}: {rate:.1f} frames a second, tab {tab:.0f} MiB{server}", flush=True)
