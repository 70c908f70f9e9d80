"""Outlier detection by comparing a row's density with its neighbours'."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from vicinal._common.blocks import row_slices
from vicinal._common.caller import warn
from vicinal.learn.backends.search import CACHED_ENTRIES
from vicinal.learn.estimator import public, unfitted_on_failure
from vicinal.learn.inputs import Samples
from vicinal.learn.neighbors.base import POSITIVE_INTEGER, KNeighborsMixin
from vicinal.learn.neighbors.docstrings import document
from vicinal.learn.neighbors.private_names import FittedAttribute
from vicinal.learn.sklearn_private import Interval, StrOptions

# Both are scikit-learn's values, so that scores and labels agree with it.
AUTO_OFFSET = -1.5
REACH_FLOOR = 1e-10  # This keeps the density of a row with k duplicates finite.
# If every k-distance is below this, the floor shrinks with them, or it would hide every outlier.
SMALL_DISTANCE = 1e-6


def _only_with(novelty: bool) -> Callable:
    def check(detector: LocalOutlierFactor) -> bool:
        if bool(detector.novelty) != novelty:
            rows = "new" if novelty else "the training"
            raise AttributeError(f"judging {rows} rows needs novelty={novelty}")
        return True

    return available_if(check)


@public
@document
class LocalOutlierFactor(KNeighborsMixin, neighbors.LocalOutlierFactor):
    """Flag rows that lie in sparser surroundings than their neighbours do.

    A row's factor is its neighbours' mean density over its own: about 1 for an inlier.

    Parameters
    ----------
    n_neighbors : int, default=20
    %(search)s
    contamination : "auto" or float in (0, 0.5], default="auto"
        The share of the training rows to flag. "auto" flags factors above 1.5.
    novelty : bool, default=False
        If false, `fit_predict` judges the training rows. If true, `predict`,
        `decision_function` and `score_samples` judge new rows.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        Minus the factor of each training row.
    n_neighbors_ : int
        `n_neighbors`, or the number of other rows if that is smaller.
    offset_ : float
        The score below which a row is an outlier.
    %(fitted)s

    Examples
    --------
    >>> from vicinal import LocalOutlierFactor
    >>> LocalOutlierFactor(n_neighbors=2).fit_predict([[0], [1], [2], [3], [50]])
    array([ 1,  1,  1,  1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, list]] = KNeighborsMixin._parameter_constraints | {
        "n_neighbors": [POSITIVE_INTEGER],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "novelty": ["boolean"],
    }
    _unit = 1.0  # Densities are per this distance.

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.n_neighbors = n_neighbors
        self.contamination = contamination
        self.novelty = novelty

    @unfitted_on_failure
    def fit(self, X: Any, y: None = None) -> Self:
        """Compute the factor of each row of X. y is ignored."""
        X, columns = self._start_fit(X)
        self._fit_search(X, columns)
        self._fit_factors(_score_type(X))
        return self

    @property
    def _divides_by_distances(self) -> bool:
        return True

    def _fit_factors(self, score_type: type) -> None:
        n_samples = self.n_samples_fit_
        self.n_neighbors_ = max(1, min(self.n_neighbors, n_samples - 1))
        if self.n_neighbors > n_samples:
            warn(
                f"n_neighbors={self.n_neighbors} is more than the {n_samples} rows of X; "
                f"using {self.n_neighbors_}"
            )
        distances, ids = self.kneighbors(n_neighbors=self.n_neighbors_)
        self._k_distances = distances[:, -1].copy()
        if np.isnan(self._k_distances).any():
            self._k_distances = np.fmax.reduce(distances, axis=1)
        largest = float(self._k_distances.max(initial=0, where=self._k_distances > 0))
        self._unit = largest / SMALL_DISTANCE if 0 < largest < SMALL_DISTANCE else 1.0
        self._densities = self._reachability_densities(distances, ids)
        scores = self._scores(self._densities, distances, ids)
        scores = scores.astype(score_type, copy=False)
        self.negative_outlier_factor_ = scores
        self.offset_ = (
            AUTO_OFFSET
            if isinstance(self.contamination, str)
            else np.nanpercentile(scores, 100 * self.contamination)
        )
        _warn_of_undefined(scores)
        is_repeated = self._k_distances == 0
        if not self.novelty and is_repeated.any() and is_repeated[ids[~is_repeated]].any():
            warn(
                "some rows of X repeat more than n_neighbors times, so the factors of rows near "
                "them are huge. Raise n_neighbors, or drop the duplicates."
            )

    @_only_with(novelty=False)
    def fit_predict(self, X: Any, y: None = None) -> NDArray:
        """Fit to X, and return -1 for its outliers and 1 for its other rows."""
        return self.fit(X)._predict()

    @_only_with(novelty=True)
    def predict(self, X: Any = None) -> NDArray:
        """Return -1 for the outliers in X (by default the training rows) and 1 for the rest."""
        return self._predict(X)

    @_only_with(novelty=True)
    def decision_function(self, X: Any) -> NDArray:
        """Return `score_samples(X) - offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    @_only_with(novelty=True)
    def score_samples(self, X: Any) -> NDArray:
        """Return minus the factor of each row of X: the lower, the more unusual."""
        self._check_fitted()
        Q = self._check_samples(X, reset=False)
        _, chunks = self._nearest_in_chunks(X, self.n_neighbors_, checked=Q)
        parts = [
            self._scores(self._reachability_densities(distances, ids), distances, ids)
            for distances, ids in chunks
        ]
        scores: NDArray = np.concatenate(parts, dtype=_score_type(Q))
        _warn_of_undefined(scores)
        return scores

    # Subclasses read these two under scikit-learn's names.
    @FittedAttribute
    def _lrd(self) -> NDArray:
        return self._densities / self._unit

    @FittedAttribute
    def _distances_fit_X_(self) -> NDArray:
        return self.kneighbors(None, self.n_neighbors_)[0]

    def _predict(self, X: Any = None) -> NDArray:
        self._check_fitted()
        scores = self.negative_outlier_factor_ if X is None else self.score_samples(X)
        return np.where(scores < self.offset_, -1, 1)

    def _reachability_densities(self, distances: NDArray, ids: NDArray) -> NDArray:
        """A neighbour counts as no nearer than its own k-th neighbour is to it."""
        reach = self._means(
            lambda rows: np.maximum(distances[rows], self._k_distances.take(ids[rows])), distances
        )
        return 1 / (reach / self._unit + REACH_FLOOR)

    def _scores(self, densities: NDArray, distances: NDArray, ids: NDArray) -> NDArray:
        return -self._means(lambda rows: self._densities.take(ids[rows]), distances) / densities

    def _means(self, values_of: Callable[[slice], NDArray], distances: NDArray) -> NDArray:
        """Return each query's mean value over the neighbours for which it is defined."""
        means = np.empty(len(distances))
        for rows in row_slices(len(distances), CACHED_ENTRIES // self.n_neighbors_):
            values = values_of(rows)
            means[rows] = values.mean(axis=1)
            if np.isnan(means[rows] + distances[rows, -1]).any():
                is_defined = ~np.isnan(values + distances[rows])
                with np.errstate(invalid="ignore"):
                    means[rows] = np.where(is_defined, values, 0).sum(axis=1) / is_defined.sum(
                        axis=1
                    )
        return means


def _warn_of_undefined(scores: NDArray) -> None:
    if np.isnan(scores).any():
        warn(
            f"some rows of X, such as row {np.isnan(scores).argmax()}, are at no defined distance "
            "from any training row; their factor is NaN, and they are not flagged"
        )


def _score_type(X: Samples) -> type:
    """As in scikit-learn, float32 rows get float32 scores."""
    return np.float32 if X.dtype == np.float32 else np.float64
