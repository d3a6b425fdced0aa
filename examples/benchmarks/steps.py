"""Comparisons with other libraries, each of which runs in a process of its own."""

import compileall
import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
from contenders import CONTENDERS, make_problem
from lessons import LESSONS
from measure import FOLDERS, OTHER, alternate, in_own_processes, print_table, ratio, seconds

import minigrad

# (layer widths, batch size): steps to time in each round
MODELS = {
    ((2, 16, 16, 2), 32): 300,
    ((64, 64, 10), 64): 300,
    ((784, 1000, 1000, 10), 128): 12,
}
TOY, *_, LARGEST = MODELS


def time_lesson(library, lesson):
    """Train from the common starting weights. Return the time per run, and an early loss."""
    build, count = LESSONS[lesson]
    run = build(__import__(library))
    early_losses = [run() for _ in range(3)]
    return seconds(run, count), early_losses[-1]


def time_steps(name, model):
    step = CONTENDERS[name](*make_problem(*model))
    early_losses = [step() for _ in range(5)]
    return seconds(step, MODELS[model]), early_losses[-1]


def compare(jobs, rounds):
    """Return a table cell for each job: its time, and its ratio to minigrad's."""
    found = in_own_processes(jobs, rounds)
    ours, our_losses = found["minigrad"].T
    cells = []
    for name, (times, losses) in ((name, found[name].T) for name in jobs):
        np.testing.assert_allclose(losses, our_losses, rtol=1e-3, err_msg=f"{name}'s loss differs")
        time = f"{np.median(times) * 1e3:.2f} ms"
        cells.append(time if name == "minigrad" else f"{time}, {ratio(times, ours)}")
    return cells


def first_course(names, rounds):
    """The models of a first course: time, and how many times as long as minigrad's it takes"""
    libraries = {"minigrad": "minigrad", "PyTorch": "torch", OTHER: "minigrad"}
    chosen, rows = [name for name in libraries if name in names], []
    for lesson in LESSONS:
        jobs = {name: (name, time_lesson, libraries[name], lesson) for name in chosen}
        rows.append([lesson, *compare(jobs, rounds)])
    print_table(["", *chosen], rows)


def training_steps(names, rounds):
    """One step of a plain MLP: time, and how many times as long as minigrad's it takes"""
    columns = [compare({n: (n, time_steps, n, model) for n in names}, rounds) for model in MODELS]
    header = [f"{'-'.join(map(str, sizes))}, batch {batch}" for sizes, batch in MODELS]
    print_table(["", *header], list(zip(names, *columns)))


def python(code):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True)


def training_code(name, model, count):
    return (
        f"from measure import import_from; import_from({FOLDERS.get(name)!r})\n"
        f"from contenders import *; step = CONTENDERS[{name!r}](*make_problem(*{model}))\n"
        f"for _ in range({count}): step()\n"
    )


def start_up(names, rounds):
    """From process start to exit"""
    compileall.compile_dir(Path(minigrad.__file__).parent, quiet=1)  # as pip does on install
    trainers = [name for name in ("minigrad", "PyTorch", "JAX") if name in names]
    groups = [
        {f"{name}, 2,000 toy steps": training_code(name, TOY, 2000) for name in trainers},
        {code: code for code in ("import numpy", "import minigrad")},
    ]
    rows = []
    for group in groups:
        timers = {
            label: functools.partial(seconds, functools.partial(python, code))
            for label, code in group.items()
        }
        times = alternate(timers, rounds)
        first = next(iter(times.values()))
        rows += [[label, f"{np.median(t):.3f} s", ratio(t, first)] for label, t in times.items()]
    print_table(["", "time", "ratio"], rows)


def peak_mib(name, model):
    watch = "from memory import watch_memory; samples = watch_memory()\n"
    return float(python(watch + training_code(name, model, 30) + "print(max(samples))"))


def peak_memory(names, rounds):
    """Peak resident memory over 30 steps of the largest model"""
    rows = []
    for name in (name for name in ("minigrad", "PyTorch", OTHER) if name in names):
        whole, idle = (peak_mib(name, model) for model in (LARGEST, TOY))
        rows.append([name, f"{whole:.0f} MiB", f"{whole - idle:.0f} MiB"])
    print_table(["", "whole process", "more than with the toy model"], rows)
