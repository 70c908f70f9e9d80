"""Transforms of the coordinates, after which a metric is a plain Minkowski sum.

Those that change the space write float64 rows to ``out``. ``name`` is what errors call the rows.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal._common.threads import run
from vicinal._common.validation import Floats, Vector, check_range
from vicinal._core.metric import transforms

# An angle that was rounded to float32 may lie just past its end.
_ANGLE_SLACK = 1 + 1e-6
LARGEST_ANGLES = np.pi / 2 * _ANGLE_SLACK, 2 * np.pi * _ANGLE_SLACK


def to_unit_length(rows: Floats, out: Floats, name: str, workers: int | None) -> None:
    run(transforms.ToUnitLength(rows, out), workers)
    refuse_zero_rows(np.flatnonzero(np.isnan(out[:, 0])), name)


def refuse_zero_rows(rows: NDArray[np.intp], name: str) -> None:
    if len(rows):
        raise ValueError(f"{name} has a zero vector in row {rows[0]}, which has no cosine distance")


def to_sphere(rows: Floats, out: Floats, name: str, workers: int | None) -> None:
    _check_radians(rows, name)
    run(transforms.ToSphere(rows, out), workers)


def whiten(
    rows: Floats, out: Floats, name: str, workers: int | None, centre: Vector, whitening: Vector
) -> None:
    run(transforms.Whiten(rows, out, centre, whitening), workers)
    check_range(out, f"{name}, once whitened,")


def wrap(points: Floats, periods: Vector) -> Floats:
    """Move points into a periodic box. If all are inside, the same array is returned."""
    if points.min(initial=0) >= 0 and points.max(initial=0) < periods.min():
        return points
    outside = ((points < 0) | (points >= periods)) & (periods < np.inf)
    if not outside.any():
        return points
    wrapped = np.mod(points, periods, out=points.astype(np.float64), where=outside)
    # A value just below 0 wraps to the side itself.
    wrapped[wrapped == periods] = 0
    with np.errstate(over="ignore"):
        narrow = wrapped.astype(points.dtype, copy=False)
    return narrow if (narrow[outside] == wrapped[outside]).all() else wrapped


def _check_radians(points: Floats, name: str) -> None:
    for column, angle in enumerate(("latitude", "longitude")):
        faults = np.abs(points[:, column]) > LARGEST_ANGLES[column]
        if faults.any():
            row = faults.argmax()
            raise ValueError(
                f"{name} has {angle} {points[row, column]} in row {row}; haversine takes "
                "(latitude, longitude) in radians, so convert degrees with np.radians"
            )
