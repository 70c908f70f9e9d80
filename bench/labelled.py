"""Labelled training rows for the toolkit's benchmarks."""

import datasets
import numpy as np


def table(name, n_rows=None):
    """The training rows and labels of a data set, or a random sample of them in their order."""
    part = "_train" if "X_train" in datasets.load(name) else ""
    X, y = datasets.points(name, f"X{part}"), datasets.load(name)[f"y{part}"]
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:n_rows])
    return X[rows], y[rows]
