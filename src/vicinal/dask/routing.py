"""Which queries each shard must see, judged by the shards' bounding boxes."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from vicinal.index.metrics import Metric
from vicinal.index.validation import as_sizes, as_table

# NumPy's powers and order of summation round differently from the core's, by far less than this.
ROUNDING_MARGIN = 1e-9


class Plan:
    """Queries, the largest sum that each one wants, and by shard number the rows to ask."""

    def __init__(self, queries: np.ndarray, limits: np.ndarray, rows: dict[int, Any]) -> None:
        self.queries, self.limits = queries, limits
        self.rows = {number: asked for number, asked in rows.items() if len(asked)}

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (self.queries, self.limits, *self.rows.values()))

    def request(self, number: int) -> tuple[np.ndarray, np.ndarray] | None:
        rows = self.rows.get(number)
        return None if rows is None else (self.queries.take(rows, axis=0), self.limits[rows])


class Router:
    """`boxes` has shape (n_shards, 2, dims): corners, in the metric's transformed coordinates."""

    def __init__(self, boxes: np.ndarray, metric: Metric) -> None:
        self.boxes, self.metric = boxes, metric

    def to_all_in_reach(self, queries: Any, radii: Any, name: str, radii_name: str) -> Plan:
        queries, limits = self._checked(queries, radii, name, radii_name)
        rows = {n: np.flatnonzero(bound <= limits) for n, bound in self._bounds(queries, name)}
        return Plan(queries, limits, rows)

    def to_nearest(self, queries: Any, radii: Any, name: str, radii_name: str) -> Plan:
        queries, limits = self._checked(queries, radii, name, radii_name)
        least, nearest = np.full(len(queries), np.inf), np.full(len(queries), -1)
        # Equally near shards take turns, or boxes that overlap would leave one with all the work.
        turn = np.arange(len(queries)) % max(len(self.boxes), 1)
        for number, bound in self._bounds(queries, name):
            nearest[(bound < least) | ((bound == least) & (turn >= number))] = number
            np.minimum(least, bound, out=least)
        nearest[least > limits] = -1
        rows = {number: np.flatnonzero(nearest == number) for number in range(len(self.boxes))}
        return Plan(queries, limits, rows)

    def to_the_rest(self, first: Plan, best: np.ndarray) -> Plan:
        """The shards not yet asked that could hold a better point, or an equal with a lower id."""
        limits = np.minimum(first.limits, best[:, -1].real)
        rows = {}
        for number, bound in self._bounds(first.queries, "Q"):
            bound[first.rows.get(number, [])] = np.nan
            rows[number] = np.flatnonzero(bound <= limits)
        return Plan(first.queries, limits, rows)

    def _checked(self, queries: Any, radii: Any, name: str, radii_name: str) -> tuple[Any, Any]:
        queries = as_table(queries, name)
        limits = self.metric.limits(as_sizes(radii, radii_name))
        return queries, np.full(len(queries), limits)

    def _bounds(self, queries: np.ndarray, name: str) -> Iterator[tuple[int, np.ndarray]]:
        """For each shard, a finite sum for each query that none of its points can be under."""
        metric = self.metric
        axes = np.ascontiguousarray(metric.transform(queries, name).T, np.float64)
        for number, (lower, upper) in enumerate(self.boxes[..., None]):
            with np.errstate(over="ignore", under="ignore"):
                gaps = np.abs(axes - np.clip(axes, lower, upper))
                if metric.periods is not None:
                    farthest = np.maximum(np.abs(axes - lower), np.abs(axes - upper))
                    np.minimum(gaps, metric.periods[:, None] - farthest, out=gaps)
                if metric.weights is not None:
                    gaps *= metric.weights[:, None]
                if metric.p == np.inf:
                    sums = gaps.max(axis=0)
                else:
                    sums = (gaps**metric.p if metric.p else gaps > 0).sum(axis=0)
                bound = np.minimum(sums, sys.float_info.max) * (1 - ROUNDING_MARGIN)
            # Below the least normal number, rounding errors are absolute.
            yield number, bound - sys.float_info.min
