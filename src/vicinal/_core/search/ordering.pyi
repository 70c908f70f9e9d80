from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric
from vicinal._core.search.structure import Structure

class Locate(Job):
    def __init__(
        self,
        structure: Structure,
        compiled: CompiledMetric,
        queries: NDArray[Any],
        rows: NDArray[Any] | None,
        k: int,
        nearby: NDArray[Any],
    ) -> None: ...
    def sort(self, order: NDArray[Any]) -> None: ...
