from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

def table_shape(dims: int, n_classes: int) -> tuple[int, int]: ...

class Summarise(Job):
    def __init__(
        self, points: NDArray[Any], codes: NDArray[Any] | None, table: NDArray[Any]
    ) -> None: ...
    def results(self) -> tuple[NDArray[Any], ...]: ...
