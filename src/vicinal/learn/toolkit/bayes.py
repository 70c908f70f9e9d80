"""Bounds on the Bayes error from the error of the nearest-neighbour rule."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.validation import as_points
from vicinal.index import Index, build_index
from vicinal.learn.inputs import check_labels, workers_for


def bayes_error_bounds(
    X: ArrayLike,
    y: ArrayLike,
    *,
    metric: str = "minkowski",
    p: float = 2,
    metric_params: dict | None = None,
    feature_weights: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[float, float]:
    """Bound the lowest error that any classifier could reach on these features.

    With c classes, the Bayes error B and the large-sample 1-NN error R obey the inequality of
    Cover and Hart, B <= R <= B (2 - B c / (c - 1)). This solves it for B, taking for R the
    leave-one-out error. On a small sample that error is higher, and so are both bounds.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        At least two rows.
    y : array-like of shape (n_samples,)
        Their class labels.
    metric, p, metric_params, feature_weights
        The distance, as in `vicinal.build_index`.
    n_jobs : int, optional
        Threads to search with; by default, all cores.

    Returns
    -------
    lower, upper : float
        Neither is above (c - 1) / c, the error of guessing.

    Notes
    -----
    Rows that tie for nearest share the vote equally. Taking the first of them would make the
    bounds depend on the order of the rows, and wrong for discrete data that is sorted by class.

    Examples
    --------
    >>> from vicinal import bayes_error_bounds
    >>> X = [[0], [1], [3], [6], [10], [15], [21], [28]]
    >>> lower, upper = bayes_error_bounds(X, ["a", "a", "a", "a", "b", "b", "b", "b"])
    >>> round(lower, 3), upper
    (0.067, 0.125)
    """
    points = as_points(X, "X")
    if len(points) < 2:
        raise ValueError(f"leave-one-out needs at least 2 rows in X, got {len(points)}")
    classes, codes = check_labels(y, len(points))
    index = build_index(
        points,
        metric=metric,
        p=p,
        metric_params=metric_params,
        feature_weights=feature_weights,
        workers=workers_for(n_jobs),
    )
    guessing = 1 - 1 / len(classes)
    upper = min(_leave_one_out_error(index, points, codes), guessing)
    lower = guessing * (1 - math.sqrt(1 - upper / guessing)) if upper else 0.0
    return lower, upper


def _leave_one_out_error(index: Index, X: NDArray, codes: NDArray) -> float:
    distances, ids = index.query_self(2)
    radii, nearest = distances[:, 0], ids[:, 0]
    tied = radii == distances[:, 1]
    errors = float(np.count_nonzero((codes[nearest] != codes) & ~tied))

    # Identical rows of one class have the same neighbours, so the first copy stands for them all.
    rows = np.arange(len(X))
    first_copy = np.where(radii == 0, np.minimum(rows, nearest), rows)
    for code in np.unique(codes[tied]):
        own = codes == code
        places, copies = np.unique(first_copy[tied & own], return_counts=True)
        others = index.count_radius(X[places], radii[places]) - 1
        enemies = index.count_radius(X[places], radii[places], mask=~own)
        errors += (copies * enemies / others).sum()
    return float(errors / len(X))
