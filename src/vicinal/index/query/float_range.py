"""Refusing an answer in which a sum overflowed, or underflowed between distinct points.

The core only reports that some sum left the range of float64, which the CPU's flags tell it for
nothing. That sum may be in no answer, so the answer itself is checked here.
"""

import sys

import numpy as np
from numpy.typing import NDArray

from vicinal._common.validation import Floats
from vicinal.index.metrics import Vector
from vicinal.index.segments.snapshot import Snapshot


def check_answer(
    snapshot: Snapshot,
    queries: Floats | None,
    distances: Vector,
    ids: NDArray[np.int64],
    row_starts: NDArray[np.int64],
) -> None:
    """The answer is flat. Without ``queries``, row i belongs to the stored point with id i."""
    metric = snapshot.metric
    found = ids < snapshot.next_id
    # Differences and their sums are exact when subnormal; products are not.
    multiplies = metric.p not in (1, np.inf) or metric.weights is not None
    tiny = distances < metric.distances(sys.float_info.min if multiplies else 0)
    places = np.flatnonzero(found & (np.isinf(distances) | tiny))
    if not len(places):
        return
    rows = np.searchsorted(row_starts, places, side="right") - 1
    asked = snapshot.points_of(rows) if queries is None else queries[rows]
    differs = asked != snapshot.points_of(ids[places])
    if metric.weights is not None:
        differs &= metric.weights > 0
    faults = np.flatnonzero(differs.any(axis=1))
    if len(faults):
        row, place = rows[faults[0]], places[faults[0]]
        fault, advice = ("underflows", "up") if tiny[place] else ("overflows", "down")
        raise ValueError(
            f"the distance from query row {row} to id {ids[place]} {fault}: with p={metric.p:g}, "
            "its sum of powers is outside the range of float64, 2e-308 to 2e308. "
            f"Scale the data {advice}, or use a smaller p"
        )
