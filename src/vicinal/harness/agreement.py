"""Judge answers by the true distances of the neighbours that they name.

At every rank, the exact answer is at least as near as any other list of distinct points. So with
one exact search in the race, the least distance that anyone found at each rank is the exact
answer; and no contestant is taken on trust, ours included, since any other can show it up.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.harness.job import SPHERE_METRICS, Job

# Distances this close are tied: they differ by no more than the order of a float64 sum can explain.
_TIE_TOLERANCE = 1e-12
# Rounding a unit vector moves it by less than this, however near its neighbour is.
_SPHERE_TOLERANCE = 1e-14


def agreements(job: Job, answers: list[NDArray]) -> list[float]:
    """The share of exact rows in each answer: ids for the first rows of the job's sample."""
    distances = [_ranked_distances(job, ids) for ids in answers]
    exact = np.full((max(map(len, answers), default=0), job.k), np.inf)
    for found in distances:
        exact[: len(found)] = np.minimum(exact[: len(found)], found)
    limit = exact * (1 + _TIE_TOLERANCE) + _SPHERE_TOLERANCE * (job.metric in SPHERE_METRICS)
    return [
        float((np.isfinite(found) & (found <= limit[: len(found)])).all(axis=1).mean())
        for found in distances
    ]


def _ranked_distances(job: Job, answer: NDArray) -> NDArray:
    """Each row's k least distances, ascending; inf where it lacks distinct, valid ids."""
    ranked = np.full((len(answer), job.k), np.inf)
    for found, row, ids in zip(ranked, job.sample_rows(len(answer)), answer, strict=True):
        ids = np.unique(ids[(ids >= 0) & (ids < len(job.points))])
        if job.queries is None:
            ids = ids[ids != row]
        rows = np.vstack([job.query_points[row], job.points[ids]], dtype=np.float64)
        if job.metric == "cosine":  # This keeps the squares in range.
            rows /= np.abs(rows).max(axis=1, keepdims=True)
        if job.metric in SPHERE_METRICS:
            rows = job.to_minkowski(rows)
        gaps = np.abs(rows[1:] - rows[0])
        if job.weights is not None:
            gaps *= job.weights
        # Dividing by the largest gap keeps the powers from overflowing or vanishing.
        scale = gaps.max(axis=1, initial=np.finfo(np.float64).tiny)
        distances = scale * np.linalg.norm(gaps / scale[:, None], job.p, axis=1)
        found[: len(ids)] = np.sort(distances)[: job.k]
    return ranked
