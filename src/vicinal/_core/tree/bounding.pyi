from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

BRANCH_WIDTH: int

def values_per_branch(dims: int) -> int: ...
def make_branches(nodes: NDArray[Any], children: NDArray[Any]) -> int: ...

class Bound(Job):
    def __init__(
        self, points: NDArray[Any], ids: NDArray[Any], children: NDArray[Any], boxes: NDArray[Any]
    ) -> None: ...
    def next_pass(self) -> None: ...
