from typing import Any

from numpy.typing import NDArray

from vicinal._core.metric.compiled import CompiledMetric
from vicinal._core.search.structure import Structure

def uses_packets(compiled: CompiledMetric, k: int) -> bool: ...

class Tree(Structure):
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        nodes: NDArray[Any],
        boxes: NDArray[Any],
        children: NDArray[Any],
        leaf_size: int,
    ) -> None: ...
