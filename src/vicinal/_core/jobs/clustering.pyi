from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job
from vicinal._core.metric.compiled import CompiledMetric

class Clusters:
    def __init__(
        self,
        points: NDArray[Any],
        ids: NDArray[Any],
        boxes: NDArray[Any],
        children: NDArray[Any],
        compiled: CompiledMetric,
        limit: float,
        weights: NDArray[Any] | None,
    ) -> None: ...

class LeafPass(Job):
    def __init__(self, clusters: Clusters) -> None: ...

class FindCores(LeafPass):
    def __init__(self, clusters: Clusters, needed: float) -> None: ...

class LinkCores(LeafPass): ...

class LabelPoints(LeafPass):
    def __init__(self, clusters: Clusters, roots: NDArray[Any], is_core: NDArray[Any]) -> None: ...

def unite_pairs(parents: NDArray[Any], firsts: NDArray[Any], seconds: NDArray[Any]) -> None: ...
def point_to_roots(parents: NDArray[Any]) -> None: ...
