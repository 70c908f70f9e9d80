"""The pass that both condensers make: visit rows in order, keeping each that is still wrong.

Older kept rows are in an index, which is searched for a block of rows at once. The latest are on a
shortlist, with which a compiled loop compares each row in its turn. The result is exactly that of
going row by row.
"""

import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import aligned_empty
from vicinal._common.progress import Bar
from vicinal._core.learn import condensing
from vicinal.index import Index, Metric
from vicinal.learn.toolkit.sampler import enemy_distances

# A shortlist of this many terms takes about as long to scan as an index does to search.
_SHORTLIST_TERMS = 8192
_SHORTEST_LIST, _LONGEST_LIST = 128, 1024
_TERMS_PER_POWER = 16  # the cost of a term under a fractional p
# Ctrl-C waits for a block, and the rest of its search is wasted if the shortlist fills.
_BLOCK_TERMS = 2**27


class Passes:
    """For each row: the distance to its nearest kept rows, and whether any of them is an enemy.

    These are its `reach` and whether it is `wrong`. Every row starts wrong.
    """

    def __init__(
        self,
        X: NDArray,
        codes: NDArray,
        metric: Metric,
        build_index: Callable[[NDArray], Index],
    ) -> None:
        self._X, self._codes, self._metric, self._build_index = X, codes, metric, build_index
        self._reach, self._wrong = np.full(len(X), np.inf), np.ones(len(X), bool)
        terms = metric.dims * (_TERMS_PER_POWER if metric.p % 1 > 0 else 1)
        capacity = min(max(_SHORTLIST_TERMS // terms, _SHORTEST_LIST), _LONGEST_LIST)
        self._longest_block = max(_BLOCK_TERMS // max(capacity * terms, _SHORTLIST_TERMS), capacity)
        self._listed = np.empty(capacity, np.int64)
        tiles = aligned_empty(condensing.tile_values(metric.dims, capacity), np.float64)
        points, wide_codes = metric.transform(X, "X"), codes.astype(np.int64)
        self._shortlist = condensing.Shortlist(
            metric.compiled, points, wide_codes, self._reach, self._wrong, self._listed, tiles
        )

    def start_from_enemies(self, bar: Bar) -> NDArray:
        """Start each row as if its nearest enemy had been kept, and return their distances."""
        if len(self._X) <= len(self._listed):
            self._shortlist.reset(np.arange(len(self._X)))
            self._shortlist.reach_enemies()
            bar.update(len(self._X))
        else:
            for code in np.unique(self._codes):
                own = self._codes == code
                self._reach[own] = enemy_distances(self._X, own, self._build_index)
                bar.update(int(own.sum()))
        return self._reach

    def run(self, rows: NDArray, recent: NDArray, bar: Bar) -> NDArray:
        """Visit `rows` and return those kept. `recent` is what the run before returned."""
        capacity = length = len(self._listed)
        index, size_at_build, indexed, listed, start = None, 0, recent[:0], recent, 0
        while start < len(rows):
            if len(listed) > capacity // 2:
                indexed = np.concatenate([indexed, listed])
                if index is not None and len(indexed) < 2 * size_at_build:
                    index.add(self._X[listed])
                else:  # the best structure changes with the size
                    index, size_at_build = self._build_index(self._X[indexed]), len(indexed)
                listed = listed[:0]

            block = rows[start : start + length]
            if index is not None:
                self._update(block, index, indexed)
            self._shortlist.reset(listed)
            n_visited = self._shortlist.visit(block)
            n_kept = self._shortlist.count - len(listed)
            listed = self._listed[: self._shortlist.count].copy()
            length = min(2 * length, self._longest_block) if n_kept < capacity // 4 else n_visited
            start += n_visited
            bar.update(n_visited)
        self._check_range(rows)
        return np.concatenate([indexed, listed])[len(recent) :]

    def _update(self, block: NDArray, index: Index, kept: NDArray) -> None:
        """Take account of the rows `kept`, which `index` holds."""
        distances, ids = index.query(self._X.take(block, 0), 2, max_distance=self._reach[block])
        found = np.flatnonzero(ids[:, 0] < len(kept))
        rows, nearest = block[found], distances[found, 0]
        wrong = self._codes[kept[ids[found, 0]]] != self._codes[rows]
        wrong |= self._wrong[rows] & (nearest == self._reach[rows])
        self._reach[rows], self._wrong[rows] = nearest, wrong

        tied = rows[(nearest == distances[found, 1]) & ~wrong]
        if len(tied):
            hits = index.query_radius(self._X[tied], self._reach[tied])
            owners = np.repeat(tied, np.diff(hits.offsets))
            self._wrong[owners[self._codes[kept[hits.ids]] != self._codes[owners]]] = True

    def _check_range(self, rows: NDArray) -> None:
        """The rows are distinct and have each met a kept row, so no reach is truly 0 or inf."""
        reach = self._reach[rows]
        if ((reach < self._metric.distances(sys.float_info.min)) | (reach == np.inf)).any():
            raise ValueError(
                f"a distance between rows of X overflows or underflows: with p={self._metric.p:g}, "
                "its sum of powers is outside the range of float64. Rescale X, or use a smaller p"
            )
