"""Means, deviations and k-means centres, for values of any size."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

# A column that varies by less than 2 to this power counts as constant. Its weight would overflow.
_LEAST_EXPONENT = -1000
# A row counts as an outlier if it is this many times farther from the middle than most rows are.
_OUTLIER_RATIO = 1000


def standardize(X: NDArray) -> tuple[NDArray, NDArray]:
    """Return the columns that vary, at mean 0 and variance 1, and every column's deviation."""
    columns = np.array(X.T, np.float64, order="C")
    columns -= X[0][:, None]
    # Scaling by a power of two is exact, and keeps the squares within the range of float64.
    exponents = np.frexp(np.maximum(columns.max(axis=1), -columns.min(axis=1)))[1]
    np.ldexp(columns, -exponents[:, None], out=columns)
    columns -= columns.mean(axis=1, keepdims=True)
    deviations = np.sqrt([np.square(column).mean() for column in columns])
    deviations[exponents < _LEAST_EXPONENT] = 0
    varies = deviations > 0
    columns = columns if varies.all() else columns[varies]
    columns /= deviations[varies, None]
    return columns.T, np.ldexp(deviations, exponents)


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
    # KMeans squares the values, so give it values of at most 1.
    offsets = X - np.median(X, axis=0)
    lengths = np.abs(offsets).max(axis=1)
    offsets = np.ldexp(offsets, -math.frexp(lengths.max())[1])
    model = KMeans(k, random_state=random, copy_x=False)
    if lengths.max() / _OUTLIER_RATIO > np.median(lengths):
        # KMeans centres dense rows on their mean and scales its tolerance by their variance.
        # An outlier rules both, which would blur all the other rows together.
        model.set_params(tol=0).fit(csr_array(offsets))
    else:
        model.fit(offsets)
    return class_means(X, np.unique(model.labels_, return_inverse=True)[1])
