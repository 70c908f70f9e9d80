"""An index's contents at one moment. Updates make a new snapshot, so no query sees half of one.

New points form a small segment, and segments of like size merge. Removed points are masked until a
merge drops them. Segments stay in order of id.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import blocks_of
from vicinal._common.validation import Floats
from vicinal._core.search.shortcut import Meter, Shortcut
from vicinal.index.metrics import Metric
from vicinal.index.segments.segment import Ids, Segment

# The core numbers a segment's points with 32 bits.
MOST_POINTS = 2**31 - 2**16
# Each segment is at least this many times the next, so there are few.
SIZE_RATIO = 3
# A segment is rebuilt once this share of it is removed.
MOST_REMOVED = 0.25
# In the time that building takes a point: one query on one more segment, and starting a merge.
POINTS_PER_SEARCH_COSTS = 2
POINTS_PER_MERGE_COSTS = 3000


@dataclass(slots=True)
class Snapshot:
    """Never changed once made, but for its caches."""

    kind: type[Segment]
    metric: Metric
    segments: tuple[Segment, ...] = ()
    count: int = 0
    next_id: int = 0
    # How many points of each segment are removed, and which, by id - first_removed.
    removed_counts: tuple[int, ...] = ()
    removed: NDArray[np.bool_] | None = None
    first_removed: int = 0
    # Caches, which `replace` does not carry over.
    shortcut: Shortcut | None = field(default=None, init=False)
    queries_served: int = field(default=0, init=False)

    @staticmethod
    def of(
        kind: type[Segment], rows: Floats, ids: Ids, metric: Metric, workers: int | None
    ) -> "Snapshot":
        """One segment of rows that are already transformed."""
        if not len(rows):
            return Snapshot(kind, metric)
        segment = kind.build(rows, ids, metric, workers)
        return Snapshot(kind, metric, (segment,), len(rows), len(rows), (0,))

    def open_shortcut(self) -> Shortcut | None:
        """Let small queries skip the general path, if they need nothing of it."""
        if len(self.segments) == 1 and self.removed is None and not self.metric.changes_space:
            structure, most_at_once, most_in_all = self.segments[0].for_small_queries(self.metric)
            meter = Meter()
            meter.most_queries, meter.allowance = most_at_once, most_in_all * 1e5
            self.shortcut = Shortcut(
                (structure,), self.metric.compiled, self.count, self.next_id, None, meter
            )
        return self.shortcut

    @property
    def is_compact(self) -> bool:
        return len(self.segments) <= 1 and self.removed is None

    def added(self, points: Floats, workers: int | None) -> "Snapshot":
        """Add C-contiguous rows, whose values are not yet checked."""
        if not len(points):
            return self
        if self.count + len(points) > MOST_POINTS:
            raise ValueError(f"X has too many rows: an index holds at most {MOST_POINTS:,} points")
        metric = self.metric.centred_near(points)
        first = self._first_to_merge(len(self.segments), len(points))
        next_id = self.next_id + len(points)
        if first == len(self.segments):
            segment = self.kind.build_new(points, self.next_id, metric, workers)
        else:
            new = metric.transform(points, "X", workers)
            segment = self.kind.build(
                *self._live(range(first, len(self.segments)), new), metric, workers
            )
        grown = Snapshot(
            self.kind,
            metric,
            (*self.segments[:first], segment),
            self.count + len(points),
            next_id,
            (*self.removed_counts[:first], 0),
            self.removed,
            self.first_removed,
        )
        return grown if self.removed is None else grown._trimmed()

    def without(self, given: NDArray[np.integer[Any]], workers: int | None) -> "Snapshot":
        if not len(given):
            return self
        # np.unique hashes, which is many times slower.
        given = np.sort(given)
        given = given[np.append(True, given[1:] != given[:-1])]
        ids = given.astype(np.int64)
        held = [segment.holds(ids) for segment in self.segments]
        known = np.logical_or.reduce([np.zeros(len(ids), bool), *held]) & ~self._is_removed(ids)
        if not known.all():
            unknown = given[known.argmin()]
            cause = "was removed before" if 0 <= unknown < self.next_id else "was never given"
            raise ValueError(f"ids has {unknown}, which is not in the index: it {cause}")
        first, stop = int(ids[0]), int(ids[-1]) + 1
        if self.removed is not None:
            first = min(first, self.first_removed)
            stop = max(stop, self.first_removed + len(self.removed))
        removed = np.zeros(stop - first, bool)
        if self.removed is not None:
            removed[self.first_removed - first :][: len(self.removed)] = self.removed
        removed[ids - first] = True
        counts = [old + int(new.sum()) for old, new in zip(self.removed_counts, held, strict=True)]
        shrunk = replace(
            self,
            count=self.count - len(ids),
            removed_counts=tuple(counts),
            removed=removed,
            first_removed=first,
        )
        for place in reversed(range(len(counts))):
            if counts[place] > MOST_REMOVED * self.segments[place].count:
                shrunk = shrunk._merged(range(place, place + 1), workers)
        return shrunk

    def compacted(self, workers: int | None) -> "Snapshot":
        return self if self.is_compact else self._merged(range(len(self.segments)), workers)

    def tidied(self, queries: int, workers: int | None) -> "Snapshot":
        """Merge the last segments, if the queries since the last update would have repaid it."""
        self.queries_served += queries
        best_gain, best_place, extra_searches, points = POINTS_PER_MERGE_COSTS, None, -1, 0
        for place in reversed(range(len(self.segments))):
            extra_searches += 1 + 2 * bool(self.removed_counts[place])
            points += self.segments[place].count
            gain = POINTS_PER_SEARCH_COSTS * extra_searches * self.queries_served - points
            if gain > best_gain and self._first_to_merge(place) == place:
                best_gain, best_place = gain, place
        if best_place is None:
            return self
        tidy = self._merged(range(best_place, len(self.segments)), workers)
        tidy.queries_served = self.queries_served
        return tidy

    def live_ids(self) -> NDArray[np.int64]:
        """The ids in use, ascending."""
        ids = np.concatenate([np.empty(0), *(segment.ids for segment in self.segments)])
        return np.sort(ids[~self._is_removed(ids)]).astype(np.int64)

    def in_id_order(
        self, mask: NDArray[np.bool_] | None = None
    ) -> tuple[NDArray[np.float64], Floats]:
        """The ids in use, and their points as stored: transformed, if the metric transforms."""
        if not self.count:
            return np.empty(0), np.empty((0, self.metric.dims))
        rows, ids = self._live(range(len(self.segments)), mask=mask)
        if len(ids) == self.next_id:
            order = np.empty(self.count, np.int64)
            order[ids.astype(np.int64)] = np.arange(self.count)
        else:
            order = np.argsort(ids)
        ordered = np.empty_like(rows)
        for block in blocks_of(*rows.shape):
            ordered[block] = rows.take(order[block], axis=0)
        return ids[order], ordered

    def rebuilt(
        self, kind: type[Segment], mask: NDArray[np.bool_] | None, workers: int | None
    ) -> "Snapshot":
        """The points that a mask allows, as one segment of any kind. They keep their ids."""
        rows, ids = self._live(range(len(self.segments)), mask=mask)
        return replace(Snapshot.of(kind, rows, ids, self.metric, workers), next_id=self.next_id)

    def renumbered(
        self, kind: type[Segment], mask: NDArray[np.bool_] | None, workers: int | None
    ) -> tuple["Snapshot", NDArray[np.int64] | None]:
        """Like `rebuilt`, but with ids from 0 in the same order; and the old ids, if changed."""
        if mask is None and self.count == self.next_id > 0:
            is_ready = self.is_compact and kind is self.kind
            return self if is_ready else self.rebuilt(kind, None, workers), None
        ids, rows = self.in_id_order(mask)
        return Snapshot.of(kind, rows, 0, self.metric, workers), ids.astype(np.int64)

    def points_of(self, ids: NDArray[np.int64]) -> Floats:
        points = np.empty((len(ids), self.metric.dims))
        for segment in self.segments:
            held = segment.holds(ids)
            points[held] = segment.points[segment.positions(ids[held])]
        return points

    def _first_to_merge(self, first: int, added: int = 0) -> int:
        """Where a merge of the segments from ``first`` on must start, for sizes to keep falling."""
        merged = added + sum(segment.count for segment in self.segments[first:])
        while first and self.segments[first - 1].count < SIZE_RATIO * merged:
            first -= 1
            merged += self.segments[first].count
        return first

    def _is_removed(self, ids: NDArray[Any]) -> NDArray[np.bool_]:
        if self.removed is None:
            return np.zeros(len(ids), bool)
        places = ids.astype(np.int64) - self.first_removed
        return self.removed.take(places, mode="clip") & (places >= 0) & (places < len(self.removed))

    def _live(
        self, places: range, new: Floats | None = None, mask: NDArray[np.bool_] | None = None
    ) -> tuple[Floats, NDArray[np.float64]]:
        """The rows and ids that some segments still hold, then any new rows, in the widest type."""
        parts = [
            (self.segments[at].points, self.segments[at].ids, self._kept(at, mask)) for at in places
        ]
        if new is not None:
            new_ids = np.arange(self.next_id, self.next_id + len(new), dtype=np.float64)
            parts.append((new, new_ids, None))
        count = sum(len(points if kept is None else kept) for points, _, kept in parts)
        rows = np.empty((count, self.metric.dims), np.result_type(*(part[0] for part in parts)))
        ids, filled = np.empty(count), 0
        for points, own_ids, kept in parts:
            for block in blocks_of(len(points if kept is None else kept), self.metric.dims):
                picked = block if kept is None else kept[block]
                some_ids = own_ids[picked]
                rows[filled : filled + len(some_ids)] = points[picked]
                ids[filled : filled + len(some_ids)] = some_ids
                filled += len(some_ids)
        return rows, ids

    def _kept(self, place: int, mask: NDArray[np.bool_] | None) -> NDArray[np.intp] | None:
        """Where a segment holds points that are allowed and not removed; None if all are."""
        ids = self.segments[place].ids
        if mask is None and not self.removed_counts[place]:
            return None
        kept = np.empty(len(ids), bool)
        for block in blocks_of(len(ids)):
            kept[block] = True if mask is None else mask.take(ids[block].astype(np.intp))
            if self.removed_counts[place]:
                kept[block] &= ~self._is_removed(ids[block])
        return np.flatnonzero(kept)

    def _merged(self, places: range, workers: int | None) -> "Snapshot":
        rows, ids = self._live(places)
        segments, counts = list(self.segments), list(self.removed_counts)
        built = [self.kind.build(rows, ids, self.metric, workers)] if len(ids) else []
        segments[places.start : places.stop] = built
        counts[places.start : places.stop] = [0] * len(built)
        return replace(self, segments=tuple(segments), removed_counts=tuple(counts))._trimmed()

    def _trimmed(self) -> "Snapshot":
        """Forget removed ids below the first segment that holds any, to bound the memory."""
        holders = [
            segment for segment, n in zip(self.segments, self.removed_counts, strict=True) if n
        ]
        if self.removed is None or not holders:
            return replace(self, removed=None, first_removed=0)
        first = max(self.first_removed, holders[0].id_range.start)
        return replace(
            self, removed=self.removed[first - self.first_removed :], first_removed=first
        )
