from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from vicinal._core.brute.tail import Tail
from vicinal._core.metric.compiled import CompiledMetric
from vicinal._core.search.structure import Structure

class Meter:
    cost: float
    allowance: float
    queries: int
    most_queries: int

@final
class Shortcut:
    def __init__(
        self,
        structures: tuple[Structure, ...],
        compiled: CompiledMetric,
        size: int,
        missing_id: int,
        removals: tuple[NDArray[Any], int, int] | None,
        meter: Meter,
        word: object,
    ) -> None: ...
    def after_adding(self, X: object) -> tuple[Tail, Shortcut, NDArray[np.int64]] | None: ...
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
