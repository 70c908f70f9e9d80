from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

class Split(Job):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        weights: NDArray[Any] | None,
        nodes: NDArray[Any],
        used: int,
        tasks: NDArray[Any],
        spare: NDArray[Any],
        masks: NDArray[Any],
        leaf_size: int,
        subtree_size: int,
        depth: int,
    ) -> None: ...
    @property
    def used(self) -> int: ...
    def keep_cells(self, cells: NDArray[Any], starts: NDArray[Any]) -> None: ...
