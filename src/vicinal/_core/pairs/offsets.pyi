from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

class WriteOffsets(Job):
    def __init__(
        self,
        points: NDArray[Any],
        periods: NDArray[Any],
        pairs: NDArray[Any],
        offsets: NDArray[Any],
    ) -> None: ...
