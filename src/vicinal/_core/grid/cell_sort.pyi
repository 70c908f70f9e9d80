from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

class CellSort(Job):
    def __init__(
        self,
        points: NDArray[Any],
        axes: NDArray[Any],
        cells: NDArray[Any],
        starts: NDArray[Any] | None,
        order: NDArray[Any] | None,
    ) -> None: ...
    def next_pass(self) -> None: ...
