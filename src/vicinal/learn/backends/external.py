"""The search under distances that other code computes: SciPy, scikit-learn or the caller."""

import itertools
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric, pairwise_distances

from vicinal._core.learn import exhaustive
from vicinal.learn.backends.exhaustive import TableSearch
from vicinal.learn.inputs import Samples, as_sparse_points, holds_bits


class ExternalSearch(TableSearch):
    """Takes any metric of scikit-learn or SciPy, a callable or a `DistanceMetric`."""

    def fit(self, X: Samples) -> None:
        self._is_sparse = issparse(X)  # The training rows set the form that queries are given.
        super().fit(X)

    def _store(self, points: Samples) -> None:
        super()._store(points)
        self._is_sparse = issparse(points)
        self._sizes = abs(points).sum(axis=1) if self.metric.name == "braycurtis" else None

    def _convert(self, X: Samples) -> Samples:
        if self._is_sparse:
            return as_sparse_points(X)
        return X if holds_bits(X) else super()._convert(X)

    @property
    def _may_be_infinite(self) -> bool:
        return self.metric.name != "minkowski"

    def _table_workers(self, workers: int | None) -> int | None:
        # The caller's code need not be safe in threads unless n_jobs asks for them.
        return 1 if workers is None and not isinstance(self.metric.name, str) else workers

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        return exhaustive.Table(np.ascontiguousarray(self._distances(Q), np.float64))

    def _distances(self, Q: Samples) -> NDArray:
        metric, params = self.metric.name, self.metric.params
        if isinstance(metric, DistanceMetric):
            return metric.pairwise(Q, self._points)
        if callable(metric):
            function = partial(metric, **params) if params else metric
            pairs = itertools.product(_each_row(Q), _each_row(self._points))
            return np.fromiter(itertools.starmap(function, pairs), float).reshape(-1, len(self))
        if metric == "minkowski":
            p, scales = self.metric.p, self.metric.axis_scales
            return cdist(Q, self._points, metric, p=p, w=None if scales is None else scales**p)
        if metric == "braycurtis" and not params:
            # This is scikit-learn's form, which unlike SciPy's suits negative values and zero rows.
            sizes = abs(Q).sum(axis=1, keepdims=True) + self._sizes
            return cdist(Q, self._points, "cityblock") / np.where(sizes > 0, sizes, 1)
        return pairwise_distances(Q, self._points, metric, n_jobs=1, **params)


def _each_row(X: Samples) -> list:
    return [X[row : row + 1] for row in range(X.shape[0])] if issparse(X) else list(X)
