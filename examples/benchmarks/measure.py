"""Timing in alternating rounds, so that a machine's changing mood affects all sides alike."""

import collections
import functools
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

OTHER = "other checkout"
FOLDERS = {}  # where a contender imports minigrad from, if not from where it is installed


def seconds(action, times=1):
    """Return the average time that `action()` takes."""
    start = time.perf_counter()
    for _ in range(times):
        action()
    return (time.perf_counter() - start) / times


def timer(action, at_least):
    """Time `action` once, and return a measurement that repeats it for `at_least` seconds."""
    return functools.partial(seconds, action, int(at_least / seconds(action)) + 1)


def alternate(measurements, rounds):
    """Call each function once per round, and return what each gave as an array.

    Going first costs time, so the order rotates.
    """
    results = {name: [] for name in measurements}
    order = collections.deque(measurements)
    for _ in range(rounds):
        for name in order:
            results[name].append(measurements[name]())
        order.rotate()
    return {name: np.array(values) for name, values in results.items()}


def in_own_processes(jobs, rounds):
    """Run each job, given as (contender, function, *arguments), once per round."""

    def run(contender, *job):
        time.sleep(0.2)  # let the previous library's threads stop spinning
        return worker_for(contender).submit(*job).result()

    return alternate({name: functools.partial(run, *job) for name, job in jobs.items()}, rounds)


@functools.cache
def worker_for(contender):
    spawn = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, spawn, import_from, [FOLDERS.get(contender)])


def import_from(folder):
    if folder:
        sys.path.insert(0, folder)
        assert __import__("minigrad").__file__.startswith(folder), "minigrad was imported too soon"


def ratio(above, below):
    """Summarize the ratios, each taken within one round."""
    low, median, high = np.quantile(above / below, [0.25, 0.5, 0.75])
    return f"{median:.2f}× ({low:.2f}–{high:.2f})"


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)
