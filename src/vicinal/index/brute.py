"""Brute force as a piece, and which screen to put in front of it."""

import math
import sys
from typing import Self

import numpy as np

from vicinal._core import brute, screen
from vicinal._core.structure import Structure
from vicinal.index import costs
from vicinal.index.metrics import Metric
from vicinal.index.piece import Arrays, Ids, Piece, sample_rows
from vicinal.index.screening import Screening, nearest, screen_groups, screen_whole
from vicinal.index.threads import THREAD_SECONDS
from vicinal.index.validation import Floats

# Grouping the points costs about as much as this many exact queries.
QUERIES_FOR_GROUPING = 256
FEWEST_SCREENED_POINTS = 512
# Past this a dot product of byte codes could overflow.
MOST_SCREENED_DIMS = 1 << 15
PILOT_QUERIES = 6
# Small queries use the screen as it is, for this long.
QUERIES_BETWEEN_REVIEWS = 64
# Without a screen, scanning this many coordinates takes about as long as starting a thread.
SMALL_JOB_VALUES = 1 << 18
SECONDS_A_VALUE = 1e-11

# The screens in rising precision and cost.
BYTES, SHORTS, GROUPS = range(3)


def can_screen(count: int, metric: Metric) -> bool:
    return (
        count >= FEWEST_SCREENED_POINTS
        and metric.p == 2
        and metric.periods is None
        and metric.dims <= MOST_SCREENED_DIMS
    )


def _waste(false_survivors: int, pairs: int, dims: int) -> float:
    """Cycles a pair spent on survivors that a perfect screen would have ruled out."""
    return false_survivors / max(pairs, 1) * (40 + dims / 3)


def _waste_of(screening: Screening, dims: int) -> float:
    return _waste(screening.false_survivors, screening.pairs, dims)


def _pilot(screening: Screening, metric: Metric, queries: Floats, k: int) -> float:
    """Try a few of the queries, and return their waste."""
    false_survivors, pairs = screening.false_survivors, screening.pairs
    nearest(screening.structure, metric, sample_rows(queries, PILOT_QUERIES), k)
    return _waste(screening.false_survivors - false_survivors, screening.pairs - pairs, metric.dims)


class BrutePiece(Piece):
    """The screen is a cache: made once queries repay it, and finer if too much survives."""

    by_axes = False

    def __init__(self, arrays: Arrays, dims: int) -> None:
        super().__init__(arrays, dims)
        self.structure = brute.Slabs(self.points, self.ids)
        self.screening: Screening | None = None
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
        if self.count < 16 * k or not can_screen(self.count, metric):
            return self.structure
        self._asked += len(queries)
        self._calls += 1
        spent = self._asked * costs.scanned_query(*self.points.shape) + self._calls * costs.CALL
        if spent < costs.making_screen(*self.points.shape):
            return self.structure
        has_pilot = k > 0 and len(queries) >= 16 * PILOT_QUERIES
        while True:
            screening = self.screening or self._make_screen(metric, workers)
            if has_pilot and not screening.pairs:
                _pilot(screening, metric, queries, k)
            waste = _waste_of(screening, metric.dims)
            if waste <= self._cost_of_next(metric.dims):
                break
            self._precision = min(self._precision + 1, GROUPS)
            self.screening = None
        self.screening = screening
        # No screen costs about dims / 4 cycles a pair. These queries may differ from the last.
        if has_pilot and waste > metric.dims / 4 < _pilot(screening, metric, queries, k):
            return self.structure
        return screening.structure

    def _cost_of_next(self, dims: int) -> float:
        """Cycles a pair of waste above which the next screen pays."""
        if self._precision == BYTES:
            return dims / 128
        if self._precision == SHORTS and self._asked >= QUERIES_FOR_GROUPING and self.count > 4096:
            return dims / 64
        return math.inf

    def _make_screen(self, metric: Metric, workers: int | None) -> Screening:
        if self._precision == GROUPS:
            return screen_groups(self.points, self.ids, metric, workers)
        return screen_whole(self.points, self.ids, metric, self._precision == BYTES, workers)

    def for_small_queries(self, metric: Metric) -> tuple[Structure, int, int]:
        if not can_screen(self.count, metric):
            return self.structure, min(SMALL_JOB_VALUES // self.points.size, 16), sys.maxsize
        screening = self.screening
        if screening is None or _waste_of(screening, metric.dims) > self._cost_of_next(metric.dims):
            return self.structure, 0, 0
        most = int(THREAD_SECONDS / (self.points.size * SECONDS_A_VALUE))
        return screening.structure, min(max(most, 1), 16), QUERIES_BETWEEN_REVIEWS

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self.screening.nbytes if self.screening else 0)
