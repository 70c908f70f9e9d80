from typing import Any

from numpy.typing import NDArray

from vicinal._core.base.job import Job

type _Array = NDArray[Any]
type _Compressed = tuple[_Array, _Array, _Array]

LARGEST_TERM: float

class Comparison(Job):
    first_own_id: int
    def nearest(self, k: int, distances: _Array, ids: _Array) -> None: ...
    def within(
        self,
        radii: _Array,
        by_distance: bool,
        distances: _Array,
        ids: _Array,
        starts: _Array,
        counts: _Array,
    ) -> None: ...

class Table(Comparison):
    def __init__(self, table: _Array) -> None: ...

class DenseSquares(Table):
    def __init__(
        self,
        estimates: _Array,
        queries: _Array,
        points: _Array,
        norms: _Array,
        factor: float,
        squared: bool,
    ) -> None: ...

class SparseDifferences(Comparison):
    def __init__(
        self,
        queries: _Compressed,
        points: _Compressed,
        factors: _Compressed,
        columns: tuple[_Compressed, _Array, _Array],
        norms: _Array,
        row_norms: _Array,
        n_terms: int,
        weights: _Array | None = None,
        manhattan: bool = False,
    ) -> None: ...

class SparseCosines(SparseDifferences):
    def __init__(self, *arguments: Any) -> None: ...
