"""Checking a fitted estimator's queries, and handing them over in blocks of bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from vicinal._common.blocks import row_slices
from vicinal._common.validation import as_floats
from vicinal.learn.backends.search import CHUNK_ENTRIES
from vicinal.learn.estimator import Estimator
from vicinal.learn.inputs import check_points, check_samples


def query_blocks(estimator: Estimator, X: Any, k: int = 1) -> Iterator[NDArray]:
    """Return blocks of the rows of X as floats, each small enough to hold k neighbours per row."""
    check_is_fitted(estimator)
    # Small integers, such as pixels, need no check of their values and grow as floats.
    are_small_integers = isinstance(X, np.ndarray) and np.can_cast(X.dtype, np.int32)
    check = check_samples if are_small_integers else check_points
    rows = check(estimator, X, reset=False)
    blocks = row_slices(len(rows), CHUNK_ENTRIES // max(k, rows.shape[1]))
    return (as_floats(rows[block], "X") for block in blocks)
