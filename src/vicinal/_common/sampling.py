"""Samples of rows that are the same on every run."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


@lru_cache(maxsize=16)
def _scatter(count: int) -> NDArray[np.int64]:
    """One place in each of ``count`` equal stretches, in units of 2**-32."""
    jitter = np.arange(count, dtype=np.int64) ** 3 % 2**31 * 0x9E3779B1 % 2**32
    return ((np.arange(count, dtype=np.int64) << 32) + jitter) // count


def sample_places(length: int, count: int) -> NDArray[np.int64]:
    """Up to ``count`` places, spread evenly but in step with no period of the data."""
    return np.arange(length) if length <= count else _scatter(count) * length >> 32


def sample_rows(rows: NDArray[Any], count: int) -> NDArray[Any]:
    """The rows at `sample_places`."""
    if len(rows) <= count:
        return rows[:]
    places = sample_places(len(rows), count)
    return rows[places]


def centre_sample(rows: Any) -> Any:
    """The rows, of a NumPy or Dask array, that set a Mahalanobis centre. A sample is its own."""
    return rows[:: max(-(-len(rows) // 64), 1)]
