from typing import Any

from numpy.typing import NDArray

from vicinal._core.search.structure import Structure

HAS_BYTES: bool
TILE_ROWS: int
BATCH_QUERIES: int

class Screen(Structure):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        blocks: object,
        plain: Structure | None = None,
    ) -> None: ...
    @property
    def pairs(self) -> int: ...
    @property
    def reached(self) -> list[int]: ...
    @property
    def survivors(self) -> int: ...
    @property
    def is_ordered(self) -> bool: ...

class MutualScreen(Screen):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        blocks: object,
        limits: NDArray[Any],
        sums: NDArray[Any],
        neighbours: NDArray[Any],
    ) -> None: ...
