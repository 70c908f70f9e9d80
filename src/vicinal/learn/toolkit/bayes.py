"""Bounds on the Bayes error from the error of the nearest-neighbour rule."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.blocks import row_slices
from vicinal._common.labels import column_names
from vicinal._common.validation import as_points
from vicinal.index import Index
from vicinal.learn.backends.search import CHUNK_ENTRIES
from vicinal.learn.toolkit.centres import standardize
from vicinal.learn.toolkit.index_builder import IndexBuilder, with_directions
from vicinal.learn.toolkit.targets import read_classes
from vicinal.learn.toolkit.weight_search import is_clearly_positive

# Standardising changes little unless the columns' deviations differ by more than this factor.
_SIMILAR_SCALES = 2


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

    The Bayes error does not depend on the units of the columns, but that estimate does. So unless
    a metric or weights are given, R comes from standardised columns if they do clearly better.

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
    points = with_directions(as_points(X, "X"), metric)
    if len(points) < 2:
        raise ValueError(f"leave-one-out needs at least 2 rows in X, got {len(points)}")
    codes = read_classes(points, y)

    def errors_under(weights: ArrayLike | None) -> NDArray:
        build = IndexBuilder(points, column_names(X), n_jobs, metric, p, metric_params, weights)
        return _leave_one_out_errors(build(points), points, codes)

    errors = errors_under(feature_weights)
    if metric == "minkowski" and metric_params is None and feature_weights is None:
        deviations = standardize(points)[1]
        deviations[deviations == 0] = deviations.max()
        if deviations.max() / _SIMILAR_SCALES > deviations.min():
            rescaled = errors_under(1 / deviations)
            errors = rescaled if is_clearly_positive(errors - rescaled) else errors
    guessing = 1 - 1 / (int(codes.max()) + 1)
    upper = min(float(errors.mean()), guessing)
    lower = guessing * (1 - math.sqrt(1 - upper / guessing)) if upper else 0.0
    return lower, upper


def _leave_one_out_errors(index: Index, X: NDArray, codes: NDArray) -> NDArray:
    """Return, for each row, the share of its nearest other rows that are of another class."""
    distances, ids = index.query_self(2)
    radii, nearest = distances[:, 0], ids[:, 0]
    errors = (codes[nearest] != codes).astype(np.float64)
    is_tied = radii == distances[:, 1]

    # Copies of a row are counted, since listing them for one another would take quadratic time.
    copies = np.flatnonzero(is_tied & (radii == 0))
    first_copies = np.minimum(copies, nearest[copies])
    n_friends = _count_equal(first_copies * len(X) + codes[copies]) - 1
    errors[copies] = 1 - n_friends / np.maximum(_count_equal(first_copies) - 1, 1)

    tied = np.flatnonzero(is_tied & (radii > 0))
    most_hits = int(index.count_radius(X[tied], radii[tied]).max(initial=1))
    for block in row_slices(len(tied), CHUNK_ENTRIES // most_hits):
        rows = tied[block]
        hits = index.query_radius(X[rows], radii[rows], order="id")
        owners, starts = rows.repeat(np.diff(hits.offsets)), hits.offsets[:-1]
        n_enemies = np.add.reduceat(codes[hits.ids] != codes[owners], starts)
        errors[rows] = n_enemies / np.add.reduceat(hits.ids != owners, starts)
    return errors


def _count_equal(keys: NDArray) -> NDArray:
    """Return how often each entry's value occurs."""
    _, positions, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[positions]
