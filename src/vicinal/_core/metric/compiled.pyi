from typing import Any

from numpy.typing import NDArray

LARGEST_SCALED_COORDINATE: float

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
    def rescaled(self) -> CompiledMetric: ...
    def limit(self, radius: float) -> float: ...
    def radii_to_limits(self, values: NDArray[Any]) -> None: ...
    def sums_to_distances(self, values: NDArray[Any]) -> None: ...
