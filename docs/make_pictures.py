"""Remake every picture in docs/pictures, by running the docs' own code and the examples."""

import argparse
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from blocks import PAGES, ROOT, blocks, pictures
from playwright.sync_api import sync_playwright

import minigrad
from minigrad.course import problems
from minigrad.playground.server import Server
from minigrad.playground.session import Playground
from minigrad.plot.style import COLOURS
from minigrad.viz.rendering import Drawing

PARTS = {
    "core": "a whole small library",
    "ops": "the other ops",
    "checks": "the safety net",
    "tensors": "Tensor",
    "autograd": "grad, Function,<br/>gradcheck, hessian",
    "nn": "Modules and losses",
    "optim": "optimizers, schedules",
    "utils": "DataLoader",
    "datasets": "moons, circles, spirals",
    "checkpoint": "save, load",
    "training": "fit, minimize",
    "viz": "draw, walkthrough,<br/>explain, diagnose",
    "plot": "plots",
}


def draw_architecture(path):
    """Draw the real imports, leaving out those that follow from others."""
    imports = {}
    for part in PARTS:
        files = [*ROOT.glob(f"minigrad/{part}.py"), *ROOT.glob(f"minigrad/{part}/**/*.py")]
        source = "".join(file.read_text("utf-8") for file in files)
        imports[part] = {*re.findall(r"from minigrad(?:\.| import )(\w+)", source)} - {part}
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


def draw_slope(path):
    ax = plt.subplots(figsize=(5.6, 3.4), layout="constrained")[1]
    x, ends = np.linspace(0, 2, 100), np.array([0.4, 1.6])
    ax.plot(x, np.exp(x), color="0.4", label="f")
    ax.plot(x, np.e * x, "--", color=COLOURS[0], label="the true slope at x")
    ax.plot(ends, np.exp(ends), "o-", color=COLOURS[1], label="the measured slope")
    ax.plot(ends[[0, 1, 1]], np.exp(ends[[0, 0, 1]]), ":", color=COLOURS[1])
    ax.plot(1, np.e, "o", color=COLOURS[0])
    ax.text(1.1, 1.0, "run", color=COLOURS[1])
    ax.text(1.63, 2.8, "rise", color=COLOURS[1])
    ax.set(xticks=[0.4, 1, 1.6], xticklabels=["x − h", "x", "x + h"], yticks=[])
    ax.legend()
    ax.figure.savefig(path)


def draw_course(work):
    """Run the solution to step 8 as a student would, and the broken runs of step 9."""
    folder = shutil.copytree(ROOT / "minigrad/course/solutions", work / "course")
    starters = ROOT / "minigrad/course/starters"
    script = (
        (starters / "train.py")
        .read_text("utf-8")
        .replace("if __name__", "from train import *\nif __name__")
    )
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    for name in ("graph.svg", "boundary.svg"):
        shutil.copy(folder / name, work / f"own_{name}")
    runs = runpy.run_path(starters / "repairs.py")
    histories = {
        f"run {n}": problems.attempt(runs[f"run_{n}"], n, np.random.default_rng(0)).history
        for n in range(1, 6)
    }
    axes = plt.subplots(1, 5, figsize=(12, 2.8), layout="constrained")[1]
    for ax, (name, history) in zip(axes, histories.items()):
        minigrad.plot.history(history, ax)
        ax.set(title=name, ylim=(0, max(1, *history["loss"], *history["val_loss"]) * 1.05))
    ax.figure.savefig(work / "broken_runs.png")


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
    draw_slope(work / "slope_by_nudging.png")
    draw_course(work)
    draw_architecture(work / "architecture.svg")
    photograph_pages(work)
    for picture in {picture for page in PAGES for picture in pictures(page)}:
        if fashion or picture not in ("kingma_ba.png", "kernels.png"):
            shutil.copy(work / picture, ROOT / "docs/pictures")
