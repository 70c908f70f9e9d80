"""The first choice of a structure, from a small sample of the points.

It sees no queries, and need not be right: index/query/plan.py corrects it once that pays.
"""

import math
from collections.abc import Mapping
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike

from vicinal._common.missing import with_stand_ins
from vicinal._common.sampling import sample_rows
from vicinal._common.validation import Floats, Vector, as_floats, check_workers
from vicinal._core.base.job import DefaultRounding
from vicinal.index import costs
from vicinal.index.base import Index, NanPolicy, check_points
from vicinal.index.indexes import BruteForce, EliasGrid, KDTree
from vicinal.index.metrics import Metric
from vicinal.index.other_libraries import refuse_keywords
from vicinal.index.query.request import Request
from vicinal.index.query.trial import search_once
from vicinal.index.segments import grid
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.screens import screens_for
from vicinal.index.segments.snapshot import Snapshot

# A tree's build is charged to its queries, as if there were this many points for each.
POINTS_PER_QUERY = 10
# A grid needs this many points, spread so evenly that `grid.crowding` stays under the limit.
FEWEST_GRID_POINTS, MOST_CROWDING = 5000, 1.6
# Fewer points than this are not worth probing. They get a tree, up to this many axes.
FEWEST_PROBED_POINTS, MOST_UNPROBED_TREE_DIMS = 256, 8
# The sample holds one point in this many, within these sizes.
THINNING, SMALLEST_SAMPLE, LARGEST_SAMPLE = 256, 256, 2048
PROBES, PROBE_NEIGHBOURS = 16, 12
LIKELY_K = 5
# Each dimension that the data fills multiplies the points that a tree scans by this.
GROWTH_PER_DIMENSION = 1.8


def choose(points: Floats, metric: Metric) -> type[Index]:
    count, dims = len(points), metric.dims
    if not metric.family.has_boxes:
        return BruteForce
    if metric.p == 0 and dims > 1:
        return BruteForce  # Few boxes can be ruled out by counting the axes that differ.
    if dims <= grid.MOST_AXES:
        if count < FEWEST_GRID_POINTS or metric.family.on_sphere:
            return KDTree
        crowding = grid.crowding(_sample(points, metric, grid.SAMPLE_SIZE), metric)
        return EliasGrid if crowding < MOST_CROWDING else KDTree
    if count < FEWEST_PROBED_POINTS:
        return KDTree if dims <= MOST_UNPROBED_TREE_DIMS else BruteForce
    brute = _brute_cost(count, metric)
    if _tree_cost(count, dims, filled=dims) < brute:
        return KDTree
    if _tree_cost(count, dims, filled=1) > brute:
        return BruteForce
    sample = _sample(points, metric, min(max(count // THINNING, SMALLEST_SAMPLE), LARGEST_SAMPLE))
    probes = Request(Snapshot.of(BruteSegment, sample, 0, metric, 1), sample_rows(sample, PROBES))
    distances, _, _ = search_once(probes, PROBE_NEIGHBOURS)
    filled = min(_filled_dimensions(distances, metric), dims)
    return KDTree if _tree_cost(count, dims, filled) < brute else BruteForce


def _sample(points: Floats, metric: Metric, count: int) -> Floats:
    """Rows in the coordinates that are compared."""
    try:
        return metric.transform(as_floats(sample_rows(points, count), "X"), "X")
    except ValueError:
        # Raise it again with the row's true number.
        metric.transform(as_floats(points, "X"), "X")
        raise


def _brute_cost(count: int, metric: Metric) -> float:
    """A query's cost, with its share of making a screen."""
    dims, batch = metric.dims, costs.LARGEST_BATCH
    screened = (
        screen.query(count, dims, LIKELY_K, batch)
        + screen.setup(count, dims) * POINTS_PER_QUERY / count
        for screen in screens_for(count, metric)
        if screen.suits_any_values
    )
    return min([costs.scanned_query(count, dims, LIKELY_K, batch), *screened])


def _tree_cost(count: int, dims: int, filled: float) -> float:
    """A query's cost, with its share of the build, if the data fills so many dimensions."""
    leaves = GROWTH_PER_DIMENSION ** (min(filled, 40) - 0.5)
    scanned = 1 / (1 / count + 1 / (max(60, 8 * dims) * leaves))
    building = costs.building_tree(POINTS_PER_QUERY, dims) - costs.building_tree(0, dims)
    # Opening the boxes takes about half as long as scanning their points.
    return 1.5 * scanned * costs.prices(dims).point_scanned + building


def _median(values: Vector) -> float:
    """On a few values, this is ten times quicker than NumPy's median."""
    return float(np.sort(values)[len(values) // 2])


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
    nan_policy: NanPolicy = "raise",
    **unknown: Never,
) -> Index:
    """Build the index that a sample of X shows to be fastest. See `Index` for the parameters.

    The choice affects speed alone. Unlike an index of a named class, this one goes over to another
    structure if its queries turn out to be faster there.

    Examples
    --------
    >>> import vicinal
    >>> index = vicinal.build_index([[0, 0], [3, 4], [6, 8]])
    >>> index.query([3, 3], k=1)
    (array([1.]), array([1]))
    """
    if unknown:
        refuse_keywords("build_index", unknown)
    with DefaultRounding():
        points, checked = check_points(
            X, nan_policy, metric, p, metric_params, feature_weights, boxsize
        )
        return build_fastest(points, checked, check_workers(workers))


def build_fastest(points: Floats, metric: Metric, workers: int | None) -> Index:
    """`build_index`, for arguments that have been converted already."""
    whole, is_whole = with_stand_ins(points) if metric.omits_missing else (points, None)
    if is_whole is not None:
        # An error must name its row before any rows are left out.
        metric.transform(as_floats(whole, "X"), "X")
    chosen = choose(points if is_whole is None else points[is_whole], metric)
    index = chosen.__new__(chosen)
    index._build(points, metric, workers, adapts=True)
    return index
