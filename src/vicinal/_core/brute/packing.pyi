from typing import Any

from numpy.typing import NDArray

from vicinal._core.search.structure import Structure

BLOCK_POINTS: int
MOST_BITS: int

class Bits(Structure):
    def __init__(
        self, points: NDArray[Any], ids: NDArray[Any], blocks: NDArray[Any], general: Structure
    ) -> None: ...
