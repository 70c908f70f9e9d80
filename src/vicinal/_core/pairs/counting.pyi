from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric

class WeightedTree:
    def __init__(
        self,
        points: NDArray[Any],
        boxes: NDArray[Any],
        children: NDArray[Any],
        weights: NDArray[Any],
    ) -> None: ...

class CountPairs(Job):
    def __init__(
        self,
        queries: WeightedTree,
        others: WeightedTree,
        compiled: CompiledMetric,
        limits: NDArray[Any],
        totals: NDArray[Any],
    ) -> None: ...
