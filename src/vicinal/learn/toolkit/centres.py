"""The mean of each class, or its k-means centres; and the nearest of a few centres."""

import math

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from vicinal._common.memory import offsets_of
from vicinal._common.threads import run
from vicinal._core.learn import kmeans

# Up to 2 to this power, and down to its inverse, sums of squares neither overflow nor vanish.
_SAFE_EXPONENT = 400
# Roughly, for each coordinate and centre. It only decides whether to start threads.
_K_MEANS_SECONDS = 2e-9


def class_centres(
    X: NDArray,
    codes: NDArray,
    k: int,
    random_state: int | np.random.RandomState | None,
    workers: int | None,
) -> tuple[NDArray, NDArray]:
    """Return the centres, class by class, and how many each has: k, or all its distinct rows."""
    sizes = np.bincount(codes)
    rows, starts = np.argsort(codes, kind="stable"), offsets_of(sizes)
    if k == 1:
        classes = (X.take(own, axis=0) for own in np.split(rows, starts[1:-1]))
        means = [own.mean(axis=0, dtype=np.float64) for own in classes]
        return np.array(means), np.ones_like(sizes)

    points = X.astype(np.float64, copy=False)
    exponent = math.frexp(max(points.max(), -points.min()))[1]
    shift = exponent - _SAFE_EXPONENT if abs(exponent) > _SAFE_EXPONENT else 0
    k = min(k, sizes.max())
    draws = check_random_state(random_state).random_sample((len(sizes), k, kmeans.CANDIDATES))
    draws[:, 1:].sort()
    centres, counts = np.empty((len(sizes), k, X.shape[1])), np.empty(len(sizes), np.int64)
    scaled = np.ldexp(points, -shift) if shift else points
    job = kmeans.Cluster(scaled, rows, starts, draws, centres, counts)
    run(job, workers, seconds=_K_MEANS_SECONDS * X.size * k)
    return np.ldexp(centres[np.arange(k) < counts[:, None]], shift), counts


def nearest_centres(X: NDArray, centres: NDArray, workers: int | None) -> NDArray | None:
    """Return each row's nearest centre; None if any is tied, or its distance is out of range."""
    nearest = np.empty(len(X), np.int64)
    run(kmeans.Assign(X, centres, nearest), workers)
    return nearest if nearest.min() >= 0 else None
