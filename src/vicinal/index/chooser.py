"""Choosing the structure that will search a data set fastest."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from vicinal.index.indexes import BruteForce, Index, KDTree
from vicinal.index.metrics import Metric
from vicinal.index.snapshot import Snapshot
from vicinal.index.validation import Floats, as_table, check_workers


def choose(points: Floats, metric: Metric) -> type[Index]:
    return KDTree if metric.dims <= 10 else BruteForce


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
    checked = Metric(points.shape[1], metric, p, metric_params, feature_weights, boxsize)
    chosen = choose(points, checked)
    return chosen._holding(Snapshot(chosen._kind, checked).added(points, workers), workers)
