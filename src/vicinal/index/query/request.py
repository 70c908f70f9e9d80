"""The first step of a query: checking its arguments."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal._common.blocks import row_slices
from vicinal._common.labels import in_column_order
from vicinal._common.missing import with_nan_for_missing, with_stand_ins
from vicinal._common.progress import Bar
from vicinal._common.validation import (
    Floats,
    Vector,
    as_bytes,
    as_features,
    as_floats,
    as_mask,
    as_size,
    as_sizes,
    check_width,
)
from vicinal.index.metrics import Metric
from vicinal.index.segments.snapshot import Mask, Snapshot

# One radius for all the queries, or one for each.
Radii = float | Vector

MOST_QUERIES = 2**32 - 1
# Larger arrays of queries are converted in blocks of this many values.
CONVERTED_VALUES = 1 << 21


@dataclass(slots=True)
class Request:
    """Checked queries, and what they search. A plan may replace `snapshot` by a faster equal."""

    snapshot: Snapshot
    queries: Floats  # in the coordinates that are compared, if `is_converted`
    radii: Radii = math.inf
    mask: Mask | None = None
    eps: float = 0
    workers: int | None = 1
    shape: tuple[int, ...] = ()  # of the caller's queries, without the last axis
    own_ids: Vector | None = None  # of queries that are stored points, and must not find themselves
    by_id: bool = False  # whether those are in a segment's order, and their ids are their rows
    is_converted: bool = True
    later_queries: int = 0  # in the blocks still to come
    bar: Bar | None = None

    @property
    def limits(self) -> Radii:
        """The largest sum within each radius."""
        metric, radii = self.snapshot.metric, self.radii
        if isinstance(radii, float):
            return radii if radii == math.inf else metric.compiled.limit(radii)
        return metric.limits(radii)

    def blocks(self) -> Iterator[tuple[slice, Request]]:
        """Converted requests for consecutive rows, so that no call copies all its queries."""
        if self.is_converted:
            yield slice(None), self
            return
        count, metric = len(self.queries), self.snapshot.metric
        for rows in row_slices(count, CONVERTED_VALUES // metric.dims):
            try:
                queries, _, is_whole = as_queries(self.queries[rows], metric, self.workers)
            except ValueError:
                as_queries(self.queries, metric, self.workers)  # This names the true row.
                raise
            radii = self.radii if isinstance(self.radii, float) else self.radii[rows]
            radii = _nothing_unless(is_whole, radii)
            block = replace(self, queries=queries, radii=radii, later_queries=count - rows.stop)
            yield rows, block
            self.snapshot = block.snapshot

    def places_of(self, chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Where in `queries` to find those whose rows of results are chosen."""
        if self.by_id:
            assert self.own_ids is not None
            chosen = chosen[self.own_ids.astype(np.intp)]
        return np.flatnonzero(chosen)

    def radii_at(self, places: NDArray[np.int64]) -> Radii:
        """Those of the queries at these places."""
        if isinstance(self.radii, float):
            return self.radii
        if self.by_id and self.own_ids is not None:
            places = self.own_ids[places].astype(np.int64)
        return self.radii[places]


def check_request(
    snapshot: Snapshot,
    Q: ArrayLike | None,
    radii: ArrayLike,
    radii_name: str,
    mask: ArrayLike | None,
    eps: float,
    workers: int | None,
) -> Request:
    """With ``Q=None`` the queries are the stored points, each without itself."""
    is_whole = None
    if Q is None:
        request = of_stored_points(snapshot)
    elif _is_worth_blocks(Q, snapshot.metric):
        queries: Any = Q
        request = Request(snapshot, queries, shape=queries.shape[:1], is_converted=False)
    else:
        queries, shape, is_whole = as_queries(Q, snapshot.metric, workers)
        request = Request(snapshot, queries, shape=shape)
    if len(request.queries) > MOST_QUERIES:
        raise ValueError(f"Q has too many rows: one call takes at most {MOST_QUERIES:,}")
    request.eps, request.mask = as_size(eps, "eps"), as_mask(mask, snapshot.next_id)
    request.radii = _nothing_unless(
        is_whole, _as_radii(radii, radii_name, request.shape, snapshot.metric.is_signed)
    )
    request.workers = workers
    if request.eps and snapshot.metric.is_signed:
        raise ValueError("eps has no meaning for inner products, which can be 0 or negative")
    return request


def of_stored_points(snapshot: Snapshot) -> Request:
    by_id = snapshot.is_compact and snapshot.count == snapshot.next_id > 0
    if by_id:
        ids, points = snapshot.segments[0].ids, snapshot.segments[0].points
    else:
        ids, points = snapshot.in_id_order()
    return Request(snapshot, points, shape=(snapshot.count,), own_ids=ids, by_id=by_id)


def as_points_of(values: ArrayLike, name: str, metric: Metric) -> NDArray[Any]:
    """An array of shape (..., d) in the metric's columns, whose values are not yet checked."""
    omits = metric.omits_missing
    if metric.word is not None:
        values = in_column_order(values, metric.feature_names, name)
        codes = as_bytes(values, name, metric.word.itemsize)
        check_width(np.shape(values), metric.n_features, name)
        return codes
    values = with_nan_for_missing(values, name) if omits else values
    return as_features(values, name, metric.n_features, metric.feature_names, allows_nan=omits)


def as_queries(
    Q: ArrayLike, metric: Metric, workers: int | None
) -> tuple[Floats, tuple[int, ...], Mask | None]:
    """Checked rows in the coordinates that are compared, and the shape of Q without d.

    If any rows stand in for ones with missing values, also say which do not.
    """
    points, is_whole = as_floats(as_points_of(Q, "Q", metric), "Q"), None
    rows = points if points.ndim == 2 else points.reshape(-1, points.shape[-1])
    if metric.omits_missing:
        rows, is_whole = with_stand_ins(rows)
    return metric.transform(rows, "Q", workers), points.shape[:-1], is_whole


def _nothing_unless(is_whole: Mask | None, radii: Radii) -> Radii:
    """No point is within a radius of -inf."""
    return radii if is_whole is None else np.where(is_whole, radii, -np.inf)


def _is_worth_blocks(Q: Any, metric: Metric) -> bool:
    if type(Q) is not np.ndarray or Q.size <= 2 * CONVERTED_VALUES or Q.ndim != 2:
        return False
    is_ready = Q.dtype in (np.float32, np.float64) and Q.flags.c_contiguous
    return Q.dtype.kind in "biuf" and (metric.changes_space or not is_ready)


def _as_radii(radii: ArrayLike, name: str, shape: tuple[int, ...], signed: bool) -> Radii:
    if type(radii) is float:
        return as_size(radii, name, signed)
    sizes = as_sizes(radii, name, signed)
    if not sizes.ndim:
        return float(sizes)
    if sizes.shape != shape:
        raise ValueError(f"{name} must be one number, or have shape {shape}; got {sizes.shape}")
    return sizes.ravel()
