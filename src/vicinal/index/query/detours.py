"""Calls that repay a structure built for them alone. The answers are the same either way."""

import math
from time import perf_counter

import numpy as np

from vicinal._common.memory import allocate
from vicinal._common.sampling import sample_rows
from vicinal.index import costs
from vicinal.index.query.searching import Limits, Searching
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.grid import GridSegment
from vicinal.index.segments.segment import Segment
from vicinal.index.segments.tree import TreeSegment

# Fewer queries than this repay no trial of some of them.
FEWEST_QUERIES = 64
TRIAL_QUERIES = 6
SAMPLE_SIZE = 32


def quickest(asked: Searching, limits: Limits, k: int) -> Searching:
    """`asked`, or the same queries on a new structure. k is as for `Searching.job`."""
    if asked.is_empty:
        return asked
    if asked.mask is not None:
        kind = _kind_for_mask(asked, limits, k)
    elif _lie_among_outliers(asked):
        kind = TreeSegment
    else:
        return asked
    if kind is None:
        return asked
    snapshot = asked.snapshot.rebuilt(kind, asked.mask, asked.workers)
    # A count of stored points takes each one's own off at the end, unless there is a mask.
    return asked._replace(snapshot=snapshot, mask=None if asked.own_ids is None else asked.mask)


def _lie_among_outliers(asked: Searching) -> bool:
    """Whether enough of a grid's queries do to repay a tree."""
    snapshot, segment = asked.snapshot, asked.snapshot.segments[0]
    if not isinstance(segment, GridSegment):
        return False
    making = costs.making_tree(snapshot.count, snapshot.metric.dims)
    share = making / (len(asked.points) * costs.OUTSIDER)
    return (
        share < 1 and segment.share_among_outliers(sample_rows(asked.points, SAMPLE_SIZE)) > share
    )


def _kind_for_mask(asked: Searching, limits: Limits, k: int) -> type[Segment] | None:
    """A structure for the allowed points alone, if they are quicker to index than to search for."""
    assert asked.mask is not None
    count, dims = asked.snapshot.count, asked.snapshot.metric.dims
    is_brute = asked.snapshot.kind.is_exhaustive
    if not is_brute and len(asked.points) < FEWEST_QUERIES:
        return None
    allowed = min(int(np.count_nonzero(asked.mask)), count)
    if is_brute:
        making = costs.making_screen(allowed, dims)
        gain = costs.screened_query(count, dims) - costs.screened_query(allowed, dims)
    else:
        # The gain depends on where the allowed points lie, so it is measured.
        making = costs.making_tree(allowed, dims)
        plain = _time_a_query(asked._replace(mask=None), limits, k)
        gain = _time_a_query(asked, limits, k) - plain
    if len(asked.points) * gain < making + costs.picking_rows(count, allowed, dims):
        return None
    return BruteSegment if is_brute else TreeSegment


def _try_some(asked: Searching, limits: Limits, k: int) -> np.ndarray:
    """The distances, or with k=0 the counts, of a few of the queries."""
    points = sample_rows(asked.points, TRIAL_QUERIES)
    some = Searching(asked.snapshot, points, mask=asked.mask, workers=asked.workers)
    job = some.job(limits if isinstance(limits, float) else sample_rows(limits, TRIAL_QUERIES), k)
    distances, ids = allocate((len(some.points), k or 1))
    if k:
        job.nearest(k, distances, ids, 0)
    else:
        job.count(ids)
    job.work(math.inf)
    return distances if k else ids


def _time_a_query(asked: Searching, limits: Limits, k: int) -> float:
    started = perf_counter()
    _try_some(asked, limits, k)
    return (perf_counter() - started) / TRIAL_QUERIES
