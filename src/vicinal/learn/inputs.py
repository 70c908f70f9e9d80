"""Checking an estimator's X, y and n_jobs."""

import sys
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from vicinal._common.validation import (
    EXACT_INTEGERS,
    as_array,
    as_floats,
    as_points,
    check_range,
    refuse_masked,
)
from vicinal.learn.labels import encode_labels

# A two-dimensional array or a CSR matrix. SciPy's sparse types carry no annotations.
Samples = Any

REAL_KINDS = "biuf"
# Values below this need no closer look. An index takes some that are larger still.
PLAINLY_FINITE = 1e300


def check_samples(
    estimator: BaseEstimator, X: Any, *, reset: bool, allow_nan: bool = False
) -> Samples:
    """Return X as a non-empty real array or CSR matrix, and record or check its columns.

    An array is neither copied nor read: whatever searches its values checks that they are finite.
    Those of a frame are checked here, where their labels are still known.
    """
    if len(getattr(X, "shape", ())) == 1 and not issparse(X):
        X = as_array(X, "X")  # A Series may hold embeddings, with an array in each place.
    rows, names = _plain_rows(X)
    if rows is None:
        refuse_masked(X, "X")
        rows = validate_data(
            estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False
        )
    elif reset and names is None:
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = rows.shape[1]
    elif reset or not _has_columns(estimator, rows.shape[1], names):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    if rows.dtype.kind in "mM":
        rows = _count_ticks(estimator, rows, reset=reset)
    elif rows.dtype.kind == "O":
        rows = rows.astype(np.float64)  # None, as found in nested lists, becomes NaN.
    elif rows.dtype.kind not in REAL_KINDS:
        raise ValueError(f"X must hold real numbers, got dtype {rows.dtype}")
    if hasattr(X, "columns") and not issparse(rows):
        check_finite(rows, X, allow_nan=allow_nan)
    return rows


def _count_ticks(estimator: BaseEstimator, times: NDArray, *, reset: bool) -> NDArray:
    """Return dates or durations as floats, always in the unit of the training rows.

    NaT becomes NaN.
    """
    if reset:
        estimator._time_type = times.dtype.str
    fitted = np.dtype(getattr(estimator, "_time_type", times.dtype))
    unit, count = np.datetime_data(fitted)
    return (times - np.zeros((), fitted)) / np.array(1, f"m8[{count}{unit}]")


def _plain_rows(X: Any) -> tuple[Samples | None, list | None]:
    """Return the rows and any column names of the commonest kinds of X, or None for the rest.

    scikit-learn's checks of these would find nothing, and take longer than a small search.
    """
    rows, names = X, None
    pandas = sys.modules.get("pandas")
    if pandas and type(X) is pandas.DataFrame:
        dtypes = set(X.dtypes.tolist())
        if not dtypes or not all(isinstance(t, np.dtype) and t.kind in REAL_KINDS for t in dtypes):
            return None, None
        rows, names = X.to_numpy(np.result_type(*dtypes)), X.columns.tolist()
    elif type(X) is list and set(map(type, X)) == {list}:
        rows = np.array(X)  # A masked number becomes NaN, but a masked boolean is read.
        if rows.dtype == bool:
            return None, None
    elif not (type(X) is np.ndarray or (issparse(X) and X.format == "csr")):
        return None, None
    is_plain = rows.ndim == 2 and all(rows.shape) and rows.dtype.kind in REAL_KINDS
    return rows if is_plain else None, names


def _has_columns(estimator: BaseEstimator, n_features: int, names: list | None) -> bool:
    """Say whether the estimator was fitted to just these columns."""
    fitted = getattr(estimator, "feature_names_in_", None)
    has_names = names == (None if fitted is None else fitted.tolist())
    return has_names and n_features == getattr(estimator, "n_features_in_", None)


def check_points(estimator: BaseEstimator, X: Any, *, reset: bool = True) -> NDArray:
    """Return X as finite floats, which may share its memory, and record or check its columns."""
    if issparse(X):
        raise TypeError("X must be dense, got a sparse matrix; convert it with X.toarray()")
    rows = check_samples(estimator, X, reset=reset)
    points = as_points(rows, "X")
    if rows is not X and max(points.max(), -points.min()) >= EXACT_INTEGERS:
        as_floats(X, "X")  # Unlike the drop-ins, this refuses integers that have been rounded.
    return points


def check_queries(estimator: BaseEstimator, X: Any) -> NDArray:
    check_is_fitted(estimator)
    return check_points(estimator, X, reset=False)


def check_finite(rows: NDArray, source: Any = None, *, allow_nan: bool = False) -> NDArray:
    """Return the rows uncopied, or name a bad value, by label if they came from a frame."""
    if rows.dtype.kind != "f":
        return rows
    if source is None and not allow_nan and rows.itemsize in (4, 8) and rows.flags.c_contiguous:
        return as_points(rows, "X")  # This is several times quicker than NumPy.
    highest, lowest = (np.fmax, np.fmin) if allow_nan else (np.maximum, np.minimum)
    if not float(max(highest.reduce(rows, None), -lowest.reduce(rows, None))) < PLAINLY_FINITE:
        known = np.where(np.isnan(rows), 0, rows) if allow_nan else rows
        check_range(as_floats(known, "X", rounds=True), "X", source)
    return rows


def as_dense_points(X: Samples) -> NDArray:
    """Return X as a finite array of floats, which may be X itself."""
    return as_points(X.toarray() if issparse(X) else X, "X", rounds=True)


def holds_bits(X: Samples) -> bool:
    return X.dtype == bool and not issparse(X)


def as_points_with_gaps(X: Samples) -> NDArray:
    """Return X as a float64 array, in which NaN marks a missing value."""
    points = as_floats(X.toarray() if issparse(X) else X, "X", rounds=True)
    return check_finite(points, allow_nan=True).astype(np.float64, copy=False)


def as_sparse_points(X: Samples, *, canonical: bool = True) -> Samples:
    """Return a finite float64 CSR copy of X; if `canonical`, with sorted, distinct columns."""
    X = csr_array(X if issparse(X) else as_floats(X, "X", rounds=True), copy=True)
    X.check_format()  # Compiled code trusts the indices.
    X.data = as_floats(X.data, "X", rounds=True).astype(np.float64, copy=False)
    if canonical:
        X.sum_duplicates()
    finite = np.isfinite(X.data)
    if not finite.all():
        row = np.searchsorted(X.indptr, finite.argmin(), side="right") - 1
        raise ValueError(f"X has a NaN or an infinite value in row {row}")
    return X


def check_targets(y: Any, n_samples: int) -> NDArray:
    """Return y as an array with one entry, or one row of entries, for each sample."""
    if y is None:
        # Tools built on scikit-learn recognise this error by its words.
        raise ValueError("fit requires y to be passed, but the target y is None")
    if issparse(y):
        raise TypeError("y must be dense, got a sparse matrix; convert it with y.toarray()")
    refuse_masked(y, "y")
    targets = np.asarray(y)
    if targets.dtype.kind == "U" and isinstance(y, list | tuple) and (targets == "nan").any():
        targets = np.asarray(y, dtype=object)  # NumPy spells a NaN among strings as text
    if targets.dtype.kind == "T":
        targets = targets.astype(object)  # NumPy's StringDType can hold a missing value too
    if targets.ndim not in (1, 2) or len(targets) != n_samples or targets.size == 0:
        raise ValueError(
            f"y must have shape ({n_samples},) or ({n_samples}, n_outputs) to match X, "
            f"got {targets.shape}"
        )
    if targets.dtype.kind == "c":
        raise ValueError("y must not hold complex numbers")
    missing = _find_missing(targets)
    if missing is not None and missing.any():
        row = np.nonzero(missing)[0][0]
        raise ValueError(f"y has a missing or infinite value (None, NaN or inf) in row {row}")
    return targets


def check_labels(y: Any, n_samples: int) -> tuple[NDArray, NDArray]:
    """Return the sorted classes of y, and each row's place among them."""
    labels = check_targets(y, n_samples)
    return encode_labels(labels if labels.ndim == 1 else column_or_1d(labels, warn=True))


def _find_missing(targets: NDArray) -> NDArray | None:
    if targets.dtype.kind in "fmM":
        return ~np.isfinite(targets)
    if targets.dtype.kind == "O" and any(map(_is_missing, set(targets.flat))):
        return np.vectorize(_is_missing)(targets)
    return None


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves; pandas' NA compares as NA.
    equals_itself = value == value
    return value is None or not (isinstance(equals_itself, bool | np.bool_) and equals_itself)


def workers_for(n_jobs: int | None) -> int | None:
    """Return scikit-learn's `n_jobs` as an index's `workers`, which has no values below -1."""
    if n_jobs is None:
        _, n_jobs = get_active_backend()  # It is still None outside `joblib.parallel_config`.
    return n_jobs if n_jobs in (None, -1) else effective_n_jobs(n_jobs)
