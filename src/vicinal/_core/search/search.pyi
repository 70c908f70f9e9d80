from typing import Any, final

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric
from vicinal._core.search.structure import Structure

class Search(Job):
    def __init__(
        self,
        structures: tuple[Structure, ...],
        measure: CompiledMetric,
        queries: NDArray[Any],
        limit: float | NDArray[Any],
    ) -> None: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def is_sorted(self) -> bool: ...
    def skip_own(self, ids: NDArray[Any], rows_are_ids: bool) -> None: ...
    def filter(
        self, allowed: NDArray[Any] | None, removed: NDArray[Any] | None, first_removed: int
    ) -> None: ...
    def approximate(self, shrink: float) -> None: ...
    def nearest(
        self, k: int, distances: NDArray[Any], ids: NDArray[Any], missing_id: int
    ) -> None: ...
    def count(self, counts: NDArray[Any]) -> None: ...
    def keep_while_counting(
        self, kept_at: NDArray[Any], distances: NDArray[Any], ids: NDArray[Any], in_id_order: bool
    ) -> None: ...
    def list(
        self,
        offsets: NDArray[Any],
        longest: int,
        distances: NDArray[Any],
        ids: NDArray[Any],
        in_id_order: bool,
    ) -> None: ...
    def locate(self, homes: NDArray[Any]) -> None: ...
    def sort(self, order: NDArray[Any]) -> None: ...

@final
class Shortcut:
    def __init__(
        self,
        structure: Structure,
        measure: CompiledMetric,
        missing_id: int,
        most_at_once: int,
        most_in_all: int,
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
    def count(
        self, Q: object, r: object, mask: object, eps: object, workers: object, progress: object
    ) -> NDArray[Any] | None: ...
    def hits(
        self,
        Q: object,
        r: object,
        in_id_order: bool,
        mask: object,
        eps: object,
        workers: object,
        progress: object,
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], int] | None: ...
