"""Step 9: five training runs in minigrad, each with one fault. To see the signs of run 1:

python repairs.py 1

Replace each ... with the fault's name, in quotes. Then add the lines that mend the run.
"""

import functools
import sys

import minigrad
from minigrad import course, nn, optim  # noqa: F401

fit = functools.partial(minigrad.fit, batch_size=50, progress=False)


fault_1 = ...


def run_1(x, y, held_out):
    model, optimizer = course.broken_run(1)
    return model, fit(model, x, y, optimizer=optimizer, epochs=150, validation=held_out)


fault_2 = ...


def run_2(x, y, held_out):
    model, optimizer = course.broken_run(2)
    return model, fit(model, x, y, optimizer=optimizer, epochs=150, validation=held_out)


fault_3 = ...


def run_3(x, y, held_out):
    model, optimizer = course.broken_run(3)
    return model, fit(model, x, y, optimizer=optimizer, epochs=150, validation=held_out)


fault_4 = ...


def run_4(x, y, held_out):
    model, optimizer = course.broken_run(4)
    return model, fit(model, x, y, optimizer=optimizer, epochs=100, validation=held_out)


fault_5 = ...


def run_5(x, y, held_out):
    model, optimizer = course.broken_run(5)
    return model, fit(model, x, y, optimizer=optimizer, epochs=150, validation=held_out)


if __name__ == "__main__":
    faults = [fault_1, fault_2, fault_3, fault_4, fault_5]
    course.examine([run_1, run_2, run_3, run_4, run_5], sys.argv[1:], faults)
