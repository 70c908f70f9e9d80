from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.search.structure import Structure

BLOCK_POINTS: int

class CodeRows(Job):
    def __init__(
        self, points: NDArray[Any], lattice: Any, blocks: NDArray[Any], levels: NDArray[Any]
    ) -> None: ...

class GapScreen(Structure):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        lattice: Any,
        blocks: NDArray[Any],
        levels: NDArray[Any],
        plain: Structure,
    ) -> None: ...
