"""A segment: some points and their ids, ordered for one kind of search and never changed again."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import CACHE_LINE, aligned_empty
from vicinal._common.threads import run
from vicinal._common.validation import Floats, as_floats, check_range
from vicinal._core.base import gathering
from vicinal._core.search.search import Search
from vicinal._core.search.structure import SLACK, Structure
from vicinal.index.metrics import Metric
lazy from vicinal.index.segments.screens import Screen

Arrays = dict[str, NDArray[Any]]
# The ids of some rows: one for each, or the first of a run.
Ids = NDArray[np.float64] | int

# Sorting pays once the queries hold this many values: wide ones are slower, so fewer repay it.
SORTED_VALUES = 2048
# Ids that fill under one part in this many of their range are found by bisection, not by a table.
SPARSE_IDS = 2


class Segment(ABC):
    """``arrays`` is the whole state: "store" and "ids", then whatever the structure adds.

    Ids are float64, as the core wants them.
    """

    structure: Structure
    by_axes: ClassVar[bool]  # whether the store holds each axis in one run, or each point

    def __init__(self, arrays: Arrays, dims: int) -> None:
        self.arrays = arrays
        self.count = len(arrays["ids"]) - SLACK
        self.ids = arrays["ids"][: self.count]
        # In brute force these may be `CompactRows`.
        self.points: Any = self.view(arrays["store"], self.count, dims)
        self._id_table: NDArray[np.integer[Any]] | None = None
        self._is_in_id_order = False

    @classmethod
    @abstractmethod
    def build(cls, rows: Floats, ids: Ids, metric: Metric, workers: int | None) -> Self:
        """Copy and order some C-contiguous rows, at least one."""

    @classmethod
    def build_new(cls, given: NDArray[Any], ids: Ids, metric: Metric, workers: int | None) -> Self:
        """`build` from points as the caller gave them: unchecked, and not yet transformed."""
        given = as_floats(given, "X")
        if metric.transforms:
            given = metric.transform(given, "X", workers)
        return cls.build(given, ids, metric, workers)

    def structure_with(
        self, screen: Screen | None, metric: Metric, workers: int | None
    ) -> Structure:
        """The structure to search, behind this screen if it is one that the segment can have."""
        return self.structure

    def lacks(self, screen: Screen | None) -> bool:
        """Whether this screen was asked for, and could not be made for these values."""
        return False

    def wants_sorted(self, count: int) -> bool:
        """Whether so many queries repay being ordered by where they lie."""
        return count * self.points.shape[1] >= SORTED_VALUES

    def fit_steps(self, job: Search, workers: int | None) -> float:
        """Size a job's steps, and return its likely seconds if a trial cannot tell them."""
        return 0

    @classmethod
    def view(cls, store: Floats, count: int, dims: int) -> Floats:
        """The points of a store, with shape (count, dims)."""
        if cls.by_axes:
            return store[:-SLACK].reshape(dims, -1)[:, :count].T
        return store[:-SLACK].reshape(count, dims)

    @classmethod
    def allocate(cls, count: int, dims: int, dtype: np.dtype[Any]) -> Arrays:
        """A store and ids in which only the slack is filled in."""
        length = count
        if cls.by_axes and count > 256:
            # An odd number of cache lines keeps the axes of a point in different cache sets.
            line = CACHE_LINE // dtype.itemsize
            length = (-(-count // line) | 1) * line
        store, ids = aligned_empty(length * dims + SLACK, dtype), np.empty(count + SLACK)
        store[-SLACK:] = ids[count:] = 0
        return {"store": store, "ids": ids}

    @classmethod
    def gather(
        cls, rows: Floats, ids: Ids, workers: int | None, order: NDArray[np.int32] | None = None
    ) -> Arrays:
        """Copy rows to a new store, checking their values on the way."""
        count, dims = rows.shape
        arrays = cls.allocate(count, dims, rows.dtype)
        given, first = (None, ids) if isinstance(ids, int) else (ids, 0)
        target = cls.view(arrays["store"], count, dims)
        job = gathering.Gather(rows, given, first, order, target, arrays["ids"])
        run(job, workers)
        if job.met_non_finite:
            check_range(rows, "X")
        if len(arrays["store"]) > rows.size + SLACK:
            arrays["store"][:-SLACK].reshape(dims, -1)[:, count:] = 0
        return arrays

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    @cached_property
    def id_range(self) -> range:
        return range(int(self.ids.min()), int(self.ids.max()) + 1)

    def numbered_from(self, first_id: int) -> Self:
        """Note that the segment was built from one run of ids, which spares looking at them."""
        self.id_range = range(first_id, first_id + self.count)
        self._is_in_id_order = not self.by_axes
        return self

    def holds(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        span = self.id_range
        if len(span) == self.count:
            return (ids >= span.start) & (ids < span.stop)
        return self.ids[self.positions(ids)] == ids

    def positions(self, ids: NDArray[np.int64]) -> NDArray[np.integer[Any]]:
        """Where the points with these ids are stored. For an id that is not held, anywhere."""
        span = self.id_range
        if self._is_in_id_order:
            return ids - span.start
        if len(span) > SPARSE_IDS * self.count:
            if self._id_table is None:
                self._id_table = np.argsort(self.ids)
            return self._id_table.take(
                self.ids.searchsorted(ids * 1.0, sorter=self._id_table), mode="clip"
            )
        if self._id_table is None:
            table = np.zeros(len(span), np.int32)
            table[self.ids.astype(np.intp) - span.start] = np.arange(self.count, dtype=np.int32)
            self._id_table = table
        return self._id_table.take(ids - span.start, mode="clip")
