"""One chunk's index, as it lives on a worker. merging.py describes the form of its answers."""

import sys
from typing import Any

import numpy as np

from vicinal._common.blocks import blocks_of
from vicinal._common.memory import ranges
from vicinal._common.validation import as_narrow_table, as_table
from vicinal.dask.keys import Keys
from vicinal.dask.routing import Request
from vicinal.index.chooser import build_fastest
from vicinal.index.metrics import Metric

# NumPy reduces long rows many times faster than short ones.
ROWS_FOLDED = 64


class Shard:
    def __init__(self, chunk: Any, first_id: int, metric: Metric, workers: int | None) -> None:
        self.name = f"X[{first_id}:{first_id + len(chunk)}]"
        self.first_id = first_id
        narrow, self.keys = as_narrow_table(chunk), Keys(metric)
        points = as_table(chunk, self.name) if narrow is None else narrow
        corners, self.is_safe = [], True
        for rows in blocks_of(*points.shape):
            name = f"X[{first_id + rows.start}:{first_id + rows.stop}]"
            transformed = metric.transform(as_table(points[rows], name), name)
            corners.append(_bounding_box(transformed))
            self.is_safe &= self.keys.is_safe(transformed)
        self.box = _bounding_box(np.vstack(corners))
        self.index = build_fastest(points, metric, workers)

    def __sizeof__(self) -> int:
        """Dask places and spills data by this figure."""
        return self.index.nbytes

    def nearest(self, request: Request) -> tuple[Any, Any]:
        """Which queries found anything, and their neighbours, padded with an infinite key."""
        k = min(request.per_shard, len(self.index))
        keys, ids = self.index.with_sums().query(
            request.queries, k, max_distance=self._limits(request)
        )
        if not request.is_safe:
            distances, ids = self.index.query(request.queries, k, max_distance=request.radii)
            keys = np.where(ids < len(self.index), self.keys.encode(keys, distances), np.inf)
        found = np.flatnonzero(keys[:, 0] < np.inf)
        neighbors = np.empty(keys.shape, complex)
        neighbors.real, neighbors.imag = keys, ids + self.first_id
        return found, neighbors if len(found) == len(keys) else neighbors[found]

    def within(self, request: Request) -> tuple[Any, Any, Any]:
        """Each query's number of hits, and the keys and ids of them all."""
        hits = by_sums = self.index.with_sums().query_radius(request.queries, self._limits(request))
        keys = by_sums.distances
        if not request.is_safe:
            # Both lists of a query have the sums that are in range at the same positions.
            hits = self.index.query_radius(request.queries, request.radii)
            shared = np.minimum(np.diff(hits.offsets), np.diff(by_sums.offsets))
            sums = np.full(len(hits.ids), np.inf)
            known = by_sums.distances[ranges(by_sums.offsets[:-1], shared)]
            sums[ranges(hits.offsets[:-1], shared)] = known
            keys = self.keys.encode(sums, hits.distances)
        return np.diff(hits.offsets), keys, hits.ids + self.first_id

    def count(self, request: Request) -> np.ndarray:
        return self.index.count_radius(request.queries, request.radii)

    def _limits(self, request: Request) -> np.ndarray:
        """The largest sums to find. Any that underflowed may be within a tiny radius."""
        limits = self.index.metric.limits(request.radii)
        return limits if request.is_safe else np.maximum(limits, 2 * sys.float_info.min)


def _bounding_box(points: np.ndarray) -> np.ndarray:
    spare, dims = len(points) % ROWS_FOLDED, points.shape[1]
    if len(points) > ROWS_FOLDED:
        folded = points[spare:].reshape(-1, ROWS_FOLDED * dims)
        extremes = np.reshape([folded.min(axis=0), folded.max(axis=0)], (-1, dims))
        points = np.vstack([points[:spare], extremes])
    return np.array([points.min(axis=0), points.max(axis=0)], np.float64)
