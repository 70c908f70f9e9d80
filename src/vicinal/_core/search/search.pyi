from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric
from vicinal._core.search.structure import Structure

class Consumer: ...

class Search(Job):
    def __init__(
        self,
        structures: tuple[Structure, ...],
        compiled: CompiledMetric,
        queries: NDArray[Any],
        limit: float | NDArray[Any],
    ) -> None: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def cost(self) -> int: ...
    @property
    def begun(self) -> int: ...
    @property
    def over_budget(self) -> bool: ...
    def follow(self, order: NDArray[Any], is_sorted: bool) -> None: ...
    def skip_own(self, ids: NDArray[Any], rows_are_ids: bool) -> None: ...
    def filter(
        self,
        allowed: NDArray[Any] | None,
        id_count: int,
        removals: tuple[NDArray[Any], int, int] | None,
    ) -> None: ...
    def approximate(self, shrink: float) -> None: ...
    def nearest(
        self, k: int, distances: NDArray[Any], ids: NDArray[Any], missing_id: int
    ) -> None: ...
    def feed(self, k: int, consumer: Consumer) -> None: ...
    def count(self, counts: NDArray[Any]) -> None: ...
    def keep_while_counting(
        self,
        starts: NDArray[Any],
        used: NDArray[Any],
        distances: NDArray[Any],
        ids: NDArray[Any],
        in_id_order: bool,
    ) -> None: ...
    def list(
        self,
        offsets: NDArray[Any],
        longest: int,
        distances: NDArray[Any],
        ids: NDArray[Any],
        in_id_order: bool,
    ) -> None: ...
    def set_budget(
        self, allowance: float, per_query: float, finished_steps: NDArray[Any]
    ) -> None: ...
