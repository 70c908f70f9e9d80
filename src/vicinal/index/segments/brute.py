"""Brute force as a segment."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import blocks_of
from vicinal._common.threads import THREAD_SECONDS, count_workers
from vicinal._common.validation import NARROW_TYPES, Floats, as_floats
from vicinal._core.brute import slabs
from vicinal._core.screen import screen
from vicinal._core.search.search import Search
from vicinal._core.search.structure import Structure
from vicinal.index import costs
from vicinal.index.metrics import Metric
from vicinal.index.segments.compact import CompactRows, check_given, stays_compact
from vicinal.index.segments.screens import Screen, Screened, screens_for
from vicinal.index.segments.segment import Arrays, Ids, Segment

# With this many steps a thread, a trial measures a job better than an estimate does.
STEPS_FOR_TRIAL = 16


class BruteSegment(Segment):
    """The points as rows, and a cache of the last screen that was asked for."""

    by_axes = False

    def __init__(self, arrays: Arrays, dims: int, normalises: bool = False) -> None:
        super().__init__(arrays, dims)
        if normalises or self.points.dtype in NARROW_TYPES:
            self.points = CompactRows(self.points, normalises)
        self.structure = slabs.Slabs(self.points, self.ids)
        self.cached: tuple[Screen, Screened | None] | None = None

    @classmethod
    def build(cls, rows: Floats, ids: Ids, metric: Metric, workers: int | None) -> Self:
        return cls(cls.gather(rows, ids, workers), rows.shape[1])

    @classmethod
    def build_new(cls, given: NDArray[Any], ids: Ids, metric: Metric, workers: int | None) -> Self:
        is_held = given.dtype in NARROW_TYPES or given.dtype in (np.float32, np.float64)
        given = given if is_held else as_floats(given, "X")
        is_compact = stays_compact(given.dtype, metric)
        if not (is_compact or metric.changes_space):
            return super().build_new(given, ids, metric, workers)
        count = len(given)
        arrays = cls.allocate(count, metric.dims, given.dtype if is_compact else np.dtype(float))
        store = cls.view(arrays["store"], count, metric.dims)
        arrays["ids"][:count] = np.arange(ids, ids + count) if isinstance(ids, int) else ids
        if not is_compact:
            metric.transform(as_floats(given, "X"), "X", workers, out=store)
            return cls(arrays, metric.dims)
        check_given(given, metric, "X")
        for block in blocks_of(*given.shape):
            store[block] = given[block]
        return cls(arrays, metric.dims, metric.changes_space)

    def needs(self, screen: Screen | None, metric: Metric) -> bool:
        """Whether `structure_with` would have to make this screen."""
        is_cached = (cached := self.cached) is not None and cached[0] is screen
        return not is_cached and screen in screens_for(self.count, metric)

    def structure_with(
        self, screen: Screen | None, metric: Metric, workers: int | None
    ) -> Structure:
        if screen is None or screen not in screens_for(self.count, metric):
            return self.structure
        cached = self.cached
        if cached is None or cached[0] is not screen:
            cached = self.cached = screen, screen.make(self, metric, workers)
        return cached[1].structure if cached[1] else self.structure

    def lacks(self, screen: Screen | None) -> bool:
        cached = self.cached
        return cached is not None and cached[0] is screen and cached[1] is None

    def wants_sorted(self, count: int) -> bool:
        structure = made.structure if (made := self.screened) else None
        is_ordered = isinstance(structure, screen.Screen) and structure.is_ordered
        return is_ordered and count > screen.BATCH_QUERIES

    def fit_steps(self, job: Search, workers: int | None) -> float:
        """A batch reads every point once, so batches are as large as the threads allow."""
        count = job.total
        if count <= 1:
            return 0
        dims = self.points.shape[1]
        seconds = 1e-9 * count * costs.screened_query(self.count, dims, 1, 2, dims)
        threads = count_workers(workers) if seconds > THREAD_SECONDS else 1
        steps = threads * -(-count // (threads * job.batch_size))
        job.grain = -(-count // steps)
        if job.grain > 2 * screen.TILE_ROWS:
            job.grain += -job.grain % screen.TILE_ROWS
        return seconds if steps < STEPS_FOR_TRIAL * threads else 0

    @property
    def nbytes(self) -> int:
        return super().nbytes + (made.nbytes if (made := self.screened) else 0)

    @property
    def screened(self) -> Screened | None:
        """The screen that is cached."""
        return cached[1] if (cached := self.cached) else None
