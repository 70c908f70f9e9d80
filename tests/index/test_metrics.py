"""Each metric has the meaning that SciPy and scikit-learn give its name."""

import os
import subprocess
import sys

import numpy as np
import oracle
import pytest
from driver import Scenario, assert_same, check, each_structure
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import haversine_distances

import vicinal

RNG = np.random.default_rng(0)
X, Q = np.split(RNG.standard_normal((840, 5)), [800])
W = np.array([0.5, 0, 2, 1, 9])
V = np.cov(RNG.standard_normal((5, 12)))
PLACES = np.column_stack([np.arcsin(RNG.uniform(-1, 1, 840)), RNG.uniform(-np.pi, np.pi, 840)])


def assert_nearest(index, queries, table, rtol=1e-11):
    """The index's neighbours are those of a full table of distances, to rounding."""
    distances, ids = index.query(queries, 6)
    np.testing.assert_allclose(distances, np.sort(table)[:, :6], rtol)
    np.testing.assert_allclose(distances, np.take_along_axis(table, ids, 1), rtol)


@each_structure
@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        *(({"metric": name},) * 2 for name in ("euclidean", "cityblock", "chebyshev", "cosine")),
        ({"metric": "manhattan", "p": 7}, {"metric": "cityblock"}),
        *(({"p": p}, {"metric": "minkowski", "p": p}) for p in (1.01, 4, 16, 17, 60.5)),
        ({"p": 3, "metric_params": {"w": W}}, {"metric": "minkowski", "p": 3, "w": W}),
        ({"p": np.inf, "metric_params": {"w": W}}, {"metric": "minkowski", "p": np.inf, "w": W}),
        ({"p": 3, "feature_weights": W}, {"metric": "minkowski", "p": 3, "w": W**3}),
        ({"metric": "mahalanobis", "metric_params": {"VI": V}}, {"metric": "mahalanobis", "VI": V}),
        (
            {"metric": "mahalanobis", "metric_params": {"V": V}},
            {"metric": "mahalanobis", "VI": np.linalg.inv(V)},
        ),
    ],
)
def test_names_and_parameters_mean_what_they_do_in_scipy(structure, ours, scipys):
    assert_nearest(structure(X, **ours), Q, cdist(Q, X, **scipys))


@each_structure
def test_a_singular_vi_ignores_some_directions(structure):
    options = {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1, 0])}}
    assert structure([[1, 9], [2, 0]], **options).query([0, 0], 2)[0].tolist() == [1, 2]


def singular_and_lopsided_matrices():
    redundant = np.column_stack([X[:, :2], X[:, 0] - X[:, 1], np.ones(800), X[:, 2]])
    yield np.linalg.pinv(np.cov(redundant.T)), 1e-9
    yield np.linalg.pinv(np.cov(redundant.T, dtype="f4"), rcond=1e-5), 1e-3
    yield X[:3].T @ X[:3], 1e-9
    yield V * np.outer(*[10.0 ** np.arange(-40, 60, 20)] * 2), 1e-6
    yield V + np.triu(V) - np.triu(V).T, 1e-11
    yield np.zeros((5, 5)), 0


@pytest.mark.parametrize(("VI", "rtol"), list(singular_and_lopsided_matrices()))
def test_any_vi_that_gives_real_distances_is_taken(VI, rtol):
    index = vicinal.build_index(X, metric="mahalanobis", metric_params={"VI": VI})
    assert_nearest(index, Q, cdist(Q, X, "mahalanobis", VI=VI), rtol)


def test_the_pseudo_inverse_for_images_with_blank_pixels():
    images = load_digits().data
    VI = np.linalg.pinv(np.cov(images.T))
    index = vicinal.build_index(images[20:], metric="mahalanobis", metric_params={"VI": VI})
    assert_nearest(index, images[:20], cdist(images[:20], images[20:], "mahalanobis", VI=VI), 1e-9)


DIGEST = """
import hashlib, numpy as np, vicinal
rows = np.random.default_rng(0).integers(-99, 99, (300, 128))
matrix, w = rows.T @ rows, abs(rows[0]) / 7
for params in {"V": matrix}, {"VI": matrix}, {"w": w}:
    metric = "minkowski" if "w" in params else "mahalanobis"
    index = vicinal.BruteForce(rows, metric=metric, p=3, metric_params=params)
    print(hashlib.sha1(index.query_self(3)[0]).hexdigest())
"""


def test_distances_do_not_depend_on_blas_or_on_numpys_kernels():
    features = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    plainest = {"OPENBLAS_NUM_THREADS": "1", "NPY_DISABLE_CPU_FEATURES": " ".join(features)}
    digests = [
        subprocess.check_output([sys.executable, "-c", DIGEST], env=os.environ | settings)
        for settings in (plainest, {"OPENBLAS_NUM_THREADS": "2"})
    ]
    assert digests[0] == digests[1]


@each_structure
def test_hamming_is_the_share_of_coordinates_that_differ_and_p_0_their_number(structure):
    points, queries = X.round(), Q.round()
    differing = (queries[:, None] != points).sum(axis=2)
    assert_nearest(structure(points, metric="hamming"), queries, differing / 5, rtol=0)
    assert_nearest(structure(points * 1e-320, p=0), queries * 1e-320, differing, rtol=0)


@each_structure
def test_haversine(structure):
    points, queries = np.split(PLACES, [800])
    table = haversine_distances(queries, points)
    assert_nearest(structure(points, metric="haversine"), queries, table)


@each_structure
def test_haversine_at_the_poles_the_date_line_and_the_antipode(structure):
    index = structure([[np.pi / 2, 1], [0, np.pi - 1e-9], [0, 0]], metric="haversine")
    distances, ids = index.query([[np.pi / 2, -2], [0, 1e-9 - np.pi], [0, np.pi]], 3)
    assert ids[:, 0].tolist() == [0, 1, 1]
    np.testing.assert_allclose(distances[:, 0], [0, 2e-9, 1e-9], atol=1e-15)
    assert distances[2, 2] == pytest.approx(np.pi)
    assert index.count_radius([[0, np.pi]] * 3, [np.pi, 4, 7]).tolist() == [3, 3, 3]


@each_structure
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_cosine_ignores_length_at_any_scale(structure, scale):
    expected = structure(X, metric="cosine").query(Q, 4)
    distances, ids = structure(X * scale, metric="cosine").query(Q / scale, 4)
    assert_same(ids, expected[1])
    np.testing.assert_allclose(distances, expected[0], rtol=1e-12)


@each_structure
def test_cosine_tells_tiny_angles_apart(structure):
    distances, ids = structure([[1, 3e-10], [1, 1e-10], [-1, 0]], metric="cosine").query([5, 0], 3)
    assert ids.tolist() == [1, 0, 2]
    np.testing.assert_allclose(distances, [0.5e-20, 4.5e-20, 2])


@each_structure
def test_mahalanobis_and_weights_keep_their_digits_far_from_the_origin(structure):
    points, queries = X + 1e12, Q + 1e12
    index = structure(points, metric="mahalanobis", metric_params={"VI": V})
    assert_nearest(index, queries, cdist(queries, points, "mahalanobis", VI=V), rtol=1e-9)
    index = structure(points, feature_weights=W / 3)
    assert_nearest(index, queries, cdist(queries, points, w=(W / 3) ** 2))


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        (X.round() + 0.5, {"metric": "cosine"}),
        (RNG.integers(1, 4, (800, 40)), {"metric": "cosine"}),
        (X.round(), {"metric": "mahalanobis", "metric_params": {"V": V}}),
        (PLACES.round(1).clip(-1.5, 1.5), {"metric": "haversine"}),
        (RNG.integers(0, 2, (800, 49)), {"metric": "hamming"}),
        (X, {"p": 3.5, "metric_params": {"w": W}}),
    ],
)
@pytest.mark.parametrize(("n", "k"), [(200, 150), (700, 5)])
def test_structures_agree_and_a_distance_as_a_radius_finds_its_point(rows, metric, n, k):
    points, queries = rows[:n], rows[-60:]
    check(Scenario(points, queries, k, metric), vicinal.KDTree)
    index = vicinal.KDTree(points, **metric)
    distances = index.query(queries, n)[0]
    for radii in (distances[:, k], np.nextafter(distances[:, k], 0)):
        assert_same(index.count_radius(queries, radii), (distances <= radii[:, None]).sum(axis=1))


@each_structure
def test_a_periodic_box_gives_the_nearest_image(structure):
    sides = np.array([1, 2.5, 0.3])
    points, queries = 3 * X[:, :3], 3 * Q[:, :3]
    gaps = queries[:, None] - points
    table = np.linalg.norm(gaps - sides * np.round(gaps / sides), axis=2)
    assert_nearest(structure(points, boxsize=sides), queries, table)


@each_structure
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_points_on_and_beyond_the_edge_of_a_box_are_wrapped(structure, dtype):
    points = np.array([[10], [0], [-10], [30], [-1e-30], [-0.0], [9], [-1], [21], [5]], dtype)
    distances, ids = structure(points, boxsize=10).query([[0], [10], [-20]], 10)
    assert distances.tolist() == [[0, 0, 0, 0, 0, 0, 1, 1, 1, 5]] * 3
    assert ids.tolist() == [list(range(10))] * 3


@each_structure
def test_with_p_searches_the_same_points_under_another_power(structure):
    index = structure(X, feature_weights=W)
    for p in (2, 0, 1, 2.5, np.inf, 2):
        assert_same(index.with_p(p).query(Q, 5), oracle.query(X, Q, 5, p=p, feature_weights=W))
    assert_same(index.query(Q, 5), oracle.query(X, Q, 5, feature_weights=W))


def test_with_p_refuses_weights_whose_meaning_depends_on_p():
    with pytest.raises(ValueError, match="feature_weights"):
        vicinal.KDTree(X, metric_params={"w": W}).with_p(1)
