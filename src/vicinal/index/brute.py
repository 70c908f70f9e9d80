"""Brute force as a piece, and when to put a screen in front of it."""

import math
from typing import TYPE_CHECKING, Self

import numpy as np

from vicinal._core import brute, encoding, screen, search
from vicinal.index.metrics import Metric, Vector, padded
from vicinal.index.piece import Arrays, Ids, Piece, aligned_empty, sample_rows
from vicinal.index.threads import run
from vicinal.index.validation import Floats

if TYPE_CHECKING:
    from vicinal._core.structure import Structure

# Coding the points costs about as much as this many exact queries.
QUERIES_THAT_REPAY = 8
FEWEST_SCREENED_POINTS = 512
# Past this a dot product of byte codes could overflow.
MOST_SCREENED_DIMS = 1 << 15
PILOT_QUERIES = 6


def can_screen(count: int, metric: Metric) -> bool:
    return (
        count >= FEWEST_SCREENED_POINTS
        and metric.p == 2
        and metric.periods is None
        and metric.dims <= MOST_SCREENED_DIMS
    )


class BrutePiece(Piece):
    """The screen is a cache: made once queries repay it, finer if too much survives, never saved."""

    by_axes = False

    def __init__(self, arrays: Arrays, dims: int) -> None:
        super().__init__(arrays, dims)
        self.slabs = brute.Slabs(self.points, self.ids)
        self._asked = 0
        self.screen: screen.Screen | None = None

    @classmethod
    def build(cls, rows: Floats, ids: Ids, metric: Metric, workers: int | None) -> Self:
        return cls(cls.gather(rows, ids, workers), rows.shape[1])

    def structure_for(
        self, metric: Metric, queries: Floats, k: int, workers: int | None
    ) -> "Structure":
        if self.count < 16 * k or not can_screen(self.count, metric):
            return self.slabs
        self._asked += len(queries)
        if self._asked < QUERIES_THAT_REPAY:
            return self.slabs
        current = self.screen or self._encode(metric, screen.HAS_BYTES, workers)
        if current.in_bytes:
            if not current.pairs and k and len(queries) >= 16 * PILOT_QUERIES:
                try_queries(current, metric, queries, PILOT_QUERIES, k)
            if _wasted_cycles(current, metric.dims) > metric.dims / 128:
                current = self._encode(metric, False, workers)
        self.screen = current
        return current if _wasted_cycles(current, metric.dims) < metric.dims / 8 else self.slabs

    @property
    def nbytes(self) -> int:
        return super().nbytes + (self.screen.nbytes if self.screen else 0)

    def _encode(self, metric: Metric, in_bytes: bool, workers: int | None) -> screen.Screen:
        sample = sample_rows(self.points, 255).astype(np.float64, order="F")
        weights = np.ones(metric.dims) if metric.weights is None else metric.weights
        # The middle half of each column, so that outliers move neither the centre nor the scale.
        quarter = len(sample) // 4
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            centre = (np.sort(sample, axis=0)[quarter:-quarter] / (len(sample) - 2 * quarter)).sum(
                0
            )
            sizes = np.abs((sample - centre) * weights).max(axis=1)
            typical = float(np.median(sizes) or sizes.max() or 1)
            unit = 2.0 ** -min(max(math.frexp(typical)[1], -500), 500)
            frame = padded(centre), padded(weights * unit)
        panel_count = -(-self.count // encoding.PANEL_POINTS)
        size = encoding.panel_words(metric.dims, in_bytes)
        panels = aligned_empty(panel_count * size, np.int32)
        job = encoding.Encode(self.points, *frame, in_bytes, panels, np.empty(panel_count))
        run(job, workers)
        return screen.Screen(self.points, self.ids, *frame, unit, in_bytes, panels, job.finish())


def _wasted_cycles(current: screen.Screen, dims: int) -> float:
    """Cycles a pair spent on survivors that a finer screen would have ruled out.

    Shorts cost dims / 128 cycles a pair more than bytes, and no screen at all about dims / 8.
    """
    return current.false_survivors / max(current.pairs, 1) * (40 + dims / 3)


def try_queries(
    structure: "Structure", metric: Metric, queries: Floats, count: int, k: int
) -> Vector:
    """The distances from a sample of the queries to their k nearest."""
    distances = np.empty((count, k))
    job = search.Search((structure,), metric.measure, sample_rows(queries, count), math.inf)
    job.nearest(k, distances, np.empty((count, k), np.int64), 0)
    run(job, 1)
    return distances
