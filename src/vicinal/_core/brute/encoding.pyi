from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

PANEL_POINTS: int

def panel_words(dims: int, in_bytes: bool) -> int: ...

class Encode(Job):
    def __init__(
        self,
        points: NDArray[Any],
        rows: NDArray[Any] | None,
        centre: NDArray[Any],
        scales: NDArray[Any],
        in_bytes: bool,
        panels: NDArray[Any],
        errors: NDArray[Any],
    ) -> None: ...
    def finish(self) -> float: ...
