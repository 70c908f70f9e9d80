from typing import Any

from numpy.typing import NDArray

class CompiledMetric:
    def __init__(
        self,
        dims: int,
        p: float,
        weights: NDArray[Any] | None,
        periods: NDArray[Any] | None,
        root: str,
        prices: NDArray[Any],
    ) -> None: ...
    @property
    def largest_coordinate(self) -> float: ...
    def rescaled(self) -> CompiledMetric: ...
    def limit(self, radius: float) -> float: ...
    def radii_to_limits(self, values: NDArray[Any]) -> None: ...
    def sums_to_distances(self, values: NDArray[Any]) -> None: ...
