from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from vicinal._core.job import Job
from vicinal._core.measure import Measure
from vicinal._core.structure import Structure

MOST_AXES: int

def radius_within(measure: Measure, sum: float) -> float: ...

class HashedCells(Structure):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any] | None,
        axes: Sequence[tuple[int, float, float, float, int]],
        keys: NDArray[Any],
        next_rows: NDArray[Any],
        table: NDArray[Any],
    ) -> None: ...

class Fill(Job):
    def __init__(self, cells: HashedCells) -> None: ...
