from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

BLOCK_DONORS: int

class FindDonors(Job):
    def __init__(
        self,
        blocks: NDArray[Any],
        rows: NDArray[Any],
        offsets: NDArray[Any],
        means: NDArray[Any],
        ids: NDArray[Any],
    ) -> None: ...
