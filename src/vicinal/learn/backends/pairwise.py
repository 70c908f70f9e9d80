"""Searches that work out the distance from each query to every training row."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric, pairwise_distances

from vicinal._common.blocks import row_slices
from vicinal._core.learn import exhaustive
from vicinal.learn.backends.exhaustive import ExhaustiveSearch, TableSearch
from vicinal.learn.backends.search import CACHED_ENTRIES
from vicinal.learn.inputs import (
    Samples,
    as_points_with_gaps,
    as_sparse_points,
    holds_bits,
)


class PairwiseSearch(TableSearch):
    """Any metric of scikit-learn or SciPy, a callable or a `DistanceMetric`."""

    def __init__(self, X: Samples, metric: Any, params: dict[str, Any]) -> None:
        self._metric = metric
        self._params = params
        self._is_sparse = issparse(X)
        super().__init__(X)

    def prepare(self, X: Samples) -> Samples:
        if self._is_sparse:
            return as_sparse_points(X)
        if self._metric == "nan_euclidean":
            return as_points_with_gaps(X)
        return X if holds_bits(X) else super().prepare(X)

    def _table_workers(self, workers: int | None) -> int | None:
        # The caller's code need not be safe in threads unless n_jobs asks for them.
        return 1 if workers is None and not isinstance(self._metric, str) else workers

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        return exhaustive.Table(np.ascontiguousarray(self._distances(Q), np.float64))

    def _distances(self, Q: Samples) -> NDArray:
        if isinstance(self._metric, DistanceMetric):
            return self._metric.pairwise(Q, self._points)
        if callable(self._metric):
            function = partial(self._metric, **self._params) if self._params else self._metric
            pairs = itertools.product(_each_row(Q), _each_row(self._points))
            return np.fromiter(itertools.starmap(function, pairs), float).reshape(-1, len(self))
        return pairwise_distances(Q, self._points, self._metric, **self._params)


def _each_row(X: Samples) -> list:
    return [X[row : row + 1] for row in range(X.shape[0])] if issparse(X) else list(X)


class FractionalSearch(TableSearch):
    """Minkowski's distance for 0 < p < 1. NumPy takes powers in vector lanes; SciPy does not."""

    def __init__(self, X: Samples, p: float, axis_scales: NDArray | None) -> None:
        self._p = p
        self._weights = None if axis_scales is None else axis_scales[:, None] ** p
        super().__init__(X)

    def _store(self, points: Samples) -> None:
        super()._store(points)
        self._axes = np.ascontiguousarray(points.T)

    def _table_workers(self, workers: int | None) -> int | None:
        return workers

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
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
        return exhaustive.Table(sums)


class RatioSearch(ExhaustiveSearch):
    """Canberra's distance, or else Bray and Curtis's."""

    def __init__(self, X: Samples, *, canberra: bool) -> None:
        self._canberra = canberra
        super().__init__(X)

    def _store(self, points: Samples) -> None:
        super()._store(points)
        spare = np.zeros((-len(points) % exhaustive.STRIP_ROWS, points.shape[1]))
        strips = np.vstack([points, spare]).reshape(-1, exhaustive.STRIP_ROWS, points.shape[1])
        self._strips = np.ascontiguousarray(strips.transpose(0, 2, 1))

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        return exhaustive.Ratios(Q, self._strips, len(self), self._canberra)
