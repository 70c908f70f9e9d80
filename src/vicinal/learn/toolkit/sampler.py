"""What the editors and condensers share: imbalanced-learn's sampler interface."""

from abc import ABCMeta, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags

from vicinal._common.labels import column_names
from vicinal.index import NATIVE_METRICS
from vicinal.learn.estimator import Estimator, unfitted_on_failure
from vicinal.learn.inputs import check_points
from vicinal.learn.sklearn_private import Interval, StrOptions, safe_indexing
from vicinal.learn.toolkit.index_builder import IndexBuilder, with_directions
from vicinal.learn.toolkit.targets import read_classes

# Classes that `enemy_distances` tells apart in one round, at the cost of an index for each.
_GROUPS_PER_ROUND = 32


class Sampler(OneToOneFeatureMixin, Estimator, metaclass=ABCMeta):
    """An estimator that chooses which training rows to keep."""

    _parameter_constraints: ClassVar[dict] = {
        "metric": [StrOptions(set(NATIVE_METRICS))],
        "p": [Interval(Real, 0, np.inf, closed="both")],
        "metric_params": [dict, None],
        "feature_weights": ["array-like", None],
        "n_jobs": [Integral, None],
    }

    metric: str
    p: float
    metric_params: dict | None
    feature_weights: ArrayLike | None
    n_jobs: int | None

    @abstractmethod
    def _select(self, X: NDArray, codes: NDArray, build: IndexBuilder) -> NDArray:
        """Return the rows to keep, ascending. `codes` numbers the classes from 0."""

    @unfitted_on_failure
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Choose the rows to keep and store their positions in `sample_indices_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their class labels.

        Returns
        -------
        self
        """
        self._validate_params()
        points = with_directions(check_points(self, X), self.metric)
        distance = self.metric, self.p, self.metric_params, self.feature_weights
        build = IndexBuilder(points, column_names(X), self.n_jobs, *distance)
        self.sample_indices_ = self._select(points, read_classes(points, y), build)
        return self

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Any, Any]:
        """Choose the rows to keep and return them with their labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their class labels.

        Returns
        -------
        X_kept, y_kept
            Copies of the kept rows, in their order, container and dtype.
        """
        kept = self.fit(X, y).sample_indices_
        return safe_indexing(X, kept), safe_indexing(y, kept)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "sampler"
        tags.target_tags.required = True
        return tags


def enemy_distances(X: NDArray, codes: NDArray, wanted: NDArray, build: IndexBuilder) -> NDArray:
    """Return the distance to the nearest row of another class, for rows marked in `wanted`.

    Two codes differ in some digit. So it is enough to search, for each digit, the rows that differ
    in it, and the number of indexes grows only with the logarithm of the number of classes.
    """
    distances, higher_digits = np.full(len(X), np.inf), codes.astype(np.int64)
    while higher_digits.any():
        higher_digits, digits = np.divmod(higher_digits, _GROUPS_PER_ROUND)
        for digit in np.unique(digits[wanted]):
            rows = np.flatnonzero(wanted & (digits == digit))
            found = build(X[digits != digit]).query(X[rows], max_distance=distances[rows])[0]
            distances[rows] = np.minimum(distances[rows], found[:, 0])
    return distances
