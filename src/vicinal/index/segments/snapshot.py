"""An index's contents at one moment. Updates make a new snapshot, so no query sees half of one.

A few new points go to the tail. More form a segment, and segments of like size merge. Removed
points are filtered out until a merge drops them. Segments stay in order of id, before the tail.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import blocks_of
from vicinal._common.missing import with_stand_ins
from vicinal._common.sampling import sample_places
from vicinal._common.validation import Floats, Vector, as_floats
from vicinal._core.brute.tail import Tail
from vicinal._core.search.shortcut import Shortcut
from vicinal._core.search.structure import SLACK, Structure
from vicinal.index.metrics import Metric
from vicinal.index.segments.compact import CompactRows, check_given, given_rows, stays_compact
from vicinal.index.segments.history import History
from vicinal.index.segments.removals import Removals
from vicinal.index.segments.screens import Screen
from vicinal.index.segments.segment import Ids, Segment

Mask = NDArray[np.bool_]

# The core numbers a segment's points with 32 bits.
MOST_POINTS = 2**31 - 2**16
# Each segment is at least this many times the next, so there are few.
SIZE_RATIO = 3
# A segment is rebuilt once this share of it is removed.
MOST_REMOVED = 0.25
# Scanning a tail of this many coordinates costs about as much as searching one more segment.
TAIL_VALUES, SHORTEST_TAIL = 4096, 72
# When a mask allows under one point in this many, looking its ids up beats testing every point.
SELECTIVE = 16


@dataclass(slots=True, eq=False)
class Snapshot:
    """Never changed once made, but for its history and its caches."""

    kind: type[Segment]
    metric: Metric
    adapts: bool = False  # whether searches may replace the segments by another kind
    segments: tuple[Segment, ...] = ()
    tail: Tail | None = None
    count: int = 0
    next_id: int = 0
    removed_counts: tuple[int, ...] = ()  # in each segment
    removals: Removals | None = None
    screen: Screen | None = None
    history: History = field(default_factory=History)
    # Caches, which `replace` does not carry over.
    shortcut: Shortcut | None = field(default=None, init=False)
    last_mask: Any = field(default=None, init=False)
    _structures: tuple[Structure, ...] | None = field(default=None, init=False)

    @staticmethod
    def of(
        kind: type[Segment], rows: Floats, ids: Ids, metric: Metric, workers: int | None
    ) -> Snapshot:
        """One segment of rows that are already transformed."""
        if not len(rows):
            return Snapshot(kind, metric)
        return Snapshot.holding(kind.build(rows, ids, metric, workers), metric, len(rows))

    @staticmethod
    def holding(segment: Segment, metric: Metric, next_id: int) -> Snapshot:
        return Snapshot(
            type(segment), metric, False, (segment,), None, segment.count, next_id, (0,)
        )

    @property
    def is_compact(self) -> bool:
        return len(self.segments) <= 1 and self.tail is None and self.removals is None

    def structures(self, workers: int | None) -> tuple[Structure, ...]:
        """What a search goes through, in turn. This makes any screen that is not cached."""
        if not self.segments:
            return (self.tail or self._new_tail(np.dtype(float)),)
        if self._structures is None:
            self._structures = tuple(
                segment.structure_with(self.screen, self.metric, workers)
                for segment in self.segments
            )
        return self._structures if self.tail is None else (*self._structures, self.tail)

    def under(self, metric: Metric) -> Snapshot:
        """The same points under another power or root, whose searches cost something else."""
        return replace(self, metric=metric, history=History())

    def with_screen(self, screen: Screen | None) -> Snapshot:
        return self if screen is self.screen else replace(self, screen=screen)

    def added(self, points: Floats, workers: int | None) -> Snapshot:
        """Add C-contiguous rows, whose values are not yet checked."""
        if not len(points):
            return self
        if self.count + len(points) > MOST_POINTS:
            raise ValueError(f"X has too many rows: an index holds at most {MOST_POINTS:,} points")
        metric, tail = self.metric, self.tail
        if metric.omits_missing:
            points, is_whole = with_stand_ins(points)
            if is_whole is not None:
                return self._with_segment(
                    metric.centred_near(points[is_whole]), points, is_whole, workers
                )
        if self.count and 4 * len(points) <= self._tail_capacity() and self._can_have_tail:
            rows = metric.transform(as_floats(points, "X"), "X")
            if tail := (tail or self._new_tail(rows.dtype)).extended(rows):
                return self.with_tail(tail, None, len(rows))
        metric = metric.centred_near(points)
        next_id, last = self.next_id + len(points), len(self.segments)
        if self.tail is not None or self._first_to_merge(last, len(points)) < last:
            return self._with_segment(metric, points, None, workers)
        segment = self.kind.build_new(points, self.next_id, metric, workers)
        return replace(
            self,
            metric=metric,
            segments=(*self.segments, segment.numbered_from(self.next_id)),
            count=self.count + len(points),
            next_id=next_id,
            removed_counts=(*self.removed_counts, 0),
        )

    def with_tail(self, tail: Tail, shortcut: Shortcut | None, added: int) -> Snapshot:
        """`replace` would take longer than all the rest of adding one point."""
        grown = Snapshot(
            self.kind, self.metric, self.adapts, self.segments, tail, self.count + added,
            self.next_id + added, self.removed_counts, self.removals, self.screen, self.history,
        )  # fmt: skip
        grown.shortcut = shortcut
        return grown

    def without(self, given: NDArray[np.integer[Any]], workers: int | None) -> Snapshot:
        if not len(given):
            return self
        given = _distinct(given)
        if self.tail is not None and given[-1] >= self.next_id - self.tail.count:
            return self.merged(len(self.segments), workers).without(given, workers)
        ids = given.astype(np.int64)
        counts = [int(held.sum()) for held in self._holders(given)]
        shrunk = replace(
            self,
            count=self.count - len(ids),
            removed_counts=tuple(map(sum, zip(self.removed_counts, counts, strict=True))),
            removals=(self.removals or Removals.none(int(ids[0]))).plus(ids),
        )
        for place in reversed(range(len(counts))):
            if shrunk.removed_counts[place] > MOST_REMOVED * self.segments[place].count:
                shrunk = shrunk._rebuilt_between(place, place + 1, workers)
        return shrunk

    def merged(self, first: int, workers: int | None) -> Snapshot:
        """Make one segment of the tail and the segments from `first` on."""
        return self._rebuilt_between(self._first_to_merge(first), None, workers)

    def rebuilt(self, kind: type[Segment], mask: Mask | None, workers: int | None) -> Snapshot:
        """The points that a mask allows, as one segment of any kind. They keep their ids."""
        if mask is None and kind is self.kind and self.is_compact:
            return self
        as_given = self._knows_given_rows(kind, 0, None)
        snapshot = self._of(kind, *self._live(0, None, None, mask, as_given), as_given, workers)
        if mask is None:
            snapshot.history = self.history
        return snapshot

    def with_only(self, given: NDArray[np.integer[Any]], workers: int | None) -> Snapshot:
        """Like `rebuilt`, for the points with these ids."""
        ids = _distinct(given)
        as_given = self._knows_given_rows(self.kind, 0, None)
        return self._of(self.kind, self.points_of(ids, as_given), ids * 1.0, as_given, workers)

    def renumbered(
        self, kind: type[Segment], mask: Mask | None, workers: int | None
    ) -> tuple[Snapshot, NDArray[np.int64] | None]:
        """Like `rebuilt`, but with ids from 0 in the same order; and the old ids, if changed."""
        if mask is None and self.count == self.next_id > 0:
            return self.rebuilt(kind, None, workers), None
        ids, rows = self.in_id_order(mask)
        return Snapshot.of(kind, rows, 0, self.metric, workers), ids.astype(np.int64)

    def live_ids(self) -> NDArray[np.int64]:
        """The ids in use, ascending."""
        ids = np.concatenate([np.empty(0), *(ids for _, ids in self._parts(0))])
        return np.sort(ids[self._are_wanted(ids, None)]).astype(np.int64)

    def in_id_order(self, mask: Mask | None = None) -> tuple[Vector, Floats]:
        """The ids in use, and their points as stored: transformed, if the metric transforms."""
        rows, ids = self._live(0, mask=mask)
        if len(ids) == self.next_id:
            order = np.empty(self.count, np.int64)
            order[ids.astype(np.int64)] = np.arange(self.count)
        else:
            order = np.argsort(ids)
        ordered = np.empty_like(rows)
        for block in blocks_of(*rows.shape):
            ordered[block] = rows.take(order[block], axis=0)
        return ids[order], ordered

    def points_of(self, given: NDArray[np.integer[Any]], as_given: bool = False) -> Floats:
        """The points with these ids, all of which must be in use."""
        ids, holders = given.astype(np.int64), self._holders(given)
        parts = list(self._parts(0, None, as_given))
        points = np.empty((len(ids), self.metric.dims), _widest(parts))
        for segment, (rows, _), held in zip(self.segments, parts, holders, strict=False):
            points[held] = rows[segment.positions(ids[held])]
        if self.tail is not None:
            places = ids - (self.next_id - self.tail.count)
            points[places >= 0] = self.tail.contents()[0][places[places >= 0]]
        return points

    def sample(self, share: float, mask: Mask | None) -> Floats:
        """About this share of the points that are in use and allowed."""
        found = []
        for points, ids in self._parts(0):
            places = sample_places(len(ids), int(share * len(ids)) + 1)
            found.append(points[places[self._are_wanted(ids[places], mask)]])
        return np.concatenate(found)

    def _with_segment(
        self, metric: Metric, given: NDArray[Any], is_whole: Mask | None, workers: int | None
    ) -> Snapshot:
        """Add rows, merged with the tail and any segments of like size.

        Those that are not whole only use up their ids.
        """
        kept = slice(None) if is_whole is None else is_whole
        ids = (self.next_id + np.arange(len(given), dtype=np.float64))[kept]
        first = self._first_to_merge(len(self.segments), len(ids))
        if as_given := self._knows_given_rows(self.kind, first, None) and stays_compact(
            given.dtype, metric
        ):
            check_given(given, metric, "X")
        rows = given if as_given else metric.transform(as_floats(given, "X"), "X", workers)
        rows, all_ids = self._live(first, None, (rows[kept], ids), None, as_given)
        built = _build(self.kind, rows, all_ids, as_given, metric, workers)
        return replace(
            self,
            metric=metric,
            segments=self.segments[:first] + built,
            tail=None,
            count=self.count + len(ids),
            next_id=self.next_id + len(given),
            removed_counts=self.removed_counts[:first] + (0,) * len(built),
        )._trimmed()

    @property
    def _can_have_tail(self) -> bool:
        """A tail holds floats, which would widen compact rows when they merge."""
        is_compact = any(isinstance(segment.points, CompactRows) for segment in self.segments)
        return self.metric.family.has_boxes and not is_compact

    def _knows_given_rows(self, kind: type[Segment], first: int, stop: int | None) -> bool:
        """Whether a new segment can be made from the rows as they were given, and stay compact."""
        parts = self._parts(first, stop)
        return not kind.by_axes and all(
            given_rows(rows, self.metric) is not None for rows, _ in parts
        )

    def _of(
        self, kind: type[Segment], rows: Floats, ids: Vector, as_given: bool, workers: int | None
    ) -> Snapshot:
        built = _build(kind, rows, ids, as_given, self.metric, workers)
        counts = (0,) * len(built)
        return Snapshot(kind, self.metric, self.adapts, built, None, len(ids), self.next_id, counts)

    def _tail_capacity(self) -> int:
        return max(TAIL_VALUES // self.metric.dims, SHORTEST_TAIL)

    def _new_tail(self, dtype: np.dtype[Any]) -> Tail:
        capacity, dims = self._tail_capacity(), self.metric.dims
        points = np.zeros(capacity * dims + SLACK, dtype)[:-SLACK].reshape(dims, capacity).T
        return Tail(points, self.next_id + np.arange(capacity + SLACK, dtype=np.float64))

    def _holders(self, given: NDArray[np.integer[Any]]) -> list[Mask]:
        """Which of these ids each segment holds. Refuse any that is not in use."""
        ids = given.astype(np.int64)
        held = [segment.holds(ids) for segment in self.segments]
        in_tail = (ids >= self.next_id - (self.tail.count if self.tail else 0)) & (
            ids < self.next_id
        )
        known = np.logical_or.reduce([in_tail, *held]) & self._are_wanted(ids, None)
        if not known.all():
            unknown = given[known.argmin()]
            cause = (
                "was removed or omitted before"
                if 0 <= unknown < self.next_id
                else "was never given"
            )
            raise ValueError(f"ids has {unknown}, which is not in the index: it {cause}")
        return held

    def _first_to_merge(self, first: int, added: int = 0) -> int:
        """Where a merge from `first` on must start, for the segments' sizes to keep falling."""
        merged = added + sum(len(ids) for _, ids in self._parts(first))
        while first and self.segments[first - 1].count < SIZE_RATIO * merged:
            first -= 1
            merged += self.segments[first].count
        return first

    def _parts(
        self, first: int, stop: int | None = None, as_given: bool = False
    ) -> Iterator[tuple[Any, Vector]]:
        """The points and ids of some segments, and without a `stop` those of the tail."""
        for segment in self.segments[first:stop]:
            points = segment.points
            yield given_rows(points, self.metric) if as_given else points, segment.ids
        if stop is None and self.tail is not None:
            yield self.tail.contents()

    def _are_wanted(self, ids: NDArray[Any], mask: Mask | None) -> Mask:
        wanted = np.ones(len(ids), bool) if mask is None else mask.take(ids.astype(np.intp))
        return wanted if self.removals is None else wanted & ~self.removals.has(ids)

    def _live(
        self,
        first: int,
        stop: int | None = None,
        new: tuple[Floats, Vector] | None = None,
        mask: Mask | None = None,
        as_given: bool = False,
    ) -> tuple[Floats, Vector]:
        """The rows and ids that `_parts` still hold, then any new rows, in the widest type."""
        if mask is not None and SELECTIVE * np.count_nonzero(mask) < self.count and self.is_compact:
            segment, allowed = self.segments[0], np.flatnonzero(mask)
            allowed = allowed[segment.holds(allowed)]
            points, _ = next(self._parts(0, None, as_given))
            return np.ascontiguousarray(points[segment.positions(allowed)]), allowed.astype(float)
        sources = self._parts(first, stop, as_given)
        parts = [(points, ids, self._kept(ids, mask)) for points, ids in sources]
        if new is not None:
            parts.append((*new, None))
        count = sum(len(points if kept is None else kept) for points, _, kept in parts)
        dtype = _widest(parts)
        rows, ids, filled = np.empty((count, self.metric.dims), dtype), np.empty(count), 0
        for points, own_ids, kept in parts:
            for block in blocks_of(len(points if kept is None else kept), self.metric.dims):
                picked = block if kept is None else kept[block]
                some_ids = own_ids[picked]
                rows[filled : filled + len(some_ids)] = points[picked]
                ids[filled : filled + len(some_ids)] = some_ids
                filled += len(some_ids)
        return rows, ids

    def _kept(self, ids: Vector, mask: Mask | None) -> NDArray[np.intp] | None:
        """Where these ids are allowed and not removed; None if nothing filters them."""
        if mask is None and self.removals is None:
            return None
        wanted = [self._are_wanted(ids[block], mask) for block in blocks_of(len(ids))]
        return np.flatnonzero(np.concatenate(wanted))

    def _rebuilt_between(self, first: int, stop: int | None, workers: int | None) -> Snapshot:
        as_given = self._knows_given_rows(self.kind, first, stop)
        rows, ids = self._live(first, stop, as_given=as_given)
        segments, counts = list(self.segments), list(self.removed_counts)
        built = _build(self.kind, rows, ids, as_given, self.metric, workers)
        segments[first:stop], counts[first:stop] = built, [0] * len(built)
        tail = None if stop is None else self.tail
        return replace(
            self, segments=tuple(segments), removed_counts=tuple(counts), tail=tail
        )._trimmed()

    def _trimmed(self) -> Snapshot:
        """Forget the removals that no segment needs any longer."""
        if self.removals is None:
            return self
        for segment, removed in zip(self.segments, self.removed_counts, strict=True):
            if removed:
                return replace(self, removals=self.removals.since(segment.id_range.start))
        return replace(self, removals=None)


def _build(
    kind: type[Segment],
    rows: Floats,
    ids: Vector,
    as_given: bool,
    metric: Metric,
    workers: int | None,
) -> tuple[Segment, ...]:
    """One segment, or none if there are no rows."""
    if not len(ids):
        return ()
    return ((kind.build_new if as_given else kind.build)(rows, ids, metric, workers),)


def _widest(parts: Iterable[tuple[Any, ...]]) -> np.dtype[Any]:
    """The type that holds the points with which each part starts."""
    return np.result_type(*[part[0].dtype for part in parts] or [float])


def _distinct(ids: NDArray[np.integer[Any]]) -> NDArray[np.integer[Any]]:
    """Ascending. np.unique hashes, which is many times slower."""
    ids = np.sort(ids)
    return ids[np.append(True, ids[1:] != ids[:-1])[: len(ids)]]
