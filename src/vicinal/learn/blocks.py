"""The search for whatever no index takes: blocks of pairwise distances, in the indexes' order."""

import copy
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse, vstack

from vicinal.index import Hits
from vicinal.index.threads import count_workers
from vicinal.learn.inputs import Samples, as_dense_points
from vicinal.learn.pairs import Pairs, bound_kth, pairs_up_to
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

# A thread holds this many distances at once (2 MB), but at least this many rows of them, since
# each block reads all the training rows.
BLOCK_DISTANCES = 2**18
MIN_BLOCK_ROWS = 32

Result = TypeVar("Result")


def map_in_threads(
    work: Callable[[slice], Result], blocks: Iterable[slice], workers: int | None
) -> list[Result]:
    blocks = list(blocks)
    if len(blocks) == 1 or count_workers(workers) == 1:
        return list(map(work, blocks))
    with ThreadPoolExecutor(count_workers(workers)) as pool:
        return list(pool.map(work, blocks))


class BlockSearch(Search):
    """Search by comparing a block of queries with every training row."""

    # Whether blocks go to threads even if n_jobs does not ask for that.
    _threads_by_default = True

    def __init__(self, X: Samples) -> None:
        points = self.prepare(X)
        self._store(points if issparse(points) else points.copy())

    def prepare(self, X: Samples) -> Samples:
        return as_dense_points(X).astype(np.float64, copy=False)

    def _store(self, points: Samples) -> None:
        self._points = points

    def _distances(self, Q: Samples) -> NDArray:
        """Return the distances from each query to every training row.

        A subclass defines this, or else both methods that find candidates.
        """
        raise NotImplementedError

    def _candidates_for_k(self, Q: Samples, k: int) -> Pairs:
        """Return pairs, in id order, that include each query's k nearest."""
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
            return self._candidates_for_k(block, k).nearest(block.shape[0], k)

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
        n_queries, step = Q.shape[0], self._block_rows(Q)
        if n_queries <= step:
            return [search(slice(0, n_queries), Q)]
        if workers is None and not self._threads_by_default:
            workers = 1
        blocks = row_slices(n_queries, step)
        return map_in_threads(lambda rows: search(rows, Q[rows]), blocks, workers)
