"""`components` against the oracle, and DBSCAN against scikit-learn."""

import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.utils.estimator_checks import check_estimator

import vicinal


def towns(count, dims, seed=0):
    """Clusters of many sizes that touch, among noise."""
    rng = np.random.default_rng(seed)
    town = rng.integers(12, size=count)
    spreads = np.geomspace(0.005, 0.2, 12)[town, None]
    return rng.random((12, dims))[town] + spreads * rng.normal(size=(count, dims))


def distances_of(X, p=2, **metric):
    return oracle.root(oracle.sums(X, X, p, **metric), p)


def linked(distances, r):
    return connected_components(csr_array(distances <= r))[1]


def assert_same_fit(X, sample_weight=None, **arguments):
    ours = vicinal.DBSCAN(**arguments).fit(X, sample_weight=sample_weight)
    theirs = sklearn.cluster.DBSCAN(**arguments).fit(X, sample_weight=sample_weight)
    assert vars(ours).keys() == vars(theirs).keys()
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_, strict=True)
    if isinstance(theirs.components_, np.ndarray):
        assert_array_equal(ours.components_, theirs.components_, strict=True)
    return ours.labels_


@pytest.mark.parametrize("kind", [vicinal.KDTree, vicinal.BruteForce])
@pytest.mark.parametrize(
    ("dims", "metric"),
    [
        (1, {}),
        (2, {}),
        (3, {"boxsize": [0.7, 0, 1]}),
        (3, {"p": 1}),
        (4, {"p": np.inf, "feature_weights": [1, 2, 0, 0.5]}),
        (2, {"p": 2.5}),
        (20, {}),
    ],
)
def test_components_follow_the_definition(kind, dims, metric):
    X = towns(600, dims)
    index, distances = kind(X, **metric), distances_of(X, **metric)
    # Each radius is some pair's distance, and so tests the boundary.
    for r in *np.quantile(distances, [0, 0.003, 0.01, 0.1, 0.3], method="lower"), np.inf:
        assert_array_equal(vicinal.components(index, r), linked(distances, r))


def test_components_of_an_updated_index_are_in_order_of_id():
    X = towns(900, 2).astype(np.float32)
    index = vicinal.EliasGrid(X[:700])
    index.add(X[700:890])
    index.remove(range(0, 700, 9))
    index.add(X[890:])
    expected = linked(distances_of(X[index.ids()]), 0.02)
    assert_array_equal(vicinal.components(index, 0.02), expected)


def test_components_under_metrics_that_have_no_tree():
    rng = np.random.default_rng(0)
    X, codes = rng.integers(-9, 9, (200, 5)), rng.integers(2**16, size=(200, 2), dtype=np.uint16)
    index = vicinal.build_index(X, metric="inner_product")
    assert_array_equal(vicinal.components(index, -170), linked(-X @ X.T, -170))
    index = vicinal.build_index(codes, metric="packed_hamming")
    differing = np.bitwise_count(codes[:, None] ^ codes).sum(axis=2)
    assert_array_equal(vicinal.components(index, 8), linked(differing, 8))


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_components_where_squares_leave_the_range(scale):
    X = towns(300, 2)
    assert_array_equal(vicinal.components(X * scale, 0.02 * scale), linked(distances_of(X), 0.02))
    assert_array_equal(vicinal.components(X * scale, 0), np.arange(300))


def test_components_of_few_points_and_of_bad_input():
    assert vicinal.components(np.empty((0, 2)), 1).shape == (0,)
    assert_array_equal(vicinal.components([[1, 2]], 0), [0])
    with pytest.raises(ValueError, match="r must"):
        vicinal.components([[1, 2]], -1)
    with pytest.raises(ValueError, match="row 1"):
        vicinal.components([[1, 2], [np.nan, 0]], 1)


@pytest.mark.parametrize(("eps", "min_samples"), [(0.002, 2), (0.005, 5), (0.02, 40), (0.1, 900)])
@pytest.mark.parametrize("n_jobs", [1, 4])
def test_dbscan_on_many_leaves(eps, min_samples, n_jobs):
    labels = assert_same_fit(towns(6000, 2), eps=eps, min_samples=min_samples, n_jobs=n_jobs)
    assert labels.min() == -1
    assert labels.max() > 0


@pytest.mark.parametrize("min_samples", [1, 4, 6, 10**6])
def test_dbscan_with_ties_and_shared_border_points(min_samples):
    X = np.random.default_rng(0).integers(50, size=(2000, 2))
    assert_same_fit(X, eps=1, min_samples=min_samples)


@pytest.mark.parametrize(
    "arguments",
    [
        {"metric": "manhattan"},
        {"metric": "chebyshev"},
        {"metric": "minkowski", "p": 3},
        {"metric": "minkowski", "p": 2, "metric_params": {"w": np.array([1, 3.0])}},
        {"metric": "sqeuclidean", "eps": 1e-3},
        {"metric": "cosine", "eps": 1e-5},
        {"metric": "haversine"},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1, 3.0])}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.array([[2, 1], [1, 2.0]])}},
        {"metric": "canberra"},
    ],
    ids=lambda arguments: arguments["metric"],
)
def test_dbscan_under_other_metrics(arguments):
    assert assert_same_fit(towns(500, 2), **{"eps": 0.03} | arguments).max() > 0


@pytest.mark.parametrize("dims", [3, 30])
@pytest.mark.parametrize("lowest", [0, -2])
def test_dbscan_with_weights(dims, lowest):
    X, weights = towns(800, dims), np.random.default_rng(1).integers(lowest, 12, 800) / 4
    assert assert_same_fit(X, weights, eps=0.01 * dims, min_samples=8).max() > 0


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("eps", "min_samples"), [(0.02, 3), (0.04, 20), (0.08, 90)])
@pytest.mark.parametrize("smallest_set", [2, 40, 10**6])
def test_dbscan_by_brute_force(monkeypatch, smallest_set, eps, min_samples, weighted):
    monkeypatch.setattr("vicinal.learn.jobs.dbscan.index_for_clusters", vicinal.BruteForce)
    monkeypatch.setattr("vicinal.jobs.screened_clusters.BLOCK_HITS", 1)
    monkeypatch.setattr("vicinal.jobs.screened_clusters.SMALLEST_SEARCHED_SET", smallest_set)
    # Tight clumps are linked to each other by none of their points' nearest.
    rng = np.random.default_rng(0)
    flat = np.repeat(towns(150, 2), rng.integers(1, 14, 150), axis=0)
    X = np.pad(flat + rng.normal(0, 0.002, flat.shape), [(0, 0), (0, 8)])[
        rng.permutation(len(flat))
    ]
    weights = rng.integers(3, size=len(X)) if weighted else None
    assert assert_same_fit(X, weights, eps=eps, min_samples=min_samples).max() > 0


def test_dbscan_in_a_periodic_box():
    X = towns(700, 3)
    ours = vicinal.DBSCAN(0.05, metric_params={"boxsize": 0.6}).fit_predict(X)
    theirs = sklearn.cluster.DBSCAN(0.05, metric="precomputed")
    assert_array_equal(ours, theirs.fit_predict(distances_of(X, boxsize=0.6)))
    with pytest.raises(ValueError, match="boxsize"):
        vicinal.DBSCAN(metric_params={"boxsize": 0.6}).fit(csr_array(X))


def test_dbscan_takes_what_scikit_learn_takes():
    X = towns(300, 2)
    assert_same_fit(X.astype(np.float32), eps=0.03)
    assert_same_fit(pd.DataFrame(X, columns=["x", "y"]), eps=0.03)
    assert_same_fit(csr_array(X), eps=0.03)
    assert_same_fit(distances_of(X), eps=0.03, metric="precomputed")
    assert_same_fit(X[:40], eps=0.1, metric=lambda a, b: abs(a - b).sum())
    assert_same_fit(np.vstack([X, np.zeros((6, 2))]), eps=1e-4, metric="cosine")


def test_dbscan_is_an_estimator():
    fitted = pickle.loads(pickle.dumps(vicinal.DBSCAN(1, min_samples=2).fit([[0], [1], [5]])))
    assert isinstance(fitted, sklearn.cluster.DBSCAN)
    assert_array_equal(fitted.labels_, [0, 0, -1])
    check_estimator(vicinal.DBSCAN(), on_skip=None)
