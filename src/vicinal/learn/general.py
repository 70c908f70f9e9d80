"""The search for whatever no index takes: blocks of pairwise distances, in the indexes' order."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse, vstack
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.utils import assert_all_finite

from vicinal.index import Hits
from vicinal.index.threads import count_workers
from vicinal.index.validation import as_points
from vicinal.learn.inputs import Samples, as_sparse_points
from vicinal.learn.search import (
    Nearest,
    Order,
    Search,
    join_hits,
    join_nearest,
    radii_of,
    row_slices,
    without_self,
)

# A thread holds this many distances at once (8 MB), but at least this many rows of them, since
# a pairwise function reads all the training rows once a call.
BLOCK_DISTANCES = 2**20
MIN_BLOCK_ROWS = 16
# With this many groups the k nearest seldom share one, and NumPy's loops over them are long.
GROUPS_A_NEIGHBOR = 8
MIN_GROUPS = 256

Result = TypeVar("Result")


class Pairs(NamedTuple):
    """Distances from queries to training rows, in order of query."""

    rows: NDArray
    ids: NDArray
    distances: NDArray

    def select(self, which: NDArray) -> "Pairs":
        return Pairs(self.rows[which], self.ids[which], self.distances[which])

    def nearest_first(self) -> "Pairs":
        near, far = self.distances[:-1], self.distances[1:]
        in_order = (near < far) | (self.rows[:-1] != self.rows[1:])
        doubtful = np.flatnonzero(~in_order)
        if (
            (near[doubtful] == far[doubtful]) & (self.ids[doubtful] < self.ids[doubtful + 1])
        ).all():
            return self
        return self.select(np.lexsort((self.ids, self.distances, self.rows)))

    def offsets(self, n_queries: int) -> NDArray:
        return np.searchsorted(self.rows, np.arange(n_queries + 1))


def bound_kth(distances: NDArray, k: int) -> NDArray:
    """Return a column of limits, each with k of its row's values at or below it, and few more.

    The minima of disjoint groups of columns are distinct entries, and far fewer to partition.
    """
    n_groups = max(MIN_GROUPS, GROUPS_A_NEIGHBOR * k)
    size = distances.shape[1] // n_groups
    if size > 1:
        distances = distances[:, : size * n_groups].reshape(-1, size, n_groups).min(axis=1)
    return np.partition(distances, k - 1, axis=1)[:, k - 1 : k]


def pairs_up_to(distances: NDArray, limits: NDArray) -> Pairs:
    """Return the entries that are not above their row's limit. NaN is kept, and sorts last."""
    rows, ids = np.divmod(np.flatnonzero(~(distances > limits)), distances.shape[1])
    return Pairs(rows, ids, distances[rows, ids])


class BlockSearch(Search):
    """Search by comparing a block of queries with every training row."""

    def __init__(self, X: Samples) -> None:
        points = self.prepare(X)
        self._store(points if issparse(points) else points.copy())

    def _store(self, points: Samples) -> None:
        self._points = points

    def _distances(self, Q: Samples) -> NDArray:
        """Return the distances from each query to every training row.

        A subclass defines this, or else both methods that find candidates.
        """
        raise NotImplementedError

    def _candidates_for_k(self, Q: Samples, k: int) -> Pairs:
        """Return pairs that include each query's k nearest, and all that tie with the k-th."""
        distances = self._distances(Q)
        return pairs_up_to(distances, bound_kth(distances, k))

    def _candidates_within(self, Q: Samples, radii: NDArray) -> Pairs:
        """Return pairs, in id order, that include all those within `radii`, a column."""
        return pairs_up_to(self._distances(Q), radii)

    def _block_rows(self, Q: Samples) -> int:
        return max(BLOCK_DISTANCES // len(self), MIN_BLOCK_ROWS)

    def __len__(self) -> int:
        return self._points.shape[0]

    @property
    def points(self) -> Samples:
        return self._points

    def nearest(self, Q: Samples | None, k: int, workers: int | None) -> Nearest:
        if Q is None:
            return without_self(self.nearest(self._points, k + 1, workers), 0)

        def search(rows: slice, block: Samples) -> Nearest:
            pairs = self._candidates_for_k(block, k).nearest_first()
            firsts = pairs.offsets(block.shape[0])[:-1, None] + np.arange(k)
            return pairs.distances[firsts], pairs.ids[firsts]

        return join_nearest(self._map_blocks(search, Q, workers))

    def within(self, Q: Samples | None, radius: NDArray, order: Order, workers: int | None) -> Hits:
        def search(rows: slice, block: Samples) -> Hits:
            radii = np.broadcast_to(radii_of(radius, rows), block.shape[0])
            pairs = self._candidates_within(block, radii[:, None])
            inside = pairs.distances <= radii[pairs.rows]
            if Q is None:
                inside &= pairs.ids != pairs.rows + rows.start
            pairs = pairs.select(inside)
            if order == "distance":
                pairs = pairs.nearest_first()
            return Hits(pairs.offsets(len(radii)), pairs.ids, pairs.distances, len(self))

        queries = self._points if Q is None else Q
        return join_hits(self._map_blocks(search, queries, workers), len(self))

    def extended(self, X: Samples) -> Self:
        grown = copy.copy(self)
        stack = vstack if issparse(self._points) else np.vstack
        grown._store(stack([self._points, self.prepare(X)]))
        return grown

    def _map_blocks(
        self, search: Callable[[slice, Samples], Result], Q: Samples, workers: int | None
    ) -> list[Result]:
        def search_rows(rows: slice) -> Result:
            return search(rows, Q[rows])

        blocks = list(row_slices(Q.shape[0], self._block_rows(Q)))
        n_threads = min(count_workers(workers), len(blocks))
        if n_threads == 1:
            return list(map(search_rows, blocks))
        with ThreadPoolExecutor(n_threads) as pool:
            return list(pool.map(search_rows, blocks))


class PairwiseSearch(BlockSearch):
    """Any metric of scikit-learn or SciPy, a callable or a `DistanceMetric`."""

    def __init__(self, X: Samples, metric: Any, params: dict[str, Any]) -> None:
        self._metric = metric
        self._params = params
        self._is_sparse = issparse(X)
        super().__init__(X)

    def prepare(self, X: Samples) -> Samples:
        if self._is_sparse:
            return as_sparse_points(X)
        X = X.toarray() if issparse(X) else X
        if self._metric == "nan_euclidean":
            assert_all_finite(X, allow_nan=True, input_name="X")
        elif X.dtype == bool:
            return X
        else:
            X = as_points(X, "X")
        return X.astype(np.float64, copy=False)

    def _distances(self, Q: Samples) -> NDArray:
        if isinstance(self._metric, DistanceMetric):
            distances = self._metric.pairwise(Q, self._points)
        else:
            distances = pairwise_distances(Q, self._points, self._metric, **self._params)
        if self._metric in ("minkowski", "manhattan") and np.isinf(distances).any():
            raise ValueError("a distance overflows the range of float64; scale X down or raise p")
        return distances.astype(np.float64, copy=False)

    def _map_blocks(
        self, search: Callable[[slice, Samples], Result], Q: Samples, workers: int | None
    ) -> list[Result]:
        if workers is None and not isinstance(self._metric, str):
            workers = 1  # the caller's code need not be safe in threads unless n_jobs asks for them
        return super()._map_blocks(search, Q, workers)
