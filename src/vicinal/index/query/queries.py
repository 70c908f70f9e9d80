"""The answers to queries: room for them, the passes that fill it, and the range check."""

import sys
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.memory import Integers, allocate, offsets_of
from vicinal._common.validation import Floats, as_sizes
from vicinal._core.search import search
from vicinal.index.hits import Hits
from vicinal.index.metrics import Vector
from vicinal.index.query import detours
from vicinal.index.query.float_range import check_answer
from vicinal.index.query.searching import Limits, Searching
from vicinal.index.segments.snapshot import Snapshot

MOST_QUERIES = 2**32 - 1
# Room for the hits that brute force keeps while it counts. Unused pages cost nothing.
KEPT_HITS_PER_QUERY, KEPT_HITS_BESIDES = 32, 1 << 20


def asking(
    snapshot: Snapshot,
    points: Floats | None,
    mask: NDArray[np.bool_] | None = None,
    eps: float = 0,
    workers: int | None = 1,
    progress: bool = False,
) -> Searching:
    """Checked queries, or with ``points=None`` the stored points, each without itself."""
    own_ids = None
    by_id = points is None and len(snapshot.segments) == 1 and snapshot.count == snapshot.next_id
    if by_id:
        own_ids, points = snapshot.segments[0].ids, snapshot.segments[0].points
    elif points is None:
        own_ids, points = snapshot.in_id_order()
    assert points is not None
    if len(points) > MOST_QUERIES:
        raise ValueError(f"Q has too many rows: one call takes at most {MOST_QUERIES:,}")
    return Searching(snapshot, points, own_ids, by_id, mask, eps, workers, progress)


def nearest(
    asked: Searching, k: int, limits: Limits, shape: tuple[int, ...]
) -> tuple[Vector, Integers]:
    distances, ids, range_error = _nearest(asked, k, limits, shape)
    if range_error:
        _check_range(asked, distances.ravel(), ids.ravel(), np.arange(0, ids.size, k))
    return distances, ids


def count(asked: Searching, limits: Limits, radii: ArrayLike) -> Integers:
    counts, job = _count(detours.quickest(asked, limits, 0), limits)
    if job is not None and job.range_error:
        recheck_counts(asked, limits, radii)
    return counts


def hits(asked: Searching, limits: Limits, in_id_order: bool = False) -> Hits:
    """Count first: the result is then allocated once, or refused before memory fills."""
    searching = detours.quickest(asked, limits, 0)
    counts, job = _count(searching, limits, in_id_order)
    offsets = offsets_of(counts)
    distances, ids = allocate((int(offsets[-1]),))
    if job is not None and len(ids):
        job.list(offsets, int(counts.max()), distances, ids, in_id_order)
        searching.run(job)
        if job.range_error:
            _check_range(asked, distances, ids, offsets[:-1])
    found = Hits(offsets, ids, distances, asked.snapshot.next_id)
    if asked.own_ids is not None and len(counts) < found.n_ids:
        found.own_ids = asked.own_ids.astype(np.int64)
    return found


def recheck_counts(asked: Searching, limits: Limits, radii: ArrayLike) -> None:
    """After a sum has left the range, a count is in doubt only if its radius is out of it.

    It is right if it equals a count that no rounding can sway. If not, a listing names the fault.
    """
    too_small = np.asarray(limits) < sys.float_info.min
    too_large = np.isinf(limits) & (as_sizes(radii, "r") < np.inf).ravel()
    if too_small.any():
        metric = asked.snapshot.metric
        signs = None if metric.weights is None else np.sign(metric.weights)
        equality = replace(asked.snapshot, metric=metric.replace(p=np.inf, weights=signs))
        _compare_counts(asked, limits, too_small, asked._replace(snapshot=equality), 0.0)
    if too_large.any():
        _compare_counts(asked, limits, too_large, asked, sys.float_info.max)


def _compare_counts(
    asked: Searching, limits: Limits, doubtful: ArrayLike, sure: Searching, sure_limit: float
) -> None:
    rows = np.broadcast_to(doubtful, len(asked.points))
    counts, _ = _count(asked, np.where(rows, limits, -1.0))
    swayed = counts != _count(sure, np.where(rows, sure_limit, -1.0))[0]
    if swayed.any():
        hits(asked, np.where(np.arange(len(rows)) == swayed.argmax(), limits, -1.0))


def _nearest(
    asked: Searching, k: int, limits: Limits, shape: tuple[int, ...]
) -> tuple[Vector, Integers, bool]:
    """Also say whether any sum left the range."""
    distances, ids = allocate((*shape, k))
    found, missing_id = min(k, asked.snapshot.count), asked.snapshot.next_id
    searching = detours.quickest(asked, limits, found)
    if searching.is_empty:
        distances.fill(np.inf)
        ids.fill(missing_id)
        return distances, ids, False
    job = searching.job(limits, found)
    job.nearest(found, distances, ids, missing_id)
    searching.run(job, found)
    return distances, ids, job.range_error


def _count(
    searching: Searching, limits: Limits, in_id_order: bool | None = None
) -> tuple[Integers, search.Search | None]:
    """Give ``in_id_order`` if the job will go on to list the hits."""
    counts = np.zeros(len(searching.points), np.int64)
    if searching.is_empty:
        return counts, None
    job = searching.job(limits, 0)
    job.count(counts)
    searching.run(job)
    return counts, job


def _check_range(asked: Searching, distances: Vector, ids: Integers, offsets: Integers) -> None:
    check_answer(asked.snapshot, None if asked.by_id else asked.points, distances, ids, offsets)
