from typing import Any

from numpy.typing import NDArray

from vicinal._core.search.structure import Structure

class Slabs(Structure):
    def __init__(self, points: NDArray[Any], ids: NDArray[Any]) -> None: ...
