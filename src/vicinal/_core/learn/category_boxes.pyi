from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

TILE_BOXES: int

def state_values(dims: int) -> int: ...
def count_boxes(state: NDArray[Any]) -> int: ...

class BoxJob(Job):
    def __init__(
        self,
        state: NDArray[Any],
        boxes: tuple[NDArray[Any], ...],
        rows: NDArray[Any],
        row_codes: NDArray[Any],
    ) -> None: ...

class Classify(BoxJob): ...

class Learn(BoxJob):
    def __init__(
        self,
        state: NDArray[Any],
        boxes: tuple[NDArray[Any], ...],
        rows: NDArray[Any],
        row_codes: NDArray[Any],
        vigilance: float,
    ) -> None: ...
