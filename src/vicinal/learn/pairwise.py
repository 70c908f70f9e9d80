"""Searches that work out the distance from each query to every training row."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric, pairwise_distances

from vicinal.learn.blocks import BlockSearch
from vicinal.learn.inputs import (
    Samples,
    as_points_with_gaps,
    as_sparse_points,
    holds_bits,
)
from vicinal.learn.search import CACHED_ENTRIES, row_slices


class PairwiseSearch(BlockSearch):
    """Any metric of scikit-learn or SciPy, a callable or a `DistanceMetric`."""

    def __init__(self, X: Samples, metric: Any, params: dict[str, Any]) -> None:
        self._metric = metric
        self._params = params
        self._threads_by_default = isinstance(metric, str)  # a caller's code may not be safe
        self._is_sparse = issparse(X)
        super().__init__(X)

    def prepare(self, X: Samples) -> Samples:
        if self._is_sparse:
            return as_sparse_points(X)
        if self._metric == "nan_euclidean":
            return as_points_with_gaps(X)
        return X if holds_bits(X) else super().prepare(X)

    def _distances(self, Q: Samples) -> NDArray:
        if isinstance(self._metric, DistanceMetric):
            return self._metric.pairwise(Q, self._points)
        if callable(self._metric):
            function = partial(self._metric, **self._params) if self._params else self._metric
            pairs = itertools.product(_each_row(Q), _each_row(self._points))
            return np.fromiter(itertools.starmap(function, pairs), float).reshape(-1, len(self))
        if self._metric in ("braycurtis", "canberra"):
            # scikit-learn would check all the training rows again, and then call this.
            return cdist(Q, self._points, self._metric, **self._params)
        return pairwise_distances(Q, self._points, self._metric, **self._params)


def _each_row(X: Samples) -> list:
    return [X[row : row + 1] for row in range(X.shape[0])] if issparse(X) else list(X)


class FractionalSearch(BlockSearch):
    """Minkowski's distance for 0 < p < 1. NumPy takes powers in vector lanes; SciPy does not."""

    def __init__(self, X: Samples, p: float, axis_scales: NDArray | None) -> None:
        self._p = p
        self._weights = None if axis_scales is None else axis_scales[:, None] ** p
        super().__init__(X)

    def _store(self, points: Samples) -> None:
        super()._store(points)
        self._axes = np.ascontiguousarray(points.T)

    def _distances(self, Q: Samples) -> NDArray:
        sums = np.empty((len(Q), len(self)))
        for rows in row_slices(len(Q), CACHED_ENTRIES // self._axes.size):
            terms = Q[rows, :, None] - self._axes
            np.abs(terms, out=terms)
            terms **= self._p
            if self._weights is not None:
                terms *= self._weights
            terms.sum(axis=1, out=sums[rows])
        with np.errstate(over="ignore"):
            sums **= 1 / self._p
        if np.isinf(sums).any():
            raise ValueError("a distance overflows the range of float64; scale X down or raise p")
        return sums
