"""Running queries on a snapshot: ordering, threads and the range check."""

import sys

import numpy as np
from numpy.typing import ArrayLike

from vicinal._core import screen, search
from vicinal.index import brute
from vicinal.index.float_range import check_answer
from vicinal.index.hits import Hits
from vicinal.index.metrics import Vector
from vicinal.index.progress import progress_bar
from vicinal.index.results import Integers, allocate, offsets_of
from vicinal.index.snapshot import Snapshot
from vicinal.index.threads import THREAD_SECONDS, count_workers, run
from vicinal.index.validation import Floats, as_mask, as_sizes

# Sorting queries pays once the points outgrow the L2 cache and the queries can share lines.
SORTED_BYTES = 1 << 20
SORTED_QUERIES = 2048
MOST_QUERIES = 2**32 - 1
# Room for the hits that brute force keeps while it counts. Unused pages cost nothing.
KEPT_HITS_A_QUERY, KEPT_HITS_BESIDES = 32, 1 << 20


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
        counts, job = self._count(limits)
        if job is not None and job.left_range:
            self.check_radii(limits, radii)
        return counts

    def hits(self, limits: float | Vector, in_id_order: bool = False) -> Hits:
        """Count first: the result is then allocated once, or refused before memory fills."""
        counts, job = self._count(limits, in_id_order)
        offsets = offsets_of(counts)
        distances, ids = allocate((int(offsets[-1]),))
        if job is not None and len(ids):
            job.list(offsets, int(counts.max()), distances, ids, in_id_order)
            self._run(job)
            if job.left_range:
                self._check_range(distances, ids, offsets[:-1])
        return Hits(offsets, ids, distances, self.snapshot.next_id)

    def check_radii(self, limits: float | Vector, radii: ArrayLike) -> None:
        """After a sum has left the range, a count is in doubt only if its radius is out of it."""
        finite = as_sizes(radii, "r").ravel() < np.inf
        doubtful = (np.asarray(limits) < sys.float_info.min) | (np.isinf(limits) & finite)
        if doubtful.any():
            self.hits(np.where(doubtful, limits, -1.0) * np.ones(len(self.points)))

    def _count(
        self, limits: float | Vector, in_id_order: bool | None = None
    ) -> tuple[Integers, search.Search | None]:
        """Give ``in_id_order`` if the job will go on to list the hits."""
        counts = np.zeros(len(self.points), np.int64)
        if not (self.snapshot.count and len(counts)):
            return counts, None
        job = self._job(limits, 0)
        if in_id_order is not None and not self.snapshot.kind.by_axes:
            room = KEPT_HITS_A_QUERY * len(counts) + KEPT_HITS_BESIDES
            kept = allocate((min(room, len(counts) * self.snapshot.count),))
            job.keep_while_counting(np.empty_like(counts), *kept, in_id_order)
        job.count(counts)
        self._run(job)
        return counts, job

    def _job(self, limits: float | Vector, k: int) -> search.Search:
        snapshot, metric = self.snapshot, self.snapshot.metric
        structures = [
            piece.structure_for(metric, self.points, k, self.workers) for piece in snapshot.pieces
        ]
        # A piece may now have a better structure for small queries.
        snapshot.shortcut = None
        job = search.Search(tuple(structures), metric.measure, self.points, limits)
        if self.own_ids is not None:
            job.skip_own(self.own_ids, self.by_id)
        if self.mask is not None or snapshot.removed is not None:
            job.filter(self.mask, snapshot.removed, snapshot.first_removed)
        if self.eps:
            job.approximate(metric.shrinkage(self.eps))
        return job

    def _run(self, job: search.Search) -> None:
        piece, count, seconds = self.snapshot.pieces[0], job.total, 0.0
        if count >= SORTED_QUERIES and piece.by_axes and not (self.by_id or job.is_sorted):
            if piece.points.nbytes > SORTED_BYTES:
                job.locate(np.empty(count, np.int32))
                run(job, self.workers)
                job.sort(np.empty(count, np.uint64))
        elif count > 1 and not piece.by_axes:
            # A batch reads every point once, so batches are as large as the threads allow.
            seconds = count * piece.points.size * brute.SECONDS_A_VALUE
            threads = count_workers(self.workers) if seconds > THREAD_SECONDS else 1
            steps = threads * -(-count // (threads * job.batch_size))
            job.grain = -(-count // steps)
            if job.grain > 2 * screen.TILE_ROWS:
                job.grain += -job.grain % screen.TILE_ROWS
            # With steps to spare, a trial measures better than this estimate.
            seconds = seconds if steps < 16 * threads else 0
        with progress_bar(count, self.progress) as bar:
            run(job, self.workers, bar, seconds)

    def _check_range(self, distances: Vector, ids: Integers, offsets: Integers) -> None:
        check_answer(self.snapshot, None if self.by_id else self.points, distances, ids, offsets)
