"""Merging the shards' answers into those of one index.

Shards speak in sums, before the root: neighbours are ordered by (sum, id), and distinct sums can
round to one distance. A neighbour travels as the complex number ``sum + id * 1j``, which NumPy
sorts in just that order.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from vicinal._common.memory import allocate, offsets_of, ranges
from vicinal.dask.routing import Plan
from vicinal.index import Hits
from vicinal.index.metrics import Metric

# Each shard that was asked, by number, with its answer.
Answers = Iterable[tuple[int, Any]]


def merge_nearest(plan: Plan, answers: Answers, k: int) -> np.ndarray:
    """Each query's k best of the answers, and of those that the plan knows."""
    n_queries, is_first_round = len(plan.queries), plan.known is None
    best = np.full((n_queries, k), np.inf, complex) if plan.known is None else plan.known.copy()
    is_blank = np.full(n_queries, is_first_round)
    for number, (found, neighbors) in answers:
        rows = plan.rows[number][found]
        if not is_blank[rows].all():
            neighbors = np.hstack([best.take(rows, axis=0), neighbors])
            neighbors.sort(kind="stable")
        best[rows, : neighbors.shape[1]] = neighbors[:, :k]
        is_blank[rows] = False
    return best


def unpack_nearest(best: np.ndarray, metric: Metric, k: int, n_ids: int) -> tuple[Any, Any]:
    distances, ids = allocate((len(best), k))
    distances.fill(np.inf)
    ids.fill(n_ids)
    found, columns = best.real < np.inf, np.s_[:, : best.shape[1]]
    np.copyto(distances[columns], metric.distances(best.real), where=found)
    np.copyto(ids[columns], best.imag, casting="unsafe", where=found)
    return distances, ids


def merge_counts(plan: Plan, answers: Answers) -> np.ndarray:
    totals = np.zeros(len(plan.queries), np.int64)
    for number, counts in answers:
        totals[plan.rows[number]] += counts
    return totals


def merge_hits(plan: Plan, answers: Answers, metric: Metric, n_ids: int) -> Hits:
    """Join each query's runs of hits in order of shard, so of id, and sort where there are many."""
    answers = list(answers)
    totals = merge_counts(plan, ((number, answer[0]) for number, answer in answers))
    offsets = offsets_of(totals)
    sums, ids = allocate((int(offsets[-1]),))
    ends, runs = offsets[:-1].copy(), np.zeros(len(totals), np.int64)
    for number, (counts, shard_sums, shard_ids) in answers:
        rows = plan.rows[number]
        places = ranges(ends[rows], counts)
        sums[places], ids[places] = shard_sums, shard_ids
        ends[rows] += counts
        runs[rows] += counts > 0

    mixed = np.flatnonzero(runs > 1)
    places = ranges(offsets[mixed], totals[mixed])
    keys = np.empty(len(places), complex)
    keys.real, keys.imag = np.repeat(mixed, totals[mixed]), sums[places]
    order = places[np.argsort(keys, kind="stable")]
    sums[places], ids[places] = sums[order], ids[order]
    return Hits(offsets, ids, metric.distances(sums), n_ids)
