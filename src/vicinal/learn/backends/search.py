"""What the estimators ask of a search, and the search that an index answers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from vicinal._common.blocks import row_slices
from vicinal._common.validation import as_points
from vicinal.index import Hits, Index
from vicinal.index.hits import join_hits
from vicinal.learn.growing import GrowingArray
from vicinal.learn.inputs import Samples, as_dense_points, as_sparse_points

# Neighbours held at once: 64 MB of distances and ids, enough for batching and threads to pay.
CHUNK_ENTRIES = 2**22
# Neighbours worked on at once, so that NumPy's temporary arrays stay in cache.
CACHED_ENTRIES = 2**16
# A structure that suited the first rows is chosen afresh each time they multiply by this.
REBUILD_GROWTH = 8

Nearest = tuple[NDArray[np.float64], NDArray[np.int64]]
Order = Literal["distance", "id"]


def join_nearest(parts: list[Nearest]) -> Nearest:
    if len(parts) == 1:
        return parts[0]
    distances, ids = zip(*parts, strict=True)
    return np.concatenate(distances), np.concatenate(ids)


def split_rows(values: NDArray, offsets: NDArray) -> NDArray:
    """Return an array of objects: the views of `values` between successive offsets."""
    rows = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(rows, dtype=object, count=len(offsets) - 1)


def radii_of(radius: NDArray, rows: slice) -> NDArray:
    """Return the part of `radius`, a scalar or one value a query, that applies to `rows`."""
    return radius[rows] if radius.ndim else radius


class Search(ABC):
    """Training rows that can be searched. Results are ordered by (distance, row).

    A query of None stands for every training row, which is then not its own neighbour.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def points(self) -> Samples:
        """The training rows."""

    @abstractmethod
    def prepare(self, X: Samples) -> Samples:
        """Check the values of X, and return it in the form that the queries take."""

    @abstractmethod
    def nearest(self, Q: Samples | None, k: int, workers: int | None) -> Nearest:
        """Return the distances and ids of the k nearest rows."""

    @abstractmethod
    def within(self, Q: Samples | None, radius: NDArray, order: Order, workers: int | None) -> Hits:
        """Return the rows within `radius`, boundary included."""

    @abstractmethod
    def extended(self, X: Samples) -> Self:
        """Return a search of these rows followed by X, leaving this one as it is."""

    def nearest_in_chunks(
        self, Q: Samples | None, k: int, workers: int | None
    ) -> Iterator[Nearest]:
        """Yield the rows of `nearest` a bounded number at a time."""
        n_queries = len(self) if Q is None else Q.shape[0]
        if n_queries * k <= CHUNK_ENTRIES:
            yield self.nearest(Q, k, workers)
            return
        queries = self.points if Q is None else Q
        for rows in row_slices(n_queries, CHUNK_ENTRIES // k):
            if Q is None:
                yield without_self(self.nearest(queries[rows], k + 1, workers), rows.start)
            else:
                yield self.nearest(queries[rows], k, workers)


def without_self(nearest: Nearest, first_row: int) -> Nearest:
    """Drop each training row from its own neighbours, or the last one if it is not among them."""
    distances, ids = nearest
    own_ids = np.arange(first_row, first_row + len(ids))
    others = distances[:, 1:].copy(), ids[:, 1:].copy()
    rows = np.flatnonzero(ids[:, 0] != own_ids)  # nearly always, a row is its own nearest
    keep = ids[rows] != own_ids[rows, None]
    keep[keep.all(axis=1), -1] = False
    for kept, found in zip(others, nearest, strict=True):
        kept[rows] = found[rows][keep].reshape(-1, kept.shape[1])
    return others


class IndexSearch(Search):
    """Dense rows in an index. Sparse queries are made dense a block at a time."""

    def __init__(self, build: Callable[[NDArray], Index], X: NDArray) -> None:
        self.index = build(X)
        self._build = build
        # Under a metric such as cosine, the index keeps only a transform of the rows.
        self._rows = GrowingArray(X.copy()) if self.index.metric.transforms else None
        self._rebuild_at = REBUILD_GROWTH * len(X)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def points(self) -> NDArray:
        return self.index.points() if self._rows is None else self._rows.values

    def prepare(self, X: Samples) -> Samples:
        return as_sparse_points(X) if issparse(X) else as_points(X, "X")

    def nearest(self, Q: Samples | None, k: int, workers: int | None) -> Nearest:
        if Q is None:
            return self.index.query_self(k, workers=workers)
        if issparse(Q):
            return join_nearest([self.nearest(block, k, workers) for _, block in _dense_blocks(Q)])
        return self.index.query(Q, k, workers=workers)

    def within(self, Q: Samples | None, radius: NDArray, order: Order, workers: int | None) -> Hits:
        if issparse(Q):
            parts = [
                self.within(block, radii_of(radius, rows), order, workers)
                for rows, block in _dense_blocks(Q)
            ]
            return join_hits(*parts)
        return self.index.query_radius(Q, radius, order=order, workers=workers)

    def extended(self, X: Samples) -> Self:
        X = as_dense_points(X)
        if len(self) + len(X) >= self._rebuild_at:
            return type(self)(self._build, np.concatenate([self.points, X]))
        grown = copy.copy(self)
        grown.index = copy.copy(self.index)
        grown.index.add(X)
        grown._rows = self._rows and self._rows.extended(X)
        return grown


def _dense_blocks(Q: Samples) -> Iterator[tuple[slice, NDArray]]:
    for rows in row_slices(Q.shape[0], CHUNK_ENTRIES // Q.shape[1]):
        yield rows, Q[rows].toarray()
