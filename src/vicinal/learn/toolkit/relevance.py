"""What each column, taken alone, says about the class."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

from vicinal.learn.toolkit.centres import class_means
from vicinal.learn.toolkit.targets import FEW_CLASSES, Target

# The k of the estimate of mutual information, as in scikit-learn.
_NEIGHBOURS = 3
# Noise of this many standard deviations separates equal values.
_JITTER = 1e-10


def keep_largest(scores: NDArray, n_kept: int) -> NDArray:
    """Mark the `n_kept` largest scores. A tie goes to the first."""
    kept = np.zeros(len(scores), bool)
    kept[np.argsort(-scores, kind="stable")[:n_kept]] = True
    return kept


def correlation_ratios(Z: NDArray, target: Target) -> NDArray:
    """Return the root of the share of each standardised column's variance between the classes."""
    sizes = np.bincount(target.codes)
    shares = np.average(class_means(Z, target.codes) ** 2, axis=0, weights=sizes)
    if target.ranks is not None or len(sizes) > FEW_CLASSES:
        # The means of many small groups differ by chance, so discount that as adjusted R² does.
        shares = 1 - (1 - shares) * (len(Z) - 1) / max(len(Z) - len(sizes), 1)
    return np.sqrt(np.maximum(shares, 0))


def mutual_information(Z: NDArray, codes: NDArray, random: np.random.RandomState) -> NDArray:
    """Estimate it, in nats, between the class and each standardised column (Ross, 2014).

    Around each value lies the interval that just reaches its k-th neighbour of the same class.
    The fewer values of any class that lie inside, the more the column says.
    """
    sizes = np.bincount(codes)
    has_neighbour = sizes[codes] > 1
    if not has_neighbour.any():
        raise ValueError(
            "mutual information needs a class with at least 2 rows in y; "
            "for a regression target, pass target='continuous'"
        )
    codes, sizes = codes[has_neighbour], sizes[sizes > 1]

    # From here on, rows are in order of class and then of value. A row and its k neighbours are
    # a run of k + 1 rows: one of those that `firsts` and `lasts` mark.
    own_size, class_end = np.repeat(sizes, sizes), np.repeat(sizes.cumsum(), sizes)
    k = np.minimum(own_size - 1, _NEIGHBOURS)
    firsts = np.arange(len(codes)) - np.minimum(np.arange(_NEIGHBOURS + 1)[:, None], k)
    firsts = firsts.clip(class_end - own_size, class_end - 1 - k)
    lasts = firsts + k

    digammas = digamma(np.arange(len(codes) + 1))
    jitter = _JITTER * random.standard_normal(len(codes))
    information = np.full(Z.shape[1], digammas[-1] + (digammas[k] - digammas[own_size]).mean())
    for feature, column in enumerate(Z.T):
        inside = _count_inside(column[has_neighbour] + jitter, codes, firsts, lasts)
        # Values that still tie could hide the row itself and its k - 1 nearer neighbours.
        information[feature] -= digammas[np.maximum(inside, k)].mean()
    return np.maximum(information, 0)


def _count_inside(column: NDArray, codes: NDArray, firsts: NDArray, lasts: NDArray) -> NDArray:
    """Count the values that are nearer to each row than its k-th neighbour, the row included."""
    order = column.argsort()
    ordered = column[order]
    ranks = codes[order].argsort(kind="stable")
    values = ordered[ranks]
    below, above = values - values[firsts], values[lasts] - values
    radii = np.maximum(below, above).min(axis=0)
    # Shrink the radii by far less than the jitter, so that rounding cannot let the k-th one in.
    radii -= 2 * np.spacing(np.abs(values) + radii)
    return ordered.searchsorted(values + radii, "right") - ordered.searchsorted(values - radii)
