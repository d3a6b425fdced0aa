"""Watching a process's memory. Each system gives the true peak in its own way, so this samples."""

import threading
import time

import psutil


def watch_memory():
    """Return a list that gets this process's resident MiB every millisecond from now on."""
    process = psutil.Process()
    samples = []

    def watch():
        while True:
            samples.append(process.memory_info().rss / 2**20)
            time.sleep(0.001)

    threading.Thread(target=watch, daemon=True).start()
    return samples
