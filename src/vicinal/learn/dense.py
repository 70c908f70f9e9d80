"""Input checks for the estimators that take dense rows and one label a row."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from vicinal._common.validation import as_points
from vicinal.learn.inputs import check_samples, check_targets
from vicinal.learn.labels import encode_labels

Fit = TypeVar("Fit", bound=Callable[..., Any])


def unfitted_on_failure(fit: Fit) -> Fit:
    """Else the new X's number of columns would stand guard over the old model's arrays."""

    @functools.wraps(fit)
    def guarded(estimator: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            for name in [name for name in vars(estimator) if name.endswith("_")]:
                delattr(estimator, name)
            raise

    return cast(Fit, guarded)


def check_points(estimator: BaseEstimator, X: Any, *, reset: bool = True) -> NDArray:
    """Return X as finite floats, which may share its memory, and record or check its columns."""
    if issparse(X):
        raise TypeError("X must be dense, got a sparse matrix; convert it with X.toarray()")
    return as_points(check_samples(estimator, X, reset=reset), "X")


def check_queries(estimator: BaseEstimator, X: Any) -> NDArray:
    check_is_fitted(estimator)
    return check_points(estimator, X, reset=False)


def check_labels(y: Any, n_samples: int) -> tuple[NDArray, NDArray]:
    """Return the sorted classes of y, and each row's place among them."""
    labels = check_targets(y, n_samples)
    return encode_labels(labels if labels.ndim == 1 else column_or_1d(labels, warn=True))
