from typing import Any, final

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric
from vicinal._core.metric.transforms import Transform
from vicinal._core.search.structure import Structure

@final
class Searcher(Job):
    def __init__(
        self,
        structures: tuple[Structure, ...],
        compiled: CompiledMetric,
        size: int,
        missing_id: int,
        removals: tuple[NDArray[Any], int, int] | None,
        transform: Transform | None,
        bounds: NDArray[Any],
    ) -> None: ...
    def mend_with(self, structures: tuple[Structure, ...], rescaled: CompiledMetric) -> None: ...
    def addresses(self) -> tuple[int, int, int, int]: ...
