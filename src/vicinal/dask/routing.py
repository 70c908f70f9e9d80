"""Which queries each shard must see, judged by the shards' bounding boxes."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vicinal._common.validation import as_sizes, as_table
from vicinal.dask.keys import Keys

# NumPy's powers and order of summation round differently from the core's, by far less than this.
ROUNDING_MARGIN = 1e-9
# Shards that overlap share a query's neighbours. Each is asked for its share, and this many
# standard deviations more.
SPARE_DEVIATIONS = 2.5
# If all k from each shard come to no more than this, that is cheaper than a second round.
FEW_NEIGHBORS = 50_000


class Request(NamedTuple):
    """A shard's part of a round."""

    queries: np.ndarray
    radii: np.ndarray
    is_safe: bool
    per_shard: int


@dataclass
class Round:
    """One round of a search: the queries, the radius of each, and each shard's rows.

    A search for the nearest asks for `per_shard` neighbours, to merge with those `known`.
    """

    queries: np.ndarray
    radii: np.ndarray
    is_safe: bool  # Whether the queries and all the points are safe; see keys.py.
    rows: dict[int, np.ndarray]
    per_shard: int = 0
    known: np.ndarray | None = None

    def __sizeof__(self) -> int:
        arrays = self.queries, self.radii, self.known, *self.rows.values()
        return sum(array.nbytes for array in arrays if array is not None)

    def request(self, number: int) -> Request | None:
        rows = self.rows.get(number)
        if rows is None:
            return None
        if len(rows) == len(self.queries):
            return Request(self.queries, self.radii, self.is_safe, self.per_shard)
        queries = self.queries.take(rows, axis=0)
        return Request(queries, self.radii[rows], self.is_safe, self.per_shard)


def _rows_where(wanted: Iterable[tuple[int, np.ndarray]]) -> dict[int, np.ndarray]:
    return {number: np.flatnonzero(mask) for number, mask in wanted if mask.any()}


def _per_shard(k: int, n_queries: int, n_asked: int) -> int:
    if n_asked * k <= FEW_NEIGHBORS:
        return k
    share = k * n_queries / n_asked
    return min(k, math.ceil(share + SPARE_DEVIATIONS * math.sqrt(share)))


class Router:
    """Knows each shard's first id, and its box: corners in the metric's transformed coordinates.

    `boxes` has shape (n_shards, 2, dims).
    """

    def __init__(self, boxes: np.ndarray, first_ids: list[int], keys: Keys, is_safe: bool) -> None:
        self.is_safe = is_safe
        self.boxes, self.first_ids, self.keys, self.metric = boxes, first_ids, keys, keys.metric

    def to_all_within(self, queries: Any, radii: Any, name: str, radii_name: str) -> Round:
        queries, radii, is_safe = self._checked(queries, radii, name, radii_name)
        limits = self.metric.limits(radii)
        wanted = ((number, bound <= limits) for number, bound in self._bounds(queries, name))
        return Round(queries, radii, is_safe, _rows_where(wanted))

    def to_nearest(self, k: int, queries: Any, radii: Any, name: str, radii_name: str) -> Round:
        """The shards that are nearest to each query: several, where their boxes overlap."""
        queries, radii, is_safe = self._checked(queries, radii, name, radii_name)
        least = self.metric.limits(radii)
        for _, bound in self._bounds(queries, name):
            np.minimum(least, bound, out=least)
        rows = _rows_where((n, bound <= least) for n, bound in self._bounds(queries, name))
        per_shard = _per_shard(k, len(queries), sum(map(len, rows.values())))
        return Round(queries, radii, is_safe, rows, per_shard)

    def to_the_rest(self, first: Round, best: np.ndarray) -> Round:
        """The shards that could hold a better point, or an equal with a lower id.

        A shard that was already asked can do so only if it was asked for fewer than k, and all of
        them are among the best. It is then asked again, and its first answer is dropped.
        """
        k, known = best.shape[1], best
        radii = np.minimum(first.radii, self.keys.distances(best[:, -1].real, first.is_safe))
        limits = self.metric.limits(radii)
        if first.per_shard < k:
            owners = np.searchsorted(self.first_ids, best.imag, side="right") - 1
            owners[best.real == np.inf] = -1
            known = best.copy()

        def wanted(number: int, bound: np.ndarray) -> np.ndarray:
            bound[first.rows.get(number, [])] = np.nan
            if first.per_shard < k:
                own = owners == number
                again = np.flatnonzero(np.count_nonzero(own, axis=1) == first.per_shard)
                known[again] = np.where(own[again], np.inf, known[again])
                bound[again] = -np.inf
            return bound <= limits

        rows = _rows_where((n, wanted(n, bound)) for n, bound in self._bounds(first.queries, "Q"))
        return Round(first.queries, radii, first.is_safe, rows, k, known)

    def _checked(self, queries: Any, radii: Any, name: str, radii_name: str) -> tuple[Any, ...]:
        queries = as_table(queries, name)
        is_safe = self.is_safe and self.keys.is_safe(self.metric.transform(queries, name))
        radii = as_sizes(radii, radii_name, self.metric.is_signed)
        return queries, np.full(len(queries), radii), is_safe

    def _bounds(self, queries: np.ndarray, name: str) -> Iterator[tuple[int, np.ndarray]]:
        """For each shard, a finite lower bound on the sum from each query to any of its points."""
        metric = self.metric
        axes = np.ascontiguousarray(metric.transform(queries, name).T, np.float64)
        for number, (lower, upper) in enumerate(self.boxes[..., None]):
            if not metric.family.has_boxes:
                yield number, np.full(len(queries), -sys.float_info.max)
                continue
            with np.errstate(over="ignore", under="ignore"):
                gaps = np.abs(axes - np.clip(axes, lower, upper))
                if metric.periods is not None:
                    # Going the other way round the period, the box's far side comes first.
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
            yield number, bound - 2 * sys.float_info.min
