from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

def all_finite(points: NDArray[Any]) -> bool: ...

class Gather(Job):
    def __init__(
        self,
        source: NDArray[Any],
        source_ids: NDArray[Any] | None,
        first_id: float,
        order: NDArray[Any] | None,
        target: NDArray[Any],
        target_ids: NDArray[Any],
    ) -> None: ...
    @property
    def met_non_finite(self) -> bool: ...
