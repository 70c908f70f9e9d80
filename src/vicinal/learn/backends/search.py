"""What the estimators ask of a search."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import row_slices
from vicinal._common.memory import allocate, offsets_of
from vicinal.index import Hits, join_hits
from vicinal.learn.backends.metrics import MetricSpec
from vicinal.learn.inputs import Samples

# This many neighbours (64 MB) are held at once, which is enough for batches and threads to pay.
CHUNK_ENTRIES = 2**22
# This many are worked on at once, so that NumPy's temporary arrays stay in cache.
CACHED_ENTRIES = 2**16

Nearest = tuple[NDArray[np.float64], NDArray[np.int64]]
Order = Literal["distance", "id"]


def gather_nearest(parts: Iterator[Nearest], n_queries: int) -> Nearest:
    """Join the answers to successive blocks of queries, holding only one block beside them."""
    first = next(parts)
    if len(first[1]) == n_queries:
        return first
    distances, ids = allocate((n_queries, first[1].shape[1]))
    stop = 0
    for part in chain([first], parts):
        start, stop = stop, stop + len(part[1])
        distances[start:stop], ids[start:stop] = part
    return distances, ids


def gather_hits(parts: Iterator[Hits]) -> Hits:
    """Join the hits of successive blocks of queries."""
    held, n_hits = [next(parts)], 0
    for part in parts:
        held.append(part)
        n_hits += len(part.ids)
        # Joining doubles the memory. Asking for it now raises before the system runs out.
        allocate((2 * n_hits,))
    return join_hits(*held)


def split_rows(values: NDArray, offsets: NDArray) -> NDArray:
    """Return an array of objects: the views of `values` between successive offsets."""
    rows = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(rows, dtype=object, count=len(offsets) - 1)


def radii_of(radius: NDArray, rows: slice) -> NDArray:
    """Return the part of `radius`, a scalar or one value per query, that applies to `rows`."""
    return radius[rows] if radius.ndim else radius


class Search(ABC):
    """Training rows that can be searched. Results are ordered by (distance, row).

    A query of None stands for every training row, which is then not its own neighbour.
    """

    def __init__(self, metric: MetricSpec, algorithm: str, fit_workers: int | None) -> None:
        self.metric, self.algorithm, self.fit_workers = metric, algorithm, fit_workers

    @abstractmethod
    def fit(self, X: Samples) -> None:
        """Check the values of X, and keep a copy of it."""

    @abstractmethod
    def restore(self, rows: Any) -> None:
        """Take over the `stored_rows` of a search like this one."""

    @property
    def stored_rows(self) -> Any:
        """The training rows as a pickle holds them: an array, a CSR matrix or an index."""
        return self.points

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
    rows = np.flatnonzero(ids[:, 0] != own_ids)  # Nearly always, a row is its own nearest.
    keep = ids[rows] != own_ids[rows, None]
    keep[keep.all(axis=1), -1] = False
    for kept, found in zip(others, nearest, strict=True):
        kept[rows] = found[rows][keep].reshape(-1, kept.shape[1])
    return others


def hits_without_self(hits: Hits, first_row: int) -> Hits:
    """Drop each training row from its own hits."""
    return keep_hits(hits, hits.ids != first_row + owners_of(hits))


def owners_of(hits: Hits) -> NDArray:
    """Return the query that each hit belongs to."""
    return np.repeat(np.arange(len(hits)), np.diff(hits.offsets))


def keep_hits(hits: Hits, keep: NDArray) -> Hits:
    return Hits(offsets_of(keep)[hits.offsets], hits.ids[keep], hits.distances[keep], hits.n_ids)
