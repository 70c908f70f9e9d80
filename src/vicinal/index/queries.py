"""Running queries on a snapshot: ordering, threads, room for the results, and the range check."""

import math
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._core import screen, search
from vicinal.index.float_range import check_answer
from vicinal.index.hits import Hits
from vicinal.index.metrics import Vector
from vicinal.index.piece import sample_rows
from vicinal.index.progress import progress_bar
from vicinal.index.snapshot import Snapshot
from vicinal.index.threads import THREAD_SECONDS, count_workers, run
from vicinal.index.validation import Floats, as_mask, as_sizes

Integers = NDArray[np.int64]

# Sorting queries pays once the points outgrow the L2 cache and the queries can share lines.
SORTED_BYTES = 1 << 20
SORTED_QUERIES = 2048
MOST_QUERIES = 2**32 - 1
BRUTE_SECONDS_A_VALUE = 1e-11
# Smaller results are not worth comparing with the size of memory.
LARGE_RESULT_BYTES = 1 << 28
# Larger ones may well not fit.
HUGE_RESULT_BYTES = 1 << 31


def allocate(shape: tuple[int, ...], as_pairs: bool = False) -> tuple[Any, Integers]:
    """Room for results. The system may promise more than it has, and kill the process later."""
    size = math.prod(shape) * 16
    try:
        if size > LARGE_RESULT_BYTES and size > os.sysconf("SC_PAGE_SIZE") * os.sysconf(
            "SC_PHYS_PAGES"
        ):
            raise MemoryError
        if as_pairs:
            return None, np.empty((*shape, 2), np.int64)
        return np.empty(shape), np.empty(shape, np.int64)
    except MemoryError:
        raise MemoryError(
            f"the result has {math.prod(shape):,} neighbours and needs {size / 2**30:,.1f} GiB; "
            "query fewer rows at a time, lower k or r, or use count_radius"
        ) from None


class Queries:
    """Checked queries, or with ``points=None`` the stored points, each without itself."""

    __slots__ = ("by_id", "eps", "mask", "own_ids", "points", "progress", "snapshot", "workers")

    def __init__(
        self,
        snapshot: Snapshot,
        points: Floats | None,
        mask: ArrayLike | None,
        eps: float,
        workers: int | None,
        progress: bool,
    ) -> None:
        self.snapshot, self.eps, self.workers, self.progress = snapshot, eps, workers, progress
        self.mask = None if mask is None else as_mask(mask, snapshot.next_id)
        self.own_ids: Vector | None = None
        # Whether `points` are in the order of their piece, with each id naming its row of results.
        self.by_id = (
            points is None and len(snapshot.pieces) == 1 and snapshot.count == snapshot.next_id
        )
        if self.by_id:
            self.own_ids, points = snapshot.pieces[0].ids, snapshot.pieces[0].points
        elif points is None:
            self.own_ids, points = snapshot.in_id_order()
        assert points is not None
        if len(points) > MOST_QUERIES:
            raise ValueError(f"Q has too many rows: one call takes at most {MOST_QUERIES:,}")
        self.points = points

    def nearest(
        self, k: int, limit: float | Vector, shape: tuple[int, ...]
    ) -> tuple[Vector, Integers]:
        snapshot = self.snapshot
        distances, ids = allocate((*shape, k))
        if not (snapshot.count and len(self.points)):
            distances.fill(np.inf)
            ids.fill(snapshot.next_id)
            return distances, ids
        k = min(k, snapshot.count)
        job = self._job(limit, k)
        job.nearest(k, distances, ids, snapshot.next_id)
        self._run(job)
        if job.left_range:
            self._check_range(distances.ravel(), ids.ravel(), np.arange(0, ids.size, ids.shape[-1]))
        return distances, ids

    def count(self, limits: float | Vector, radii: ArrayLike) -> Integers:
        counts, job = self._count(limits, only_higher_ids=False)
        if job is not None and job.left_range:
            self._check_radii(limits, radii)
        return counts

    def hits(self, limits: float | Vector, in_id_order: bool = False) -> Hits:
        offsets, distances, ids, job = self._list(limits, in_id_order, as_pairs=False)
        if job is not None and job.left_range:
            self._check_range(distances, ids, offsets[:-1])
        return Hits(offsets, ids, distances, self.snapshot.next_id)

    def pairs(self, limit: float, radii: ArrayLike) -> Integers:
        assert self.own_ids is not None
        limits: float | Vector = limit
        if self.mask is not None:
            allowed = self.mask if self.by_id else self.mask[self.own_ids.astype(np.int64)]
            limits = np.where(allowed, limit, -1.0)
        else:
            self._refuse_too_many_pairs(limit)
        _, _, pairs, job = self._list(limits, in_id_order=True, as_pairs=True)
        if job is not None and job.left_range:
            self._check_radii(limit, radii)
        return pairs

    def _refuse_too_many_pairs(self, limit: float) -> None:
        """Pairs are counted one by one, but neighbours a box at a time, which is far quicker."""
        count = len(self.points)
        if 8 * count * count < HUGE_RESULT_BYTES:
            return
        sample = Queries(self.snapshot, sample_rows(self.points, 64), None, 0, 1, False)
        if 8 * count * sample._count(limit, only_higher_ids=False)[0].mean() > HUGE_RESULT_BYTES:
            allocate((int(self._count(limit, only_higher_ids=False)[0].sum()) // 2,), as_pairs=True)

    def _count(
        self, limits: float | Vector, only_higher_ids: bool
    ) -> tuple[Integers, search.Search | None]:
        counts = np.zeros(len(self.points), np.int64)
        if not (self.snapshot.count and len(counts)):
            return counts, None
        job = self._job(limits, 0, only_higher_ids)
        job.count(counts)
        self._run(job)
        return counts, job

    def _list(
        self, limits: float | Vector, in_id_order: bool, as_pairs: bool
    ) -> tuple[Integers, Vector, Integers, search.Search | None]:
        """Count first: the result is then allocated once, or refused before memory fills."""
        counts, job = self._count(limits, only_higher_ids=as_pairs)
        offsets = np.zeros(len(counts) + 1, np.int64)
        counts.cumsum(out=offsets[1:])
        distances, ids = allocate((int(offsets[-1]),), as_pairs)
        if job is not None and len(ids):
            job.list(offsets, int(counts.max()), distances, ids, in_id_order)
            self._run(job)
        return offsets, distances, ids, job

    def _job(self, limits: float | Vector, k: int, only_higher_ids: bool = False) -> search.Search:
        snapshot, metric = self.snapshot, self.snapshot.metric
        structures = [
            piece.structure_for(metric, self.points, k, self.workers) for piece in snapshot.pieces
        ]
        job = search.Search(tuple(structures), metric.measure, self.points, limits)
        if self.own_ids is not None:
            job.skip_own(self.own_ids, only_higher_ids, self.by_id)
        if self.mask is not None or snapshot.removed is not None:
            job.filter(self.mask, snapshot.removed, snapshot.first_removed)
        if self.eps:
            job.approximate(metric.shrinkage(self.eps))
        return job

    def _run(self, job: search.Search) -> None:
        piece, count, seconds = self.snapshot.pieces[0], len(self.points), 0.0
        if count >= SORTED_QUERIES and piece.by_axes and not (self.by_id or job.is_sorted):
            if piece.points.nbytes > SORTED_BYTES:
                job.locate(np.empty(count, np.int32))
                run(job, self.workers)
                job.sort(np.empty(count, np.uint64))
        elif count > 1 and not piece.by_axes:
            # A batch reads every point once, so batches are as large as the threads allow.
            seconds = count * piece.points.size * BRUTE_SECONDS_A_VALUE
            threads = count_workers(self.workers) if seconds > THREAD_SECONDS else 1
            steps = threads * -(-count // (threads * job.batch_size))
            job.grain = -(-count // steps)
            if job.grain > 2 * screen.TILE_ROWS:
                job.grain += -job.grain % screen.TILE_ROWS
            # With steps to spare, a trial measures better than this estimate.
            seconds = seconds if steps < 16 * threads else 0
        with progress_bar(count, self.progress) as bar:
            run(job, self.workers, bar, seconds)

    def _check_radii(self, limits: float | Vector, radii: ArrayLike) -> None:
        """A count is in doubt only if its radius is itself out of range."""
        finite = as_sizes(radii, "r").ravel() < np.inf
        doubtful = (np.asarray(limits) < sys.float_info.min) | (np.isinf(limits) & finite)
        if doubtful.any():
            self.hits(np.where(doubtful, limits, -1.0) * np.ones(len(self.points)))

    def _check_range(self, distances: Vector, ids: Integers, offsets: Integers) -> None:
        check_answer(self.snapshot, None if self.by_id else self.points, distances, ids, offsets)
