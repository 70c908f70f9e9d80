"""Estimating what a tree or a grid would cost, from small ones over samples of the points.

Unlike brute force, their cost depends on how many dimensions the data fills and on where the
queries lie, so no formula gives it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import allocate
from vicinal._common.sampling import sample_places, sample_rows
from vicinal.index import costs
from vicinal.index.query.job import make_job
from vicinal.index.query.request import Request
from vicinal.index.segments.segment import Segment
from vicinal.index.segments.snapshot import Mask, Snapshot

# The larger sample is one point in THINNING, within these sizes. The smaller is a quarter of it.
THINNING, FEWEST_POINTS, MOST_POINTS = 24, 1024, 1 << 15
QUERIES = 16
# A leaf holds about this many points for each that is within a radius.
POINTS_PER_HIT = 3


def trial_cost(count: int, dims: int) -> float:
    return 2 * costs.building_tree(_sample_size(count), dims)


def try_structure(
    kind: type[Segment],
    request: Request,
    places: NDArray[np.int64] | None,
    k: int,
    source: tuple[Snapshot, Mask | None, int],
) -> float:
    """The likely cost of one of these queries. `source` is the points, a mask, and their number."""
    snapshot, mask, count = source
    sample = snapshot.sample(_sample_size(count) / count, mask)
    if not len(sample):
        return 0
    chosen = (
        sample_places(len(request.queries), QUERIES)
        if places is None
        else sample_rows(places, QUERIES)
    )
    radii = request.radii
    if not isinstance(radii, float):
        radii = radii[
            chosen
            if request.own_ids is None or not request.by_id
            else request.own_ids[chosen].astype(int)
        ]
    some = Request(snapshot, request.queries[chosen], radii, eps=request.eps)
    # A stored point must look past itself.
    k += k and request.own_ids is not None
    cost, hits = _search(kind, some, sample, k)
    smaller_cost, _ = _search(kind, some, sample[::4].copy(), k)
    # The cost is a power of the number of points: 0 in few dimensions, 1 if nothing is pruned.
    power = min(max(math.log(max(cost, 1) / max(smaller_cost, 1), 4), 0), 1)
    growth, price = count / len(sample), costs.prices(snapshot.metric.dims).point_scanned
    return max(cost * growth**power, min(POINTS_PER_HIT * hits * growth, count) * price)


def _sample_size(count: int) -> int:
    return min(max(count // THINNING, FEWEST_POINTS), MOST_POINTS, count)


def _search(kind: type[Segment], request: Request, rows: np.ndarray, k: int) -> tuple[float, float]:
    """The mean cost of a query among these rows, and with k=0 its mean number of hits."""
    job = make_job(request, Snapshot.of(kind, rows, 0, request.snapshot.metric, 1), None)
    distances, ids = allocate((job.total, min(k, len(rows)) or 1))
    if k:
        job.nearest(ids.shape[1], distances, ids, 0)
    else:
        job.count(ids)
    job.work(math.inf)
    return job.cost / job.total, 0 if k else float(ids.mean())
