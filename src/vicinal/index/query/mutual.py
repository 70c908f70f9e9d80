"""The neighbours of all the stored points, where a screen has to test every pair: each pair once.

A sample gives each point a limit that very likely holds its k nearest. The points are sorted by
falling limit, so a search of the later points under one point's limit finds every pair that either
side wants. The few points that end with fewer than k are left to the ordinary search.
"""

import math

import numpy as np
from numpy.typing import NDArray

from vicinal._common import threads
from vicinal._common.memory import Integers, allocate
from vicinal._common.sampling import sample_rows
from vicinal._common.validation import Vector
from vicinal._core.screen import screen
from vicinal._core.search.search import Search
from vicinal.index import costs
from vicinal.index.query.request import Request
from vicinal.index.segments.blocks import flat_blocks
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.projections import Projection, Survey
from vicinal.index.segments.screens import STAGED, screens_for

# The sample holds one point in this many.
THINNING = 20
# The search is given up if it costs this many times what the ordinary one should.
MOST_OVERRUN = 2


def fill_mutually(
    request: Request, k: int, distances: Vector, ids: Integers
) -> tuple[NDArray[np.int64] | None, bool]:
    """Return the places of the queries still to answer, or None for all, and any range error."""
    if not _applies(request) or k != ids.shape[1]:
        return None, False
    snapshot, workers = request.snapshot, request.workers
    segment, metric = snapshot.segments[0], snapshot.metric
    count, dims = segment.points.shape
    ordinary = costs.screened_query(count, dims, k, costs.LARGEST_BATCH, dims * costs.CODE_BYTES)
    if costs.mutual_query(count, dims, k) > ordinary:
        return None, False
    survey = Survey(segment.points, metric)
    if survey.has_structure:
        return None, False

    limits = _guess_limits(request, survey.plain, k, MOST_OVERRUN * ordinary)
    if limits is None:
        return None, False
    order = np.argsort(-limits)
    sums, found = allocate((count, k))
    sums[:], found[:] = limits[order, None], snapshot.next_id
    blocks = flat_blocks(segment.points, survey.plain, workers, rows=order.astype(np.int32))
    structure = screen.MutualScreen(segment.points, segment.ids, blocks, limits[order], sums, found)
    job = Search((structure,), metric.compiled, segment.points, limits)
    job.follow(order << 32 | np.arange(count), True)
    job.count(np.empty(count, np.int64))
    job.grain = job.batch_size
    _limit_cost(job, MOST_OVERRUN * ordinary)
    threads.run(job, workers, request.bar, 1e-9 * count * ordinary)

    unanswered = None
    if not job.over_budget:
        metric.compiled.sums_to_distances(sums)
        rows = segment.ids[order].astype(np.intp) if request.by_id else order
        distances[rows], ids[rows] = sums, found
        unanswered = np.sort(order[found[:, -1] == snapshot.next_id])
    if request.bar is not None:
        request.bar.update(-(count if unanswered is None else len(unanswered)))
    return unanswered, job.range_error


def _applies(request: Request) -> bool:
    snapshot = request.snapshot
    return (
        snapshot.kind is BruteSegment
        and snapshot.is_compact
        and request.own_ids is not None
        and request.queries is snapshot.segments[0].points
        and request.mask is None
        and np.all(request.radii == math.inf).item()
        and STAGED in screens_for(snapshot.count, snapshot.metric)
    )


def _limit_cost(job: Search, per_query: float) -> None:
    job.set_budget(costs.CALL, per_query, np.zeros(-(-job.total // job.grain), bool))


def _guess_limits(request: Request, projection: Projection, k: int, budget: float) -> Vector | None:
    """For each point, the sum to a point of the sample that is seldom among its k nearest.

    None if a point costs more than the budget, as it does among very many ties.
    """
    snapshot, workers = request.snapshot, request.workers
    segment, metric = snapshot.segments[0], snapshot.metric
    rows = sample_rows(np.arange(segment.count, dtype=np.int32), segment.count // THINNING)
    blocks = flat_blocks(segment.points, projection, workers, rows=rows)
    expected = k / THINNING
    distances, ids = allocate((segment.count, math.ceil(expected + 2 * math.sqrt(expected) + 0.5)))
    structure = screen.Screen(segment.points, segment.ids, blocks)
    job = Search((structure,), metric.compiled, segment.points, math.inf)
    job.skip_own(segment.ids, False)
    job.nearest(ids.shape[1], distances, ids, 0)
    _limit_cost(job, budget)
    threads.run(job, workers)
    return None if job.over_budget else metric.limits(distances[:, -1])
