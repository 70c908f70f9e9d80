"""The normals of a point cloud, and how flat it is about each point."""

import math

import numpy as np
from numpy.typing import ArrayLike

from vicinal._common.validation import (
    Floats,
    Vector,
    as_features,
    as_floats,
    as_labelled_table,
    as_size,
    check_k,
    check_range,
)
from vicinal._core.base.job import DefaultRounding
from vicinal._core.jobs.normals import Normals
from vicinal._core.search.search import Search
from vicinal.index import Index, build_index
from vicinal.index.query import float_range
from vicinal.index.query.request import of_stored_points
from vicinal.index.query.run import run
from vicinal.index.segments.snapshot import Snapshot


def normals(
    X: ArrayLike | Index,
    k: int = 16,
    max_distance: float = math.inf,
    toward: ArrayLike | None = None,
    *,
    workers: int | None = None,
) -> tuple[Vector, Vector]:
    """Find the direction in which each point's k nearest, itself included, spread least.

    Parameters
    ----------
    X : array-like of shape (n, d), or Index
        d is 2 or 3. An index chooses the neighbours by its own metric and periodic box.
    k : int
    max_distance : float
        Points beyond this are left out of a neighbourhood.
    toward : array-like of shape (d,) or (n, d), optional
        A viewpoint, such as the scanner, which the normals face. Without one, or where it lies in
        the plane, a normal's last non-zero coordinate is positive, so that the ground's point up.
    workers : int, optional
        By default those of the index, or all cores.

    Returns
    -------
    normals : ndarray of shape (n, d)
        Unit vectors, in order of id. NaN where a neighbourhood has fewer than d points, or only
        points that coincide.
    eigenvalues : ndarray of shape (n, d)
        Those of each neighbourhood's covariance, ascending: the variance along the normal comes
        first. NaN where there are fewer than d points.

    Examples
    --------
    >>> import vicinal
    >>> normals, eigenvalues = vicinal.normals([[0, 0, 7], [2, 0, 7], [0, 4, 7], [2, 4, 7]])
    >>> normals[0], eigenvalues[0]
    (array([0., 0., 1.]), array([0., 1., 4.]))
    """
    k, max_distance = check_k(k), as_size(max_distance, "max_distance")
    index = X if isinstance(X, Index) else build_index(X, workers=workers)
    snapshot, workers = index._snapshot, index._workers_for(workers)
    dims = snapshot.metric.n_features
    snapshot.metric.require_own_coordinates("normals")
    if dims not in (2, 3):
        raise ValueError(f"X must have 2 or 3 columns for normals; got {dims}")
    if k < dims:
        raise ValueError(f"k must be at least {dims} for normals in {dims} dimensions; got {k}")
    with DefaultRounding():
        viewpoints = None if toward is None else _as_viewpoints(toward, snapshot)
        if snapshot.count < dims:
            return np.full((snapshot.count, dims), np.nan), np.full((snapshot.count, dims), np.nan)
        own = snapshot.renumbered(snapshot.kind, None, workers)[0]
        points = (
            own.in_id_order()[1]
            if isinstance(X, Index)
            else as_floats(as_labelled_table(X, "X")[0], "X")
        )
        return _find_normals(own, points, min(k, own.count), max_distance, viewpoints, workers)


def _as_viewpoints(toward: ArrayLike, snapshot: Snapshot) -> Floats:
    shape = snapshot.count, snapshot.metric.n_features
    viewpoints = as_features(toward, "toward", shape[1], snapshot.metric.feature_names)
    if viewpoints.shape not in (shape, shape[1:]):
        raise ValueError(f"toward must have shape {shape[1:]} or {shape}; got {viewpoints.shape}")
    check_range(np.atleast_2d(viewpoints), "toward")
    return np.broadcast_to(viewpoints, shape)


def _find_normals(
    own: Snapshot,
    points: Floats,
    k: int,
    max_distance: float,
    viewpoints: Floats | None,
    workers: int | None,
) -> tuple[Vector, Vector]:
    found, in_doubt = (np.empty(points.shape), np.empty(points.shape)), np.zeros(own.count, bool)
    consumer, request = Normals(points, viewpoints, *found, in_doubt), of_stored_points(own)
    request.radii, request.workers = max_distance, workers

    def goal(job: Search, snapshot: Snapshot) -> None:
        job.feed(k - 1, consumer)

    if float_range.is_in_doubt(request, run(request, k - 1, goal)):
        float_range.mend_rows(request, k - 1, goal, in_doubt)
    return found
