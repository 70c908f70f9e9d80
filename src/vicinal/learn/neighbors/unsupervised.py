"""Neighbour search behind scikit-learn's interface."""

from typing import Any, Self

from sklearn import neighbors

from vicinal.learn.estimator import public
from vicinal.learn.neighbors.base import KNeighborsMixin, RadiusNeighborsMixin
from vicinal.learn.neighbors.docstrings import document


@public
@document
class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, neighbors.NearestNeighbors):
    """Find the nearest training rows, or those within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default for `kneighbors`.
    radius : float, default=1.0
        The default for `radius_neighbors`.
    %(search)s

    Attributes
    ----------
    %(fitted)s

    Examples
    --------
    >>> from vicinal import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
    >>> search.kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.n_neighbors = n_neighbors
        self.radius = radius

    def fit(self, X: Any, y: None = None) -> Self:
        """Index the rows of X, an array or a sparse matrix. y is ignored."""
        return self._fit(X)
