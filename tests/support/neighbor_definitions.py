"""Direct definitions, and small data, for the tests of the estimators."""

import numpy as np
from scipy.spatial.distance import cdist


def tied_table(n_rows=200, n_queries=50, n_classes=3, seed=0):
    """Rows on a small lattice, so that distances and votes often tie, with labels and queries."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (n_rows, 3)).astype(float)
    return X, rng.integers(0, n_classes, n_rows), rng.integers(0, 12, (n_queries, 3)) / 2


def distance_table(X, Q):
    """Euclidean distances. With Q=None, those among X, with inf from a row to itself."""
    if Q is not None:
        return cdist(Q, X)
    return cdist(X, X) + np.diag(np.full(len(X), np.inf))


def nearest(distances, k):
    ids = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, ids, axis=1), ids


def inverse_distance(distances):
    return distances == 0 if (distances == 0).any() else 1 / distances


def class_counts(labels, classes):
    return (labels[:, :, None] == classes).sum(axis=1)


def shrink_chunks(monkeypatch):
    """Make a few dozen queries span several chunks, blocks and threads."""
    for name, size in {
        "backends.search.CHUNK_ENTRIES": 100,
        "neighbors.radius.CHUNK_ENTRIES": 100,
        "neighbors.supervised.CACHED_ENTRIES": 30,
        "neighbors.radius.FIRST_RADIUS_CHUNK": 3,
        "neighbors.outliers.CACHED_ENTRIES": 30,
        "backends.indexed.CHUNK_ENTRIES": 100,
        "backends.exhaustive.BLOCK_PAIRS": 1000,
        "backends.exhaustive.TABLE_PAIRS": 100,
        "backends.exhaustive.MIN_BLOCK_ROWS": 7,
        "backends.precomputed.BLOCK_ENTRIES": 100,
    }.items():
        monkeypatch.setattr(f"vicinal.learn.{name}", size)
