"""Timing a case in a way that does not hold a slow or busy machine against the student."""

import math
import time

SAMPLE_TURNS = 300_000  # of the loop that measures this machine's speed
SAMPLE_SECONDS = 0.015  # what that loop takes on the machine for which the limits were set
PATIENCE = 10  # code that waits, and so uses no processor time, gets this many times its limit
TICK = 0.25  # seconds
# Python is about this much slower in a browser, so the limits are longer there. `--mark` allows the
# same, so that what passes on the page is in time for the teacher.
SLACK = 3


def slowness() -> tuple[float, float]:
    """Measure how many times slower this machine is now, in processor time and by the clock."""
    processor_start = time.thread_time()
    clock_start = time.perf_counter()
    sum(i * i for i in range(SAMPLE_TURNS))
    processor = time.thread_time() - processor_start
    clock = time.perf_counter() - clock_start
    return max(1, processor / SAMPLE_SECONDS), max(1, clock / SAMPLE_SECONDS)


class Stopwatch:
    """Times one case, from another thread than the one that runs it."""

    def __init__(self, limit: float = math.inf) -> None:
        self.limit = limit
        self.computed = 0.0
        self.waited = 0.0

    def tick(self) -> str | None:
        """Wait a moment. If the case is then over its limit, return the kind of failure."""
        start = time.process_time()
        time.sleep(TICK)
        used = time.process_time() - start
        # Most cases are over before it is worth measuring the machine.
        by_processor, by_clock = slowness() if self.waited else (1, 1)
        self.computed += used / by_processor
        self.waited += TICK / by_clock
        if self.computed > self.limit:
            return "timeout"
        return "waiting" if self.waited > PATIENCE * self.limit else None
