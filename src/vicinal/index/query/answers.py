"""The three kinds of answer: room for each, and the passes that fill it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import Integers, allocate, offsets_of, ranges
from vicinal._common.validation import Vector
from vicinal._core.search.search import Search
from vicinal.index.hits import Hits, join_hits
from vicinal.index.query import float_range
from vicinal.index.query.mutual import fill_mutually
from vicinal.index.query.request import Request
from vicinal.index.query.run import run
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.snapshot import Snapshot

# From this many axes a tree, like brute force, takes longer to search twice than to copy its hits.
FEWEST_KEEPING_DIMS = 6
# Room for the hits that are kept while counting. Unused pages cost nothing.
KEPT_HITS_PER_QUERY, KEPT_HITS_BESIDES = 32, 1 << 20


def nearest(request: Request, k: int) -> tuple[Vector, Integers]:
    distances, ids = allocate((len(request.queries), k))
    for rows, block in request.blocks():
        _fill_nearest(block, distances[rows], ids[rows])
    return distances.reshape(*request.shape, k), ids.reshape(*request.shape, k)


def count(request: Request) -> Integers:
    counts = np.zeros(len(request.queries), np.int64)
    for rows, block in request.blocks():
        _fill_counts(block, counts[rows], None)
    return counts.reshape(request.shape)


def hits(request: Request, in_id_order: bool) -> Hits:
    found = join_hits(*[_hits(block, in_id_order) for _, block in request.blocks()])
    if request.own_ids is not None and len(found) < found.n_ids:
        found.own_ids = request.own_ids.astype(np.int64)
    return found


def _fill_nearest(request: Request, distances: Vector, ids: Integers) -> None:
    k, missing_id = min(ids.shape[1], request.snapshot.count), request.snapshot.next_id

    def goal(job: Search, snapshot: Snapshot) -> None:
        job.nearest(k, distances, ids, missing_id)

    if not k:
        distances.fill(np.inf)
        ids.fill(missing_id)
        return
    unanswered, range_error = fill_mutually(request, k, distances, ids)
    if float_range.is_in_doubt(request, run(request, k, goal, unanswered) or range_error):
        float_range.mend_nearest(request, k, goal, distances, ids)


def _fill_counts(
    request: Request, counts: Integers, kept: _KeptHits | None
) -> tuple[bool, NDArray[np.bool_] | None]:
    """Return whether a sum left the range, and which counts needed the rescaled metric."""

    def goal(job: Search, snapshot: Snapshot) -> None:
        is_slow = snapshot.kind is BruteSegment or snapshot.metric.dims >= FEWEST_KEEPING_DIMS
        if kept is not None and is_slow and not snapshot.metric.rescales:
            kept.attach(job)
        job.count(counts)

    if not request.snapshot.count:
        return False, None
    range_error = run(request, 0, goal)
    if not float_range.is_in_doubt(request, range_error):
        return False, None
    return True, float_range.mend_counts(request, goal, counts, range_error)


def _hits(request: Request, in_id_order: bool) -> Hits:
    """Count first: the result is then allocated once, or refused before memory fills."""
    counts = np.zeros(len(request.queries), np.int64)
    kept = _KeptHits(len(counts), request.snapshot.count, in_id_order)
    in_doubt, rescaled = _fill_counts(request, counts, kept)
    offsets = offsets_of(counts)
    distances, ids = allocate((int(offsets[-1]),))

    def goal(job: Search, snapshot: Snapshot) -> None:
        job.list(offsets, int(counts.max()), distances, ids, in_id_order)

    unlisted = counts > 0 if rescaled is None else (counts > 0) & ~rescaled
    kept.copy_to(unlisted, offsets, distances, ids)
    places = None if unlisted.all() else request.places_of(unlisted)
    listing = replace(request, bar=None)
    in_doubt |= float_range.is_in_doubt(request, run(listing, 0, goal, places))
    request.snapshot = listing.snapshot
    found = Hits(offsets, ids, distances, request.snapshot.next_id)
    if in_doubt:
        float_range.mend_hits(request, goal, found, rescaled)
    return found


class _KeptHits:
    """Short rows that were written while counting, to spare a second search."""

    def __init__(self, n_queries: int, n_points: int, in_id_order: bool) -> None:
        self._n_queries, self._in_id_order = n_queries, in_id_order
        self._room = min(KEPT_HITS_PER_QUERY * n_queries + KEPT_HITS_BESIDES, n_queries * n_points)
        self._arrays: tuple[Integers, Integers, Vector, Integers] | None = None

    def attach(self, job: Search) -> None:
        if self._arrays is None:
            starts = np.full(self._n_queries, -1, np.int64)
            self._arrays = starts, np.zeros(1, np.int64), *allocate((self._room,))
        job.keep_while_counting(*self._arrays, self._in_id_order)

    def copy_to(
        self, unlisted: NDArray[np.bool_], offsets: Integers, distances: Vector, ids: Integers
    ) -> None:
        """Copy the unlisted rows that were kept, and mark them as listed."""
        if self._arrays is None:
            return
        starts, _, kept_distances, kept_ids = self._arrays
        rows = np.flatnonzero(unlisted & (starts >= 0))
        lengths = offsets[rows + 1] - offsets[rows]
        source, target = ranges(starts[rows], lengths), ranges(offsets[rows], lengths)
        distances[target], ids[target] = kept_distances[source], kept_ids[source]
        unlisted[rows] = False
