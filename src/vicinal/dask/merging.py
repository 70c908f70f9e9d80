"""Merging the shards' answers into those of one index.

Neighbours are ordered by (key, id); see keys.py. Each travels as the complex number
``key + id * 1j``, which NumPy sorts in just that order.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from vicinal._common.memory import allocate, offsets_of, ranges
from vicinal.dask.keys import Keys
from vicinal.dask.routing import Round
from vicinal.index import Hits

# Each item is the number of a shard that was asked, and its answer.
Answers = Iterable[tuple[int, Any]]


def merge_nearest(round_: Round, answers: Answers, k: int) -> np.ndarray:
    """Each query's k best of the answers, and of those known from an earlier round."""
    n_queries, is_first_round = len(round_.queries), round_.known is None
    best = np.full((n_queries, k), np.inf, complex) if round_.known is None else round_.known.copy()
    is_blank = np.full(n_queries, is_first_round)
    for number, (found, neighbors) in answers:
        rows = round_.rows[number][found]
        if not is_blank[rows].all():
            neighbors = np.hstack([best.take(rows, axis=0), neighbors])
            neighbors.sort(kind="stable")
        best[rows, : neighbors.shape[1]] = neighbors[:, :k]
        is_blank[rows] = False
    return best


def unpack_nearest(
    round_: Round, best: np.ndarray, keys: Keys, k: int, n_ids: int
) -> tuple[Any, Any]:
    distances, ids = allocate((len(best), k))
    distances.fill(np.inf)
    ids.fill(n_ids)
    found, columns = best.real < np.inf, np.s_[:, : best.shape[1]]
    np.copyto(distances[columns], keys.distances(best.real, round_.is_safe), where=found)
    np.copyto(ids[columns], best.imag, casting="unsafe", where=found)
    return distances, ids


def merge_counts(round_: Round, answers: Answers) -> np.ndarray:
    totals = np.zeros(len(round_.queries), np.int64)
    for number, counts in answers:
        totals[round_.rows[number]] += counts
    return totals


def merge_hits(round_: Round, answers: Answers, keys: Keys, n_ids: int) -> Hits:
    """Join each query's hits shard by shard, then sort the rows that several shards answered."""
    answers = list(answers)
    totals = merge_counts(round_, ((number, answer[0]) for number, answer in answers))
    offsets = offsets_of(totals)
    hit_keys, ids = allocate((int(offsets[-1]),))
    ends, runs = offsets[:-1].copy(), np.zeros(len(totals), np.int64)
    for number, (counts, shard_keys, shard_ids) in answers:
        rows = round_.rows[number]
        places = ranges(ends[rows], counts)
        hit_keys[places], ids[places] = shard_keys, shard_ids
        ends[rows] += counts
        runs[rows] += counts > 0

    mixed = np.flatnonzero(runs > 1)
    places = ranges(offsets[mixed], totals[mixed])
    pairs = np.empty(len(places), complex)
    pairs.real, pairs.imag = np.repeat(mixed, totals[mixed]), hit_keys[places]
    order = places[np.argsort(pairs, kind="stable")]
    hit_keys[places], ids[places] = hit_keys[order], ids[order]
    return Hits(offsets, ids, keys.distances(hit_keys, round_.is_safe), n_ids)
