"""The pass that both condensers make: visit rows in order, keeping each that is still wrong.

A block of rows is searched at once among the rows kept before it, and `_admit` then works out what
the block's rows do to each other. The result is exactly that of going row by row.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vicinal.index import Hits, Index
from vicinal.index.progress import Bar

# Work within a block grows with its length times its wrong rows. Blocks lengthen while few rows
# are wrong, and end early at a quota of wrong ones. The quota falls while a block's rows crowd
# within reach of each other, as they do at the start and all through sorted data.
_SHORTEST_BLOCK, _LONGEST_BLOCK = 256, 8192
_LEAST_QUOTA, _MOST_QUOTA = 64, 1024
_CROWDED_HITS_A_ROW = 16


class Sweep:
    """For each row: the distance to its nearest kept rows, and whether any of them is an enemy.

    These are its `reach` and whether it is `wrong`. Every row starts wrong.
    """

    def __init__(
        self, X: NDArray, codes: NDArray, reach: NDArray, build_index: Callable[[NDArray], Index]
    ) -> None:
        self._X, self._codes, self._build_index = X, codes, build_index
        self._reach, self._wrong = reach, np.ones(len(X), bool)
        self._quota = _LEAST_QUOTA

    def run(self, rows: NDArray, recent: NDArray, bar: Bar) -> NDArray:
        """Visit `rows` and return those kept. `recent` is what the run before returned."""
        kept, index = recent, self._build_index(self._X[recent])
        size_at_build, length = len(kept), _SHORTEST_BLOCK
        while len(rows):
            block = rows[:length]
            self._update(block, index, kept)
            wrong = np.flatnonzero(self._wrong[block])
            if len(wrong) > self._quota:
                block = block[: wrong[self._quota]]
                length = max(len(block), _SHORTEST_BLOCK)
            elif len(wrong) < self._quota / 2:
                length = min(2 * length, _LONGEST_BLOCK)

            if len(wrong):
                admitted = self._admit(block[wrong[0] :])
                kept = np.concatenate([kept, admitted])
                if len(kept) < 2 * size_at_build:
                    index.add(self._X[admitted])
                else:  # the best structure changes with the size
                    index, size_at_build = self._build_index(self._X[kept]), len(kept)
            rows = rows[len(block) :]
            bar.update(len(block))
        return kept[len(recent) :]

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
            owners = tied[_owners(hits)]
            self._wrong[owners[self._codes[kept[hits.ids]] != self._codes[owners]]] = True

    def _admit(self, block: NDArray) -> NDArray:
        """Return the rows of an updated block that are wrong when their turn comes."""
        X, codes = self._X.take(block, 0), self._codes[block]
        reach, wrong = self._reach[block], self._wrong[block]
        # Only kept rows affect later ones. Guess that these are among the rows wrong now; if
        # another turns out to be kept, the outcome after it is in doubt, so guess again.
        guessed = wrong.copy()
        while True:
            sources = np.flatnonzero(guessed)
            hits = self._build_index(X[sources]).query_radius(X, reach)
            kept = _replay(hits, sources, codes, reach, wrong)
            if guessed[kept].all():
                break
            guessed |= kept
        if len(hits.ids) > _CROWDED_HITS_A_ROW * len(block):
            self._quota = max(self._quota // 2, _LEAST_QUOTA)
        elif len(sources) > self._quota / 2:
            self._quota = min(self._quota * 2, _MOST_QUOTA)
        return block[kept]


def _owners(hits: Hits) -> NDArray:
    return np.repeat(np.arange(len(hits)), np.diff(hits.offsets))


def _replay(
    hits: Hits, sources: NDArray, codes: NDArray, reach: NDArray, wrong: NDArray
) -> NDArray:
    """Say which rows of a block are kept, given the `sources` within reach of each."""
    owners, others = _owners(hits), sources[hits.ids]
    earlier = others < owners
    owners, others, distances = owners[earlier], others[earlier], hits.distances[earlier]
    is_enemy = codes[others] != codes[owners]
    # A friend can only right a wrong row, and an enemy can only spoil a right one.
    in_doubt = np.flatnonzero(np.bincount(owners[is_enemy != wrong[owners]]))
    starts, stops = np.searchsorted(owners, [in_doubt, in_doubt + 1]).tolist()

    # Memory views index as fast as lists do, with no conversion of the many entries never read.
    result = wrong.copy()
    kept, other_at, distance_at, enemy_at = result.data, others.data, distances.data, is_enemy.data
    for row, nearest, start, stop in zip(
        in_doubt.tolist(), reach[in_doubt].tolist(), starts, stops, strict=True
    ):
        for hit in range(start, stop):
            if distance_at[hit] > nearest:
                break
            if kept[other_at[hit]]:
                kept[row] = enemy_at[hit] or (distance_at[hit] == nearest and kept[row])
                nearest = distance_at[hit]
    return result
