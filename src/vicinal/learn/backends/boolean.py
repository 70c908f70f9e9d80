"""The search of rows of bits, under Jaccard's distance and its relatives."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from vicinal._common.caller import warn
from vicinal._core.learn import exhaustive
from vicinal.learn.backends.exhaustive import BlockSearch, TableSearch
from vicinal.learn.inputs import Samples, as_dense_points, holds_bits


class Counts(NamedTuple):
    """For each pair of rows of bits, the columns that are set in both, and in just one."""

    both: NDArray
    query_only: NDArray
    row_only: NDArray
    n_columns: int

    @property
    def differing(self) -> NDArray:
        return self.query_only + self.row_only


def _yule(counts: Counts) -> tuple[NDArray, NDArray]:
    neither = counts.n_columns - counts.both - counts.differing
    discordant = np.multiply(counts.query_only, counts.row_only, dtype=np.float64)
    concordant = np.multiply(counts.both, neither, dtype=np.float64)
    return 2 * discordant, np.maximum(concordant + discordant, 1)


# Each gives a numerator and a denominator. As in SciPy, 0 / 0 is 0 for Jaccard and Yule.
BOOLEAN_RATIOS: dict[str, Callable[[Counts], tuple[Any, Any]]] = {
    "dice": lambda c: (c.differing, c.differing + 2 * c.both),
    "jaccard": lambda c: (c.differing, np.maximum(c.differing + c.both, 1)),
    "rogerstanimoto": lambda c: (2 * c.differing, c.differing + c.n_columns),
    "russellrao": lambda c: (c.n_columns - c.both, c.n_columns),
    "sokalsneath": lambda c: (2 * c.differing, 2 * c.differing + c.both),
    "yule": _yule,
}
BOOLEAN_RATIOS["sokalmichener"] = BOOLEAN_RATIOS["rogerstanimoto"]
# float32 holds every count of up to twice this many columns.
MOST_FLOAT32_COLUMNS = 2**23


class BooleanSearch(TableSearch):
    """One matrix product counts, exactly, the bits that each pair shares."""

    def _convert(self, X: Samples) -> Samples:
        return X if holds_bits(X) else as_dense_points(X)

    def _store(self, points: Samples) -> None:
        super()._store(points)
        self._bits, self._sizes = _bits_and_sizes(points)

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        bits, sizes = _bits_and_sizes(Q)
        both = bits @ self._bits.T
        counts = Counts(both, sizes[:, None] - both, self._sizes - both, Q.shape[1])
        with np.errstate(invalid="ignore"):
            distances = np.divide(*BOOLEAN_RATIOS[self.metric.name](counts), dtype=np.float64)
        return exhaustive.Table(distances)

    def _search_blocks[Result](
        self, search: BlockSearch[Result], Q: Samples | None, workers: int | None
    ) -> Iterator[Result]:
        if self._points.dtype != bool or (Q is not None and Q.dtype != bool):
            message = f"metric={self.metric.name!r} reads every value other than 0 as True"
            warn(message, DataConversionWarning)
        return super()._search_blocks(search, Q, workers)


def _bits_and_sizes(X: NDArray) -> tuple[NDArray, NDArray]:
    bits = (X != 0).astype(np.float32 if X.shape[1] <= MOST_FLOAT32_COLUMNS else np.float64)
    return bits, bits.sum(axis=1)
