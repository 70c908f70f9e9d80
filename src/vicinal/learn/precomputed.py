"""The search of distances that the caller has computed, as a matrix or as a sparse graph."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import check_non_negative

from vicinal.index.validation import as_points
from vicinal.learn.general import BlockSearch, Pairs
from vicinal.learn.inputs import Samples, as_sparse_points
from vicinal.learn.search import CACHED_ENTRIES

FORMATS_THAT_KEEP_ZEROS = ("csr", "csc", "coo", "lil")


def check_graph_format(X: Any) -> None:
    """Refuse a format in which a distance of zero cannot be told from an absent one."""
    if issparse(X) and X.format not in FORMATS_THAT_KEEP_ZEROS:
        raise TypeError(
            f"X is a sparse graph in {X.format} format, which mixes up zero and absent distances; "
            f"build it as one of {', '.join(FORMATS_THAT_KEEP_ZEROS)}"
        )


class PrecomputedSearch(BlockSearch):
    """Each query is its row of distances. In a sparse row, only stored entries are neighbours."""

    def __init__(self, X: Samples) -> None:
        super().__init__(X)
        if X.shape[0] != X.shape[1]:
            raise ValueError(f'X must be square with metric="precomputed", got shape {X.shape}')

    def prepare(self, X: Samples) -> Samples:
        # A graph usually comes nearest first, which is the order that is wanted.
        X = as_sparse_points(X, canonical=False) if issparse(X) else as_points(X, "X")
        check_non_negative(X, "X, the precomputed distances")
        return X

    def extended(self, X: Samples) -> Self:
        raise ValueError('rows cannot be added with metric="precomputed"')

    def _block_rows(self, Q: Samples) -> int:
        if issparse(Q):
            return CACHED_ENTRIES * Q.shape[0] // (Q.nnz + 1)
        return super()._block_rows(Q)

    def _distances(self, Q: Samples) -> NDArray:
        return Q.astype(np.float64, copy=False)

    def _candidates_for_k(self, Q: Samples, k: int) -> Pairs:
        if not issparse(Q):
            return super()._candidates_for_k(Q, k)
        fewest = np.diff(Q.indptr).min()
        if fewest < k:
            raise ValueError(
                f"each row of the graph X must store at least {k} distances, but one stores "
                f"{fewest}. Build it with more neighbours, or lower n_neighbors."
            )
        return _stored_pairs(Q)

    def _candidates_within(self, Q: Samples, radii: NDArray) -> Pairs:
        if not issparse(Q):
            return super()._candidates_within(Q, radii)
        return _stored_pairs(Q.sorted_indices())


def _stored_pairs(graph: csr_array) -> Pairs:
    rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    return Pairs(rows, graph.indices.astype(np.int64), graph.data)
