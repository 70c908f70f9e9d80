"""The mean of each class, or its k-means centres."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits


def class_means(X: NDArray, codes: NDArray) -> NDArray:
    """Return the float64 mean of each class's rows. `codes` numbers the classes from 0."""
    # Dividing by a power of two is exact, and this one keeps the sums from overflowing.
    factor = 0.5 ** len(X).bit_length()
    membership = csc_array((np.full(len(X), factor), codes, np.arange(len(X) + 1)))
    return (membership @ X) / (factor * np.bincount(codes)[:, None])


def class_centres(
    X: NDArray, codes: NDArray, k: int, random: np.random.RandomState
) -> tuple[NDArray, NDArray]:
    """Return up to k centres for each class, and the class code of each centre."""
    sizes = np.bincount(codes)
    if k == 1:
        return class_means(X, codes), np.arange(len(sizes))
    classes = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    # On several threads, KMeans rounds differently from run to run and can hang after a fork.
    with threadpool_limits(1):
        centres = [_k_means(X[rows].astype(np.float64), k, random) for rows in classes]
    return np.concatenate(centres), np.arange(len(sizes)).repeat(list(map(len, centres)))


def _k_means(X: NDArray, k: int, random: np.random.RandomState) -> NDArray:
    """Return k centres, or the distinct rows if there are no more than k."""
    # The first rows usually show that there are enough, which saves sorting them all.
    if len(np.unique(X[: 4 * k], axis=0)) <= k and len(distinct := np.unique(X, axis=0)) <= k:
        return distinct
    # KMeans squares the values, so give it values near 1.
    offsets = X - X[0]
    exponent = math.frexp(np.abs(offsets).max())[1]
    model = KMeans(k, random_state=random, copy_x=False).fit(np.ldexp(offsets, -exponent))
    return class_means(X, np.unique(model.labels_, return_inverse=True)[1])
