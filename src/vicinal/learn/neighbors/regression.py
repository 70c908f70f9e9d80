"""Regression by the mean target of the k nearest rows, and what all our regressors share."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import neighbors
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import assert_all_finite

from vicinal.learn.estimator import StoredForm, public
from vicinal.learn.growing import GrowingArray
from vicinal.learn.inputs import REAL_KINDS, check_targets
from vicinal.learn.neighbors.docstrings import document
from vicinal.learn.neighbors.private_names import FittedAttribute
from vicinal.learn.neighbors.supervised import (
    Block,
    KNeighborsPredictor,
    Predictor,
    if_rows_can_be_added,
)
from vicinal.learn.voting import Weights


def as_real_targets(y: NDArray) -> NDArray[np.float64]:
    """Return a float64 copy of checked targets."""
    if y.dtype.kind not in REAL_KINDS + "Om":
        raise ValueError(f"y must hold real numbers, got dtype {y.dtype}")
    targets = y.astype(np.float64, order="C")
    if y.dtype.kind == "O":
        assert_all_finite(targets, input_name="y")
    return targets


class Regressor(Predictor, RegressorMixin, MultiOutputMixin, BaseEstimator):
    """Holds real targets."""

    _stored_forms: ClassVar[dict[str, StoredForm]] = Predictor._stored_forms | {
        "_targets": StoredForm(lambda targets: targets.values, GrowingArray)
    }
    # Durations are averaged as numbers of this unit, and predicted as durations again.
    _duration_type: str | None = None

    def _fit_targets(self, y: NDArray) -> None:
        self._targets = GrowingArray(as_real_targets(y))
        self._duration_type = y.dtype.str if y.dtype.kind == "m" else None

    def _like_targets(self, values: NDArray) -> NDArray:
        return values if self._duration_type is None else values.astype(self._duration_type)

    _y = FittedAttribute(
        lambda self: self._targets.values,
        lambda self, y: self._fit_targets(check_targets(y, self.n_samples_fit_)),
    )

    @property
    def _n_outputs(self) -> int:
        return self._targets.values[0].size


class KNeighborsAverage(Regressor, KNeighborsPredictor):
    """Predicts the mean target of the k nearest rows, however k is chosen."""

    _fallback = "NaN"

    def predict(self, X: Any) -> NDArray:
        """Return the neighbours' mean target for each row of X.

        With X=None, each training row is predicted from the others.
        """
        return self._like_targets(self._predict_each(X, [self.k_])[0])

    def _predict_each(
        self, X: Any, ks: Sequence[int], advance: Callable | None = None
    ) -> list[NDArray]:
        return self._answer(self._mean, X, ks, max(ks) * self._n_outputs, advance)

    def _mean(self, block: Block) -> NDArray:
        targets = self._targets.values.take(block.ids, axis=0)
        if block.weights is None:
            return targets.mean(axis=1)
        weights = block.weights if targets.ndim == 2 else block.weights[:, :, None]
        means = (targets * weights).sum(axis=1) / weights.sum(axis=1)
        means[block.unweighted] = np.nan
        return means


@public
@document
class KNeighborsRegressor(KNeighborsAverage, neighbors.KNeighborsRegressor):
    """Predict the mean target of the k nearest training rows.

    Parameters
    ----------
    %(k)s
    %(weights)s
    %(feature_weights)s
    %(search)s

    Attributes
    ----------
    k_ : int
        The number of neighbours in use.
    %(fitted)s

    Examples
    --------
    >>> from vicinal import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 90]).predict([[0.4], [4]])
    array([15., 55.])
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        k1: float = 1.0,
        weights: Weights = "uniform",
        feature_weights: ArrayLike | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs)
        self.n_neighbors = n_neighbors
        self.k1 = k1
        self.weights = weights
        self.feature_weights = feature_weights

    @if_rows_can_be_added
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add training rows. The result is that of `fit` on all the rows so far."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        X = self._check_samples(X, reset=False)
        more = as_real_targets(self._like_targets(check_targets(y, X.shape[0])))
        self._check_outputs(more, self._n_outputs)
        targets = self._targets.extended(more.reshape(-1, *self._targets.values.shape[1:]))
        self._set_search(self._search.extended(X))
        self._targets = targets
        return self
