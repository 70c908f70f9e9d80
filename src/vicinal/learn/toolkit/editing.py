"""Editors, which keep or drop each row by the classes of its nearest neighbours."""

from numbers import Integral
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.learn.estimator import public
from vicinal.learn.sklearn_private import Interval
from vicinal.learn.toolkit.index_builder import IndexBuilder
from vicinal.learn.toolkit.sampler import Sampler, enemy_distances
from vicinal.learn.voting import elect_by_pairs


class _Editor(Sampler):
    _parameter_constraints: ClassVar[dict] = {
        **Sampler._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        feature_weights: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.feature_weights = feature_weights
        self.n_jobs = n_jobs


@public
class WilsonEditor(_Editor):
    """Drop the rows that the vote of their nearest neighbours misclassifies (Wilson, 1972).

    This removes label noise and smooths the boundaries. A class that is outvoted everywhere keeps
    all its rows, since the vote cannot tell which of them are noise. A row never votes on itself,
    and a tied vote goes to the smallest label.

    Parameters
    ----------
    n_neighbors : int, default=3
        Neighbours that vote on each row.
    metric, p, metric_params, feature_weights
        The distance, as in `vicinal.build_index`.
    n_jobs : int, optional
        Threads to search with; by default, all cores.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        Positions of the kept rows, ascending.

    Examples
    --------
    >>> from vicinal import WilsonEditor
    >>> X = [[0], [1], [2], [3], [7], [8], [9]]
    >>> WilsonEditor().fit_resample(X, ["a", "a", "b", "a", "b", "b", "b"])
    ([[0], [1], [3], [7], [8], [9]], ['a', 'a', 'a', 'b', 'b', 'b'])
    """

    def _select(self, X: NDArray, codes: NDArray, build: IndexBuilder) -> NDArray:
        if self.n_neighbors >= len(X):
            raise ValueError(
                f"n_neighbors={self.n_neighbors} must be less than n_samples={len(X)}, "
                "as a row does not vote on itself"
            )
        neighbours = codes.take(build(X).query_self(self.n_neighbors)[1])
        keep = elect_by_pairs(neighbours, "smallest") == codes
        return np.flatnonzero(keep | _in_lost_class(codes, keep))


@public
class InteriorPruner(_Editor):
    """Drop the rows whose nearest neighbours all share their class, leaving the borders.

    A class so far from the rest that all its rows are interior keeps the `n_neighbors` rows that
    are nearest to another class. Wherever 1-NN would misclassify dropped rows, as in a lone
    cluster, the nearest of them are put back, until it gets every dropped row right.

    Parameters
    ----------
    n_neighbors : int, default=10
        Neighbours that must agree with a row for it to be dropped; all other rows, if fewer.
    metric, p, metric_params, feature_weights
        The distance, as in `vicinal.build_index`.
    n_jobs : int, optional
        Threads to search with; by default, all cores.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        Positions of the kept rows, ascending.

    Examples
    --------
    >>> from vicinal import InteriorPruner
    >>> X = [[0], [1], [2], [3], [4], [5]]
    >>> InteriorPruner(n_neighbors=2).fit_resample(X, ["a", "a", "a", "b", "b", "b"])
    ([[2], [3]], ['a', 'b'])
    """

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        feature_weights: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            metric=metric,
            p=p,
            metric_params=metric_params,
            feature_weights=feature_weights,
            n_jobs=n_jobs,
        )

    def _select(self, X: NDArray, codes: NDArray, build: IndexBuilder) -> NDArray:
        if len(X) == 1:
            return np.arange(1)
        neighbours = codes.take(build(X).query_self(min(self.n_neighbors, len(X) - 1))[1])
        keep = (neighbours != codes[:, None]).any(axis=1)
        lost = _in_lost_class(codes, keep)
        distances = enemy_distances(X, codes, lost, build)
        keep[self._nearest_per_group(np.flatnonzero(lost), codes[lost], distances[lost])] = True
        while len(needed := self._needed_rows(X, codes, keep, build)):
            keep[needed] = True
        return np.flatnonzero(keep)

    def _needed_rows(
        self, X: NDArray, codes: NDArray, keep: NDArray, build: IndexBuilder
    ) -> NDArray:
        """Return, for each kept row, the nearest few of the dropped rows that it misclassifies."""
        kept, dropped = np.flatnonzero(keep), np.flatnonzero(~keep)
        distances, ids = build(X.take(kept, 0)).query(X.take(dropped, 0))
        wrong = codes[kept].take(ids[:, 0]) != codes[dropped]
        groups = ids[wrong, 0] * len(X) + codes[dropped[wrong]]
        return self._nearest_per_group(dropped[wrong], groups, distances[wrong, 0])

    def _nearest_per_group(self, rows: NDArray, groups: NDArray, distances: NDArray) -> NDArray:
        """Return the `n_neighbors` rows of each group that have the least distances."""
        order = np.lexsort((distances, groups))
        ranks = np.arange(len(rows)) - np.searchsorted(groups[order], groups[order])
        return rows[order[ranks < self.n_neighbors]]


def _in_lost_class(codes: NDArray, keep: NDArray) -> NDArray:
    """Mark the rows of every class that has no kept row."""
    return (np.bincount(codes, keep) == 0).take(codes)
