"""Every index equals the oracle: distances, ids and order."""

import numpy as np
import oracle
import pytest
from driver import EFFORT, Scenario, assert_same, check, check_nearest, random_scenario
from point_sets import KINDS

import vicinal


@pytest.mark.parametrize("seed", range(250 * EFFORT))
def test_random_scenarios(seed):
    check(random_scenario(seed))


@pytest.mark.parametrize("kind", ["tenths", "duplicates", "far_from_the_origin"])
@pytest.mark.parametrize("d", [1, 2, 3, 6, 8, 15, 16, 64, 65, 129, 300])
def test_from_1_to_300_dimensions(d, kind):
    rows = KINDS[kind](np.random.default_rng(d), (620, d))
    check(Scenario(rows[:600], rows[600:], 7))


@pytest.mark.parametrize(
    "kind", ["uniform", "tenths", "tight_clusters", "heavy_tails", "sorted_line", "halving"]
)
@pytest.mark.parametrize(
    ("d", "k", "dtype"), [(1, 3, "f8"), (2, 1, "f4"), (3, 12, "f8"), (5, 40, "f4")]
)
def test_jobs_large_enough_for_threads_and_sorted_queries(kind, d, k, dtype):
    rng = np.random.default_rng(k)
    X = KINDS[kind](rng, (150_000, d)).astype(dtype)
    Q = (X[rng.integers(len(X), size=3000)] + rng.choice([0, 0.05], (3000, d))).astype(dtype)
    check_nearest(X, Q, k, (vicinal.KDTree, vicinal.EliasGrid), n_checked=3)


@pytest.mark.parametrize("kind", ["uniform", "lattice", "tight_clusters"])
@pytest.mark.parametrize(("d", "k"), [(2, 1), (3, 16), (6, 5), (24, 4)])
def test_all_nearest_is_a_query_of_every_point_without_itself(kind, d, k):
    X = KINDS[kind](np.random.default_rng(d), (3000, d))
    distances, ids = vicinal.KDTree(X).query(X, k + 1)
    others = np.argsort(ids == np.arange(len(X))[:, None], axis=1, kind="stable")[:, :k]
    expected = tuple(np.take_along_axis(array, others, 1) for array in (distances, ids))
    for structure in (vicinal.KDTree, vicinal.EliasGrid, vicinal.BruteForce):
        assert_same(structure(X).query_self(k), expected, structure.__name__)


def test_all_nearest_on_a_lidar_scan(real_data):
    scan = real_data("lidar_autzen")
    X = scan["X"] * scan["scale"] + scan["offset"]
    distances, ids = vicinal.build_index(X).query_self(16, workers=-1)
    assert_same(vicinal.EliasGrid(X).query_self(16), (distances, ids))
    for row in np.random.default_rng(0).integers(len(X), size=8):
        expected = oracle.query(X, X[[row]], 16, mask=np.arange(len(X)) != row)
        assert_same((distances[[row]], ids[[row]]), expected)


def test_the_published_neighbours_of_sift(real_data):
    sift = real_data("sift_bigann10k")
    X, Q = sift["X_train"].astype(float), sift["X_test"]
    published = np.linalg.norm(X[sift["neighbors"]] - Q[:, None], axis=2)
    assert_same(vicinal.build_index(sift["X_train"]).query(Q, 100)[0], published)
