"""Nearest neighbours in plain NumPy, straight from the documented definition."""

import math

import numpy as np

_pow = np.vectorize(math.pow, otypes=[float])  # NumPy's own may round differently from C's


def _terms(sizes, p):
    if p == 0:
        return (sizes > 0).astype(float)
    if p in (1, np.inf):
        return sizes
    if p > 16 or p != int(p):
        return _pow(sizes, p)
    terms = sizes
    for _ in range(int(p) - 1):
        terms = terms * sizes
    return terms


def sums(X, Q, p=2, feature_weights=None, boxsize=None):
    """Each query's sum to each point: axis j goes to strand j % 8, then strands add in order."""
    X, Q = np.asarray(X, float), np.asarray(Q, float)
    combine = np.maximum if p == np.inf else np.add
    sides = np.broadcast_to(0 if boxsize is None else boxsize, X.shape[1])
    total = np.zeros((len(Q), len(X)))
    for first in range(8):
        strand = np.zeros_like(total)
        for axis in range(first, X.shape[1], 8):
            x, q, side = X[:, axis], Q[:, axis], sides[axis]
            if side:
                x, q = x % side % side, q % side % side
            sizes = np.abs(q[:, None] - x)
            if side:
                sizes = np.minimum(sizes, side - sizes)
            if feature_weights is not None:
                sizes = sizes * float(feature_weights[axis])
            strand = combine(strand, _terms(sizes, p))
        total = combine(total, strand)
    return total


def root(total, p=2):
    if p in (0, 1, np.inf):
        return total
    return np.sqrt(total) if p == 2 else _pow(total, 1 / p)


def _ranked(X, Q, mask, p, metric):
    """For each query, the distances and ids of all allowed points. Q=None: X, without itself."""
    allowed = np.ones(len(X), bool) if mask is None else np.asarray(mask)
    for row, total in enumerate(sums(X, X if Q is None else Q, p, **metric)):
        ids = np.argsort(total, kind="stable")
        ids = ids[allowed[ids] & ((ids != row) | (Q is not None))]
        yield root(total[ids], p), ids


def query(X, Q, k, *, max_distance=np.inf, mask=None, p=2, **metric):
    count = len(X if Q is None else Q)
    distances, ids = np.full((count, k), np.inf), np.full((count, k), len(X))
    for row, (all_distances, all_ids) in enumerate(_ranked(X, Q, mask, p, metric)):
        found = np.count_nonzero(all_distances[:k] <= max_distance)
        distances[row, :found], ids[row, :found] = all_distances[:found], all_ids[:found]
    return distances, ids


def query_radius(X, Q, r, *, mask=None, p=2, **metric):
    """Offsets, ids and distances, as in `Hits`."""
    radii = np.broadcast_to(r, len(X if Q is None else Q))
    offsets, ids, distances = [0], [], []
    for radius, (all_distances, all_ids) in zip(radii, _ranked(X, Q, mask, p, metric), strict=True):
        ids.extend(all_ids[all_distances <= radius])
        distances.extend(all_distances[all_distances <= radius])
        offsets.append(len(ids))
    return np.array(offsets), np.array(ids, np.int64), np.array(distances, float)
