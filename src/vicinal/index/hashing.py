"""Planning and filling hashed cells, which find the points in tiny balls in many dimensions."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._core import hashing
from vicinal.index import costs
from vicinal.index.metrics import Metric, Vector
from vicinal.index.piece import Piece, sample_rows
from vicinal.index.threads import run
from vicinal.index.validation import Floats

# As for `HashedCells`.
Axes = list[tuple[int, float, float, float, int]]

# A sample of twice the root of the count has a pair in one cell if cells hold half a point.
SMALLEST_SAMPLE = 128
# Axes are added until a ball meets this many cells on average.
MOST_CELLS_MET = 32
# Cells are no finer than this share of the points' spread, so that their numbers stay in range.
FINEST_SHARE = 2.0**-16
SLOTS_A_POINT = 4


@cache
def _factors_and_offsets() -> tuple[list[int], Vector]:
    """For each axis. They are drawn at first use, since numpy.random is slow to import."""
    random = np.random.default_rng(0)
    factors = random.integers(2**64, size=hashing.MOST_AXES, dtype=np.uint64) | 1
    # A wall lies this share of a typical difference from the median, which may be a common value.
    return factors.tolist(), random.uniform(0.1, 0.3, hashing.MOST_AXES)


class Plan(NamedTuple):
    axes: Axes
    query_seconds: float


def plan_cells(piece: Piece, metric: Metric, limit: float, spacing: float) -> Plan:
    """Cells for balls within this sum, where neighbours differ by ``spacing`` on one axis."""
    factors, offsets = _factors_and_offsets()
    radius = hashing.radius_within(metric.measure, limit)
    sample = sample_rows(piece.points, max(2 * math.isqrt(piece.count), SMALLEST_SAMPLE))
    weights = np.ones(metric.dims) if metric.weights is None else metric.weights
    if metric.periods is not None:
        weights = weights * (metric.periods == math.inf)
    # Any plan gives right answers, even one that has overflowed.
    with np.errstate(all="ignore"):
        # A wall about halves the points, so a ball may cross one in each log2(count).
        side = max(spacing, radius * min(metric.dims, math.log2(piece.count)))
        few = sample_rows(sample, SMALLEST_SAMPLE // 2).astype(np.float64)
        differences = np.abs(np.diff(few, axis=0)) * weights
        side = max(side, differences.sum(axis=1).max(initial=0) / metric.dims * FINEST_SHARE)
        parting = np.minimum(differences, side).sum(axis=0) / max(len(differences), 1)
        axes = np.argsort(-parting)[: min(np.count_nonzero(parting), hashing.MOST_AXES)]
        columns = np.sort(sample[:, axes].T)
        densities, reaches = weights[axes] / side, 1 / weights[axes]
        origins = columns[:, len(sample) // 2] + offsets[: len(axes)] * parting[axes] * reaches
        places = (columns - origins[:, None]) * densities[:, None]
        crossing = (np.abs(places - places.round()) * side <= radius).mean(axis=1)
    cells_met = np.cumprod(np.append(1, 1 + crossing))
    used = np.count_nonzero(cells_met[1:] <= MOST_CELLS_MET)
    lists = (values.tolist() for values in (axes[:used], origins, densities, reaches))
    chosen = list(zip(*lists, factors, strict=False))
    share = _share_in_one_cell(sample, chosen)
    return Plan(chosen, costs.hashed_query(piece.count, metric.dims, cells_met[used], share))


def hash_cells(piece: Piece, plan: Plan) -> hashing.HashedCells:
    return _filled(piece.points, piece.ids, plan.axes)[0]


def _share_in_one_cell(sample: Floats, axes: Axes) -> float:
    """Of the pairs of rows."""
    keys = np.sort(_filled(sample, None, axes)[1])
    pairs = (np.arange(len(keys)) - keys.searchsorted(keys)).sum()
    return float(pairs / (len(keys) ** 2 / 2))


def _filled(
    points: Floats, ids: Floats | None, axes: Axes
) -> tuple[hashing.HashedCells, NDArray[np.uint64]]:
    count = len(points)
    keys, next_rows = np.empty(count, np.uint64), np.empty(count, np.int32)
    table = np.full(min(SLOTS_A_POINT * count, 2**32), -1, np.int32)
    cells = hashing.HashedCells(points, ids, axes, keys, next_rows, table)
    run(hashing.Fill(cells), 1)
    return cells, keys
