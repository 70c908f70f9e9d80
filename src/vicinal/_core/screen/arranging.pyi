from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

FEWEST_IN_GROUP: int

class FindKeys(Job):
    def __init__(self, points: NDArray[Any], projection: object, keys: NDArray[Any]) -> None: ...

class Arrange(Job):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        keys: NDArray[Any],
        rows: NDArray[Any],
        next_equal: NDArray[Any],
        first_points: NDArray[Any],
    ) -> None: ...
    @property
    def group_count(self) -> int: ...
