"""One randomised driver for all three indexes: ask each the same questions as the oracle."""

import os
from dataclasses import dataclass, field

import numpy as np
import oracle
import pytest
from point_sets import KINDS

import vicinal

STRUCTURES = (vicinal.KDTree, vicinal.EliasGrid, vicinal.BruteForce)
each_structure = pytest.mark.parametrize("structure", STRUCTURES)

# VICINAL_TEST_EFFORT=100 runs a hundred times as many random cases.
EFFORT = int(os.environ.get("VICINAL_TEST_EFFORT", 1))

# The oracle's cost for the stored points as queries is quadratic.
MOST_POINTS_FOR_SELF = 300


@dataclass
class Scenario:
    X: np.ndarray
    Q: np.ndarray
    k: int
    metric: dict = field(default_factory=dict)
    mask: np.ndarray | None = None


def random_scenario(seed):
    """Sizes fall on both sides of the vector widths, leaf sizes and selection methods."""
    rng = np.random.default_rng(seed)
    kind = list(KINDS)[seed % len(KINDS)]
    d = rng.choice([1, 2, 2, 3, 3, 3, 4, 5, 7, 8, 9, 12, 17, 33, 70])
    n = rng.integers(1, rng.choice([20, 150, 1200, 1200, 6000 // min(d, 4)]))
    m = rng.choice([1, 3, 8, 17, 40, 130])
    rows = KINDS[kind](rng, (n + m, d))
    if kind != "huge" and rng.random() < 0.4:
        rows = rows.astype(np.float32)
    X, Q = rows[:n], rows[n:]
    placement = rng.integers(6)
    if placement == 0:
        Q = X[rng.integers(n, size=m)]
    elif placement == 1:
        Q = Q + np.ptp(rows.astype(float)) * rng.choice([-0.7, 0, 1e3], Q.shape)
    metric = {"p": rng.choice([2, 2, 2, 2, 2, 1, 1, np.inf, np.inf, 0, 3, 1.5])}
    if metric["p"] == 1.5:  # the oracle calls pow once for each term
        X, Q = X[: 2000 // d + 1], Q[:20]
    if rng.random() < 0.2:
        metric["feature_weights"] = rng.choice([0, 1e-3, 0.3, 1, 7], d)
    if rng.random() < 0.15:
        side = np.ptp(X.astype(float)) or 1.0
        metric["boxsize"] = side * rng.choice([0, 0.5, 1, 1, 1.25], d)
    mask = rng.random(len(X)) < rng.choice([0.02, 0.5, 0.95]) if rng.random() < 0.25 else None
    k = int(rng.choice([1, 1, 2, 3, 5, 8, 9, 16, 17, 33, 70, 300]))
    return Scenario(X, Q, k, metric, mask)


class Oracle:
    """The NumPy definitions, behind the methods of an index."""

    def __init__(self, X, **metric):
        self.X, self.metric = X, metric

    def query(self, Q, k, **options):
        return oracle.query(self.X, Q, k, **options, **self.metric)

    def query_self(self, k, **options):
        return self.query(None, k, **options)

    def query_radius(self, Q, r, mask=None):
        arrays = oracle.query_radius(self.X, Q, r, mask=mask, **self.metric)
        return vicinal.Hits(*arrays, len(self.X))

    def count_radius(self, Q, r, mask=None):
        return np.diff(self.query_radius(Q, r, mask).offsets)

    def query_pairs(self, r, mask=None):
        p = self.metric.get("p", 2)
        near = oracle.root(oracle.sums(self.X, self.X, **self.metric), p) <= r
        return np.argwhere(np.triu(near if mask is None else near & mask & mask[:, None], 1))

    def count_pairs(self, edges, Q=None, weights=None):
        sums = oracle.sums(self.X, self.X if Q is None else Q, **self.metric)
        bins = np.searchsorted(edges, oracle.root(sums, self.metric.get("p", 2)))
        products = np.ones(sums.shape, np.int64) * (1 if weights is None else weights)
        if Q is None:
            products = np.triu(products * (1 if weights is None else weights[:, None]), 1)
        return np.array([products[bins == i].sum() for i in range(len(edges))], products.dtype)


def ask(index, scenario):
    """Every kind of query. Radii are distances just returned, so points lie on each boundary."""
    Q, k, mask = scenario.Q, scenario.k, scenario.mask
    nearest = index.query(Q, k, mask=mask)
    radii = np.where(np.isfinite(nearest[0]), nearest[0], 0).max(axis=1)
    r = float(np.sort(radii)[len(radii) // 4])
    edges, weights = np.sort(radii)[:: 1 + k % 5], np.arange(len(scenario.X)) % 7 - 2.0
    answers = {
        "query": nearest,
        "max_distance": index.query(Q, k, max_distance=r, mask=mask),
        "query_radius": index.query_radius(Q, radii, mask=mask),
        "count_radius": index.count_radius(Q, np.nextafter(radii, 0), mask=mask),
        "count_pairs": index.count_pairs(edges, Q),
    }
    if len(scenario.X) <= MOST_POINTS_FOR_SELF:
        answers["query_self"] = index.query_self(k, mask=mask)
        answers["query_radius of itself"] = index.query_radius(None, r, mask=mask)
        answers["query_pairs"] = index.query_pairs(r, mask=mask)
        answers["count_pairs of itself"] = index.count_pairs(edges, weights=weights)
    return answers


def arrays_of(answer):
    if isinstance(answer, vicinal.Hits):
        return answer.offsets, answer.ids, answer.distances
    return answer if isinstance(answer, tuple | list) else (answer,)


def assert_same(answer, expected, note=""):
    """Equal in shape, dtype and every value."""
    for ours, theirs in zip(arrays_of(answer), arrays_of(expected), strict=True):
        np.testing.assert_array_equal(ours, theirs, note, strict=True)


def check(scenario, reference=Oracle):
    """Every structure answers every kind of query exactly as the reference does."""
    expected = ask(reference(scenario.X, **scenario.metric), scenario)
    for structure in STRUCTURES:
        for question, answer in ask(structure(scenario.X, **scenario.metric), scenario).items():
            assert_same(answer, expected[question], f"{structure.__name__}: {question}")


def check_nearest(X, Q, k, structures=STRUCTURES, n_checked=20, **metric):
    """For large jobs: the structures agree on every row, and with the oracle on a sample."""
    answers = [structure(X, **metric).query(Q, k) for structure in structures]
    rows = np.linspace(0, len(Q) - 1, min(n_checked, len(Q))).astype(int)
    expected = oracle.query(X, Q[rows], k, **metric)
    for structure, answer in zip(structures, answers, strict=True):
        assert_same(tuple(array[rows] for array in answer), expected, structure.__name__)
        assert_same(answer, answers[0], structure.__name__)
