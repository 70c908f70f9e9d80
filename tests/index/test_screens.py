"""`BruteForce`'s screens rule out no true neighbour, on data made to defeat them."""

import numpy as np
import oracle
import pytest
from driver import EFFORT, Scenario, assert_same, check, check_nearest
from point_sets import KINDS

import vicinal

# The tree has no screen, so it checks the rows that the oracle has no time for.
BOTH = (vicinal.BruteForce, vicinal.KDTree)


def points_and_queries(kind, d, seed=0):
    """Enough of both for every screen, up to the one that codes each cluster apart."""
    return np.split(KINDS[kind](np.random.default_rng(seed), (4800, d)), [4500])


@pytest.mark.parametrize("kind", ["gaussian", "tight_clusters"])
def test_these_sizes_are_screened(kind):
    X, Q = points_and_queries(kind, 48)
    index = vicinal.BruteForce(X)
    index.query(np.tile(Q, (20, 1)), 5)
    assert 0 < index.survival < 0.1


@pytest.mark.parametrize("seed", range(EFFORT))
@pytest.mark.parametrize(("d", "k"), [(13, 1), (48, 10), (131, 100)])
@pytest.mark.parametrize("kind", KINDS)
def test_hostile_data(kind, d, k, seed):
    check_nearest(*points_and_queries(kind, d, seed), k, BOTH, n_checked=5)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "huge"])
def test_hostile_data_under_every_kind_of_query(kind):
    X, Q = (rows.astype(np.float32) for rows in points_and_queries(kind, 20))
    mask = np.random.default_rng(0).random(len(X)) < 0.7
    weights = np.geomspace(1e-3, 10, 20) * (np.arange(20) != 5)
    check(Scenario(X, Q, 6, {"feature_weights": weights}, mask), vicinal.KDTree)


@pytest.mark.parametrize("kind", ["gaussian", "lattice", "tiny", "tight_clusters"])
@pytest.mark.parametrize("factor", [1e-30, 3, 1e3, 1e9, 1e40, 1e100])
def test_queries_outside_the_range_of_the_data(kind, factor):
    X, Q = points_and_queries(kind, 24)
    Q[::2] *= factor
    Q[1::4, 3] += factor * X.max()
    check_nearest(X, Q, 3, BOTH)


@pytest.mark.parametrize("scale", [1e-140, 1e-45, 1e-38, 1e-22, 1e19, 1e38, 1e140])
def test_scales_at_the_ends_of_float32_and_float64(scale):
    X, Q = points_and_queries("gaussian", 16)
    check_nearest(X * scale, Q * scale, 3, BOTH)


@pytest.mark.parametrize("largest", [1, 127, 255, 32767])
def test_thousands_of_coordinates_all_at_the_largest_code(largest):
    rng = np.random.default_rng(largest)
    rows = np.where(rng.random((630, 5000)) < 0.002, -largest, largest).astype(np.float32)
    rows[::2] *= -1
    check_nearest(rows[:530], rows[530:], 3, BOTH, n_checked=2)


def test_one_index_stays_exact_as_its_queries_change_character():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.standard_normal((2500, 32)), 5 + 1e-6 * rng.standard_normal((2500, 32))])
    index = vicinal.BruteForce(X)
    for Q in (X[:2], X[:300] + 0.1, X[-300:] + 1e-7, X[-300:], 1e6 * X[:300], X[:300] - 0.1):
        distances, ids = index.query(Q, 4)
        assert_same((distances[:40], ids[:40]), oracle.query(X, Q[:40], 4))
