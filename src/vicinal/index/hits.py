"""The result of a radius query."""

import operator
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from vicinal._common.memory import allocate, offsets_of, ranges


@dataclass(slots=True, eq=False, repr=False)
class Hits:
    """The points within a radius of each query, as flat arrays with each row nearest first.

    ``hits[i]`` gives one query's distances and ids. A slice, list or mask gives the `Hits` of those
    queries.

    Attributes
    ----------
    offsets : ndarray of int64
        Query ``i`` owns positions ``offsets[i]`` to ``offsets[i + 1]`` of the other two arrays.
    ids : ndarray of int64
    distances : ndarray of float64
    n_ids : int
        One past the largest id that the index has given.
    own_ids : ndarray of int64, or None
        If the queries are the stored points and some have been removed, the id of each row.

    Examples
    --------
    >>> import vicinal
    >>> hits = vicinal.KDTree([[0], [1], [5]]).query_radius([[0.75], [9]], 1)
    >>> hits.offsets, hits.ids
    (array([0, 2, 2]), array([1, 0]))
    >>> hits[0]
    (array([0.25, 0.75]), array([1, 0]))
    """

    offsets: NDArray[np.int64]
    ids: NDArray[np.int64]
    distances: NDArray[np.float64]
    n_ids: int
    own_ids: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, queries: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
    @overload
    def __getitem__(self, queries: slice | list[int] | NDArray[Any]) -> Hits: ...

    def __getitem__(self, queries: Any) -> Any:
        if hasattr(queries, "__index__") and not getattr(queries, "ndim", 0):
            query = operator.index(queries)
            if not -len(self) <= query < len(self):
                raise IndexError(f"there is no query {query} among these {len(self):,}")
            query %= len(self)
            row = slice(self.offsets[query], self.offsets[query + 1])
            return self.distances[row], self.ids[row]
        if not isinstance(queries, slice) and (isinstance(queries, tuple) or np.ndim(queries) != 1):
            raise TypeError(
                f"hits take one query's number, or a slice, list or mask of them; got {queries!r}"
            )
        starts = self.offsets[:-1][queries]
        counts = self.offsets[1:][queries] - starts
        entries = ranges(starts, counts)
        return Hits(offsets_of(counts), self.ids[entries], self.distances[entries], self.n_ids)

    def __repr__(self) -> str:
        return f"<Hits: {len(self.ids):,} for {len(self):,} queries>"

    def tocsr(self) -> csr_array:
        """The distances as a sparse array of queries by ids, in which zeros are stored.

        If the queries are the stored points it is square: ids by ids, with empty rows for any
        that were removed.
        """
        offsets = self.offsets
        if self.own_ids is not None:
            counts = np.zeros(self.n_ids, np.int64)
            counts[self.own_ids] = np.diff(offsets)
            offsets = offsets_of(counts)
        # SciPy sorts rows in place, so it gets a copy.
        arrays = self.distances, self.ids, offsets
        return csr_array(arrays, shape=(len(offsets) - 1, self.n_ids), copy=True)


def join_hits(*parts: Hits) -> Hits:
    """The hits of consecutive batches of queries."""
    if len(parts) == 1:
        return parts[0]
    offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in parts]))
    distances, ids = allocate((int(offsets[-1]),))
    np.concatenate([part.distances for part in parts], out=distances)
    np.concatenate([part.ids for part in parts], out=ids)
    return Hits(offsets, ids, distances, parts[0].n_ids)
