"""Transforms of the coordinates, after which a metric is a plain Minkowski sum."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.threads import run
from vicinal._common.validation import Floats, as_floats, as_points, check_range
from vicinal._core.metric import transforms

if TYPE_CHECKING:
    from vicinal.index.metrics import Metric

Vector = NDArray[np.float64]

# An angle that was rounded to float32 may lie just past its end.
_ANGLE_SLACK = 1 + 1e-6


def to_unit_length(_: "Metric", rows: Floats, out: Floats, name: str, workers: int | None) -> None:
    run(transforms.ToUnitLength(rows, out), workers)
    zero = np.isnan(out[:, 0])
    if zero.any():
        raise ValueError(
            f"{name} has a zero vector in row {zero.argmax()}, which has no cosine distance"
        )


def to_sphere(_: "Metric", rows: Floats, out: Floats, name: str, workers: int | None) -> None:
    _check_radians(rows, name)
    run(transforms.ToSphere(rows, out), workers)


def whiten(metric: "Metric", rows: Floats, out: Floats, name: str, workers: int | None) -> None:
    assert metric.whitening is not None
    centre = np.zeros(metric.dims) if metric.centre is None else metric.centre
    run(transforms.Whiten(rows, out, centre, metric.whitening), workers)
    check_range(out, f"{name}, once whitened,")


def whitening_from(params: dict[str, Any], n_features: int) -> Vector:
    """The matrix W for which |(x - y) @ W| is the Mahalanobis distance."""
    names = [name for name in ("V", "VI") if params.get(name) is not None]
    if len(names) != 1:
        raise ValueError("metric 'mahalanobis' needs one of V and VI in metric_params")
    name = f"metric_params[{names[0]!r}]"
    matrix = np.atleast_2d(as_floats(params[names[0]], name))
    matrix = as_points(matrix, name).astype(np.float64)
    if matrix.shape != (n_features, n_features):
        raise ValueError(f"{name} must have shape {(n_features, n_features)}; got {matrix.shape}")
    scale = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > 1e-4 * np.outer(scale, scale)).any():
        raise ValueError(f"{name} must be symmetric and positive definite; it is not symmetric")
    try:
        factor = np.linalg.cholesky(matrix / 2 + matrix.T / 2)
    except np.linalg.LinAlgError:
        factor = np.zeros_like(matrix)
    # Rounding can let a singular matrix through the factorisation.
    if (np.diag(factor) <= 4e-8 * math.sqrt(n_features) * scale).any():
        raise ValueError(f"{name} must be positive definite; is a feature constant or redundant?")
    return np.ascontiguousarray(factor if names == ["VI"] else np.linalg.inv(factor).T)


def wrap(points: Floats, periods: Vector) -> Floats:
    outside = ((points < 0) | (points >= periods)) & (periods < np.inf)
    if not outside.any():
        return points
    wrapped = np.mod(points, periods, out=points.astype(np.float64), where=outside)
    # A value just below 0 wraps to the side itself.
    wrapped[wrapped == periods] = 0
    return wrapped


def _check_radians(points: Floats, name: str) -> None:
    for column, (angle, end) in enumerate((("latitude", np.pi / 2), ("longitude", 2 * np.pi))):
        faults = np.abs(points[:, column]) > end * _ANGLE_SLACK
        if faults.any():
            row = faults.argmax()
            raise ValueError(
                f"{name} has {angle} {points[row, column]} in row {row}; haversine takes "
                "(latitude, longitude) in radians, so convert degrees with np.radians"
            )
