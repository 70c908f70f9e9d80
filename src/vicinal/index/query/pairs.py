"""Queries about pairs of points. They run leaf against leaf, on a tree that is built if need be."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.memory import Integers, allocate_pairs, offsets_of
from vicinal._common.progress import progress_bar
from vicinal._common.sampling import sample_rows
from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.base.job import Job
from vicinal._core.pairs import counting, listing
from vicinal._core.search.structure import SLACK
from vicinal.index.metrics import Vector
from vicinal.index.query import queries
from vicinal.index.query.searching import Searching
from vicinal.index.segments.snapshot import Snapshot
from vicinal.index.segments.tree import TreeSegment

# With more axes, data that suits brute force gains more from its screen than from a tree.
MOST_JOINED_DIMS = 8
# With fewer points, room for all their pairs is cheaper than an estimate.
MANY_POINTS = 1 << 11
SAMPLE_SIZE = 64
# More may well not fit.
MANY_PAIRS = 1 << 25
# CountPairs keeps totals for each step, so that threads cannot change the order of the additions.
MOST_STEPS, MOST_TOTALS = 1 << 10, 1 << 22


class Pairs(NamedTuple):
    snapshot: Snapshot
    workers: int | None
    progress: bool

    def within(self, limit: float, radius: float, allowed: NDArray[np.bool_] | None) -> Integers:
        """Sorted rows (i, j) with i < j."""
        kind, dims = self.snapshot.kind, self.snapshot.metric.dims
        joins = dims <= MOST_JOINED_DIMS or not kind.is_exhaustive
        own, ids = self.snapshot.renumbered(TreeSegment if joins else kind, allowed, self.workers)
        if own.count < 2:
            return allocate_pairs(0)
        likely = self._estimate(own, limit, radius)
        pairs = self._joined(own, limit, radius, likely) if joins else self._searched(own, limit)
        return pairs if ids is None else ids[pairs]

    def binned(
        self,
        points: Floats | None,
        limits: Vector,
        radii: ArrayLike,
        weights: Vector | None,
        point_weights: Vector | None,
    ) -> NDArray[Any]:
        """The total in each bin. `weights` are by id, and without `points` serve both ends."""
        dtype = np.int64 if weights is None and point_weights is None else np.float64
        own, ids = self.snapshot.renumbered(TreeSegment, None, self.workers)
        asking = (
            own if points is None else Snapshot.of(TreeSegment, points, 0, own.metric, self.workers)
        )
        if not (own.count and asking.count and len(limits)):
            return np.zeros(len(limits), dtype)
        others = _weighted(own, weights if weights is None or ids is None else weights[ids])
        askers = others if points is None else _weighted(asking, point_weights)
        branches = len(asking.segments[0].arrays["children"])
        steps = min(branches, MOST_STEPS, 1 + MOST_TOTALS // len(limits))
        totals = np.zeros((steps, len(limits)))
        job = counting.CountPairs(askers, others, own.metric.compiled, limits, totals)
        self._run(job)
        if job.range_error:
            self._recheck(own, points, limits, radii)
        with np.errstate(all="ignore"):
            binned = totals.sum(axis=0, dtype=dtype)
        if not np.isfinite(binned).all():
            raise ValueError("weights overflow float64 once multiplied and added; scale them down")
        return binned

    def _joined(self, own: Snapshot, limit: float, radius: float, likely_pairs: int) -> Integers:
        tree, runs = own.segments[0], np.empty((own.count, 2), np.int64)
        boxes, children = tree.arrays["boxes"], tree.arrays["children"]
        # Unused pages cost nothing, and too little room costs a second run.
        room = 2 * likely_pairs + 16 * own.count + 4096
        while True:
            partners = np.empty(room, np.int32)
            job = listing.ListPairs(
                tree.points, tree.ids, boxes, children, own.metric.compiled, limit, runs, partners
            )
            self._run(job)
            offsets = offsets_of(runs[:, 1])
            pairs = allocate_pairs(int(offsets[-1]))
            if job.used <= room:
                break
            room = job.used
        if job.range_error:
            self._recheck(own, None, np.array([limit]), radius)
        run(listing.WritePairs(runs, partners, offsets, pairs), self.workers)
        return pairs

    def _searched(self, own: Snapshot, limit: float) -> Integers:
        hits = queries.hits(self._asking(own), limit, in_id_order=True)
        rows = np.repeat(np.arange(own.count), np.diff(hits.offsets))
        higher = np.flatnonzero(hits.ids > rows)
        return np.stack([rows[higher], hits.ids[higher]], axis=1)

    def _estimate(self, own: Snapshot, limit: float, radius: float) -> int:
        """Roughly how many pairs there are, or more. If they cannot fit, raise MemoryError."""
        if own.count < MANY_POINTS:
            return own.count**2 // 2
        sample = queries.asking(own, sample_rows(own.segments[0].points, SAMPLE_SIZE))
        pairs = int(queries.count(sample, limit, radius).mean() * own.count / 2)
        if pairs > MANY_PAIRS:
            # Pairs are found one by one, but neighbours are counted a box at a time.
            pairs = int(queries.count(self._asking(own), limit, radius).sum()) // 2
            allocate_pairs(pairs)
        return pairs

    def _recheck(
        self, own: Snapshot, points: Floats | None, limits: Vector, radii: ArrayLike
    ) -> None:
        asked = self._asking(own, points)
        for limit, radius in zip(limits.tolist(), np.ravel(radii), strict=True):
            queries.recheck_counts(asked, limit, radius)

    def _asking(self, own: Snapshot, points: Floats | None = None) -> Searching:
        return queries.asking(own, points, None, 0, self.workers, self.progress)

    def _run(self, job: Job) -> None:
        with progress_bar(job.total, self.progress) as bar:
            run(job, self.workers, bar)


def _weighted(own: Snapshot, weights: Vector | None) -> counting.WeightedTree:
    tree = own.segments[0]
    stored = np.ones(own.count + SLACK)
    if weights is not None:
        weights.take(tree.ids.astype(np.intp), out=stored[: own.count], mode="clip")
    boxes, children = tree.arrays["boxes"], tree.arrays["children"]
    return counting.WeightedTree(tree.points, boxes, children, stored)
