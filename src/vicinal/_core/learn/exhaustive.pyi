from typing import Any, TypeAlias

from numpy.typing import NDArray

from vicinal._core.base.job import Job

_Array: TypeAlias = NDArray[Any]
_Compressed: TypeAlias = tuple[_Array, _Array, _Array]

STRIP_ROWS: int

class Comparison(Job):
    first_own_id: int
    @property
    def underflowed(self) -> bool: ...
    def nearest(self, k: int, distances: _Array, ids: _Array) -> None: ...
    def count_within(
        self, radii: _Array, by_distance: bool, counts: _Array, stash: _Array, stash_starts: _Array
    ) -> None: ...
    def list_counted(self, offsets: _Array, distances: _Array, ids: _Array) -> None: ...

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

class Ratios(Comparison):
    def __init__(self, queries: _Array, strips: _Array, count: int, canberra: bool) -> None: ...

class SparseComparison(Comparison):
    def __init__(
        self,
        factors: _Compressed,
        norms: _Array,
        columns: tuple[_Compressed, _Array, _Array],
        row_norms: _Array,
        n_terms: int,
    ) -> None: ...

class SparseCosines(SparseComparison): ...

class SparseDifferences(SparseComparison):
    def measure_by(
        self, queries: _Compressed, points: _Compressed, weights: _Array | None, manhattan: bool
    ) -> None: ...
