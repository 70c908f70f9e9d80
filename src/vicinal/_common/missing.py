"""Rows with missing values, for callers that leave them out instead of refusing them."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.validation import NARROW_TYPES, Floats, as_floats, holds_masked
from vicinal._core.base.gathering import all_finite


def check_nan_policy(nan_policy: Any) -> bool:
    """Whether rows with missing values are omitted."""
    if not isinstance(nan_policy, str) or nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit'; got {nan_policy!r}")
    return nan_policy == "omit"


def with_nan_for_missing(values: Any, name: str) -> Any:
    """Write NaN for whatever marks a value as absent. A frame keeps its labels."""
    if "numpy.ma" in sys.modules and holds_masked(values):
        masked = np.ma.asanyarray(values)
        return np.where(masked.mask, np.nan, as_floats(masked.filled(0), name))
    if hasattr(values, "isna"):
        missing = values.isna()
        are_floats = all(
            dtype == np.float64 or dtype == np.float32 for dtype in np.ravel(values.dtypes)
        )
        if not are_floats and np.asarray(missing).any():
            return values.astype(object).mask(missing, np.nan)
    elif isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        objects = np.array(values, object)
        is_none = np.frompyfunc(lambda value: value is None, 1, 1)(objects)
        if np.any(is_none):
            return np.where(np.asarray(is_none, bool), np.nan, objects)
    return values


def with_stand_ins(rows: Floats) -> tuple[Floats, NDArray[np.bool_] | None]:
    """Put ones, which every metric takes, in the rows that are not finite; say which are whole."""
    is_narrow = rows.dtype in NARROW_TYPES
    if np.isfinite(rows).all() if is_narrow else all_finite(rows):
        return rows, None
    is_whole = np.asarray(np.isfinite(rows).all(axis=1))
    return np.where(is_whole[:, None], rows, 1), is_whole
