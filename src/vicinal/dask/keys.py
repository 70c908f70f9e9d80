"""One float per neighbour, which sorts as a single index does and gives back its distance.

An index orders neighbours by their sums, since distinct sums can round to one distance. So among
safe points, whose sums neither underflow nor overflow, the key is the sum.

Elsewhere an index orders by distance those whose sums left the range. Floats that are not negative
sort as their bits do, so the three kinds are laid end to end as integers: tiny distances, then
sums, then huge distances. With negative keys, there are just enough floats to stand for them all.
"""

import sys

import numpy as np

from vicinal._common.blocks import blocks_of
from vicinal._common.memory import Integers
from vicinal._common.validation import Floats, Vector
from vicinal.index.metrics import Metric

_INF_BITS = int(np.float64(np.inf).view(np.int64))
# Rounding can put a tiny or huge distance a few floats inside the range that sums serve.
_SLACK = 1 << 16


def _reflect(codes: Integers) -> Integers:
    """Turn an integer into the bits of the float that has the same rank, or back."""
    return np.where(codes < 0, np.iinfo(np.int64).min - codes, codes)


class Keys:
    """The keys under one metric. A missing neighbour's is inf."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        ends = metric.distances([sys.float_info.min, sys.float_info.max])
        self.largest_tiny_sum = float(metric.limits(ends)[0])
        smallest, largest = ends.view(np.int64).tolist()
        # Each shift is added to the bits of a number of its kind.
        self.tiny_shift = 1 - _INF_BITS
        self.sum_shift = self.tiny_shift + smallest + _SLACK
        self.huge_start = self.sum_shift + _INF_BITS
        self.huge_shift = self.huge_start - largest + _SLACK

    def is_safe(self, points: Floats) -> bool:
        """Whether sums stay in range between any of these transformed points and others as safe."""
        metric = self.metric
        if not (metric.p and metric.root in ("usual", "arc")):
            return True
        root = 1 / metric.p or 1
        weights = [1.0] if metric.weights is None else metric.weights[metric.weights > 0].tolist()
        # Distinct floats differ by at least 2**-53 of the smaller one.
        least = sys.float_info.min**root * 2.0**54 / min(weights, default=1)
        most = sys.float_info.max**root / (4 * metric.dims * max(weights, default=1))
        sides = [] if metric.periods is None else [metric.periods[metric.periods < np.inf]]
        for values in *sides, *(points[rows] for rows in blocks_of(*points.shape)):
            sizes = np.abs(values, dtype=np.float64)
            if sizes.max(initial=0) > most or ((sizes < least) & (sizes > 0)).any():
                return False
        return True

    def encode(self, sums: Vector, distances: Vector) -> Vector:
        """The keys of neighbours among points that are not all safe. Even inf gets a finite one."""
        codes = sums.view(np.int64) + self.sum_shift
        is_tiny, is_huge = sums <= self.largest_tiny_sum, sums == np.inf
        bits = distances.view(np.int64)
        codes[is_tiny] = bits[is_tiny] + self.tiny_shift
        codes[is_huge] = bits[is_huge] + self.huge_shift
        return _reflect(codes).view(np.float64)

    def distances(self, keys: Vector, is_safe: bool) -> Vector:
        if is_safe:
            return self.metric.distances(keys)
        codes = _reflect(np.ascontiguousarray(keys).view(np.int64))
        is_tiny, is_huge = codes < self.sum_shift, codes >= self.huge_start
        sums = np.clip(codes, self.sum_shift, self.huge_start) - self.sum_shift
        distances = self.metric.distances(sums.view(np.float64))
        distances[is_tiny] = (codes[is_tiny] - self.tiny_shift).view(np.float64)
        is_huge &= codes != _INF_BITS
        distances[is_huge] = (codes[is_huge] - self.huge_shift).view(np.float64)
        return distances
