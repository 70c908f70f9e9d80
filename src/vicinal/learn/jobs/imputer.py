"""Filling gaps from the nearest rows, behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.impute import KNNImputer as ScikitKNNImputer
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from vicinal._common.blocks import row_slices
from vicinal.jobs import Donors
from vicinal.learn.backends.search import CHUNK_ENTRIES
from vicinal.learn.estimator import Estimator, public, unfitted_on_failure
from vicinal.learn.inputs import workers_for
from vicinal.learn.sklearn_private import get_mask
from vicinal.learn.voting import weigh


@public
class KNNImputer(Estimator, ScikitKNNImputer):
    """Fill each gap with the mean of the nearest training rows that have a value in its column.

    Rows are compared on the columns that both have. Of donors at one distance the first rows are
    taken. The threads are those of `joblib.parallel_config`, or else all cores.

    Parameters
    ----------
    missing_values : float, int or None, default=np.nan
        The value that marks a gap.
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs a donor by 1 / distance. A callable maps distances to weights.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        A callable goes through scikit-learn's own code, at its speed.
    copy : bool, default=True
        If False, gaps are filled in place where that is possible.
    add_indicator : bool, default=False
        Append a column of flags for each feature that had gaps in `fit`.
    keep_empty_features : bool, default=False
        Keep, as zeros, the features that had no value in `fit`.

    Attributes
    ----------
    indicator_ : MissingIndicator or None
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if X had column names.

    Examples
    --------
    >>> from vicinal import KNNImputer
    >>> nan = float("nan")
    >>> KNNImputer(n_neighbors=2).fit_transform([[0, 10], [1, nan], [2, 20], [9, 90]])[1]
    array([ 1., 15.])
    """

    @unfitted_on_failure
    def fit(self, X: Any, y: None = None) -> Self:
        """Keep the rows of X as donors. y is ignored."""
        return super().fit(X)

    def transform(self, X: Any) -> Any:
        """Return X with its gaps filled."""
        if callable(self.metric):
            return super().transform(X)
        check_is_fitted(self)
        X = validate_data(
            self,
            X,
            dtype=FLOAT_DTYPES,
            force_writeable=True,
            ensure_all_finite="allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True,
            copy=self.copy,
            reset=False,
        )
        gaps = get_mask(X, self.missing_values)
        indicator = self._transform_indicator(gaps)
        if (gaps & self._valid_mask).any():
            self._fill(X, gaps)
        if self.keep_empty_features:
            X[:, ~self._valid_mask] = 0
        return self._concatenate_indicator(
            X if self.keep_empty_features else X[:, self._valid_mask], indicator
        )

    def _fill(self, X: NDArray, gaps: NDArray) -> None:
        columns = np.flatnonzero(self._valid_mask)
        rows = np.flatnonzero(gaps[:, columns].any(axis=1))
        known = np.where(self._mask_fit_X, np.nan, self._fit_X)[:, columns].astype(np.float64)
        receivers = np.where(gaps[rows], np.nan, X[rows])[:, columns]
        donor_counts = len(known) - np.isnan(known).sum(axis=0)
        donors, k = Donors(known, receivers), int(min(self.n_neighbors, donor_counts.max()))
        for block in row_slices(len(rows), CHUNK_ENTRIES // (k * len(columns))):
            distances, ids = donors.nearest(receivers[block], k, workers_for(None))
            # Empty features count among the columns to which a distance is scaled up.
            distances *= np.sqrt(X.shape[1] / len(columns))
            gap_rows, gap_columns = np.nonzero(np.isnan(receivers[block]))
            for column in np.unique(gap_columns):
                own = np.flatnonzero(gap_columns == column)
                taken = own, slice(donor_counts[column])
                filled = self._average(known[:, column], distances[taken], ids[taken])
                X[rows[block][gap_rows[own]], columns[column]] = filled

    def _average(self, column: NDArray, distances: NDArray, ids: NDArray) -> NDArray:
        """A row that shares no column with any donor gets the column's mean."""
        is_served = ~np.isnan(distances[:, 0])
        averages = np.full(len(ids), 0 if is_served.all() else np.nanmean(column), float)
        if is_served.any():
            distances, ids = distances[is_served], ids[is_served]
            values = np.where(np.isnan(distances), 0, column[ids])
            weights = weigh(self.weights, distances)
            weights = np.ones(ids.shape) if weights is None else np.nan_to_num(weights)
            totals = weights.sum(axis=1, keepdims=True)
            # As in scikit-learn, weights that are all 0 give 0.
            averages[is_served] = (values * weights).sum(axis=1) / np.where(totals, totals, 1)[:, 0]
        return averages
