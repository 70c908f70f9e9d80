"""Mending answers in which a sum overflowed or underflowed, though float64 holds the distance.

The CPU's flags tell the core for nothing that some sum left the range. Only then, or for a radius
whose own power underflows, are the queries concerned asked again under the metric's slow, rescaled
twin. Entries whose sums were in range stay as they were, since two sums can share one distance and
their order must not depend on which other sums a route happened to compute.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import Integers
from vicinal._common.validation import Vector
from vicinal.index.hits import Hits
from vicinal.index.metrics import Metric
from vicinal.index.query.request import Radii, Request
from vicinal.index.query.run import Goal, run

Flags = NDArray[np.bool_]


def is_in_doubt(request: Request, range_error: bool) -> bool:
    metric = request.snapshot.metric
    if not range_error and isinstance(request.radii, float) and not 0 < request.radii < 1:
        return False
    return metric.can_leave_range and (range_error or bool(np.any(_is_tiny(metric, request.radii))))


def needs_rescaling(metric: Metric, radii: Radii, range_error: bool) -> Any:
    """Whether the points within each radius may differ from those within its limit."""
    is_beyond = (radii == 0) | ((radii > metric.distances(sys.float_info.max)) & (radii < np.inf))
    return metric.can_leave_range & (_is_tiny(metric, radii) | (range_error & is_beyond))


def mend_nearest(request: Request, k: int, goal: Goal, distances: Vector, ids: Integers) -> None:
    metric = request.snapshot.metric
    is_found = ids < request.snapshot.next_id
    is_lost = is_found & _is_out_of_range(metric, distances)
    rows = is_lost.any(axis=1) | _is_tiny(metric, request.radii)
    # Only an overflow needs a search beyond the tiny distances, which come first.
    overflows = (is_lost & (distances == np.inf)).any(axis=1)
    radii = np.where(overflows, request.radii, np.minimum(request.radii, _smallest(metric)))
    sound = np.flatnonzero(is_found & ~is_lost & rows[:, None])
    _redo(replace(request, radii=radii), k, goal, rows, sound, distances, ids)


def mend_counts(request: Request, goal: Goal, counts: Integers, range_error: bool) -> Flags:
    """Return the rows whose hits only the rescaled metric can list."""
    metric, before = request.snapshot.metric, counts.copy()
    rows = np.broadcast_to(needs_rescaling(metric, request.radii, range_error), len(counts))
    run(_rescaled(request), 0, goal, request.places_of(rows))
    return (counts != before) | _is_tiny(metric, request.radii)


def mend_hits(request: Request, goal: Goal, hits: Hits, unlisted: Flags | None) -> None:
    counts = np.diff(hits.offsets)
    if unlisted is not None:
        hits.distances[np.repeat(unlisted, counts)] = 0
    is_lost = _is_out_of_range(request.snapshot.metric, hits.distances)
    rows = np.diff(np.append(0, is_lost.cumsum())[hits.offsets]) > 0
    sound = np.flatnonzero(~is_lost & np.repeat(rows, counts))
    _redo(request, 0, goal, rows, sound, hits.distances, hits.ids)


def mend_rows(request: Request, k: int, goal: Goal, rows: Flags) -> None:
    """Answer these rows afresh, for a goal that reduces the neighbours and keeps no distance."""
    rows = rows | _is_tiny(request.snapshot.metric, request.radii)
    run(_rescaled(request), k, goal, request.places_of(rows))


def _redo(
    request: Request,
    k: int,
    goal: Goal,
    rows: Flags,
    sound: Integers,
    distances: Vector,
    ids: Integers,
) -> None:
    kept = distances.flat[sound], ids.flat[sound]
    run(_rescaled(request), k, goal, request.places_of(rows))
    distances.flat[sound], ids.flat[sound] = kept


def _rescaled(request: Request) -> Request:
    snapshot = request.snapshot
    return replace(
        request, snapshot=snapshot.under(snapshot.metric.replace(rescales=True)), bar=None
    )


def _smallest(metric: Metric) -> float:
    """The distance of the smallest sum that keeps all its digits."""
    return float(metric.distances(sys.float_info.min))


def _is_tiny(metric: Metric, radii: Radii) -> Any:
    return (radii > 0) & (radii < _smallest(metric))


def _is_out_of_range(metric: Metric, distances: Vector) -> Flags:
    return (distances <= _smallest(metric)) | (distances == np.inf)
