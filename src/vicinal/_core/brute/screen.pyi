from typing import Any

from numpy.typing import NDArray

from vicinal._core.search.structure import Structure

HAS_BYTES: bool
TILE_ROWS: int

class Screen(Structure):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        rows: NDArray[Any] | None,
        centre: NDArray[Any],
        scales: NDArray[Any],
        unit: float,
        in_bytes: bool,
        panels: NDArray[Any],
        error: float,
    ) -> None: ...
    @property
    def pairs(self) -> int: ...
    @property
    def survivors(self) -> int: ...
    @property
    def false_survivors(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def in_bytes(self) -> bool: ...
