"""The searches that an index answers."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from vicinal._common.blocks import row_slices
from vicinal._common.memory import offsets_of
from vicinal._common.threads import count_workers
from vicinal._common.validation import as_narrow_table, as_table
from vicinal.index import BruteForce, EliasGrid, Hits, Index, KDTree, build_index, rows_as_given
from vicinal.learn.backends.search import (
    CHUNK_ENTRIES,
    Nearest,
    Order,
    Search,
    gather_hits,
    gather_nearest,
    hits_without_self,
    keep_hits,
    owners_of,
    radii_of,
    without_self,
)
from vicinal.learn.growing import GrowingArray
from vicinal.learn.inputs import Samples, as_dense_points, as_sparse_points, check_finite

ALGORITHMS: dict[str, Callable[..., Index]] = {
    "auto": build_index,
    "kd_tree": KDTree,
    "ball_tree": KDTree,
    "grid": EliasGrid,
    "brute": BruteForce,
}


class IndexSearch(Search):
    """Dense rows in an index. Queries that must be converted are converted a block at a time."""

    def fit(self, X: NDArray) -> None:
        self.index = self._build(self._as_rows(X))

    def restore(self, rows: Any) -> None:
        self.index = rows

    def _as_rows(self, X: Samples) -> NDArray:
        """Return X as an index takes it. Narrow types stay narrow, and no value is checked."""
        narrow = as_narrow_table(X)
        return as_table(X.toarray() if issparse(X) else X, "X", True) if narrow is None else narrow

    def _blocks(self, Q: Samples) -> Iterator[tuple[slice, NDArray]]:
        if not issparse(Q) and Q.dtype in (np.float32, np.float64) and Q.flags.c_contiguous:
            yield slice(None), Q
            return
        for rows in row_slices(Q.shape[0], CHUNK_ENTRIES // Q.shape[1]):
            yield rows, as_dense_points(Q[rows])

    def _build(self, X: NDArray) -> Index:
        metric, is_squared = self.metric, self.metric.name == "sqeuclidean"
        index = ALGORITHMS[self.algorithm](
            X,
            metric="minkowski" if is_squared else metric.name,
            p=metric.p,
            metric_params=metric.params or None,
            feature_weights=metric.feature_weights,
            workers=self.fit_workers,
        )
        return index.with_sums() if is_squared else index

    def __len__(self) -> int:
        return len(self.index)

    @property
    def points(self) -> NDArray:
        return self.index.points()

    @property
    def stored_rows(self) -> Any:
        return self.index

    def prepare(self, X: Samples) -> Samples:
        return as_sparse_points(X) if issparse(X) else check_finite(X)

    def nearest(self, Q: Samples | None, k: int, workers: int | None) -> Nearest:
        workers = self._explicit(workers)
        if Q is None:
            return self.index.query_self(k, workers=workers)
        parts = (self._nearest_to_block(block, k, workers) for _, block in self._blocks(Q))
        return gather_nearest(parts, Q.shape[0])

    def within(self, Q: Samples | None, radius: NDArray, order: Order, workers: int | None) -> Hits:
        workers = self._explicit(workers)
        if Q is None:
            return self._within_block(None, radius, order, workers)
        return gather_hits(
            self._within_block(block, radii_of(radius, rows), order, workers)
            for rows, block in self._blocks(Q)
        )

    def _explicit(self, workers: int | None) -> int | None:
        """An index reads None as the threads that built it, but `n_jobs` may have changed."""
        return workers if self.fit_workers is None else count_workers(workers)

    def _nearest_to_block(self, Q: NDArray, k: int, workers: int | None) -> Nearest:
        return self.index.query(Q, k, workers=workers)

    def _within_block(
        self, Q: NDArray | None, radius: NDArray, order: Order, workers: int | None
    ) -> Hits:
        if self.index.metric.is_signed or radius.min() >= 0:
            return self.index.query_radius(Q, radius, order=order, workers=workers)
        hits = self.index.query_radius(Q, np.maximum(radius, 0), order=order, workers=workers)
        is_open = np.broadcast_to(radius >= 0, len(hits))
        return keep_hits(hits, is_open[owners_of(hits)])

    def extended(self, X: Samples) -> Self:
        grown = copy.copy(self)
        grown.index = copy.copy(self.index)
        grown._add(self._as_rows(X))
        return grown

    def _add(self, X: NDArray) -> None:
        self.index.add(X)


class PackedSearch(IndexSearch):
    """Rows of packed bits, which must reach the index as the integers that they are."""

    def _as_rows(self, X: Samples) -> NDArray:
        return X.toarray() if issparse(X) else X

    def prepare(self, X: Samples) -> Samples:
        return self._as_rows(X)

    def _blocks(self, Q: Samples) -> Iterator[tuple[slice, NDArray]]:
        yield slice(None), Q


class TransformedSearch(IndexSearch):
    """The index may keep only a transform of the rows, so this holds on to the rows themselves."""

    def fit(self, X: NDArray) -> None:
        rows = self._as_rows(X)
        self.index = self._build(rows)
        shared = rows_as_given(self.index)
        self._rows = GrowingArray(rows.copy() if shared is None else shared)

    def restore(self, rows: NDArray) -> None:
        self.fit(rows)

    def __len__(self) -> int:
        return len(self._rows.values)

    @property
    def points(self) -> NDArray:
        return self._rows.values

    @property
    def stored_rows(self) -> NDArray:
        return self.points

    def _add(self, X: NDArray) -> None:
        self._add_to_index(X)
        self._rows = self._rows.extended(X)

    def _add_to_index(self, X: NDArray) -> None:
        self.index.add(X)


class CosineSearch(TransformedSearch):
    """A zero vector has no direction, so an index refuses it. Here it is at distance 1 from all.

    Each is given to the index as a row of ones and then removed, which keeps the others' ids.
    """

    def fit(self, X: NDArray) -> None:
        rows, self._zero_ids = _fill_zero_rows(self._as_rows(X))
        super().fit(rows)
        self.index.remove(self._zero_ids)

    @property
    def points(self) -> NDArray:
        rows = self._rows.values
        if len(self._zero_ids):
            rows = rows.copy()
            rows[self._zero_ids] = 0
        return rows

    def _add_to_index(self, X: NDArray) -> None:
        X, zero_rows = _fill_zero_rows(X)
        ids = self.index.add(X)
        if len(zero_rows):
            self.index.remove(ids[zero_rows])
            self._zero_ids = np.concatenate([self._zero_ids, ids[zero_rows]])

    def nearest(self, Q: Samples | None, k: int, workers: int | None) -> Nearest:
        if Q is None and len(self._zero_ids):
            return without_self(super().nearest(self.points, k + 1, workers), 0)
        return super().nearest(Q, k, workers)

    def within(self, Q: Samples | None, radius: NDArray, order: Order, workers: int | None) -> Hits:
        if Q is None and len(self._zero_ids):
            return hits_without_self(super().within(self.points, radius, order, workers), 0)
        return super().within(Q, radius, order, workers)

    def _nearest_to_block(self, Q: NDArray, k: int, workers: int | None) -> Nearest:
        Q, zero_queries = _fill_zero_rows(Q)
        distances, ids = super()._nearest_to_block(Q, k, workers)
        if len(self._zero_ids):
            far = np.flatnonzero(distances[:, -1] >= 1)
            zero_ids = np.tile(self._zero_ids[:k], (len(far), 1))
            all_ids = np.hstack([ids[far], zero_ids])
            all_distances = np.hstack([distances[far], np.ones(zero_ids.shape)])
            places = np.arange(len(far))[:, None], np.lexsort((all_ids, all_distances))[:, :k]
            distances[far], ids[far] = all_distances[places], all_ids[places]
        distances[zero_queries], ids[zero_queries] = 1, np.arange(k)
        return distances, ids

    def _within_block(
        self, Q: NDArray | None, radius: NDArray, order: Order, workers: int | None
    ) -> Hits:
        Q, zero_queries = (None, self._zero_ids) if Q is None else _fill_zero_rows(Q)
        hits = super()._within_block(Q, radius, order, workers)
        if not len(zero_queries) and not (len(self._zero_ids) and radius.max() >= 1):
            return hits
        is_zero = np.isin(np.arange(len(hits)), zero_queries)
        hits = keep_hits(hits, ~is_zero[owners_of(hits)])
        # A radius of 1 reaches every zero row, and from a zero query it reaches every row.
        for chosen, ids in (~is_zero, self._zero_ids), (is_zero, np.arange(len(self))):
            hits = _with_hits_at_one(hits, np.flatnonzero(chosen & (radius >= 1)), ids, order)
        return hits


def _fill_zero_rows(X: NDArray) -> tuple[NDArray, NDArray]:
    """Return X with ones in place of its zero rows, and the positions of those rows."""
    # Summing squares is much quicker than `any`, but they may also underflow or wrap to 0.
    suspects = np.flatnonzero(np.einsum("ij,ij->i", X, X) == 0)
    zero_rows = suspects[~X[suspects].any(axis=1)]
    if len(zero_rows):
        X = X.copy()
        X[zero_rows] = 1
    return X, zero_rows


def _with_hits_at_one(hits: Hits, queries: NDArray, ids: NDArray, order: Order) -> Hits:
    """Return the hits, with each of `ids` added at distance 1 from each of `queries`."""
    n_added = len(queries) * len(ids)
    if not n_added:
        return hits
    owners = np.concatenate([owners_of(hits), np.repeat(queries, len(ids))])
    ids = np.concatenate([hits.ids, np.tile(ids, len(queries))])
    distances = np.concatenate([hits.distances, np.ones(n_added)])
    places = np.lexsort((ids, distances, owners) if order == "distance" else (ids, owners))
    offsets = offsets_of(np.bincount(owners, minlength=len(hits)))
    return Hits(offsets, ids[places], distances[places], hits.n_ids)
