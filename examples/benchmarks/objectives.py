"""Gradients of plain NumPy code, beside HIPS autograd and SciPy's finite differences.

Each objective takes the module to use as `np`, because HIPS autograd needs its own.
"""

import functools

import numpy as np
from measure import alternate, print_table, ratio, timer
from scipy import optimize

import minigrad


def gaussian_process(np, n):
    """The likelihood of n points, for three settings of the kernel."""
    t = np.linspace(0, 5, n)
    squared_gaps, y = (t[:, None] - t) ** 2, np.sin(t)

    def f(w):
        kernel = np.exp(w[0] - np.exp(w[1]) * squared_gaps) + np.exp(w[2]) * np.eye(n)
        root = np.linalg.cholesky(kernel)
        return np.sum(np.linalg.solve(root, y) ** 2) / 2 + np.sum(np.log(np.diag(root)))

    return f, np.array([0.1, -0.5, -2.0])


def mixture(np, n):
    """The likelihood of 10 n points, under two bell curves."""
    x = 3 * np.sin(np.arange(10.0 * n))

    def f(w):
        left = w[4] - w[1] - (x - w[0]) ** 2 * np.exp(-2 * w[1]) / 2
        right = -w[3] - (x - w[2]) ** 2 * np.exp(-2 * w[3]) / 2
        return np.logaddexp(w[4], 0) - np.mean(np.logaddexp(left, right))

    return f, np.array([-1.0, 0.1, 1.5, -0.2, 0.3])


def spring(np, n):
    """The misfit of n steps of a damped spring, one number at a time."""

    def f(w):
        stiffness, damping = w
        x, v, misfit = 1.0, 0.0, 0.0
        for target in np.cos(0.1 * np.arange(n)):
            v -= 0.05 * (stiffness * x + damping * v)
            x += 0.05 * v
            misfit += (x - target) ** 2
        return misfit

    return f, np.array([3.0, 0.5])


OBJECTIVES = {"Gaussian process": gaussian_process, "mixture": mixture, "spring": spring}
SIZES = 30, 300


def numpy_code(names, rounds):
    """Plain NumPy code: how many times as long minigrad takes"""
    import autograd
    import autograd.numpy

    rows, ratios = [], []
    for name, objective in OBJECTIVES.items():
        rows.append([f"{name}, against HIPS autograd"])
        for n in SIZES:
            f, w = objective(np, n)
            ours = functools.partial(minigrad.value_and_grad(f), w)
            theirs = functools.partial(autograd.value_and_grad(objective(autograd.numpy, n)[0]), w)
            np.testing.assert_allclose(np.hstack(ours()), np.hstack(theirs()), rtol=1e-7)
            times = alternate({"ours": timer(ours, 0.05), "theirs": timer(theirs, 0.05)}, rounds)
            ratios.append(np.median(times["ours"] / times["theirs"]))
            rows[-1].append(ratio(times["ours"], times["theirs"]))
    rows.append(["a curve through 17 n points, against SciPy's finite differences"])
    rows[-1] += [curve_fit(17 * n, rounds) for n in SIZES]
    print_table(["", *(f"n = {n}" for n in SIZES)], rows)
    print(f"\nGeometric mean against HIPS autograd: {np.exp(np.mean(np.log(ratios))):.2f}×")


def curve_fit(points, rounds):
    t = np.linspace(0, 4, points)
    measured = 2.5 * np.exp(-1.3 * t) + 0.5

    def errors(p):
        return p[0] * np.exp(-p[1] * t) + p[2] - measured

    fit = functools.partial(optimize.least_squares, errors, [1.0, 1.0, 0.0])
    exact = functools.partial(fit, jac=minigrad.jacobian(errors))
    np.testing.assert_allclose(exact().x, fit().x, rtol=1e-6)
    times = alternate({"ours": timer(exact, 0.05), "theirs": timer(fit, 0.05)}, rounds)
    return ratio(times["ours"], times["theirs"])
