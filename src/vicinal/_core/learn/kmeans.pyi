from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

CANDIDATES: int

class Cluster(Job):
    def __init__(
        self,
        points: NDArray[Any],
        rows: NDArray[Any],
        starts: NDArray[Any],
        draws: NDArray[Any],
        centres: NDArray[Any],
        counts: NDArray[Any],
    ) -> None: ...

class Assign(Job):
    def __init__(
        self, points: NDArray[Any], centres: NDArray[Any], owners: NDArray[Any]
    ) -> None: ...
