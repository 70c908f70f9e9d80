"""Picking the small entries out of a table of distances, and putting them in order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.learn.search import Nearest

# With this many groups the k nearest seldom share one, and NumPy's loops over them are long.
GROUPS_A_NEIGHBOR = 8
MIN_GROUPS = 256
# Sorting this many spare candidates takes longer than a pass in Python to drop them.
CROWD = 128


class Pairs(NamedTuple):
    """Distances from queries to training rows, in order of query."""

    rows: NDArray
    ids: NDArray
    distances: NDArray

    def select(self, which: NDArray) -> "Pairs":
        return Pairs(self.rows[which], self.ids[which], self.distances[which])

    def offsets(self, n_queries: int) -> NDArray:
        return np.searchsorted(self.rows, np.arange(n_queries + 1))

    def nearest_first(self) -> "Pairs":
        """Order each query's pairs by distance. Ties keep their order, and NaN comes last."""
        return self.select(np.lexsort((self.distances, self.rows)))

    def nearest(self, n_queries: int, k: int) -> Nearest:
        """Return the first k of each query's pairs, once they are nearest first."""
        pairs = self._without_crowds(n_queries, k)
        offsets = pairs.offsets(n_queries)
        # Sorting the rows of a padded table is ten times quicker than one sort by two keys.
        counts = np.diff(offsets)[:, None]
        table = np.full((n_queries, counts.max()), np.nan)
        table[np.arange(table.shape[1]) < counts] = pairs.distances
        firsts = offsets[:-1, None] + table.argsort(axis=1, kind="stable")[:, :k]
        return pairs.distances[firsts], pairs.ids[firsts]

    def _without_crowds(self, n_queries: int, k: int) -> "Pairs":
        """Thin out ties, as when a sparse query shares no column with most rows."""
        if len(self.ids) <= n_queries * k + CROWD:
            return self
        offsets, keep = self.offsets(n_queries), np.ones(len(self.ids), bool)
        for row in np.flatnonzero(np.diff(offsets) > 2 * k + CROWD):
            own = slice(offsets[row], offsets[row + 1])
            distances = self.distances[own]
            kth = np.partition(distances, k - 1)[k - 1]
            if not np.isnan(kth):
                keep[own] = distances < kth
                keep[own][np.flatnonzero(distances == kth)[:k]] = True
        return self.select(np.flatnonzero(keep))


def bound_kth(distances: NDArray, k: int) -> NDArray:
    """Return a column of limits, each with k of its row's values at or below it, and few more.

    The minima of disjoint groups of columns are distinct entries, and far fewer to partition.
    A limit is NaN if too few of them are numbers.
    """
    n_groups = max(MIN_GROUPS, GROUPS_A_NEIGHBOR * k)
    size = distances.shape[1] // n_groups
    if size > 1:
        groups = distances[:, : size * n_groups].reshape(-1, size, n_groups)
        distances = np.fmin.reduce(groups, axis=1)
    return np.partition(distances, k - 1, axis=1)[:, k - 1 : k]


def pairs_up_to(distances: NDArray, limits: NDArray) -> Pairs:
    """Return the entries that are at most their row's limit, or all of a row whose limit is NaN."""
    wanted = distances <= limits
    wanted[np.isnan(limits[:, 0])] = True
    places = np.flatnonzero(wanted)
    rows = places // distances.shape[1]
    found = distances.take(places).astype(np.float64, copy=False)
    return Pairs(rows, places - rows * distances.shape[1], found)
