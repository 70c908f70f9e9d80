from typing import Any

from numpy.typing import NDArray

from vicinal._core.search.search import Consumer

class Normals(Consumer):
    def __init__(
        self,
        points: NDArray[Any],
        toward: NDArray[Any] | None,
        normals: NDArray[Any],
        eigenvalues: NDArray[Any],
        in_doubt: NDArray[Any],
    ) -> None: ...
