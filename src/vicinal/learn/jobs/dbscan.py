"""DBSCAN behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.cluster import DBSCAN as ScikitDBSCAN

from vicinal._common.labels import column_names, in_column_order
from vicinal._common.validation import as_table
from vicinal.index import NATIVE_METRICS, Index
from vicinal.jobs import density_clusters, index_for_clusters
from vicinal.learn.backends.metrics import MetricSpec, effective_metric
from vicinal.learn.estimator import Estimator, public, unfitted_on_failure
from vicinal.learn.inputs import check_finite, check_samples, workers_for
from vicinal.learn.sklearn_private import check_sample_weight

INDEXED_METRICS = NATIVE_METRICS | {"seuclidean", "sqeuclidean"}


@public
class DBSCAN(Estimator, ScikitDBSCAN):
    """Find clusters of high density, with scikit-learn's labels and without listing neighbours.

    Sparse or precomputed input, negative weights and metrics that no index has go through
    scikit-learn's own code, at its speed.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood, the boundary included.
    min_samples : int, default=5
        The number of points, or their weight, that makes a neighbourhood's centre a core point.
        The centre counts too.
    metric : str or callable, default="euclidean"
        Any that scikit-learn's DBSCAN takes.
    metric_params : dict, optional
        Further arguments of the metric, such as "w", "V" or "VI"; and "boxsize" for a periodic box,
        as in `Index`.
    algorithm, leaf_size
        As in scikit-learn, and used only by its code.
    p : float, optional
        The Minkowski power; by default 2.
    n_jobs : int, optional
        The number of threads. The default is that of `joblib.parallel_config`, or else all.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Clusters are numbered by their first core point, and noise is -1. A border point of several
        clusters goes to the first.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
    components_ : ndarray of shape (n_core_samples, n_features)
        A copy of the core points.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Examples
    --------
    >>> from vicinal import DBSCAN
    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5], [8], [9]])
    array([ 0,  0, -1,  1,  1])
    """

    @unfitted_on_failure
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. y is ignored."""
        self._validate_params()
        if issparse(X) or self.metric not in INDEXED_METRICS:
            return self._fit_unindexed(X, sample_weight)
        rows = check_finite(check_samples(self, X, reset=True))
        weights = None if sample_weight is None else check_sample_weight(sample_weight, rows)
        workers = workers_for(self.n_jobs)
        has_negative_weight = weights is not None and weights.min() < 0
        index = None if has_negative_weight else self._build_index(rows, X, workers)
        if index is None:
            return self._fit_unindexed(X, sample_weight)
        self.labels_, is_core = density_clusters(
            index, float(self.eps), int(self.min_samples), weights, workers
        )
        cores = self.core_sample_indices_ = np.flatnonzero(is_core)
        self.components_ = rows.take(cores, axis=0) if len(cores) else np.empty((0, rows.shape[1]))
        return self

    def _fit_unindexed(self, X: Any, sample_weight: Any) -> Self:
        if "boxsize" in (self.metric_params or {}):
            raise ValueError(
                'metric_params["boxsize"] needs dense X, a Minkowski metric with p of at least 1, '
                "and no negative sample_weight"
            )
        return super().fit(X, sample_weight=sample_weight)

    def _build_index(self, rows: NDArray, X: Any, workers: int | None) -> Index | None:
        """Return an index of the rows, or None if none can serve them."""
        params = dict(self.metric_params or {})
        boxsize = params.pop("boxsize", None)
        p = 2 if self.p is None and "p" not in params else self.p
        name, params = effective_metric(self.metric, p, params)
        is_squared = name == "sqeuclidean"
        if 0 < params.get("p", 2) < 1 or (name == "cosine" and not rows.any(axis=1).all()):
            return None
        if params and name in ("cosine", "hamming", "haversine", "sqeuclidean"):
            return None
        if not params and name in ("mahalanobis", "seuclidean"):
            return None  # scikit-learn's brute force estimates the spread that was not given.
        columns = column_names(X)
        metric = MetricSpec.resolve(name, params, None, rows.shape[1], columns)
        index = index_for_clusters(
            as_table(rows, "X", rounds=True),
            metric="minkowski" if is_squared else metric.name,
            p=metric.p,
            metric_params=metric.params or None,
            feature_weights=metric.feature_weights,
            boxsize=in_column_order(boxsize, columns, "boxsize"),
            workers=workers,
        )
        return index.with_sums() if is_squared else index
