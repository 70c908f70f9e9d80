from typing import Any

from numpy.typing import NDArray

from vicinal._core.search.structure import Structure

class Clusters(Structure):
    def __init__(
        self,
        points: NDArray[Any],
        groups: tuple[Structure, ...],
        centres: NDArray[Any],
        radii: NDArray[Any],
    ) -> None: ...
