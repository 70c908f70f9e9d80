"""Turning the neighbours' classes into votes."""

import numpy as np
from numpy.typing import NDArray


def count_votes(codes: NDArray, n_classes: int, weights: NDArray | None = None) -> NDArray:
    """Count each class in every row of `codes`, a (queries, k) array of values below `n_classes`.

    The result has shape (queries, n_classes): integers, or sums of `weights` where given.
    """
    n_queries = len(codes)
    cells = codes + np.arange(0, n_queries * n_classes, n_classes)[:, None]
    flat_weights = None if weights is None else weights.ravel()
    votes = np.bincount(cells.ravel(), flat_weights, minlength=n_queries * n_classes)
    return votes.reshape(n_queries, n_classes)
