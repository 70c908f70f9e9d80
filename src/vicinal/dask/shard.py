"""One chunk's index, as it lives on a worker, and the merging of shards' answers.

Shards speak in sums, before the root: neighbours are ordered by (sum, id), and distinct sums can
round to one distance. A neighbour travels as the complex number ``sum + id * 1j``, which NumPy
sorts in just that order.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from vicinal.dask.routing import Plan
from vicinal.index import Hits, build_index
from vicinal.index.metrics import Metric
from vicinal.index.queries import allocate
from vicinal.index.validation import as_table

# Each shard that was asked, by number, with its answer.
Answers = Iterable[tuple[int, Any]]
# NumPy reduces long rows many times faster than short ones.
ROWS_FOLDED = 64


class Shard:
    def __init__(self, chunk: Any, first_id: int, options: dict[str, Any], metric: Metric) -> None:
        self.name = f"X[{first_id}:{first_id + len(chunk)}]"
        self.first_id = first_id
        points = as_table(chunk, self.name)
        self.box = _bounding_box(metric.transform(points, self.name))
        self.index = build_index(points, **options).with_sums()

    def __sizeof__(self) -> int:
        """Dask places and spills data by this figure."""
        return self.index.nbytes

    def nearest(self, queries: np.ndarray, limits: np.ndarray, k: int) -> tuple[Any, Any]:
        """Which queries found anything, and their neighbours, padded with an infinite sum."""
        sums, ids = self.index.query(queries, min(k, len(self.index)), max_distance=limits)
        found = np.flatnonzero(sums[:, 0] < np.inf)
        neighbors = np.empty((len(found), sums.shape[1]), complex)
        neighbors.real, neighbors.imag = sums[found], ids[found] + self.first_id
        return found, neighbors

    def within(self, queries: np.ndarray, limits: np.ndarray) -> tuple[Any, Any, Any]:
        hits = self.index.query_radius(queries, limits)
        return np.diff(hits.offsets), hits.distances, hits.ids + self.first_id

    def count(self, queries: np.ndarray, limits: np.ndarray) -> np.ndarray:
        return self.index.count_radius(queries, limits)


def merge_nearest(plan: Plan, answers: Answers, k: int, best: Any = None) -> np.ndarray:
    """Each query's k best of the answers, and of the `best` of an earlier round."""
    is_first_round = best is None
    best = np.full((len(plan.queries), k), np.inf, complex) if is_first_round else best.copy()
    for number, (found, neighbors) in answers:
        rows = plan.rows[number][found]
        if not is_first_round:
            neighbors = np.sort(np.hstack([best[rows], neighbors]), kind="stable")[:, :k]
        best[rows, : neighbors.shape[1]] = neighbors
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
    offsets = np.concatenate([[0], totals.cumsum()])
    sums, ids = allocate((int(offsets[-1]),))
    ends, runs = offsets[:-1].copy(), np.zeros(len(totals), np.int64)
    for number, (counts, shard_sums, shard_ids) in answers:
        rows = plan.rows[number]
        places = _ranges(ends[rows], counts)
        sums[places], ids[places] = shard_sums, shard_ids
        ends[rows] += counts
        runs[rows] += counts > 0

    mixed = np.flatnonzero(runs > 1)
    places = _ranges(offsets[mixed], totals[mixed])
    keys = np.empty(len(places), complex)
    keys.real, keys.imag = np.repeat(mixed, totals[mixed]), sums[places]
    order = places[np.argsort(keys, kind="stable")]
    sums[places], ids[places] = sums[order], ids[order]
    return Hits(offsets, ids, metric.distances(sums), n_ids)


def join_hits(*parts: Hits) -> Hits:
    """The hits of consecutive batches of queries."""
    if len(parts) == 1:
        return parts[0]
    offsets = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum()
    distances, ids = allocate((int(offsets[-1]),))
    np.concatenate([part.distances for part in parts], out=distances)
    np.concatenate([part.ids for part in parts], out=ids)
    return Hits(offsets, ids, distances, parts[0].n_ids)


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def _bounding_box(points: np.ndarray) -> np.ndarray:
    spare, dims = len(points) % ROWS_FOLDED, points.shape[1]
    if len(points) > ROWS_FOLDED:
        folded = points[spare:].reshape(-1, ROWS_FOLDED * dims)
        extremes = np.reshape([folded.min(axis=0), folded.max(axis=0)], (-1, dims))
        points = np.vstack([points[:spare], extremes])
    return np.array([points.min(axis=0), points.max(axis=0)], np.float64)
