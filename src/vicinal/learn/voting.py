"""Turning neighbours into weights, and their classes into votes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from vicinal.learn.backends.search import split_rows

Weights = str | Callable[[NDArray], NDArray] | None

# Vector lanes compare this many pairs of classes in the time it takes to count or sort one vote.
PAIRS_PER_COUNT = 8
PAIRS_PER_SORTED_VOTE = 128
# Up to this many classes per vote, a table of every class is quicker than sorting the votes.
CLASSES_PER_VOTE = 4
# Inverse distances beyond this or its inverse are rescaled, so that their products stay in range.
LARGEST_WEIGHT = 1e100


def weigh(rule: Weights, distances: NDArray, offsets: NDArray | None = None) -> NDArray | None:
    """Return a weight for each distance, or None if they are all alike.

    `distances` is a (queries, k) array, or flat with CSR `offsets`. Where a query has infinite
    weights, as at distance zero, those neighbours share its whole vote. A neighbour at an
    undefined distance has no weight; if that leaves a query with none, its weights are NaN.
    """
    weights = None
    if callable(rule):
        weights = _call_rule(rule, distances, offsets)
    elif rule == "distance":
        weights = _inverses(distances, offsets)
    # Undefined distances come last, and are within no radius.
    if offsets is None and np.isnan(distances[:, -1]).any():
        weights = np.where(np.isnan(distances), 0.0, 1.0 if weights is None else weights)
        weights[np.isnan(distances[:, 0])] = np.nan
    if callable(rule) and weights is not None and (infinite := np.isinf(weights)).any():
        weights = np.where(_over_query(np.logical_or, infinite, offsets), infinite, weights)
    return weights


def _inverses(distances: NDArray, offsets: NDArray | None) -> NDArray:
    with np.errstate(all="ignore"):
        weights = 1 / distances
        if (weights > LARGEST_WEIGHT).any() or (distances > LARGEST_WEIGHT).any():
            least = _over_query(np.fmin, abs(distances), offsets)
            scaled = np.where(distances == least, 1, least / distances)
            is_extreme = (least * LARGEST_WEIGHT < 1) | (least > LARGEST_WEIGHT)
            weights = np.where(is_extreme, scaled, weights)
    return weights


def _over_query(reduction: np.ufunc, values: NDArray, offsets: NDArray | None) -> NDArray:
    """Reduce each query's values, and return the results in a shape that lines up with them."""
    if offsets is None:
        return reduction.reduce(values, axis=1, keepdims=True)
    counts = np.diff(offsets)
    return np.repeat(reduction.reduceat(values, offsets[:-1][counts > 0]), counts[counts > 0])


def _call_rule(rule: Callable, distances: NDArray, offsets: NDArray | None) -> NDArray | None:
    given = rule(distances.copy() if offsets is None else split_rows(distances, offsets))
    if given is None:  # As in scikit-learn, this means equal weights.
        return None
    if offsets is None:
        weights = np.array(given, dtype=np.float64)
    else:  # The rows may hold objects.
        weights = np.concatenate(list(given), dtype=np.float64, casting="unsafe")
    if weights.shape != distances.shape:
        raise ValueError("the function given as `weights` must return one weight per distance")
    return weights


def count_votes(codes: NDArray, n_classes: int, weights: NDArray | None = None) -> NDArray:
    """Count each class in every row of `codes`, a (queries, k) array of values below `n_classes`.

    The result has shape (queries, n_classes): integers, or sums of `weights` where given.
    """
    n_queries = len(codes)
    cells = codes + np.arange(0, n_queries * n_classes, n_classes)[:, None]
    flat_weights = None if weights is None else weights.ravel()
    votes = np.bincount(cells.ravel(), flat_weights, minlength=n_queries * n_classes)
    return votes.reshape(n_queries, n_classes)


def elect(votes: NDArray, codes: NDArray, tie_break: str) -> NDArray:
    """Return each query's leading class. A tie goes to the smallest, or to the nearest."""
    if tie_break == "smallest":
        return votes.argmax(axis=1)
    queries = np.arange(len(codes))
    return codes[queries, votes[queries[:, None], codes].argmax(axis=1)]


def count_support(
    codes: NDArray, n_classes: int, weights: NDArray | None, offsets: NDArray | None = None
) -> NDArray:
    """Return, for each neighbour, its query's votes for that neighbour's class.

    Unlike `count_votes`, this takes no longer when the classes are many.
    """
    if offsets is None:
        queries = np.arange(len(codes))[:, None]
    else:
        queries = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    _, cells = np.unique((queries * n_classes + codes).ravel(), return_inverse=True)
    votes = np.bincount(cells, None if weights is None else weights.ravel())
    return votes.take(cells).reshape(codes.shape)


def elect_by_support(support: NDArray, codes: NDArray, tie_break: str) -> NDArray:
    """Return what `elect` does, from the result of `count_support`."""
    leads = support == support.max(axis=1, keepdims=True)
    if tie_break == "smallest":
        return np.where(leads, codes, np.iinfo(codes.dtype).max).min(axis=1)
    return codes[np.arange(len(codes)), leads.argmax(axis=1)]


def elect_within(codes: NDArray, n_classes: int, weights: NDArray, offsets: NDArray) -> NDArray:
    """Return the smallest leading class of each query in CSR form; any class if it has no votes."""
    n_queries = len(offsets) - 1
    if n_queries * n_classes <= CLASSES_PER_VOTE * len(codes):
        return count_votes_within(codes, n_classes, weights, offsets).argmax(axis=1)
    support = count_support(codes, n_classes, weights, offsets)
    leaders = np.where(support == _over_query(np.maximum, support, offsets), codes, n_classes - 1)
    winners, has_votes = np.zeros(n_queries, codes.dtype), np.diff(offsets) > 0
    winners[has_votes] = np.minimum.reduceat(leaders, offsets[:-1][has_votes])
    return winners


def count_votes_within(
    codes: NDArray, n_classes: int, weights: NDArray, offsets: NDArray
) -> NDArray:
    """Return what `count_votes` does, for neighbours in CSR form."""
    # Making it dense adds up the entries that share a class.
    return csr_array((weights, codes, offsets), (len(offsets) - 1, n_classes)).toarray()


def prefers_pairs(k: int, n_classes: int) -> bool:
    """Say whether `elect_by_pairs` is the quickest way to elect by plain counts."""
    return k * k <= PAIRS_PER_COUNT * k + min(n_classes, PAIRS_PER_SORTED_VOTE * k)


def elect_by_pairs(codes: NDArray, tie_break: str) -> NDArray:
    """Return what `elect` does for plain counts, in time k * k however many the classes."""
    ranks = np.ascontiguousarray(codes.T)
    support = np.zeros(ranks.shape, np.min_scalar_type(len(ranks)))
    for rank in ranks:
        support += ranks == rank
    return elect_by_support(support.T, ranks.T, tie_break)
