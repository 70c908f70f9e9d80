"""Choosing the structure that will search a data set fastest.

The constants are fitted to bench/test_chooser.py. They need only be right to about a factor of 2.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike

from vicinal._common.sampling import sample_rows
from vicinal._common.validation import Floats, Vector, as_labelled_table, check_workers
from vicinal.index import costs
from vicinal.index.base import Index
from vicinal.index.indexes import BruteForce, EliasGrid, KDTree
from vicinal.index.metrics import Metric, make_metric
from vicinal.index.other_libraries import refuse_keywords
from vicinal.index.query.bare import nearest_rows
from vicinal.index.segments import grid
from vicinal.index.segments.brute import can_screen

# A tree's build is charged to its queries, as if there were this many points for each.
POINTS_PER_QUERY = 10
# A grid needs this many points, spread so evenly that `grid.crowding` stays under the limit.
FEWEST_GRID_POINTS, MOST_CROWDING = 5000, 2.5
# Fewer points than this are not worth probing. They get a tree, up to this many axes.
FEWEST_PROBED_POINTS, MOST_UNPROBED_TREE_DIMS = 256, 8
# From this many points, a larger sample is still a small share of the build.
LARGE_COUNT = 1 << 18
PROBE_NEIGHBOURS = 12
# For p=0, a tree prunes only if this share of the pairs of rows are equal.
LEAST_EQUAL_SHARE = 0.1
EQUALITY_SAMPLE = 64
# Clusters are tight if they are this small beside the gaps between them. A screen of bytes cannot
# tell their points apart, so up to this many axes a tree wins.
TIGHTNESS = 0.05
MOST_TIGHT_TREE_DIMS = 16
# With enough axes and points, though, brute force repays making a screen for each cluster.
FEWEST_GROUPED_DIMS, GROUPED_COUNTS = 12, range(1 << 16, 1 << 19)


def choose(points: Floats, metric: Metric) -> type[Index]:
    count, dims = len(points), metric.dims
    if metric.p == 0 and dims > 1:
        repeats = count >= FEWEST_PROBED_POINTS and _equal_share(points) > LEAST_EQUAL_SHARE
        return KDTree if repeats else BruteForce
    if dims <= grid.MOST_AXES:
        if count < FEWEST_GRID_POINTS or metric.family.on_sphere:
            return KDTree
        crowding = grid.crowding(_sample(points, metric, grid.SAMPLE_SIZE), metric)
        return EliasGrid if crowding < MOST_CROWDING else KDTree
    if count < FEWEST_PROBED_POINTS:
        return KDTree if dims <= MOST_UNPROBED_TREE_DIMS else BruteForce
    brute = _brute_cost(points, metric)
    if _tree_cost(count, dims, filled=dims) < brute:
        return KDTree
    # Even at its best a tree of many axes may gain too little to be worth a look.
    if dims > MOST_TIGHT_TREE_DIMS and 4 * _tree_cost(count, dims, filled=2) > brute:
        return BruteForce
    sample_size, probe_count = (256, 16) if count < LARGE_COUNT else (2048, 32)
    sample = _sample(points, metric, sample_size)
    probes = sample_rows(sample, probe_count)
    distances, _ = nearest_rows(sample, metric, probes, PROBE_NEIGHBOURS)
    if dims <= MOST_TIGHT_TREE_DIMS and _is_tight(sample, probes, distances, metric):
        return BruteForce if dims >= FEWEST_GROUPED_DIMS and count in GROUPED_COUNTS else KDTree
    filled = min(_filled_dimensions(distances, metric), dims)
    return KDTree if _tree_cost(count, dims, filled) < brute else BruteForce


def _sample(points: Floats, metric: Metric, count: int) -> Floats:
    """Rows in the coordinates that are compared."""
    try:
        return metric.transform(sample_rows(points, count), "X")
    except ValueError:
        # Raise it again with the row's true number.
        metric.transform(points, "X")
        raise


def _equal_share(points: Floats) -> float:
    """The share of pairs of rows that are equal."""
    repeats = Counter(row.tobytes() for row in sample_rows(points, EQUALITY_SAMPLE)).values()
    return sum(n * (n - 1) for n in repeats) / (EQUALITY_SAMPLE * (EQUALITY_SAMPLE - 1))


def _brute_cost(points: Floats, metric: Metric) -> float:
    """A query's time, with its share of making the screen."""
    count, dims = len(points), metric.dims
    cost = costs.scanned_query(count, dims)
    if can_screen(count, metric):
        # The screen's cost is shared among as many queries as there are points.
        screened = costs.screened_query(count, dims) + costs.making_screen(count, dims) / count
        cost = min(cost, screened)
    # A screen cannot rule out a point that ties with the k-th, whereas a tree does so by id.
    return cost + count * _equal_share(points) * costs.survivor(dims)


def _tree_cost(count: int, dims: int, filled: float) -> float:
    """A query's time, with its share of the build."""
    making = POINTS_PER_QUERY * costs.a_point_in_a_tree(dims)
    return costs.tree_query(count, dims, filled) + making


def _median(values: Vector) -> float:
    """On a few values, this is ten times quicker than NumPy's median."""
    return float(np.sort(values)[len(values) // 2])


def _is_tight(sample: Floats, probes: Floats, distances: Vector, metric: Metric) -> bool:
    """Whether most points lie in clusters too small, beside the gaps, for a screen of bytes."""
    gaps, _ = nearest_rows(sample[-1:], metric, probes, 1)
    return _median(distances[:, 1]) < TIGHTNESS * _median(gaps.ravel())


def _filled_dimensions(distances: Vector, metric: Metric) -> float:
    """Estimate the data's own dimension from how fast distance grows with a neighbour's rank."""
    with np.errstate(all="ignore"):
        growth = np.log(distances[:, -1:] / distances[:, 1:-1])
    growth = growth[np.isfinite(growth)]
    if not len(growth):
        return 0
    # Growth is exponentially distributed, with median log 2 / dimension. Gaps would sway its mean.
    power = 2 if metric.root == "half" else 1
    estimate = power * math.log(2) / max(_median(growth), 1e-3)
    # A small sample lies mostly near the data's edge, and so shows too few dimensions.
    return estimate * (1 + estimate / 50)


def build_index(
    X: ArrayLike,
    *,
    metric: str = "minkowski",
    p: float = 2,
    metric_params: Mapping[str, Any] | None = None,
    feature_weights: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
    workers: int | None = None,
    **unknown: Never,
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
    if unknown:
        refuse_keywords("build_index", unknown)
    points, names = as_labelled_table(X, "X")
    checked = make_metric(
        points.shape[1], metric, p, metric_params, feature_weights, boxsize, names
    )
    return build_fastest(points, checked, check_workers(workers))


def build_fastest(points: Floats, metric: Metric, workers: int | None) -> Index:
    """`build_index`, for arguments that have been converted already."""
    chosen = choose(points, metric)
    index = chosen.__new__(chosen)
    index._build(points, metric, workers)
    return index
