"""Counts of pairs by distance, plain or weighted, in bounded memory."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from vicinal.index import Hits, Index

# Pairs listed at a time: few enough that a batch stays in cache.
BATCH_PAIRS = 1 << 19


def count_in_bins(
    index: Index,
    queries: np.ndarray,
    edges: np.ndarray,
    query_weights: np.ndarray | None,
    point_weights: np.ndarray | None,
) -> np.ndarray:
    """The number, or total weight, of (query, point) pairs in each bin of distance.

    `edges` ascend, and bin i holds the distances in ``(edges[i - 1], edges[i]]``.
    """
    weighted = query_weights is not None or point_weights is not None
    totals = np.zeros(len(edges), np.float64 if weighted else np.int64)
    if len(edges) == 0:
        return totals

    outermost = index.count_radius(queries, edges[-1])
    if point_weights is None and len(edges) <= _counts_a_listing_costs(outermost):
        inner = np.zeros(len(queries), np.int64)
        for i, edge in enumerate(edges):
            counts = outermost if edge == edges[-1] else index.count_radius(queries, edge)
            in_bin, inner = counts - inner, counts
            totals[i] = in_bin.sum() if query_weights is None else in_bin @ query_weights
        return totals

    for rows, hits in _list_in_batches(index, queries, edges[-1], outermost):
        if not weighted:
            within = np.searchsorted(np.sort(hits.distances), edges, side="right")
            totals += np.diff(within, prepend=0)
            continue
        weights = np.ones(len(hits.ids)) if point_weights is None else point_weights[hits.ids]
        if query_weights is not None:
            weights *= np.repeat(query_weights[rows], np.diff(hits.offsets))
        totals += np.bincount(np.searchsorted(edges, hits.distances), weights, len(edges))
    return totals


def _counts_a_listing_costs(counts: np.ndarray) -> float:
    """A count takes whole boxes, so its work follows a ball's surface; a listing's, its volume."""
    return max(5, 2 * (counts.sum() / max(len(counts), 1)) ** (1 / 3))


def _list_in_batches(
    index: Index, queries: np.ndarray, r: float, counts: np.ndarray
) -> Iterator[tuple[slice, Hits]]:
    batch_of_query = np.cumsum(counts) // BATCH_PAIRS
    starts = np.flatnonzero(np.diff(batch_of_query, prepend=-1))
    for start, stop in pairwise([*starts, len(queries)]):
        yield slice(start, stop), index.query_radius(queries[start:stop], r)
