"""Choosing the structure that will search a data set fastest.

The constants are fitted to bench/test_chooser.py. They need only be right to about a factor of 2.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vicinal._core import simd_level
from vicinal.index import grid
from vicinal.index.brute import BrutePiece, can_screen
from vicinal.index.indexes import BruteForce, EliasGrid, Index, KDTree
from vicinal.index.metrics import Metric, make_metric
from vicinal.index.piece import sample_rows
from vicinal.index.screening import nearest
from vicinal.index.snapshot import Snapshot
from vicinal.index.validation import Floats, as_table, check_workers

FEWEST_GRID_POINTS = 5000
MOST_CROWDING = 2.5
# How much slower the screen is, against the tree, than at the best SIMD level.
SCREEN_SLOWNESS = {"avx512vnni": 1, "avx512": 2, "avx2": 2.5, "baseline": 3.5}[simd_level()]
PROBES, PROBE_NEIGHBOURS = 16, 12


def choose(points: Floats, metric: Metric) -> type[Index]:
    count, dims = len(points), metric.dims
    if metric.p == 0 and dims > 1:
        return BruteForce
    if dims <= 3:
        if count < FEWEST_GRID_POINTS or metric.name in ("haversine", "cosine"):
            return KDTree
        crowding = grid.crowding(_sample(points, metric, grid.SAMPLE_SIZE), metric)
        return EliasGrid if crowding < MOST_CROWDING else KDTree
    if count < 256:
        return KDTree if dims <= 8 else BruteForce
    brute = _brute_nanoseconds(count, metric)
    if _tree_nanoseconds(count, dims, filled=dims) < brute:
        return KDTree
    if _tree_nanoseconds(count, dims, filled=2) > brute:
        return BruteForce
    sample = _sample(points, metric, 256 if count < 2**18 else 2048)
    filled = min(_filled_dimensions(sample, metric), dims)
    return KDTree if _tree_nanoseconds(count, dims, filled) < brute else BruteForce


def _sample(points: Floats, metric: Metric, count: int) -> Floats:
    """Rows in the coordinates that are compared."""
    try:
        return metric.transform(sample_rows(points, count), "X")
    except ValueError:
        # Raise it again with the row's true number.
        metric.transform(points, "X")
        raise


def _brute_nanoseconds(count: int, metric: Metric) -> float:
    if can_screen(count, metric):
        return 600 + count * (0.02 + 0.002 * metric.dims) * SCREEN_SLOWNESS
    return 300 + count * (0.2 + 0.05 * metric.dims)


def _tree_nanoseconds(count: int, dims: int, filled: float) -> float:
    """A query's time, with its share of the build if there is a query for every ten points."""
    scanned = 1 / (1 / count + 1 / (max(60, 8 * dims) * 1.8 ** min(filled, 40) / 1.8**0.5))
    return scanned * (0.3 + 0.1 * dims) + 30 * dims


def _filled_dimensions(sample: Floats, metric: Metric) -> float:
    """Estimate the data's own dimension from how fast distance grows with a neighbour's rank."""
    slabs = BrutePiece.build(sample, 0, metric, 1).structure
    distances = nearest(slabs, metric, sample_rows(sample, PROBES), PROBE_NEIGHBOURS)[0]
    nearer, farthest = distances[:, 1:-1], distances[:, -1:]
    with np.errstate(all="ignore"):
        growth = np.log(farthest / nearer)
    growth = growth[np.isfinite(growth)]
    if not len(growth):
        return 0
    # A jump to another cluster says nothing of the dimension. The median of this exponential
    # variable is log 2 / dimension.
    power = 2 if metric.name == "cosine" else 1
    return power * math.log(2) / max(float(np.median(growth)), 1e-3)


def build_index(
    X: ArrayLike,
    *,
    metric: str = "minkowski",
    p: float = 2,
    metric_params: Mapping[str, Any] | None = None,
    feature_weights: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
    workers: int | None = None,
) -> Index:
    """Build the index that a sample of X shows to be fastest. See `Index` for the parameters.

    The choice affects speed alone.

    Examples
    --------
    >>> import vicinal
    >>> index = vicinal.build_index([[0, 0], [3, 4], [6, 8]])
    >>> index.query([3, 3], k=1)
    (array([1.]), array([1]))
    """
    points, workers = as_table(X, "X"), check_workers(workers)
    checked = make_metric(points.shape[1], metric, p, metric_params, feature_weights, boxsize)
    chosen = choose(points, checked)
    return chosen._holding(Snapshot(chosen._kind, checked).added(points, workers), workers)
