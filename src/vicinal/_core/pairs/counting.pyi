from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric

class Weighed:
    def __init__(
        self,
        points: NDArray[Any],
        boxes: NDArray[Any],
        children: NDArray[Any],
        weights: NDArray[Any],
    ) -> None: ...

class Binning(Job):
    def __init__(
        self,
        queries: Weighed,
        others: Weighed,
        measure: CompiledMetric,
        limits: NDArray[Any],
        totals: NDArray[Any],
    ) -> None: ...
