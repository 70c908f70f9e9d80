"""Estimating what a tree or a grid would cost, from small ones over samples of the points.

Unlike brute force, their cost depends on how many dimensions the data fills and on where the
queries lie, so no formula gives it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import Integers, allocate
from vicinal._common.sampling import sample_places
from vicinal._common.validation import Vector
from vicinal._core.tree.kdtree import uses_packets
from vicinal.index import costs
from vicinal.index.query.job import make_job
from vicinal.index.query.request import Request
from vicinal.index.segments.segment import SORTED_VALUES, Segment
from vicinal.index.segments.snapshot import Mask, Snapshot
from vicinal.index.segments.tree import TreeSegment

# The larger sample is one point in THINNING, within these sizes. The smaller is a quarter of it.
THINNING, FEWEST_POINTS, MOST_POINTS = 24, 1024, 1 << 15
QUERIES = 16
# This fits the counted costs of whole trees on the draws of bench/cliff_hunt.py.
POWER_DECAY = 1.25
# The trial's queries are too few for packets, which would take about this share of the work.
PACKET_SHARE = 0.5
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
    chosen = sample_places(len(request.queries if places is None else places), QUERIES)
    chosen = chosen if places is None else places[chosen]
    queries, radii = request.queries[chosen], request.radii_at(chosen)
    # A stored point must look past itself.
    k += k and request.own_ids is not None
    # The ball that holds k of all the points holds fewer of the sample.
    growth = count / len(sample)
    sample_k = math.ceil(k / growth)
    (_, counts, cost), (_, _, smaller_cost) = (
        search_once(
            Request(
                Snapshot.of(kind, rows, 0, snapshot.metric, 1), queries, radii, eps=request.eps
            ),
            sample_k,
        )
        for rows in (sample, sample[::4].copy())
    )
    hits = 0 if k else counts.mean()
    # The cost is a power of the number of points: 0 in few dimensions, 1 if nothing is pruned.
    power = min(max(math.log(max(cost, 1) / max(smaller_cost, 1), 4), 0), 1)
    # The power falls as the points grow denser, the more so the lower it is.
    dims, walking = snapshot.metric.dims, cost * growth ** (power**POWER_DECAY)
    is_sorted = len(request.queries) * dims >= SORTED_VALUES
    if kind is TreeSegment and is_sorted and uses_packets(snapshot.metric.compiled, k):
        walking *= PACKET_SHARE
    listing = min(POINTS_PER_HIT * hits * growth, count) * costs.prices(dims).point_scanned
    return max(walking + costs.tree_query(dims, k), listing)


def _sample_size(count: int) -> int:
    return min(max(count // THINNING, FEWEST_POINTS), MOST_POINTS, count)


def search_once(request: Request, k: int) -> tuple[Vector, Integers, float]:
    """Distances, ids and the mean cost of a query, with no plan. With k=0 the ids are counts."""
    job = make_job(request, request.snapshot, None)
    distances, ids = allocate((job.total, min(k, request.snapshot.count) or 1))
    if k:
        job.nearest(ids.shape[1], distances, ids, 0)
    else:
        job.count(ids)
    job.work(math.inf)
    return distances, ids, job.cost / job.total
