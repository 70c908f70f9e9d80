"""The search of sparse rows, through an inverted index of their columns."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vicinal._core.learn import exhaustive
from vicinal.learn.backends.exhaustive import ExhaustiveSearch, clip_for_estimates
from vicinal.learn.inputs import Samples, as_sparse_points

# These are the offsets, indices and values of a CSR or CSC matrix, as the core reads them.
Compressed = tuple[NDArray, NDArray, NDArray]
# A row's length is held as a number and, if any row is extreme, a power of two that multiplies it.
Lengths = tuple[NDArray, NDArray | None]
# A column that this share of the rows fill is multiplied faster as a dense one.
DENSE_SHARE = 1 / 4
# A sum of squares between these has lost nothing to the limits of float64.
SAFE_SUMS = 1e-100, 1e100


class SparseSearch(ExhaustiveSearch):
    """Holds the training rows by column."""

    def fit(self, X: Samples) -> None:
        self._store(as_sparse_points(X, canonical=False))

    def _convert(self, X: Samples) -> Samples:
        return as_sparse_points(X)

    def _store(self, points: Samples) -> None:
        # Hashed features have far more columns than values, so only those in use get a number.
        self._used = np.unique(points.indices) if points.shape[1] > points.nnz else None
        width = points.shape[1] if self._used is None else len(self._used) + 1
        arrays = points.data, self._renumbered(points.indices), points.indptr
        by_column = csr_array(arrays, shape=(points.shape[0], width)).tocsc()
        by_column.sum_duplicates()
        if not points.has_canonical_format:
            # Transposing back is much quicker than sorting each row.
            tidy = by_column.tocsr()
            points = csr_array((tidy.data, self._original(tidy.indices), tidy.indptr), points.shape)
        self._points, self._longest_row = points, _longest_row(points)
        values = self._index_values(by_column)
        offsets, ids, _ = _compressed(by_column)
        common = np.flatnonzero(np.diff(offsets) >= DENSE_SHARE * len(self))
        slots = np.full(width, -1, np.int64)
        slots[common] = np.arange(len(common))
        dense = np.zeros((len(common), len(self)))
        for column, start, stop in zip(dense, offsets[common], offsets[common + 1], strict=True):
            column[ids[start:stop]] = values[start:stop]
        self._columns = (offsets, ids, values), slots, dense

    def _renumbered(self, columns: NDArray) -> NDArray:
        """Return each column's number in the inverted index. Unused ones share the last."""
        if self._used is None:
            return columns
        places = np.searchsorted(self._used, columns)
        is_used = np.searchsorted(self._used, columns, side="right") > places
        return np.where(is_used, places, len(self._used))

    def _original(self, numbers: NDArray) -> NDArray:
        return numbers if self._used is None else self._used[numbers]

    @abstractmethod
    def _index_values(self, by_column: Samples) -> NDArray:
        """Return the stored values as they are to be multiplied."""

    def _count_terms(self, Q: Samples) -> int:
        return max(self._longest_row, _longest_row(Q), 1)


class SparseMinkowskiSearch(SparseSearch):
    """Serves p = 1 and 2. Shared columns rule rows out; direct differences rank the survivors."""

    def _index_values(self, by_column: Samples) -> NDArray:
        self._scales, self._rows = self.metric.axis_scales, _compressed(self._points)
        values = by_column.data
        if self._scales is not None:
            values = values * self._scales[self._original(_owners(by_column))]
        values = clip_for_estimates(values, self.metric.p)
        self._norms = _norms(values, by_column.indices, len(self), self.metric.p)
        return values

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        p = self.metric.p
        offsets, columns, values = queries = _compressed(Q)
        if self._scales is not None:
            values = values * self._scales[columns]
        values = clip_for_estimates(values, p)
        norms = _norms(values, _owners(Q), Q.shape[0], p)
        factors = offsets, self._renumbered(columns), values if p == 1 else -2 * values
        return exhaustive.SparseDifferences(
            queries,
            self._rows,
            factors,
            self._columns,
            norms,
            self._norms,
            self._count_terms(Q),
            self._scales,
            p == 1,
        )


class SparseCosineSearch(SparseSearch):
    """Compares rows of unit length. An empty row is at distance 1 from every row."""

    def _index_values(self, by_column: Samples) -> NDArray:
        self._zeros = np.zeros(len(self))
        self._units, lengths = _unit_rows(self._points)
        return _divided(by_column.data, by_column.indices, lengths)

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        units, _ = _unit_rows(Q)
        offsets, columns, values = units
        factors = offsets, self._renumbered(columns), -values
        return exhaustive.SparseCosines(
            units,
            self._units,
            factors,
            self._columns,
            np.ones(Q.shape[0]),
            self._zeros,
            self._count_terms(Q),
        )


def _compressed(X: Samples) -> Compressed:
    return np.asarray(X.indptr, np.int64), np.asarray(X.indices, np.int64), X.data


def _longest_row(X: Samples) -> int:
    return int(np.diff(X.indptr).max())


def _owners(X: Samples) -> NDArray:
    """Return the row of each stored value of a CSR matrix, or the column for CSC."""
    return np.repeat(np.arange(len(X.indptr) - 1), np.diff(X.indptr))


def _norms(values: NDArray, owners: NDArray, n_rows: int, p: float) -> NDArray:
    """Return each row's sum of |value|^p."""
    with np.errstate(over="ignore"):
        terms = np.abs(values) if p == 1 else np.square(values)
    return np.bincount(owners, terms, n_rows).astype(np.float64, copy=False)


def _unit_rows(X: Samples) -> tuple[Compressed, Lengths]:
    offsets, columns, values = _compressed(X)
    owners, exponents = _owners(X), None
    squares = _norms(values, owners, X.shape[0], 2)
    is_safe = (squares > SAFE_SUMS[0]) & (squares < SAFE_SUMS[1])
    if not (is_safe | (np.diff(offsets) == 0)).all():
        # Scaling a row by a power of two changes no digit of the result.
        largest = np.zeros(X.shape[0])
        np.maximum.at(largest, owners, np.abs(values))
        exponents = np.frexp(largest)[1]
        squares = _norms(np.ldexp(values, -exponents.take(owners)), owners, X.shape[0], 2)
    lengths = np.sqrt(np.where(squares > 0, squares, 1)), exponents
    return (offsets, columns, _divided(values, owners, lengths)), lengths


def _divided(values: NDArray, owners: NDArray, lengths: Lengths) -> NDArray:
    """Divide each value by the length of the row that owns it."""
    factors, exponents = lengths
    if exponents is not None:
        values = np.ldexp(values, -exponents.take(owners))
    divisors = factors.take(owners)
    return np.divide(values, divisors, out=divisors)
