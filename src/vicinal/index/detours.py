"""Calls that repay a structure built for them alone. The answers are the same either way."""

import math
from time import perf_counter

import numpy as np

from vicinal.index import costs, hashing
from vicinal.index.brute import BrutePiece
from vicinal.index.grid import GridPiece
from vicinal.index.piece import Piece, sample_rows
from vicinal.index.results import allocate
from vicinal.index.searching import Limits, Searching
from vicinal.index.tree import TreePiece

# Fewer queries than this repay no trial of some of them. In brute force a trial reads every point.
FEWEST_QUERIES, FEWEST_BRUTE_QUERIES = 64, 512
TRIAL_QUERIES = 6
SAMPLE_SIZE = 32
# A ball is tiny, in any number of dimensions, if its radius is under this share of the difference
# on one axis between a query and a neighbour of this rank.
CLOSE_SHARE, SPACING_RANK = 0.7, 16
# A look-up reaches this many times the greatest tiny sum in its trial, or failing that fewer.
LOOK_UP_MARGINS = 4, 1.25
# Hashing is tried if brute force takes this many times as long as filling the cells.
REPAID = 4


def quickest(asked: Searching, limits: Limits, k: int) -> Searching:
    """`asked`, or the same queries on a new structure. k is as for `Searching.job`."""
    if asked.is_empty:
        return asked
    if asked.mask is not None:
        kind = _kind_for_mask(asked, limits, k)
    elif _lie_among_outliers(asked):
        kind = TreePiece
    else:
        return _hashed_if_close(asked, limits, k) or asked
    if kind is None:
        return asked
    snapshot = asked.snapshot.rebuilt(kind, asked.mask, asked.workers)
    # A count of stored points takes each one's own off at the end, unless there is a mask.
    return asked._replace(snapshot=snapshot, mask=None if asked.own_ids is None else asked.mask)


def look_up(asked: Searching, limits: Limits) -> tuple[Searching, float] | None:
    """The queries on hashed cells, and a tiny sum, if most have a point within it."""
    is_plain = asked.mask is asked.own_ids is None and isinstance(limits, float)
    if not (is_plain and _could_repay_hashing(asked)):
        return None
    nearest, close = _nearest_and_close_sums(asked, limits, 1)
    if not (np.mean(nearest <= close) > 0.5 and close < limits):
        return None
    greatest = float(nearest[nearest <= close].max())
    for margin in LOOK_UP_MARGINS:
        limit = min(margin * greatest, close)
        if hashed := _hashed(asked, limit, close):
            return hashed, limit
    return None


def _hashed_if_close(asked: Searching, limits: Limits, k: int) -> Searching | None:
    if not _could_repay_hashing(asked) or (widest := float(np.max(limits))) == math.inf:
        return None
    close = _nearest_and_close_sums(asked, limits, k)[1]
    return _hashed(asked, max(widest, 0), close) if widest <= close else None


def _hashed(asked: Searching, limit: float, close: float) -> Searching | None:
    """The queries on hashed cells, unless the points crowd those."""
    metric, pieces = asked.snapshot.metric, asked.snapshot.pieces
    spacing = (close if metric.p == math.inf else close ** (1 / metric.p)) / CLOSE_SHARE
    plans = [hashing.plan_cells(piece, metric, limit, spacing) for piece in pieces]
    brute = costs.screened_query(asked.snapshot.count, metric.dims)
    if sum(plan.query_seconds for plan in plans) > brute:
        return None
    return asked._replace(structures=tuple(map(hashing.hash_cells, pieces, plans)))


def _lie_among_outliers(asked: Searching) -> bool:
    """Whether enough of a grid's queries do to repay a tree."""
    snapshot, piece = asked.snapshot, asked.snapshot.pieces[0]
    if not isinstance(piece, GridPiece):
        return False
    making = costs.making_tree(snapshot.count, snapshot.metric.dims)
    share = making / (len(asked.points) * costs.OUTSIDER)
    return share < 1 and piece.share_among_outliers(sample_rows(asked.points, SAMPLE_SIZE)) > share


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


def _could_repay_hashing(asked: Searching) -> bool:
    snapshot = asked.snapshot
    if len(asked.points) < FEWEST_BRUTE_QUERIES or asked.structures or not snapshot.count:
        return False
    if not snapshot.kind.is_exhaustive or snapshot.metric.p == 0:
        return False
    count, dims = snapshot.count, snapshot.metric.dims
    brute = len(asked.points) * costs.screened_query(count, dims)
    return brute > REPAID * costs.making_hashed_cells(count, dims)


def _nearest_and_close_sums(asked: Searching, limits: Limits, k: int) -> tuple[np.ndarray, float]:
    """The least sums of a few queries, and a sum within which their balls are tiny."""
    # The whole call's job makes the screen, which the trial alone would not repay.
    asked.job(limits, k)
    metric = asked.snapshot.metric
    distances = _try_some(asked, math.inf, min(SPACING_RANK, asked.snapshot.count))
    sums = metric.limits(distances[:, [0, -1]])
    # The largest of many differences is about twice the typical one.
    share = CLOSE_SHARE / 2 if metric.p == math.inf else CLOSE_SHARE**metric.p / metric.dims
    spacing = float(sums[:, 1].min())
    return sums[:, 0], share * spacing if spacing < math.inf else 0.0
