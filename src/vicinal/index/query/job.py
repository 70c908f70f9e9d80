"""Making the compiled job that takes some of a request's queries along one route."""

import numpy as np
from numpy.typing import NDArray

from vicinal._common.threads import run
from vicinal._core.search.ordering import Locate
from vicinal._core.search.search import Search
from vicinal._core.search.zorder import ZOrder
from vicinal.index.query.request import Request
from vicinal.index.segments.snapshot import Mask, Snapshot


def make_job(request: Request, snapshot: Snapshot, mask: Mask | None) -> Search:
    metric, removals = snapshot.metric, snapshot.removals
    structures = snapshot.structures(request.workers)
    job = Search(structures, metric.compiled, request.queries, request.limits)
    if request.own_ids is not None:
        job.skip_own(request.own_ids, request.by_id)
    # A count without a filter takes a point to be within any radius of itself.
    if mask is not None or removals is not None or metric.is_signed:
        job.filter(mask, snapshot.next_id, removals.for_core() if removals else None)
    if request.eps:
        job.approximate(metric.shrinkage(request.eps))
    return job


def sorted_order(
    request: Request, snapshot: Snapshot, places: NDArray[np.int64] | None, k: int
) -> NDArray[np.int64] | None:
    """The queries at these places, or all, as in _core/search/ordering.pyx, if sorting pays."""
    count = len(request.queries if places is None else places)
    first = snapshot.segments[0] if snapshot.segments else None
    # Only brute force stores its points in an order other than the one in which it searches them.
    if first is None or (request.queries is first.points and first.by_axes):
        return None
    if not first.wants_sorted(count):
        return None
    if first.by_axes:
        return _z_order(request, snapshot, places)
    structure, order = snapshot.structures(request.workers)[0], np.empty(count, np.int64)
    k, nearby = max(k, 1) + (request.own_ids is not None), np.empty(count, np.int32)
    job = Locate(structure, snapshot.metric.compiled, request.queries, places, k, nearby)
    run(job, request.workers)
    job.sort(order)
    return order


def _z_order(
    request: Request, snapshot: Snapshot, places: NDArray[np.int64] | None
) -> NDArray[np.int64]:
    entries = np.arange(0, len(request.queries) << 32, 1 << 32) if places is None else places << 32
    order = np.empty_like(entries)
    job = ZOrder(request.queries[:], snapshot.metric.weights, entries, order)
    for _ in range(3):
        run(job, request.workers)
        job.next_pass()
    return order
