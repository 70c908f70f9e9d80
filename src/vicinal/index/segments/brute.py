"""Brute force as a segment, and which screen or packed copy to put in front of it."""

import math
import sys
from typing import Self

import numpy as np

from vicinal._common.memory import aligned_empty
from vicinal._common.sampling import sample_rows
from vicinal._common.threads import THREAD_SECONDS, count_workers, run
from vicinal._common.validation import Floats
from vicinal._core.brute import packing, screen, slabs
from vicinal._core.search import search
from vicinal._core.search.structure import Structure
from vicinal.index import costs
from vicinal.index.metrics import Metric
from vicinal.index.query.bare import nearest
from vicinal.index.segments.screens import Screening, screen_groups, screen_whole
from vicinal.index.segments.segment import FEW_SLOW_QUERIES, Arrays, Ids, Segment

FEWEST_SCREENED_POINTS = 512
# With fewer points for each neighbour, too many must survive for a screen to help.
FEWEST_POINTS_PER_NEIGHBOUR = 16
# Past this a dot product of byte codes could overflow.
MOST_SCREENED_DIMS = 1 << 15
# Grouping the points costs about as much as this many exact queries, and needs enough to group.
QUERIES_FOR_GROUPING, FEWEST_GROUPED_POINTS = 256, 4096
PILOT_QUERIES, QUERIES_FOR_PILOT = 6, 96
# Small queries use the screen as it is, for this long.
QUERIES_BETWEEN_REVIEWS = 64
# With this many steps a thread, a trial measures a job better than an estimate does.
STEPS_FOR_TRIAL = 16

# The screens in rising precision and cost.
BYTES, SHORTS, GROUPS = range(3)


def can_screen(count: int, metric: Metric) -> bool:
    return (
        count >= FEWEST_SCREENED_POINTS
        and metric.p == 2
        and metric.periods is None
        and metric.dims <= MOST_SCREENED_DIMS
    )


def _counts_bits(count: int, metric: Metric) -> bool:
    """Whether points that are all zeros and ones should be packed. For p = 2 there is a screen."""
    return (
        count >= FEWEST_SCREENED_POINTS
        and metric.p not in (2, math.inf)
        and metric.weights is metric.periods is None
        and metric.dims <= packing.MOST_DIMS
    )


def _waste(false_survivors: int, pairs: int, dims: int) -> float:
    """The time a coordinate that goes on survivors which a perfect screen would have stopped."""
    return false_survivors / max(pairs, 1) * costs.survivor(dims) / dims


def _waste_of(screening: Screening, dims: int) -> float:
    return _waste(screening.false_survivors, screening.pairs, dims)


def _pilot(screening: Screening, metric: Metric, queries: Floats, k: int) -> float:
    """Try a few of the queries, and return their waste."""
    false_survivors, pairs = screening.false_survivors, screening.pairs
    nearest(screening.structure, metric, sample_rows(queries, PILOT_QUERIES), k)
    return _waste(screening.false_survivors - false_survivors, screening.pairs - pairs, metric.dims)


class BruteSegment(Segment):
    """The screen is a cache: made once queries repay it, and finer if too much survives."""

    by_axes = False
    is_exhaustive = True

    def __init__(self, arrays: Arrays, dims: int) -> None:
        super().__init__(arrays, dims)
        self.structure = slabs.Slabs(self.points, self.ids)
        self.screening: Screening | None = None
        self._bits: packing.Bits | None = None
        self._may_be_bits, self._packed_bytes = True, 0
        self._precision = BYTES if screen.HAS_BYTES else SHORTS
        self._asked = self._calls = 0

    @classmethod
    def build(cls, rows: Floats, ids: Ids, metric: Metric, workers: int | None) -> Self:
        return cls(cls.gather(rows, ids, workers), rows.shape[1])

    @classmethod
    def build_new(cls, given: Floats, first_id: int, metric: Metric, workers: int | None) -> Self:
        if not metric.changes_space:
            return super().build_new(given, first_id, metric, workers)
        # Rows keep their order, so they can be transformed straight into the store.
        count = len(given)
        arrays = cls.allocate(count, metric.dims, np.dtype(np.float64))
        metric.transform(given, "X", workers, out=cls.view(arrays["store"], count, metric.dims))
        arrays["ids"][:count] = np.arange(first_id, first_id + count)
        return cls(arrays, metric.dims)

    def structure_for(
        self, metric: Metric, queries: Floats, k: int, workers: int | None
    ) -> Structure:
        if self._may_be_bits and _counts_bits(self.count, metric):
            return self._bits or self._pack(workers)
        if self.count < FEWEST_POINTS_PER_NEIGHBOUR * k or not can_screen(self.count, metric):
            return self.structure
        self._asked += len(queries)
        self._calls += 1
        spent = self._asked * costs.scanned_query(*self.points.shape) + self._calls * costs.CALL
        if spent < costs.making_screen(*self.points.shape):
            return self.structure
        has_pilot = k > 0 and len(queries) >= QUERIES_FOR_PILOT
        while True:
            screening = self.screening or self._make_screen(metric, workers)
            if has_pilot and not screening.pairs:
                _pilot(screening, metric, queries, k)
            waste = _waste_of(screening, metric.dims)
            if waste <= self._cost_of_next():
                break
            self._precision = min(self._precision + 1, GROUPS)
            self.screening = None
        self.screening = screening
        # These queries may differ from the last.
        if has_pilot and waste > costs.UNSCREENED_VALUE < _pilot(screening, metric, queries, k):
            return self.structure
        return screening.structure

    def prepare(
        self,
        job: search.Search,
        metric: Metric,
        queries: Floats | None,
        k: int,
        workers: int | None,
    ) -> float:
        """A batch reads every point once, so batches are as large as the threads allow."""
        count = job.total
        if count <= 1:
            return 0
        seconds = count * self.points.size * costs.BATCHED_VALUE
        threads = count_workers(workers) if seconds > THREAD_SECONDS else 1
        steps = threads * -(-count // (threads * job.batch_size))
        job.grain = -(-count // steps)
        if job.grain > 2 * screen.TILE_ROWS:
            job.grain += -job.grain % screen.TILE_ROWS
        return seconds if steps < STEPS_FOR_TRIAL * threads else 0

    def _cost_of_next(self) -> float:
        """The waste above which the next screen pays."""
        if self._precision == BYTES:
            return costs.SHORTS_OVER_BYTES
        can_group = self._asked >= QUERIES_FOR_GROUPING and self.count > FEWEST_GROUPED_POINTS
        return costs.GROUPS_OVER_SHORTS if self._precision == SHORTS and can_group else math.inf

    def _make_screen(self, metric: Metric, workers: int | None) -> Screening:
        if self._precision == GROUPS:
            return screen_groups(self.points, self.ids, metric, workers)
        return screen_whole(self.points, self.ids, metric, self._precision == BYTES, workers)

    def _pack(self, workers: int | None) -> Structure:
        count, dims = self.points.shape
        shape = -(-count // packing.BLOCK_POINTS), 2 * -(-dims // 8), packing.BLOCK_POINTS
        blocks = aligned_empty(math.prod(shape), np.uint8).reshape(shape)
        blocks[-1] = 0
        packed = packing.Bits(self.points, self.ids, blocks, self.structure)
        run(job := packing.Pack(packed), workers)
        if not job.is_binary:
            self._may_be_bits = False
            return self.structure
        self._bits, self._packed_bytes = packed, blocks.nbytes
        return packed

    def for_small_queries(self, metric: Metric) -> tuple[Structure, int, int]:
        values = self.points.size
        if self._may_be_bits and _counts_bits(self.count, metric):
            if self._bits is None:
                return self.structure, 0, 0
            most = max(int(THREAD_SECONDS / (values * costs.PACKED_VALUE)), 1)
            return self._bits, min(most, FEW_SLOW_QUERIES), sys.maxsize
        if not can_screen(self.count, metric):
            most = int(THREAD_SECONDS / (values * costs.UNSCREENED_VALUE))
            return self.structure, min(most, FEW_SLOW_QUERIES), sys.maxsize
        screening = self.screening
        if screening is None or _waste_of(screening, metric.dims) > self._cost_of_next():
            return self.structure, 0, 0
        most = max(int(THREAD_SECONDS / (values * costs.BATCHED_VALUE)), 1)
        return screening.structure, min(most, FEW_SLOW_QUERIES), QUERIES_BETWEEN_REVIEWS

    @property
    def nbytes(self) -> int:
        return (
            super().nbytes + self._packed_bytes + (self.screening.nbytes if self.screening else 0)
        )
