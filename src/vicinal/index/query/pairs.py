"""Queries about pairs of points. They run leaf against leaf, on a tree that is built if need be."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import row_slices
from vicinal._common.memory import Integers, allocate_offsets, allocate_pairs, offsets_of
from vicinal._common.progress import progress_bar
from vicinal._common.sampling import sample_rows
from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.base.job import Job
from vicinal._core.pairs import counting, listing
from vicinal._core.pairs.offsets import WriteOffsets
from vicinal._core.search.structure import SLACK
from vicinal.index.metrics import Vector
from vicinal.index.query import answers, float_range
from vicinal.index.query.request import Request, of_stored_points
from vicinal.index.segments.brute import BruteSegment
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

    def within(self, radius: float, allowed: NDArray[np.bool_] | None) -> Integers:
        """Sorted rows (i, j) with i < j."""
        pairs, _, ids = self._numbered(radius, allowed)
        return pairs if ids is None else ids[pairs]

    def with_offsets(
        self, radius: float, allowed: NDArray[np.bool_] | None
    ) -> tuple[Integers, Vector]:
        """Those rows, and for each the vector from point i to the nearest image of point j."""
        metric = self.snapshot.metric
        metric.require_own_coordinates("return_offsets")
        pairs, own, ids = self._numbered(radius, allowed)
        offsets = allocate_offsets(len(pairs), metric.dims)
        points = own.in_id_order()[1].astype(np.float64, copy=False)
        periods = np.full(metric.dims, np.inf) if metric.periods is None else metric.periods
        run(WriteOffsets(points, periods, pairs, offsets), self.workers)
        return pairs if ids is None else ids[pairs], offsets

    def _numbered(
        self, radius: float, allowed: NDArray[np.bool_] | None
    ) -> tuple[Integers, Snapshot, Integers | None]:
        """The pairs under ids from 0, then the results of `Snapshot.renumbered`."""
        kind, dims = self.snapshot.kind, self.snapshot.metric.dims
        has_boxes = self.snapshot.metric.family.has_boxes
        joins = has_boxes and (dims <= MOST_JOINED_DIMS or kind is not BruteSegment)
        own, ids = self.snapshot.renumbered(TreeSegment if joins else kind, allowed, self.workers)
        if own.count < 2:
            return allocate_pairs(0), own, ids
        likely = self._estimate(own, radius)
        pairs = self._joined(own, radius, likely) if joins else self._searched(own, radius)
        return pairs, own, ids

    def binned(
        self,
        points: Floats | None,
        radii: Vector,
        weights: Vector | None,
        point_weights: Vector | None,
    ) -> NDArray[Any]:
        """The total in each bin. `weights` are by id, and without `points` serve both ends."""
        dtype = np.int64 if weights is None and point_weights is None else np.float64
        if not self.snapshot.metric.family.has_boxes:
            return self._binned_hits(points, radii, weights, point_weights).astype(dtype)
        own, ids = self.snapshot.renumbered(TreeSegment, None, self.workers)
        asking = (
            own if points is None else Snapshot.of(TreeSegment, points, 0, own.metric, self.workers)
        )
        if not (own.count and asking.count and len(radii)):
            return np.zeros(len(radii), dtype)
        others = _weighted(own, weights if weights is None or ids is None else weights[ids])
        askers = others if points is None else _weighted(asking, point_weights)
        branches = len(asking.segments[0].arrays["children"])
        steps = min(branches, MOST_STEPS, 1 + MOST_TOTALS // len(radii))
        metric = own.metric
        while True:
            totals = np.zeros((steps, len(radii)))
            job = counting.CountPairs(askers, others, metric.compiled, metric.limits(radii), totals)
            self._run(job)
            if not np.any(float_range.needs_rescaling(metric, radii, job.range_error)):
                break
            metric = metric.replace(rescales=True)
        with np.errstate(all="ignore"):
            binned = totals.sum(axis=0, dtype=dtype)
        if not np.isfinite(binned).all():
            raise ValueError("weights overflow float64 once multiplied and added; scale them down")
        return binned

    def _binned_hits(
        self,
        points: Floats | None,
        radii: Vector,
        weights: Vector | None,
        point_weights: Vector | None,
    ) -> Vector:
        """`binned` without a tree: list the hits of a few queries at a time."""
        snapshot, totals, own_ids = self.snapshot, np.zeros(len(radii)), None
        if points is None:
            own_ids, points = snapshot.in_id_order()
            point_weights = None if weights is None else weights[own_ids.astype(np.intp)]
        for rows in row_slices(
            len(points) if len(radii) else 0, MOST_TOTALS // (snapshot.count + 1)
        ):
            request = Request(snapshot, points[rows], float(radii[-1]), workers=self.workers)
            hits, snapshot = answers.hits(request, in_id_order=True), request.snapshot
            askers = np.repeat(np.arange(rows.start, rows.stop), np.diff(hits.offsets))
            products = (
                np.ones(len(askers)) if own_ids is None else 1.0 * (hits.ids > own_ids[askers])
            )
            for factors, places in (weights, hits.ids), (point_weights, askers):
                products *= 1 if factors is None else factors[places]
            totals += np.bincount(radii.searchsorted(hits.distances), products, len(radii))
        return totals

    def _joined(self, own: Snapshot, radius: float, likely_pairs: int) -> Integers:
        tree, runs = own.segments[0], np.empty((own.count, 2), np.int64)
        boxes, children = tree.arrays["boxes"], tree.arrays["children"]
        # Unused pages cost nothing, and too little room costs a second run.
        room = 2 * likely_pairs + 16 * own.count + 4096
        metric = own.metric
        while True:
            partners, limit = np.empty(room, np.int32), metric.compiled.limit(radius)
            job = listing.ListPairs(
                tree.points, tree.ids, boxes, children, metric.compiled, limit, runs, partners
            )
            self._run(job)
            if float_range.needs_rescaling(metric, radius, job.range_error):
                metric = metric.replace(rescales=True)
                continue
            offsets = offsets_of(runs[:, 1])
            pairs = allocate_pairs(int(offsets[-1]))
            if job.used <= room:
                break
            room = job.used
        run(listing.WritePairs(runs, partners, offsets, pairs), self.workers)
        return pairs

    def _searched(self, own: Snapshot, radius: float) -> Integers:
        request = self._of_all(own, radius)
        with progress_bar(own.count, self.progress) as request.bar:
            hits = answers.hits(request, in_id_order=True)
        rows = np.repeat(np.arange(own.count), np.diff(hits.offsets))
        higher = np.flatnonzero(hits.ids > rows)
        return np.stack([rows[higher], hits.ids[higher]], axis=1)

    def _estimate(self, own: Snapshot, radius: float) -> int:
        """Roughly how many pairs there are, or more. If they cannot fit, raise MemoryError."""
        if own.count < MANY_POINTS:
            return own.count**2 // 2
        sample = Request(own, sample_rows(own.segments[0].points, SAMPLE_SIZE), radius, shape=(-1,))
        pairs = int(answers.count(sample).mean() * own.count / 2)
        if pairs > MANY_PAIRS:
            # Pairs are found one by one, but neighbours are counted a box at a time.
            pairs = int(answers.count(self._of_all(own, radius)).sum()) // 2
            allocate_pairs(pairs)
        return pairs

    def _of_all(self, own: Snapshot, radius: float) -> Request:
        return replace(of_stored_points(own), radii=radius, workers=self.workers)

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
