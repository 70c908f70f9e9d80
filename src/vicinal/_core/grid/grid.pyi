from typing import Any

from numpy.typing import NDArray

from vicinal._core.search.structure import Structure

class Grid(Structure):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        axes: NDArray[Any],
        starts: NDArray[Any],
        boxes: NDArray[Any],
        children: NDArray[Any],
        corners: tuple[NDArray[Any], NDArray[Any]],
        spacing: float,
    ) -> None: ...
