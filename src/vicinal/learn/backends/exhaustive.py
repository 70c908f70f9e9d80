"""The search for whatever no index takes: each query is compared with every training row."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse, vstack

from vicinal._common.blocks import row_slices
from vicinal._common.memory import allocate, offsets_of
from vicinal._common.threads import count_workers, run
from vicinal._core.learn import exhaustive
from vicinal.index import Hits
from vicinal.learn.backends.search import (
    CHUNK_ENTRIES,
    Nearest,
    Order,
    Search,
    gather_hits,
    gather_nearest,
    radii_of,
)
from vicinal.learn.inputs import (
    Samples,
    as_dense_points,
    as_points_with_gaps,
    as_sparse_points,
    check_finite,
)

# Queries go in blocks of about this many pairs, since a block must have room for all to be hits.
BLOCK_PAIRS = 2**24
# A table of distances is far smaller (2 MB), so that it stays in cache.
TABLE_PAIRS = 2**18
# Each block reads all the training rows, so it has at least this many queries.
MIN_BLOCK_ROWS = 16

type BlockSearch[Result] = Callable[[exhaustive.Comparison, slice, int | None], Result]


class ExhaustiveSearch(Search):
    """A subclass says how to compare; the compiled job that it returns selects and sorts."""

    def fit(self, X: Samples) -> None:
        self._store(self._convert(X).copy())

    def restore(self, rows: Samples) -> None:
        self._store(rows)

    def _store(self, points: Samples) -> None:
        self._points = points

    def prepare(self, X: Samples) -> Samples:
        if issparse(X):
            return self._convert(X) if self._allows_gaps else as_sparse_points(X)
        return check_finite(X, allow_nan=self._allows_gaps)

    def _convert(self, X: Samples) -> Samples:
        """Return checked rows in the form that `_store` and `_compare` take."""
        if self._allows_gaps:
            return as_points_with_gaps(X)
        return as_dense_points(X).astype(np.float64, copy=False)

    @abstractmethod
    def _compare(self, Q: Samples) -> exhaustive.Comparison: ...

    @property
    def _allows_gaps(self) -> bool:
        return self.metric.name == "nan_euclidean"

    @property
    def _may_be_infinite(self) -> bool:
        """Whether inf can be a true distance, rather than one that float64 cannot hold."""
        return False

    def __len__(self) -> int:
        return self._points.shape[0]

    @property
    def points(self) -> Samples:
        return self._points

    def nearest(self, Q: Samples | None, k: int, workers: int | None) -> Nearest:
        def search(job: exhaustive.Comparison, rows: slice, threads: int | None) -> Nearest:
            distances, ids = allocate((job.total, k))
            job.nearest(k, distances.ravel(), ids.ravel())
            run(job, threads)
            if not self._may_be_infinite and np.isinf(distances).any():
                row = rows.start + np.isinf(distances).any(axis=1).argmax()
                raise ValueError(
                    f"the distance from row {row} of X to a neighbour is beyond the range of "
                    "float64. Scale X down, or raise p."
                )
            return distances, ids

        n_queries = len(self) if Q is None else Q.shape[0]
        return gather_nearest(self._search_blocks(search, Q, workers), n_queries)

    def within(self, Q: Samples | None, radius: NDArray, order: Order, workers: int | None) -> Hits:
        def search(job: exhaustive.Comparison, rows: slice, threads: int | None) -> Hits:
            radii = np.full(job.total, radii_of(radius, rows))
            starts, counts = np.empty((2, job.total), np.int64)
            # The system supplies only those pages of this room that the hits are written to.
            room = job.total * len(self)
            distances, ids = np.empty(room), np.empty(room, np.int64)
            job.within(radii, order == "distance", distances, ids, starts, counts)
            run(job, threads)
            offsets = offsets_of(counts)
            places = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
            return Hits(offsets, ids.take(places), distances.take(places), len(self))

        return gather_hits(self._search_blocks(search, Q, workers))

    def extended(self, X: Samples) -> Self:
        grown = copy.copy(self)
        stack = vstack if issparse(self._points) else np.vstack
        grown._store(stack([self._points, self._convert(X)]))
        return grown

    def _search_blocks[Result](
        self, search: BlockSearch[Result], Q: Samples | None, workers: int | None
    ) -> Iterator[Result]:
        """Yield `search(job, rows, threads)` for each block of queries, in order."""
        for rows in self._blocks(Q, BLOCK_PAIRS):
            yield search(self._job(Q, rows), rows, workers)

    def _blocks(self, Q: Samples | None, n_pairs: int) -> Iterator[slice]:
        n_queries, width = self._points.shape if Q is None else Q.shape
        n_rows = n_pairs // len(self)
        if not issparse(self._points):
            n_rows = min(n_rows, CHUNK_ENTRIES // width)
        return row_slices(n_queries, max(n_rows, MIN_BLOCK_ROWS))

    def _job(self, Q: Samples | None, rows: slice) -> exhaustive.Comparison:
        if Q is not None:
            return self._compare(self._convert(Q[rows]))
        job = self._compare(self._points[rows])
        job.first_own_id = rows.start
        return job


class TableSearch(ExhaustiveSearch):
    """`_compare` does the work, by filling a table, so each thread takes whole blocks."""

    def _table_workers(self, workers: int | None) -> int | None:
        """How many tables to make at once. One will do for BLAS, which has its own threads."""
        return 1

    def _search_blocks[Result](
        self, search: BlockSearch[Result], Q: Samples | None, workers: int | None
    ) -> Iterator[Result]:
        return map_in_threads(
            lambda rows: search(self._job(Q, rows), rows, 1),
            self._blocks(Q, TABLE_PAIRS),
            self._table_workers(workers),
        )


def map_in_threads[Result](
    work: Callable[[slice], Result], blocks: Iterable[slice], workers: int | None
) -> Iterator[Result]:
    blocks = list(blocks)
    if len(blocks) == 1 or count_workers(workers) == 1:
        yield from map(work, blocks)
        return
    with ThreadPoolExecutor(count_workers(workers)) as pool:
        yield from pool.map(work, blocks)


def clip_for_estimates(values: NDArray, p: float) -> NDArray:
    """Keep each |value|^p finite. The core measures every row that a clipped value could affect."""
    largest = exhaustive.LARGEST_TERM ** (1 / p)
    is_moderate = max(values.max(initial=0), -values.min(initial=0)) <= largest
    return values if is_moderate else np.clip(values, -largest, largest)
