from typing import Any

from numpy.typing import NDArray

from vicinal._core.job import Job
from vicinal._core.measure import Measure
from vicinal._core.structure import Structure

class Search(Job):
    def __init__(
        self,
        structures: tuple[Structure, ...],
        measure: Measure,
        queries: NDArray[Any],
        limit: float | NDArray[Any],
    ) -> None: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def is_sorted(self) -> bool: ...
    @property
    def left_range(self) -> bool: ...
    def skip_own(self, ids: NDArray[Any], and_lower: bool, rows_are_ids: bool) -> None: ...
    def filter(
        self, allowed: NDArray[Any] | None, removed: NDArray[Any] | None, first_removed: int
    ) -> None: ...
    def approximate(self, shrink: float) -> None: ...
    def nearest(
        self, k: int, distances: NDArray[Any], ids: NDArray[Any], missing_id: int
    ) -> None: ...
    def count(self, counts: NDArray[Any]) -> None: ...
    def list(
        self,
        offsets: NDArray[Any],
        longest: int,
        distances: NDArray[Any] | None,
        ids: NDArray[Any],
        in_id_order: bool,
    ) -> None: ...
    def locate(self, homes: NDArray[Any]) -> None: ...
    def sort(self, order: NDArray[Any]) -> None: ...

class Shortcut:
    queries_left: int
    def __init__(
        self, structure: Structure, measure: Measure, missing_id: int, most_queries: int
    ) -> None: ...
    def query(
        self,
        Q: object,
        k: object,
        max_distance: object,
        mask: object,
        eps: object,
        workers: object,
        progress: object,
    ) -> tuple[NDArray[Any], NDArray[Any]] | None: ...
