"""Neighbour graphs as sparse matrices."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.base import BaseEstimator

from vicinal.learn.estimator import public
from vicinal.learn.inputs import Samples
from vicinal.learn.neighbors.base import (
    GRAPH_MODES,
    POSITIVE_INTEGER,
    KNeighborsMixin,
    NeighborsBase,
    RadiusNeighborsMixin,
    check_mode,
)
from vicinal.learn.neighbors.docstrings import document
from vicinal.learn.neighbors.unsupervised import NearestNeighbors
from vicinal.learn.sklearn_private import StrOptions


@document
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Samples:
    """Link each row of X to its nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
    n_neighbors : int
    %(graph)s

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> from vicinal import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """
    if n_neighbors is None:
        raise TypeError("n_neighbors must be an integer, got None")
    search = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    queries = _queries(search, X, include_self, mode)
    graph = search.kneighbors_graph(queries, n_neighbors, mode if queries is None else "distance")
    return graph if queries is None else _with_diagonal(graph, mode)


@document
def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Samples:
    """Link each row of X to the rows within a radius, boundary included.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted estimator
    radius : float
    %(graph)s

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> from vicinal import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], 1).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    if radius is None:
        raise TypeError("radius must be a number, got None")
    search = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return search.radius_neighbors_graph(_queries(search, X, include_self, mode), radius, mode)


def _fitted(X: Any, n_jobs: int | None, **metric_arguments: Any) -> Any:
    if not isinstance(X, BaseEstimator):
        return NearestNeighbors(n_jobs=n_jobs, **metric_arguments).fit(X)
    for name, value in metric_arguments.items():
        if value is not getattr(X, name) and value != getattr(X, name):
            raise ValueError(f"{name}={value!r} differs from the estimator's {getattr(X, name)!r}")
    return X


def _queries(search: NeighborsBase, X: Any, include_self: bool | str, mode: str) -> Any:
    if include_self == "auto":
        include_self = mode == "connectivity"
    elif not isinstance(include_self, bool | np.bool_):
        raise ValueError(f'include_self must be True, False or "auto", got {include_self!r}')
    if not include_self:
        return None
    return search._fit_X if X is search else X


def _with_diagonal(graph: Samples, mode: str) -> Samples:
    """Finish a graph of the distances from the training rows to their k nearest.

    Ties go to the lowest rows, so k earlier copies of a row crowd it out of its own neighbours.
    It then takes the place of the last.
    """
    check_mode(mode)
    distances, ids = (values.reshape(graph.shape[0], -1) for values in (graph.data, graph.indices))
    crowded = np.flatnonzero((distances[:, -1] == 0) & (ids[:, -1] < np.arange(len(ids))))
    ids[crowded, -1] = crowded
    if mode == "connectivity":
        distances[:] = 1
    return graph


class GraphTransformer(NeighborsBase):
    """Maps rows to a graph with a column for each training row."""

    _parameter_constraints: ClassVar[dict[str, list]] = NeighborsBase._parameter_constraints | {
        "mode": [StrOptions(set(GRAPH_MODES))],
        "n_neighbors": [POSITIVE_INTEGER],
    }

    def fit(self, X: Any, y: None = None) -> Self:
        """Index the rows of X, an array or a sparse matrix. y is ignored."""
        self._n_features_out = self._fit(X).n_samples_fit_
        return self


@public
@document
class KNeighborsTransformer(GraphTransformer, KNeighborsMixin, neighbors.KNeighborsTransformer):
    """Turn rows into a graph of their nearest training rows, for `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Store the distances, or ones.
    n_neighbors : int, default=5
        With distances one more is stored, as a training row is its own nearest neighbour.
    %(search)s

    Attributes
    ----------
    %(fitted)s

    Examples
    --------
    >>> from vicinal import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [5]]).transform([[4]]).toarray()
    array([[0., 3., 1.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.mode = mode
        self.n_neighbors = n_neighbors

    def transform(self, X: Any) -> Samples:
        """Return a CSR matrix of shape (n_queries, n_samples_fit), each row nearest first."""
        return self.kneighbors_graph(X, self._n_stored, self.mode)

    def fit_transform(self, X: Any, y: None = None) -> Samples:
        """Fit to X and transform it. Each row is its own neighbour, even among many copies."""
        graph = self.fit(X, y).kneighbors_graph(X, self._n_stored, "distance")
        return _with_diagonal(graph, self.mode)

    @property
    def _n_stored(self) -> int:
        return self.n_neighbors + (self.mode == "distance")


@public
@document
class RadiusNeighborsTransformer(
    GraphTransformer, RadiusNeighborsMixin, neighbors.RadiusNeighborsTransformer
):
    """Turn rows into a graph of the training rows within a radius, for `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Store the distances, or ones.
    radius : float, default=1.0
    %(search)s

    Attributes
    ----------
    %(fitted)s

    Examples
    --------
    >>> from vicinal import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=3).fit([[0], [1], [5]]).transform([[4]]).toarray()
    array([[0., 3., 1.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.mode = mode
        self.radius = radius

    def transform(self, X: Any) -> Samples:
        """Return a CSR matrix of shape (n_queries, n_samples_fit), distances nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)
