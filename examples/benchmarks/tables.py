"""The estimators beside scikit-learn's own, on two of the data sets that come with it."""

import functools
import warnings

import numpy as np
from measure import print_table, ratio, seconds
from sklearn import datasets, neural_network, preprocessing

from minigrad import estimators

PROBLEMS = {"digits": "MLPClassifier", "diabetes": "MLPRegressor"}
BATCHES = 16, 32, 64, 200


def beside_scikit_learn(names, rounds):
    """40 epochs of the default MLP: how many times as long scikit-learn takes"""
    rows = []
    for name, kind in PROBLEMS.items():
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        x, y = preprocessing.scale(x), preprocessing.scale(y) if "Regressor" in kind else y
        rows.append([f"{name}, {len(x):,} rows"])
        for batch in BATCHES:
            settings = {"batch_size": batch, "max_iter": 40, "n_iter_no_change": 40}
            nets = [
                getattr(m, kind)(**settings, random_state=0) for m in (estimators, neural_network)
            ]
            fits = [functools.partial(net.fit, x, y) for net in nets]
            with warnings.catch_warnings(action="ignore"):  # 40 epochs are too few to converge.
                ours, theirs = np.array([list(map(seconds, fits)) for _ in range(rounds)]).T
            np.testing.assert_allclose(*(net.score(x, y) for net in nets), atol=0.05)
            rows[-1].append(ratio(theirs, ours))
    print_table(["", *(f"batch {batch}" for batch in BATCHES)], rows)
