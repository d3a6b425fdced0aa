"""Remake every picture in docs/pictures, by running the docs' own code and the examples."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import lesson_pictures
from blocks import PAGES, ROOT, blocks, pictures
from playwright.sync_api import sync_playwright

from minigrad.course.content.steps import solution_source
from minigrad.playground.server import Server
from minigrad.playground.session import Playground
from minigrad.viz.draw.rendering import Drawing

PARTS = {
    "core": "a whole small library",
    "ops": "the other ops",
    "checks": "the safety net",
    "tensors": "Tensor, its graph<br/>and the walk",
    "autograd": "grad, Function,<br/>gradcheck, hessian",
    "nn": "Modules and losses",
    "optim": "optimizers, schedules",
    "utils": "DataLoader",
    "datasets": "moons, circles, spirals",
    "checkpoint": "save, load",
    "training": "fit, minimize",
    "troubleshooting": "troubleshoot",
    "viz": "draw, walkthrough,<br/>explain, diagnose",
    "plot": "plots",
    "estimators": "MLPs for<br/>scikit-learn",
}


def draw_architecture(path):
    """Draw the real imports, leaving out those that follow from others."""
    imports = {}
    for part in PARTS:
        files = [*ROOT.glob(f"minigrad/{part}.py"), *ROOT.glob(f"minigrad/{part}/**/*.py")]
        source = "".join(file.read_text("utf-8") for file in files)
        imports[part] = {*re.findall(r"(?m)^from minigrad(?:\.| import )(\w+)", source)} - {part}
    drawing = Drawing(graph_attr={"rankdir": "RL", "ranksep": "0.35"})
    drawing.attr("node", shape="box", style="rounded,filled", fillcolor="#f4f6f9")
    drawing.attr("node", fontname="Arial", fontsize="11")
    for part, job in PARTS.items():
        drawing.node(part, f"<<b>{part}</b><br/>{job}>")
        implied = {name for other in imports[part] for name in imports.get(other, ())}
        drawing.edges((part, other) for other in PARTS if other in imports[part] - implied)
    drawing.save(path)


def photograph_pages(folder):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1180, "height": 1190})
        page.goto((folder / "walkthrough.html").as_uri())
        for key in ("End", "ArrowLeft", "ArrowLeft"):
            page.keyboard.press(key)
        page.screenshot(path=folder / "walkthrough.png", full_page=True)

        with Server(Playground(), 0) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            page.set_viewport_size({"width": 1280, "height": 720})
            page.goto(f"{server.address}#optimizer_b=SGD")
            page.get_by_text(re.compile(r"^step [6-9]\d\d")).wait_for()
            page.screenshot(path=folder / "playground.png")
        page.goto("about:blank")  # The playground would go on asking its server for frames.
        photograph_course(page, folder / "site", folder / "course.png")


def photograph_course(page, site, path):
    subprocess.run([sys.executable, "-m", "minigrad", "course", "--export", site], check=True)
    page.route("**/*", lambda x: x.fulfill(path=site / urlsplit(x.request.url).path.lstrip("/")))
    page.goto("http://127.0.0.1/index.html#3-backward.md")
    for file, old, new in [("slopes", "", ""), ("engine", "gradients.get(parent, 0) + ", "")]:
        page.select_option("#file", f"{file}.py")
        code = solution_source(file).replace(old, new)
        page.evaluate("text => ace.edit('editor').setValue(text, -1)", code)
    page.evaluate("ace.edit('editor').scrollToLine(41)")
    page.click("#check")
    page.wait_for_selector("#result .verdict", timeout=90_000)
    page.screenshot(path=path)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, help="Fashion-MNIST, for two of the pictures")
fashion = parser.parse_args().folder

with tempfile.TemporaryDirectory() as name:
    work = Path(name)
    for page in filter(pictures, PAGES):  # from a file, so that pictures can quote its lines
        (work / "example.py").write_text("\n".join(code for code, _ in blocks(page)), "utf-8")
        subprocess.run([sys.executable, "example.py"], cwd=work, check=True)
    runs = [[*ROOT.glob(f"examples/{number:02}_*.py")] for number in (7, 9, 10, 11, 12, 13, 17)]
    if fashion:
        runs += [[*ROOT.glob(f"examples/{number}_*.py"), fashion.resolve()] for number in (14, 16)]
    for arguments in runs:
        subprocess.run([sys.executable, *arguments], cwd=work, check=True)
    lesson_pictures.draw_all(work)
    draw_architecture(work / "architecture.svg")
    photograph_pages(work)
    for picture in {picture for page in PAGES for picture in pictures(page)}:
        if fashion or picture not in ("kingma_ba.png", "kernels.png"):
            shutil.copy(work / picture, ROOT / "docs/pictures")
