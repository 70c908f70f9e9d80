"""Condensers, which keep a few rows on which 1-NN still classifies every row correctly."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.progress import progress_bar
from vicinal._common.threads import run
from vicinal._core.learn import condensing
from vicinal.index import Metric
from vicinal.learn.estimator import public
from vicinal.learn.toolkit.condensing_pass import Passes
from vicinal.learn.toolkit.index_builder import IndexBuilder
from vicinal.learn.toolkit.sampler import Sampler, enemy_distances


class _Condenser(Sampler):
    _parameter_constraints: ClassVar[dict] = {
        **Sampler._parameter_constraints,
        "progress": ["boolean"],
    }

    def __init__(
        self,
        *,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict | None = None,
        feature_weights: ArrayLike | None = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.feature_weights = feature_weights
        self.n_jobs = n_jobs
        self.progress = progress

    @abstractmethod
    def _condense(self, X: NDArray, codes: NDArray, build: IndexBuilder) -> NDArray:
        """Return the rows to keep, given that no two are at distance zero."""

    def _select(self, X: NDArray, codes: NDArray, build: IndexBuilder) -> NDArray:
        distinct = _distinct_rows(_first_copies(X, build.metric), codes)
        return np.sort(distinct[self._condense(X.take(distinct, 0), codes[distinct], build)])


def _first_copies(X: NDArray, metric: Metric) -> NDArray:
    """Return, for each row, the first row at distance zero from it."""
    points = metric.transform(X, "X")
    if metric.weights is not None:
        points = points[:, metric.weights > 0]
    first_copies = np.empty(len(X), np.int64)
    hash_table = np.full(2 << len(X).bit_length(), -1)
    run(condensing.FindCopies(points, hash_table, first_copies), workers=1)
    return first_copies


def _distinct_rows(first_copy: NDArray, codes: NDArray) -> NDArray:
    """Return one row for each group of copies: the first with the group's commonest label."""
    conflicted = np.zeros(len(codes), bool)
    conflicted[first_copy[codes != codes[first_copy]]] = True
    chosen = (first_copy == np.arange(len(codes))) & ~conflicted
    if conflicted.any():
        rows = np.flatnonzero(conflicted[first_copy])
        place_and_label = first_copy[rows] * (int(codes.max()) + 1) + codes[rows]
        _, first, counts = np.unique(place_and_label, return_index=True, return_counts=True)
        commonest_first = rows[first[np.argsort(-counts, kind="stable")]]
        _, winners = np.unique(first_copy[commonest_first], return_index=True)
        chosen[commonest_first[winners]] = True
    return np.flatnonzero(chosen)


@public
class HartCondenser(_Condenser):
    """Keep the rows that 1-NN needs, by the condensed nearest-neighbour rule (Hart, 1968).

    Starting from the first row, pass over the rows in order and keep each one that 1-NN on the
    rows kept so far misclassifies, until a pass keeps none. A tie with a row of another class
    counts as a mistake, so the result holds however a classifier breaks ties.

    Identical rows count once, as the first of them with their commonest label.

    Parameters
    ----------
    metric, p, metric_params, feature_weights
        The distance, as in `vicinal.build_index`.
    n_jobs : int, optional
        Threads to search with; by default, all cores.
    progress : bool, default=False
        Show a progress bar for each pass.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        Positions of the kept rows, ascending.

    Examples
    --------
    >>> from vicinal import HartCondenser
    >>> X = [[0], [1], [2], [7], [8], [9]]
    >>> HartCondenser().fit_resample(X, ["a", "a", "a", "b", "b", "b"])
    ([[0], [7]], ['a', 'b'])
    """

    def _condense(self, X: NDArray, codes: NDArray, build: IndexBuilder) -> NDArray:
        passes = Passes(X, codes, build, np.full(len(X), np.inf))
        kept = recent = np.array([0])
        while len(recent):
            rest = np.delete(np.arange(len(X)), kept)
            with progress_bar(len(rest), self.progress) as bar:
                recent = passes.run(rest, recent, bar)
            kept = np.concatenate([kept, recent])
        return kept


@public
class RitterCondenser(_Condenser):
    """Keep a selective subset (Ritter and others, 1975), chosen greedily from the borders inwards.

    A row's enemies are the rows of other classes. In a selective subset, every row is nearer to a
    kept row than to any enemy, kept or not. Rows are visited in order of the distance to their
    nearest enemy, and kept unless that holds for them already. The kept rows line the boundaries,
    and depend on the order of the rows only through ties.

    Identical rows count once, as the first of them with their commonest label.

    Parameters
    ----------
    metric, p, metric_params, feature_weights
        The distance, as in `vicinal.build_index`.
    n_jobs : int, optional
        Threads to search with; by default, all cores.
    progress : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        Positions of the kept rows, ascending.

    Examples
    --------
    >>> from vicinal import RitterCondenser
    >>> X = [[0], [1], [2], [7], [8], [9]]
    >>> RitterCondenser().fit_resample(X, ["a", "a", "a", "b", "b", "b"])
    ([[2], [7]], ['a', 'b'])
    """

    def _condense(self, X: NDArray, codes: NDArray, build: IndexBuilder) -> NDArray:
        with progress_bar(2 * len(X) - 1, self.progress) as bar:
            to_enemy = enemy_distances(X, codes, np.ones(len(X), bool), build)
            bar.update(len(X))
            first, rest = np.split(np.argsort(to_enemy, kind="stable"), [1])
            # Each row starts as if its nearest enemy had been kept.
            passes = Passes(X, codes, build, to_enemy)
            return np.concatenate([first, passes.run(rest, first, bar)])
