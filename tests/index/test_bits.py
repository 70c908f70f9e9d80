"""`BruteForce` packs points that are all zeros and ones, and gives the usual answers."""

import numpy as np
import oracle
import pytest
from driver import Oracle, Scenario, ask, assert_same

import vicinal

R = np.random.default_rng


def packed_bytes(index, Q):
    before = index.nbytes
    index.query(np.tile(Q, (60, 1)))
    return index.nbytes - before


@pytest.mark.parametrize("d", [1, 7, 8, 9, 127, 128, 129, 300])
@pytest.mark.parametrize(("p", "k", "share"), [(0, 1, 1), (1, 6, 1), (3, 200, 1), (0, 9, 0.1)])
def test_every_query_on_bits(d, p, k, share):
    n = 4096 + d
    rows = R(d).random((n + 23, d)) < R(0).choice([0, 0.03, 0.5, 1], (n + 23, 1))
    X, Q = np.split(rows.astype("f4" if k == 6 else "f8"), [n])
    scenario = Scenario(X, Q, k, mask=R(0).random(n) < share if share < 1 else None)
    index, expected = vicinal.BruteForce(X, p=p), ask(Oracle(X, p=p), scenario)
    assert packed_bytes(index, Q) > 0 or d == 1  # Packing one bit pays only at some levels.
    for question, answer in ask(index, scenario).items():
        assert_same(answer, expected[question], question)


def test_stored_bits_as_queries_with_points_added_and_removed():
    X, live = R(0).random((2400, 20)) < 0.3, np.arange(2400) % 50 > 0
    index = vicinal.BruteForce(X[:1850], p=0)
    assert_same(index.query_self(3), oracle.query(X[:1850], None, 3, p=0))
    assert_same(index.query_radius(None, 2), oracle.query_radius(X[:1850], None, 2, p=0))
    index.add(X[1850:])
    index.remove(np.flatnonzero(~live))
    assert_same(index.query(X[::60], 5), oracle.query(X, X[::60], 5, p=0, mask=live))


@pytest.mark.parametrize("d", [32_767, 32_768])
def test_the_largest_counts(d):
    X = np.arange(d) < np.linspace(0, d, 512).round()[:, None]
    distances, ids = vicinal.BruteForce(X, metric="hamming").query(X[[0, -1]], 512)
    assert_same(ids, np.stack([np.arange(512), np.arange(512)[::-1]]))
    assert_same(distances[0], X.sum(axis=1) / d)


@pytest.mark.parametrize("other", [2, -1, 0.5, 1e-30])
def test_one_other_value_among_the_points_or_the_queries(other):
    X, Q = np.split((R(0).random((700, 21)) < 0.5) * 1.0, [600])
    Q[70, -1] = other
    assert_same(vicinal.BruteForce(X, p=1).query(Q, 4), oracle.query(X, Q, 4, p=1))
    X[-1] = Q[70]
    index = vicinal.BruteForce(X, p=3)
    assert packed_bytes(index, Q) == 0
    assert_same(index.query(Q, 4), oracle.query(X, Q, 4, p=3))


@pytest.mark.parametrize(
    "metric", [{"p": np.inf}, {"p": 1, "boxsize": 1.25}, {"p": 1, "feature_weights": range(12)}]
)
def test_metrics_that_do_not_count_bits(metric):
    X, Q = np.split(R(0).random((630, 12)) < 0.5, [600])
    assert_same(vicinal.BruteForce(X, **metric).query(Q, 4), oracle.query(X, Q, 4, **metric))
