"""Calls that repay a structure built for them alone. The answers are the same either way."""

import math
from time import perf_counter

import numpy as np

from vicinal.index import costs
from vicinal.index.brute import BrutePiece
from vicinal.index.grid import GridPiece
from vicinal.index.piece import Piece, sample_rows
from vicinal.index.results import allocate
from vicinal.index.searching import Limits, Searching
from vicinal.index.snapshot import Snapshot
from vicinal.index.tree import TreePiece

# Fewer queries than this repay no trial of some of them.
FEWEST_QUERIES = 64
TRIAL_QUERIES = 6
SAMPLE_SIZE = 32
# A ball this wide, in standard deviations of an axis, meets few leaves in any number of dimensions.
CLOSE_DEVIATIONS = 0.25
# A tree splits on about this many of the widest axes.
SPLIT_AXES = 12


def quickest(asked: Searching, limits: Limits, k: int) -> Searching:
    """`asked`, or the same queries on a new structure. k is as for `Searching.job`."""
    if asked.is_empty:
        return asked
    kind = (
        _kind_without_mask(asked, limits)
        if asked.mask is None
        else _kind_for_mask(asked, limits, k)
    )
    if kind is None:
        return asked
    snapshot = asked.snapshot.rebuilt(kind, asked.mask, asked.workers)
    # A count of stored points takes each one's own off at the end, unless there is a mask.
    return asked._replace(snapshot=snapshot, mask=None if asked.own_ids is None else asked.mask)


def look_up_limit(asked: Searching, limits: Limits) -> float | None:
    """A sum so small that `quickest` takes a tree, if most queries have a point within it."""
    is_plain = asked.mask is asked.own_ids is None and isinstance(limits, float)
    if not (is_plain and _could_repay_tree(asked)):
        return None
    close = _close_sum(asked.snapshot)
    distances = _try_some(asked, limits, 1)
    is_look_up = np.mean(distances <= asked.snapshot.metric.distances(close)) > 0.5
    return close if is_look_up and close < limits else None


def _kind_without_mask(asked: Searching, limits: Limits) -> type[Piece] | None:
    """A tree, for many queries that lie outside a grid, or that want only very close points."""
    snapshot, piece = asked.snapshot, asked.snapshot.pieces[0]
    if isinstance(piece, GridPiece):
        making = costs.making_tree(snapshot.count, snapshot.metric.dims)
        least_share = making / (len(asked.points) * costs.OUTSIDER)
        if (
            least_share < 1
            and piece.share_outside(sample_rows(asked.points, SAMPLE_SIZE)) > least_share
        ):
            return TreePiece
    elif (
        _could_repay_tree(asked)
        and (most := np.max(limits)) < math.inf
        and most <= _close_sum(snapshot)
    ):
        return TreePiece
    return None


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
        making, plain = (
            costs.making_tree(allowed, dims),
            _time_a_query(asked._replace(mask=None), limits, k),
        )
        gain = _time_a_query(asked, limits, k) - plain
    if len(asked.points) * gain < making + costs.picking_rows(count, allowed, dims):
        return None
    return BrutePiece if is_brute else TreePiece


def _try_some(asked: Searching, limits: Limits, k: int) -> np.ndarray:
    """The distances, or with k=0 the counts, of a few of the queries."""
    some = Searching(
        asked.snapshot,
        sample_rows(asked.points, TRIAL_QUERIES),
        mask=asked.mask,
        workers=asked.workers,
    )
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


def _close_sum(snapshot: Snapshot) -> float:
    metric, sample = snapshot.metric, sample_rows(snapshot.pieces[0].points, SAMPLE_SIZE)
    with np.errstate(all="ignore"):
        deviations = sample.std(axis=0, dtype=np.float64)
        deviations *= 1 if metric.weights is None else metric.weights
        widest = np.sort(deviations)[-SPLIT_AXES:]
        radius = CLOSE_DEVIATIONS * widest[len(widest) // 2]
        close = float(radius if metric.p == math.inf else radius**metric.p)
    return close if close < math.inf else 0.0
