"""Checking X without copying it into C order, for jobs that take no longer than that copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from vicinal._common.validation import as_points
from vicinal._core.base import gathering
from vicinal.learn.dense import check_points
from vicinal.learn.inputs import check_samples


def check_strided(estimator: BaseEstimator, X: Any, *, reset: bool) -> NDArray:
    """`check_points`, but floats keep their layout, and their values are left unchecked."""
    if issparse(X):
        return check_points(estimator, X, reset=reset)
    rows = check_samples(estimator, X, reset=reset)
    is_ready = rows.dtype in (np.float32, np.float64) and rows.flags.aligned
    return rows if is_ready else as_points(rows, "X")


def refuse_infinite(points: NDArray) -> None:
    """Refuse what `as_points` does, and in its words."""
    if points.flags.forc:
        is_fine = gathering.all_in_range(points if points.flags.c_contiguous else points.T)
    else:
        is_fine = float(max(points.max(), -points.min())) <= gathering.LARGEST_COORDINATE
    if not is_fine:
        as_points(points, "X")
