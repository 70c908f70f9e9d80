"""Density clusters by brute force behind its screen, for data in which a tree prunes little.

Each point's few nearest show whether it is a core, and link most of each cluster. A large set of
linked cores is then searched only for the nearest point to each outsider, so that the many pairs
within a cluster are never listed.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vicinal._common.blocks import row_slices
from vicinal._common.memory import Integers
from vicinal._common.validation import Vector
from vicinal._core.jobs.clustering import point_to_roots, unite_pairs
from vicinal.index.query import answers
from vicinal.index.query.request import Request
from vicinal.index.segments.snapshot import Snapshot

Roots = NDArray[np.int32]  # The lowest core of each point's cluster, or -1.
Flags = NDArray[np.bool_]

# Each core is first linked to so many of its nearest.
LINKED_NEIGHBOURS = 8
# Beyond this, counting is cheaper than ranking.
MOST_NEIGHBOURS = 64
# A smaller set has too few pairs to repay an index of its own. Nor does one with fewer pairs than
# there are outsiders to search for.
SMALLEST_SEARCHED_SET = 128
# A block of queries could have this many hits, but is never too short to fill a batch.
BLOCK_HITS, SHORTEST_BLOCK = 1 << 23, 128


class ScreenedClusters:
    def __init__(self, snapshot: Snapshot, radius: float, workers: int | None) -> None:
        """The ids are 0 to n - 1."""
        self._snapshot, self._radius, self._workers = snapshot, radius, workers
        self._points, self._count = snapshot.in_id_order()[1], snapshot.count
        self._roots = np.arange(snapshot.count, dtype=np.int32)

    def find(self, needed: int, weights: Vector | None) -> tuple[Roots, Flags]:
        is_core, nearest = self._find_cores(needed, weights)
        # A missing neighbour has the id n.
        sees_core = np.append(is_core, False)[nearest]
        owners, ranks = np.nonzero(sees_core & is_core[:, None])
        unite_pairs(self._roots, np.ascontiguousarray(owners), nearest[owners, ranks])
        self._link(np.flatnonzero(is_core))

        none = np.int32(self._count)
        roots = np.where(is_core, self._roots, none)
        has_more = nearest[:, -1] < self._count
        seen = np.where(sees_core, np.append(roots, none)[nearest], none)
        roots[~is_core] = seen[~is_core].min(axis=1)
        for owners, ids in self._pairs(
            np.flatnonzero(~is_core & has_more), np.flatnonzero(is_core)
        ):
            np.minimum.at(roots, owners, roots[ids])
        roots[roots == none] = -1
        return roots, is_core

    def _find_cores(self, needed: int, weights: Vector | None) -> tuple[Flags, Integers]:
        """Return the flags, and the ids of each point's few nearest within the radius."""
        count, everyone = self._count, np.arange(self._count)
        k = min(max(needed, LINKED_NEIGHBOURS), MOST_NEIGHBOURS)
        padded = np.append(np.ones(count) if weights is None else weights, [0])
        totals, has_more = np.empty(count), np.empty(count, bool)
        nearest = np.empty((count, LINKED_NEIGHBOURS), np.int64)
        for rows, request in self._requests(everyone, self._snapshot, k):
            ids = answers.nearest(request, k)[1]
            totals[rows], has_more[rows] = padded[ids].sum(axis=1), ids[:, -1] < count
            nearest[rows] = ids[:, :LINKED_NEIGHBOURS]
        undecided = np.flatnonzero(has_more & (totals < needed))
        if weights is None:
            for rows, request in self._requests(undecided, self._snapshot, 1):
                totals[rows] = answers.count(request)
            # A point counts, though under an inner product it may not find itself.
            return np.maximum(totals, 1) >= needed, nearest
        totals[undecided] = 0
        for owners, ids in self._pairs(undecided, everyone):
            np.add.at(totals, owners, weights[ids])
        return totals >= needed, nearest

    def _link(self, cores: Integers) -> None:
        """Join the sets that any pair of these cores links, the largest set first."""
        while len(cores):
            point_to_roots(self._roots)
            roots = self._roots[cores]
            is_inside = roots == np.bincount(roots).argmax()
            if is_inside.sum() < max(SMALLEST_SEARCHED_SET, len(cores) ** 0.5):
                break
            inside, cores = cores[is_inside], cores[~is_inside]
            if len(cores):
                for rows, request in self._requests(cores, self._subset(inside), 1):
                    ids = answers.nearest(request, 1)[1][:, 0]
                    unite_pairs(self._roots, rows[ids < self._count], ids[ids < self._count])
        for owners, ids in self._pairs(cores, cores):
            unite_pairs(self._roots, owners, ids)
        point_to_roots(self._roots)

    def _pairs(self, askers: Integers, others: Integers) -> Iterator[tuple[Integers, Integers]]:
        """Yield both ends of the pairs within the radius, a block at a time."""
        if len(askers) and len(others):
            for rows, request in self._requests(askers, self._subset(others), len(others)):
                hits = answers.hits(request, in_id_order=True)
                yield np.repeat(rows, np.diff(hits.offsets)), hits.ids

    def _subset(self, ids: Integers) -> Snapshot:
        is_whole = len(ids) == self._count
        return self._snapshot if is_whole else self._snapshot.with_only(ids, self._workers)

    def _requests(
        self, askers: Integers, snapshot: Snapshot, most_hits: int
    ) -> Iterator[tuple[Integers, Request]]:
        request = Request(snapshot, self._points, self._radius, workers=self._workers)
        values_per_query = max(most_hits, snapshot.metric.dims)
        for block in row_slices(len(askers), max(BLOCK_HITS // values_per_query, SHORTEST_BLOCK)):
            rows, later = askers[block], len(askers) - block.stop
            # Each request starts from the route that the last one reached.
            request = replace(
                request, queries=self._points[rows], shape=rows.shape, later_queries=later
            )
            yield rows, request
