"""Connected components and density clusters, in memory that is linear in the number of points."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vicinal._common.memory import Integers
from vicinal._common.threads import run
from vicinal._common.validation import Vector, as_labelled_table, as_size
from vicinal._core.base.job import DefaultRounding
from vicinal._core.jobs import clustering
from vicinal._core.search.structure import SLACK
from vicinal.index import Index, KDTree, build_index
from vicinal.index.query import float_range
from vicinal.index.query.pairs import MOST_JOINED_DIMS
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.snapshot import Snapshot
from vicinal.index.segments.tree import TreeSegment
from vicinal.jobs.screened_clusters import Flags, Roots, ScreenedClusters


class Clustering(NamedTuple):
    labels: Integers
    is_core: Flags


def components(X: ArrayLike | Index, r: float, *, workers: int | None = None) -> Integers:
    """Label the sets of points that are linked by steps of at most r.

    This is friends-of-friends, Euclidean cluster extraction, or single linkage cut at r.

    Parameters
    ----------
    X : array-like of shape (n, d), or Index
        An index brings its own metric and periodic box.
    r : float
    workers : int, optional
        By default those of the index, or all cores.

    Returns
    -------
    ndarray of int64, of shape (n,)
        A label for each point, in order of id. The sets are numbered from 0 by their lowest ids.

    Examples
    --------
    >>> import vicinal
    >>> vicinal.components([[0], [9], [1], [2]], r=1)
    array([0, 1, 0, 0])
    >>> vicinal.components(vicinal.KDTree([[0], [9], [1], [5]], boxsize=10), r=1)
    array([0, 0, 0, 1])
    """
    index = X if isinstance(X, Index) else index_for_clusters(X, workers=workers)
    r = as_size(r, "r", index.metric.is_signed)
    return density_clusters(index, r, 1, None, workers).labels


def index_for_clusters(X: ArrayLike, **options: Any) -> Index:
    """In few dimensions clusters are always found in a tree, so no other index is tried."""
    points = as_labelled_table(X, "X")[0]
    return (KDTree if points.shape[1] <= MOST_JOINED_DIMS else build_index)(points, **options)


def density_clusters(
    index: Index, radius: float, min_samples: int, weights: Vector | None, workers: int | None
) -> Clustering:
    """DBSCAN's answer in order of id. Any weights are in that order too, and not negative."""
    snapshot, workers = index._snapshot, index._workers_for(workers)
    if not snapshot.count:
        return Clustering(np.empty(0, np.int64), np.empty(0, bool))
    with DefaultRounding():
        if weights is not None:
            weights = _with_exact_sums(weights, min_samples)
        is_wide = snapshot.kind is BruteSegment and snapshot.metric.dims > MOST_JOINED_DIMS
        if is_wide or not snapshot.metric.family.has_boxes:
            own = snapshot.renumbered(BruteSegment, None, workers)[0]
            roots, is_core = ScreenedClusters(own, radius, workers).find(min_samples, weights)
        else:
            roots, is_core = _by_tree(snapshot, radius, min_samples, weights, workers)
    # Noise, with its root of -1, takes the last entry.
    numbers = np.full(len(roots) + 1, -1)
    firsts = np.flatnonzero(roots == np.arange(len(roots), dtype=np.int32))
    numbers[firsts] = np.arange(len(firsts))
    return Clustering(numbers.take(roots), is_core)


def _with_exact_sums(weights: Vector, needed: int) -> Vector:
    """Round up to a unit in which sums are exact until they pass `needed`, in any order."""
    unit = math.ulp(2.0 * needed)
    return np.ceil(np.minimum(weights, needed, dtype=np.float64) / unit) * unit


def _by_tree(
    snapshot: Snapshot, radius: float, needed: int, weights: Vector | None, workers: int | None
) -> tuple[Roots, Flags]:
    tree = snapshot.renumbered(TreeSegment, None, workers)[0].segments[0]
    arrays = tree.points, tree.ids, tree.arrays["boxes"], tree.arrays["children"]
    if weights is not None:
        weights = np.concatenate([weights[tree.ids.astype(np.intp)], np.zeros(SLACK)])
    roots, is_core = np.empty(tree.count, np.int32), np.empty(tree.count, bool)
    metric = snapshot.metric
    while True:
        state = clustering.Clusters(
            *arrays, metric.compiled, metric.compiled.limit(radius), weights
        )
        passes = (
            clustering.FindCores(state, needed),
            clustering.LinkCores(state),
            clustering.LabelPoints(state, roots, is_core),
        )
        for job in passes:
            run(job, workers)
        if not float_range.needs_rescaling(metric, radius, any(job.range_error for job in passes)):
            return roots, is_core
        metric = metric.replace(rescales=True)
