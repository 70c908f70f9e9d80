"""Euclidean and cosine search of sparse rows, from their dot products."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vicinal.learn.blocks import BlockSearch
from vicinal.learn.inputs import Samples, as_sparse_points
from vicinal.learn.pairs import Pairs, bound_kth, pairs_up_to
from vicinal.learn.search import CHUNK_ENTRIES, row_slices

FLOAT = np.finfo(np.float64)
# A column that is filled in this share of the rows is multiplied faster as a dense one.
DENSE_SHARE = 1 / 8
# Few enough to stay in cache, and enough to outweigh the cost of a call to SciPy.
TERMS_AT_ONCE = 2**18


class DotProducts:
    """The dot products of queries with fixed rows, each summed in an order of the rows' own."""

    def __init__(self, X: Samples) -> None:
        columns = X.T.tocsr()
        is_common = np.diff(columns.indptr) >= DENSE_SHARE * X.shape[0]
        self._common = np.flatnonzero(is_common)
        self._dense = columns[self._common].toarray()
        columns.data[np.repeat(is_common, np.diff(columns.indptr))] = 0
        columns.eliminate_zeros()
        self._sparse = columns

    def __call__(self, Q: Samples) -> NDArray:
        products = Q[:, self._common] @ self._dense
        # Each stored value of a query meets one column. Making these terms dense adds them up,
        # which is quicker than a sparse product's two passes.
        n_terms = np.diff(self._sparse.indptr)[Q.indices].sum()
        for rows in row_slices(len(products), len(products) * TERMS_AT_ONCE // (int(n_terms) + 1)):
            offsets = Q.indptr[rows.start : rows.stop + 1]
            stored = slice(offsets[0], offsets[-1])
            columns = self._sparse[Q.indices[stored]]
            columns.data *= np.repeat(Q.data[stored], np.diff(columns.indptr))
            terms = columns.data, columns.indices, columns.indptr[offsets - offsets[0]]
            products[rows] += csr_array(terms, shape=products[rows].shape).toarray()
        return products


def _longest_row(X: Samples) -> int:
    return int(np.diff(X.indptr).max())


def _with_values(X: Samples, values: NDArray) -> Samples:
    return csr_array((values, X.indices, X.indptr), shape=X.shape)


def _square_norms(X: Samples) -> NDArray:
    with np.errstate(over="ignore"):
        norms = _with_values(X, X.data**2) @ np.ones(X.shape[1])
    # Sums and differences of two norms must stay finite too.
    if norms.max() > FLOAT.max / 8:
        raise ValueError("X is out of range: its squares overflow float64. Scale it down.")
    return norms


class SparseEuclideanSearch(BlockSearch):
    """Dot products rule rows out; the survivors are ranked by their direct differences."""

    def __init__(self, X: Samples, feature_weights: NDArray | None) -> None:
        self._feature_weights = feature_weights
        super().__init__(X)

    def prepare(self, X: Samples) -> Samples:
        return as_sparse_points(X)

    def _store(self, points: Samples) -> None:
        super()._store(points)
        weighted = self._weighted(points)
        self._cross_terms = DotProducts(-2 * weighted)
        self._norms = _square_norms(weighted)

    def _weighted(self, X: Samples) -> Samples:
        if self._feature_weights is None:
            return X
        return _with_values(X, X.data * self._feature_weights[X.indices])

    def _screen(self, Q: Samples) -> tuple[NDArray, NDArray]:
        """Return |x|^2 - 2 q.x for all pairs, and the column of |q|^2."""
        Q = self._weighted(Q)
        screen = self._cross_terms(Q)
        screen += self._norms
        return screen, _square_norms(Q)[:, None]

    def _margin(self, Q: Samples, norms: NDArray, squares: NDArray) -> NDArray:
        """Bound twice the screen's error, for pairs whose squared distance is up to `squares`.

        With at most m terms a row, the screen and the direct sum d^2 differ by less than
        c (|q|^2 + |x|^2), where c = 4 (m + 4) eps. As |x|^2 <= 2 |q|^2 + 2 d^2, that is within
        3 c (|q|^2 + d^2). Twice that, with room for the root's rounding, is under 8 c times.
        """
        n_terms = max(_longest_row(Q), _longest_row(self._points)) + 4
        return 32 * n_terms * (FLOAT.eps * (norms + abs(squares)) + FLOAT.tiny)

    def _candidates_for_k(self, Q: Samples, k: int) -> Pairs:
        screen, norms = self._screen(Q)
        kth = bound_kth(screen, k)
        return self._measured(Q, pairs_up_to(screen, kth + self._margin(Q, norms, kth + norms)))

    def _candidates_within(self, Q: Samples, radii: NDArray) -> Pairs:
        screen, norms = self._screen(Q)
        with np.errstate(over="ignore"):
            limits = radii**2 - norms + self._margin(Q, norms, radii**2)
        return self._measured(Q, pairs_up_to(screen, limits))

    def _measured(self, Q: Samples, pairs: Pairs) -> Pairs:
        """Overwrite the distances of `pairs` with those from direct differences."""
        entries_a_pair = _longest_row(Q) + _longest_row(self._points) + 1
        for some in row_slices(len(pairs.ids), CHUNK_ENTRIES // entries_a_pair):
            differences = self._weighted(Q[pairs.rows[some]] - self._points[pairs.ids[some]])
            sums = _square_norms(differences)
            if differences[sums < FLOAT.tiny].count_nonzero():
                raise ValueError("X is out of range: its squares underflow float64. Scale it up.")
            pairs.distances[some] = np.sqrt(sums)
        return pairs


class SparseCosineSearch(BlockSearch):
    """1 - q.x on rows of unit length. An empty row is at distance 1 from every row."""

    def prepare(self, X: Samples) -> Samples:
        return as_sparse_points(X)

    def _store(self, points: Samples) -> None:
        super()._store(points)
        self._cosines = DotProducts(_unit_rows(points))

    def _distances(self, Q: Samples) -> NDArray:
        cosines = self._cosines(_unit_rows(Q))
        distances = np.subtract(1, cosines, out=cosines)
        return distances.clip(0, 2, out=distances)


def _unit_rows(X: Samples) -> Samples:
    lengths = np.diff(X.indptr)
    # Scaling each row by a power of two is exact, and keeps its squares in range.
    _, exponents = np.frexp(abs(X).max(axis=1).toarray().ravel())
    X = _with_values(X, np.ldexp(X.data, -np.repeat(exponents, lengths)))
    norms = np.sqrt(_square_norms(X))
    return _with_values(X, X.data / np.repeat(np.where(norms > 0, norms, 1), lengths))
