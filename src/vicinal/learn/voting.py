"""Turning neighbours into weights, and their classes into votes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vicinal.learn.backends.search import split_rows

Weights = str | Callable[[NDArray], NDArray] | None

# Pairs of class codes that vector lanes compare in the time it takes to count one vote.
PAIRS_PER_COUNT = 8


def weigh(rule: Weights, distances: NDArray, offsets: NDArray | None = None) -> NDArray | None:
    """Return a weight for each distance, or None if they are all alike.

    `distances` is a (queries, k) array, or flat with CSR `offsets`. Where a query has infinite
    weights, as at distance zero, those neighbours share its whole vote.
    """
    if callable(rule):
        weights = _call_rule(rule, distances, offsets)
    elif rule == "distance":
        with np.errstate(divide="ignore", over="ignore"):
            weights = 1 / distances
    else:
        return None
    if np.isfinite(weights).all():
        return weights
    if np.isnan(weights).any():
        raise ValueError("a neighbour's weight is NaN; check `weights` and the metric")
    infinite = np.isinf(weights)
    if offsets is None:
        return np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
    n_infinite = np.diff(np.concatenate([[0], np.cumsum(infinite)])[offsets])
    return np.where(np.repeat(n_infinite > 0, np.diff(offsets)), infinite, weights)


def _call_rule(rule: Callable, distances: NDArray, offsets: NDArray | None) -> NDArray:
    if offsets is None:
        weights = np.asarray(rule(distances.copy()), dtype=np.float64)
    else:
        weights = np.concatenate(list(rule(split_rows(distances, offsets))), dtype=np.float64)
    if weights.shape != distances.shape:
        raise ValueError("the function given as `weights` must return one weight a distance")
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


def prefers_pairs(k: int, n_classes: int) -> bool:
    """Say whether `elect_by_pairs` is faster than counting and then calling `elect`."""
    return k * k <= PAIRS_PER_COUNT * k + n_classes


def elect_by_pairs(codes: NDArray, tie_break: str) -> NDArray:
    """Return what `elect` does for plain counts, in time k * k however many the classes."""
    ranks = np.ascontiguousarray(codes.T)
    support = np.zeros(ranks.shape, np.min_scalar_type(len(ranks)))
    for rank in ranks:
        support += ranks == rank
    leads = support == support.max(axis=0)
    if tie_break == "smallest":
        return np.where(leads, ranks, np.iinfo(codes.dtype).max).min(axis=0)
    return codes[np.arange(len(codes)), leads.argmax(axis=0)]
