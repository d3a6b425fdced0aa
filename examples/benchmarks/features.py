"""Every op, layer, loss and optimizer beside PyTorch. The list is the one in tests/sized.py."""

import sys
from pathlib import Path

import numpy as np
import threadpoolctl
from measure import alternate, print_table, timer

import minigrad

ROUND_SECONDS = 0.01


def times_pytorchs(prepare, size, rounds):
    """Return minigrad's time, and its ratio to PyTorch's."""
    timers = {}
    for library in (minigrad, __import__("torch")):
        run = prepare(library, size)
        run()
        timers[library] = timer(run, ROUND_SECONDS)
    ours, theirs = alternate(timers, rounds).values()
    return np.median(ours), np.median(ours / theirs)


def every_feature(names, rounds):
    """Forward and backward on one thread: minigrad's time over PyTorch's, worst first"""
    if "PyTorch" not in names:
        return
    sys.path.append(str(Path(__file__).parents[2]))
    import torch

    from tests.sized import FEATURES, LARGE, SMALL

    torch.set_num_threads(1)
    with threadpoolctl.threadpool_limits(1):
        found = {
            name: [times_pytorchs(prepare, size, rounds) for size in (LARGE, SMALL)]
            for name, prepare in FEATURES.items()
        }
    rows = [
        [name, *(f"{ratio:.2f}×, {time * 1e3:.2f} ms" for time, ratio in found[name])]
        for name in sorted(found, key=lambda name: -found[name][0][1])
    ]
    means = np.exp(np.log(list(found.values())).mean(axis=0))[:, 1]
    rows.append([f"geometric mean of {len(found)}", *(f"{mean:.2f}×" for mean in means)])
    print_table(["", "large", "small"], rows)
