"""The search of distances that the caller has computed, as a matrix or as a sparse graph."""

from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import check_non_negative

from vicinal._common.blocks import row_slices
from vicinal._common.validation import as_points, as_table
from vicinal._core.learn import exhaustive
from vicinal.index import Hits
from vicinal.learn.backends.exhaustive import ExhaustiveSearch, map_in_threads
from vicinal.learn.backends.search import Nearest, Order, without_self
from vicinal.learn.inputs import Samples, as_sparse_points

FORMATS_THAT_KEEP_ZEROS = ("csr", "csc", "coo", "lil")
# A thread copies and checks this many entries at once.
BLOCK_ENTRIES = 2**20
ARGUMENT = "X, the precomputed distances"


def check_graph_format(X: Any) -> None:
    """Refuse a format in which a distance of zero cannot be told from an absent one."""
    if issparse(X) and X.format not in FORMATS_THAT_KEEP_ZEROS:
        raise TypeError(
            f"X is a sparse graph in {X.format} format, which mixes up zero and absent distances; "
            f"build it as one of {', '.join(FORMATS_THAT_KEEP_ZEROS)}"
        )


class PrecomputedSearch(ExhaustiveSearch):
    """Each query is its row of distances. In a sparse row, only stored entries are neighbours."""

    def fit(self, X: Samples) -> None:
        self._store(self.prepare(X) if issparse(X) else self._checked_matrix(X, copy=True))
        if X.shape[0] != X.shape[1]:
            raise ValueError(f'X must be square with metric="precomputed", got shape {X.shape}')

    def prepare(self, X: Samples) -> Samples:
        if not issparse(X):
            return self._checked_matrix(X, copy=False)
        graph = as_sparse_points(X, canonical=False)
        if graph.data.min(initial=0) < 0:
            check_non_negative(graph, ARGUMENT)
        return graph

    def _checked_matrix(self, X: NDArray, *, copy: bool) -> NDArray:
        """Check and copy in one trip through memory, which is most of the cost of a search."""
        given = as_table(X, "X", rounds=True)
        matrix = np.empty_like(given) if copy else given
        # Read as unsigned integers, NaN and negative numbers are above infinity.
        bits = matrix.view(f"u{matrix.itemsize}")
        infinity = np.array(np.inf, matrix.dtype).view(bits.dtype)

        def is_plain(rows: slice) -> bool:
            if copy:
                matrix[rows] = given[rows]
            return bits[rows].max() < infinity

        blocks = row_slices(len(matrix), BLOCK_ENTRIES // matrix.shape[1])
        if not all(list(map_in_threads(is_plain, blocks, self.fit_workers))):
            check_non_negative(as_points(matrix, "X"), ARGUMENT)
        return matrix

    def extended(self, X: Samples) -> Self:
        raise ValueError('rows cannot be added with metric="precomputed"')

    def _convert(self, X: Samples) -> Samples:
        return X

    def _compare(self, Q: Samples) -> exhaustive.Comparison:
        return exhaustive.Table(Q)

    def nearest(self, Q: Samples | None, k: int, workers: int | None) -> Nearest:
        if Q is None and issparse(self._points):
            return without_self(self.nearest(self._points, k + 1, workers), 0)
        if Q is None or not issparse(Q):
            return super().nearest(Q, k, workers)
        fewest = np.diff(Q.indptr).min()
        if fewest < k:
            raise ValueError(
                f"each row of the graph X must store at least {k} distances, but one stores "
                f"{fewest}. Build it with more neighbours, or lower n_neighbors."
            )
        graph = _nearest_first(Q)
        # A window of k entries starts at each place; take those that start a row.
        distances, ids = (
            sliding_window_view(values, k)[graph.indptr[:-1]]
            for values in (graph.data, graph.indices)
        )
        return distances, ids.astype(np.int64)

    def within(self, Q: Samples | None, radius: NDArray, order: Order, workers: int | None) -> Hits:
        graph = self._points if Q is None else Q
        if not issparse(graph):
            return super().within(Q, radius, order, workers)
        lengths = np.diff(graph.indptr)
        inside = graph.data <= (np.repeat(radius, lengths) if radius.ndim else radius)
        if Q is None:
            inside &= graph.indices != np.repeat(np.arange(len(self)), lengths)
        places = np.flatnonzero(inside)
        arrays = graph.data[places], graph.indices[places], np.searchsorted(places, graph.indptr)
        found = csr_array(arrays, shape=graph.shape)
        if order == "distance":
            found = _nearest_first(found)
        else:
            found.sort_indices()
        offsets, ids = found.indptr.astype(np.int64), found.indices.astype(np.int64)
        return Hits(offsets, ids, found.data, len(self))


def _nearest_first(graph: csr_array) -> csr_array:
    """Return the graph with each row in order of distance, then id. It usually is already."""
    values, ids = graph.data, graph.indices
    follows = np.ones(len(values) + 1, bool)
    follows[1:-1] = (values[:-1] < values[1:]) | (
        (values[:-1] == values[1:]) & (ids[:-1] < ids[1:])
    )
    follows[graph.indptr] = True
    if follows.all():
        return graph
    is_mixed = np.diff(np.searchsorted(np.flatnonzero(~follows), graph.indptr)) > 0
    rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    places = np.flatnonzero(is_mixed[rows])
    order = places[np.lexsort((ids[places], values[places], rows[places]))]
    ordered = graph.copy()
    ordered.data[places], ordered.indices[places] = values[order], ids[order]
    return ordered
