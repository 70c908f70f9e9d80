from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

BLOCK_POINTS: int
SET_BOXES: int
BOXED_COLUMNS: int
BAND_COLUMNS: int

def sizes(projection: object, in_bytes: bool) -> tuple[int, int, int]: ...

class Encode(Job):
    def __init__(self, points: NDArray[Any], blocks: object, errors: NDArray[Any]) -> None: ...
