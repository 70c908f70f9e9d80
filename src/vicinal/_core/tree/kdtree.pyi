from typing import Any

from numpy.typing import NDArray

from vicinal._core.search.structure import Structure

class Tree(Structure):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        nodes: NDArray[Any],
        boxes: NDArray[Any],
        children: NDArray[Any],
        leaf_size: int,
    ) -> None: ...
