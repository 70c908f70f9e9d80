"""One chunk's index, as it lives on a worker. merging.py describes the form of its answers."""

from typing import Any

import numpy as np

from vicinal._common.validation import as_table
from vicinal.dask.routing import Request
from vicinal.index.chooser import build_fastest
from vicinal.index.metrics import Metric

# NumPy reduces long rows many times faster than short ones.
ROWS_FOLDED = 64


class Shard:
    def __init__(self, chunk: Any, first_id: int, metric: Metric, workers: int | None) -> None:
        self.name = f"X[{first_id}:{first_id + len(chunk)}]"
        self.first_id = first_id
        points = as_table(chunk, self.name)
        self.box = _bounding_box(metric.transform(points, self.name))
        self.index = build_fastest(points, metric, workers).with_sums()

    def __sizeof__(self) -> int:
        """Dask places and spills data by this figure."""
        return self.index.nbytes

    def nearest(self, request: Request) -> tuple[Any, Any]:
        """Which queries found anything, and their neighbours, padded with an infinite sum."""
        k = min(request.per_shard, len(self.index))
        sums, ids = self.index.query(request.queries, k, max_distance=request.limits)
        found = np.flatnonzero(sums[:, 0] < np.inf)
        neighbors = np.empty(sums.shape, complex)
        neighbors.real, neighbors.imag = sums, ids + self.first_id
        return found, neighbors if len(found) == len(sums) else neighbors[found]

    def within(self, request: Request) -> tuple[Any, Any, Any]:
        hits = self.index.query_radius(request.queries, request.limits)
        return np.diff(hits.offsets), hits.distances, hits.ids + self.first_id

    def count(self, request: Request) -> np.ndarray:
        return self.index.count_radius(request.queries, request.limits)


def _bounding_box(points: np.ndarray) -> np.ndarray:
    spare, dims = len(points) % ROWS_FOLDED, points.shape[1]
    if len(points) > ROWS_FOLDED:
        folded = points[spare:].reshape(-1, ROWS_FOLDED * dims)
        extremes = np.reshape([folded.min(axis=0), folded.max(axis=0)], (-1, dims))
        points = np.vstack([points[:spare], extremes])
    return np.array([points.min(axis=0), points.max(axis=0)], np.float64)
