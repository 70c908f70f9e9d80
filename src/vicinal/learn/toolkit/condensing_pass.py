"""The pass that both condensers make: visit rows in order, keeping each that is still wrong.

Older kept rows are in an index, which is searched for a block of rows at once. The latest are on a
shortlist, with which a compiled loop compares each row in its turn. The result is exactly that of
going row by row.
"""

import sys

import numpy as np
from numpy.typing import NDArray

from vicinal._common.memory import aligned_empty
from vicinal._common.progress import Bar
from vicinal._core.learn import condensing
from vicinal.index import Index
from vicinal.learn.toolkit.index_builder import IndexBuilder

# A term is one coordinate of one pair of rows. Scanning a shortlist of this many terms takes about
# as long as searching an index.
_SHORTLIST_TERMS = 8192
_SHORTEST_LIST, _LONGEST_LIST = 128, 1024
# Under a fractional p, each term costs as much as this many plain ones.
_TERMS_PER_POWER = 16
# Blocks are bounded because Ctrl-C waits for one, and a full shortlist wastes the rest of it.
_BLOCK_TERMS = 2**27


class Passes:
    """Tracks each row's distance to its nearest kept rows, and whether any of those is an enemy.

    An enemy is a row of another class, and a row with one among its nearest is called wrong. Every
    row starts wrong, at the distance given in `distances`, which is then updated in place.
    """

    def __init__(self, X: NDArray, codes: NDArray, build: IndexBuilder, distances: NDArray) -> None:
        self._X, self._codes, self._build, metric = X, codes, build, build.metric
        # The shortlist compares sums of powers, which float64 holds only for these distances.
        self._safe_range = metric.distances([sys.float_info.min, sys.float_info.max])
        self._distances, self._wrong = distances, np.ones(len(X), bool)
        terms = metric.dims * (_TERMS_PER_POWER if metric.p % 1 > 0 else 1)
        capacity = min(max(_SHORTLIST_TERMS // terms, _SHORTEST_LIST), _LONGEST_LIST)
        self._longest_block = max(_BLOCK_TERMS // max(capacity * terms, _SHORTLIST_TERMS), capacity)
        self._listed = np.empty(capacity, np.int64)
        tiles = aligned_empty(condensing.tile_values(metric.dims, capacity), np.float64)
        points, wide_codes = metric.transform(X, "X"), codes.astype(np.int64)
        self._shortlist = condensing.Shortlist(
            metric.compiled, points, wide_codes, self._distances, self._wrong, self._listed, tiles
        )

    def run(self, rows: NDArray, recent: NDArray, bar: Bar) -> NDArray:
        """Visit `rows` and return those kept. `recent` is what the run before returned.

        Rows kept earlier than that have already been compared with every row.
        """
        capacity = length = len(self._listed)
        index, size_at_build, indexed, listed, start = None, 0, recent[:0], recent, 0
        while start < len(rows):
            if len(listed) > capacity // 2:
                indexed = np.concatenate([indexed, listed])
                if index is not None and len(indexed) < 2 * size_at_build:
                    index.add(self._X[listed])
                else:
                    # Build afresh at each doubling, as the best structure depends on the size.
                    index, size_at_build = self._build(self._X[indexed]), len(indexed)
                listed = listed[:0]

            block = rows[start : start + length]
            if index is not None:
                self._update(block, index, indexed)
            n_listed = len(listed)
            n_visited, listed = self._visit(block, listed)
            n_kept = len(listed) - n_listed
            can_grow = n_visited == len(block) and n_kept < capacity // 4
            length = min(2 * length, self._longest_block) if can_grow else n_visited
            start += n_visited
            bar.update(n_visited)
        return np.concatenate([indexed, listed])[len(recent) :]

    def _visit(self, block: NDArray, listed: NDArray) -> tuple[int, NDArray]:
        """Visit the first rows of `block`. Return how many, and the shortlist after them."""
        before = self._distances[block], self._wrong[block]
        self._shortlist.reset(listed)
        n_visited = self._shortlist.visit(block)
        distances, (least, most) = self._distances[block[:n_visited]], self._safe_range
        if least <= distances.min() and distances.max() < most:
            return n_visited, self._listed[: self._shortlist.count].copy()
        self._distances[block], self._wrong[block] = before
        return self._visit_by_index(block[:_SHORTEST_LIST], listed)

    def _visit_by_index(self, block: NDArray, listed: NDArray) -> tuple[int, NDArray]:
        """Do what the compiled shortlist does, more slowly, for distances of any size."""
        if len(listed):
            self._update(block, self._build(self._X[listed]), listed)
        found, ids = self._build(self._X[block]).query(self._X[block], len(block))
        distances = np.take_along_axis(found, ids.argsort(axis=1), axis=1)
        kept = []
        for position, row in enumerate(block):
            if self._wrong[row]:
                kept.append(row)
                later = block[position + 1 :]
                self._offer(later, distances[position, position + 1 :], row)
        return len(block), np.append(listed, np.array(kept, np.int64))

    def _offer(self, rows: NDArray, distances: NDArray, kept: NDArray) -> None:
        """Record that `rows` lie at these distances from the rows `kept`."""
        is_enemy = self._codes[kept] != self._codes[rows]
        nearest, wrong = self._distances[rows], self._wrong[rows]
        wrong |= is_enemy & (distances == nearest)
        self._wrong[rows] = np.where(distances < nearest, is_enemy, wrong)
        self._distances[rows] = np.minimum(distances, nearest)

    def _update(self, block: NDArray, index: Index, kept: NDArray) -> None:
        """Compare `block` with the rows `kept`, which `index` holds."""
        distances, ids = index.query(self._X.take(block, 0), 2, max_distance=self._distances[block])
        found = np.flatnonzero(ids[:, 0] < len(kept))
        rows, nearest = block[found], distances[found, 0]
        self._offer(rows, nearest, kept[ids[found, 0]])

        # Where kept rows tie for nearest, any of them may be an enemy.
        tied = rows[(nearest == distances[found, 1]) & ~self._wrong[rows]]
        if len(tied):
            hits = index.query_radius(self._X[tied], self._distances[tied])
            owners = np.repeat(tied, np.diff(hits.offsets))
            self._wrong[owners[self._codes[kept[hits.ids]] != self._codes[owners]]] = True
