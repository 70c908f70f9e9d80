"""The search for whatever no index takes: each query is compared with every training row."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse, vstack

from vicinal._common.blocks import row_slices
from vicinal._common.memory import allocate, offsets_of
from vicinal._common.threads import count_workers, run
from vicinal._core.learn import exhaustive
from vicinal.index import Hits
from vicinal.index.hits import join_hits
from vicinal.learn.backends.search import Nearest, Order, Search, join_nearest, radii_of
from vicinal.learn.inputs import Samples, as_dense_points

# A table of distances holds this many (2 MB), but at least this many rows of them, since making
# one reads all the training rows.
TABLE_ENTRIES = 2**18
MIN_TABLE_ROWS = 16
# Hits that are kept while they are counted. Any more are searched for a second time.
STASHED_HITS = 2**20
# Sums and differences of a few norms up to this stay finite.
LARGEST_NORM = np.finfo(np.float64).max / 8

Result = TypeVar("Result")
BlockSearch = Callable[[exhaustive.Comparison, slice, int | None], Result]


class ExhaustiveSearch(Search):
    """A subclass says how to compare; the compiled job that it returns selects and sorts."""

    def __init__(self, X: Samples) -> None:
        self._store(self.prepare(X).copy())

    def prepare(self, X: Samples) -> Samples:
        return as_dense_points(X).astype(np.float64, copy=False)

    def _store(self, points: Samples) -> None:
        self._points = points

    @abstractmethod
    def _compare(self, Q: Samples) -> exhaustive.Comparison: ...

    def __len__(self) -> int:
        return self._points.shape[0]

    @property
    def points(self) -> Samples:
        return self._points

    def nearest(self, Q: Samples | None, k: int, workers: int | None) -> Nearest:
        def search(job: exhaustive.Comparison, rows: slice, threads: int | None) -> Nearest:
            distances, ids = allocate((job.total, k))
            job.nearest(k, distances.ravel(), ids.ravel())
            _run(job, threads)
            return distances, ids

        return join_nearest(self._map_blocks(search, Q, workers))

    def within(self, Q: Samples | None, radius: NDArray, order: Order, workers: int | None) -> Hits:
        def search(job: exhaustive.Comparison, rows: slice, threads: int | None) -> Hits:
            radii = np.full(job.total, radii_of(radius, rows))
            stash = np.empty((2, min(job.total * len(self), STASHED_HITS)))
            counts, starts = np.empty((2, job.total), np.int64)
            job.count_within(radii, order == "distance", counts, stash, starts)
            _run(job, threads)
            offsets = offsets_of(counts)
            distances, ids = allocate((int(offsets[-1]),))
            job.list_counted(offsets, distances, ids)
            _run(job, threads)
            return Hits(offsets, ids, distances, len(self))

        return join_hits(*self._map_blocks(search, Q, workers))

    def extended(self, X: Samples) -> Self:
        grown = copy.copy(self)
        stack = vstack if issparse(self.points) else np.vstack
        grown._store(stack([self.points, self.prepare(X)]))
        return grown

    def _map_blocks(
        self, search: BlockSearch[Result], Q: Samples | None, workers: int | None
    ) -> list[Result]:
        """Call `search(job, rows, threads)` for blocks of queries: here, for one of them all."""
        job = self._compare(self.points if Q is None else Q)
        if Q is None:
            job.first_own_id = 0
        return [search(job, slice(None), workers)]


class TableSearch(ExhaustiveSearch):
    """`_compare` makes a table with an entry for each pair, so queries go a block at a time."""

    def _table_workers(self, workers: int | None) -> int | None:
        """How many tables to make at once. One will do for BLAS, which has its own threads."""
        return 1

    def _map_blocks(
        self, search: BlockSearch[Result], Q: Samples | None, workers: int | None
    ) -> list[Result]:
        queries = self.points if Q is None else Q

        def search_block(rows: slice) -> Result:
            job = self._compare(queries[rows])
            if Q is None:
                job.first_own_id = rows.start
            return search(job, rows, 1)

        blocks = row_slices(queries.shape[0], max(TABLE_ENTRIES // len(self), MIN_TABLE_ROWS))
        return map_in_threads(search_block, blocks, self._table_workers(workers))


def map_in_threads(
    work: Callable[[slice], Result], blocks: Iterable[slice], workers: int | None
) -> list[Result]:
    blocks = list(blocks)
    if len(blocks) == 1 or count_workers(workers) == 1:
        return list(map(work, blocks))
    with ThreadPoolExecutor(count_workers(workers)) as pool:
        return list(pool.map(work, blocks))


def check_norms(norms: NDArray) -> NDArray:
    """Refuse rows whose sums to the origin are too large for the sums between them to be finite."""
    if norms.max() > LARGEST_NORM:
        raise ValueError("X is out of range: its distances overflow float64. Scale it down.")
    return norms


def _run(job: exhaustive.Comparison, workers: int | None) -> None:
    run(job, workers)
    if job.underflowed:
        raise ValueError("X is out of range: its squares underflow float64. Scale it up.")
