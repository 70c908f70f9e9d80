"""The matrix W for which the Mahalanobis distance is the length of ``(x - y) @ W``.

LAPACK rounds differently with each CPU and number of threads, and so would the distances.
The factorisation here uses only elementwise arithmetic, in one fixed order.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.labels import Names, matrix_in_column_order
from vicinal._common.validation import Vector, as_floats, check_range

# Relative to the diagonal, a matrix that was computed in float32 can be this far from true.
ROUNDING_TOLERANCE = 1e-4


def whitening_from(params: Mapping[str, Any], n_features: int, names: Names | None) -> Vector:
    """Factorise the covariance "V" or its inverse "VI"."""
    keys = [key for key in ("V", "VI") if params.get(key) is not None]
    if len(keys) != 1:
        raise ValueError("metric 'mahalanobis' needs one of V and VI in metric_params")
    name = f"metric_params[{keys[0]!r}]"
    source = matrix_in_column_order(params[keys[0]], names, name)
    given = np.atleast_2d(as_floats(source, name, rounds=True))
    if given.shape != (n_features, n_features):
        raise ValueError(f"{name} must have shape {(n_features, n_features)}; got {given.shape}")
    check_range(given, name, source)

    # Only the symmetric part of VI counts in d @ VI @ d.
    matrix = given.astype(np.float64) / 2 + given.T.astype(np.float64) / 2
    scales = np.sqrt(np.abs(matrix.diagonal()))
    tolerance = ROUNDING_TOLERANCE * np.outer(scales, scales)
    upper, order = _pivoted_cholesky(matrix)
    restored = np.ix_(np.argsort(order), np.argsort(order))
    if keys == ["V"]:
        if (np.abs(given - matrix) > tolerance).any():
            raise ValueError(f"{name} is a covariance, so it must be symmetric; it is not")
        if not upper.diagonal().all():
            raise ValueError(
                f"{name} must be positive definite. If a feature is constant or redundant, "
                "pass VI=np.linalg.pinv(V) instead"
            )
        return np.ascontiguousarray(_invert_upper(upper)[restored])

    whitening = np.ascontiguousarray(upper.T[restored])
    # Where a pseudo-inverse should be 0, it has errors in proportion to its largest entry.
    # Those off the diagonal also grow with its condition number.
    eps = float(np.finfo(given.dtype).eps)
    tolerance += np.where(np.eye(n_features), n_features * eps, eps**0.5) * scales.max() ** 2
    if (np.abs(whitening @ whitening.T - matrix) > tolerance).any():
        raise ValueError(
            f"{name} must be positive semi-definite, or some squared distances are negative. "
            "If it is the inverse of a nearly singular V, use np.linalg.pinv(V, hermitian=True)"
        )
    return whitening


def _pivoted_cholesky(matrix: Vector) -> tuple[Vector, NDArray[np.intp]]:
    """Return U and an order of the axes in which ``U.T @ U`` is a positive semi-definite matrix.

    Each step takes the axis with the most of its diagonal left. Once only rounding errors are
    left, the remaining rows of U stay zero.
    """
    size = len(matrix)
    upper, order, left = np.zeros((size, size)), np.arange(size), matrix.diagonal().copy()
    noise = 4 * size * np.finfo(np.float64).eps * np.abs(left)
    for step in range(size):
        candidates = np.where(left[step:] > noise[step:], left[step:], 0)
        if not candidates.any():
            break
        pivot = step + int(candidates.argmax())
        for by_axis in upper.T, order, left, noise:
            by_axis[[step, pivot]] = by_axis[[pivot, step]]
        rest = slice(step + 1, None)
        upper[step, step] = root = np.sqrt(left[step])
        row = matrix[order[step], order[rest]] - _product(upper[:step, step], upper[:step, rest])
        # The exact factor obeys this bound, which stops a tiny pivot from magnifying errors.
        bound = np.sqrt(np.maximum(left[rest], 0) + noise[rest])
        upper[step, rest] = np.clip(row / root, -bound, bound)
        left[rest] -= np.square(upper[step, rest])
    return upper, order


def _invert_upper(upper: Vector) -> Vector:
    inverse = np.diag(1 / upper.diagonal())
    for row in reversed(range(len(upper))):
        rest = slice(row + 1, None)
        inverse[row, rest] -= _product(upper[row, rest], inverse[rest, rest]) / upper[row, row]
    return inverse


def _product(vector: Vector, matrix: Vector) -> Vector:
    """``vector @ matrix``, without BLAS."""
    return (vector[:, None] * matrix).sum(axis=0)
