from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric

class ListPairs(Job):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        boxes: NDArray[Any],
        children: NDArray[Any],
        compiled: CompiledMetric,
        limit: float,
        runs: NDArray[Any],
        partners: NDArray[Any],
    ) -> None: ...
    @property
    def used(self) -> int: ...

class WritePairs(Job):
    def __init__(
        self, runs: NDArray[Any], partners: NDArray[Any], offsets: NDArray[Any], pairs: NDArray[Any]
    ) -> None: ...
