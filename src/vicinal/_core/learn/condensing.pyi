from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric

class FindCopies(Job):
    def __init__(
        self, points: NDArray[Any], slots: NDArray[Any], first_copies: NDArray[Any]
    ) -> None: ...

def tile_values(dims: int, capacity: int) -> int: ...

class Shortlist:
    def __init__(
        self,
        compiled: CompiledMetric,
        points: NDArray[Any],
        codes: NDArray[Any],
        reach: NDArray[Any],
        wrong: NDArray[Any],
        rows: NDArray[Any],
        tiles: NDArray[Any],
    ) -> None: ...
    @property
    def count(self) -> int: ...
    def reset(self, rows: NDArray[Any]) -> None: ...
    def visit(self, rows: NDArray[Any]) -> int: ...
