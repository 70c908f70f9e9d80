"""Calls that repay a structure built for them alone. The answers are the same either way."""

import math
from time import perf_counter

import numpy as np

from vicinal.index import costs
from vicinal.index.brute import BrutePiece
from vicinal.index.piece import Piece, sample_rows
from vicinal.index.results import allocate
from vicinal.index.searching import Limits, Searching
from vicinal.index.tree import TreePiece

# Fewer queries than this repay no trial of some of them.
FEWEST_QUERIES = 64
TRIAL_QUERIES = 6
# A ball meets few leaves, in any number of dimensions, if its radius is this share of the
# difference on one axis between a query and a neighbour of this rank.
CLOSE_SHARE, SPACING_RANK = 0.35, 16


def quickest(asked: Searching, limits: Limits, k: int) -> Searching:
    """`asked`, or the same queries on a new structure. k is as for `Searching.job`."""
    if asked.is_empty:
        return asked
    if asked.mask is not None:
        kind = _kind_for_mask(asked, limits, k)
    else:
        kind = TreePiece if _are_close(asked, limits) else None
    if kind is None:
        return asked
    snapshot = asked.snapshot.rebuilt(kind, asked.mask, asked.workers)
    # A count of stored points takes each one's own off at the end, unless there is a mask.
    return asked._replace(snapshot=snapshot, mask=None if asked.own_ids is None else asked.mask)


def look_up(asked: Searching, limits: Limits) -> tuple[Searching, float] | None:
    """The queries on a tree, and a sum within which it is quick, if most have a point there."""
    is_plain = asked.mask is asked.own_ids is None and isinstance(limits, float)
    if not (is_plain and _could_repay_tree(asked)):
        return None
    nearest, close = _nearest_and_close_sums(asked)
    if not (np.mean(nearest <= close) > 0.5 and close < limits):
        return None
    return asked._replace(snapshot=asked.snapshot.rebuilt(TreePiece, None, asked.workers)), close


def _are_close(asked: Searching, limits: Limits) -> bool:
    """Whether the limits are so small that a new tree beats brute force."""
    if not _could_repay_tree(asked):
        return False
    widest = np.max(limits)
    return bool(widest < math.inf and widest <= _nearest_and_close_sums(asked)[1])


def _kind_for_mask(asked: Searching, limits: Limits, k: int) -> type[Piece] | None:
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
    return BrutePiece if is_brute else TreePiece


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


def _could_repay_tree(asked: Searching) -> bool:
    snapshot = asked.snapshot
    if not snapshot.kind.is_exhaustive or snapshot.metric.p == 0 or asked.is_empty:
        return False
    count, dims = snapshot.count, snapshot.metric.dims
    gain = costs.screened_query(count, dims) - costs.tree_query(count, dims, filled=1)
    return len(asked.points) * gain > 2 * costs.making_tree(count, dims)


def _nearest_and_close_sums(asked: Searching) -> tuple[np.ndarray, float]:
    """The least sums of a few queries, and a sum within which a tree is quick around them."""
    metric = asked.snapshot.metric
    distances = _try_some(asked, math.inf, min(SPACING_RANK, asked.snapshot.count))
    sums = metric.limits(distances[:, [0, -1]])
    # The largest of many differences is about twice the typical one.
    share = CLOSE_SHARE / 2 if metric.p == math.inf else CLOSE_SHARE**metric.p / metric.dims
    spacing = float(sums[:, 1].min())
    return sums[:, 0], share * spacing if spacing < math.inf else 0.0
