import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from vicinal import NearestPrototypeClassifier

R = np.random.default_rng


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_one_prototype_is_the_class_mean(p):
    X, y = R(0).normal(size=(90, 4)), R(1).choice(["x", "y", "z"], 90)
    means = [X[y == label].mean(axis=0) for label in "xyz"]
    model = NearestPrototypeClassifier(p=p).fit(X, y)
    assert_allclose(model.prototypes_, means)
    nearest = cdist(X, means, "minkowski", p=p).argmin(axis=1)
    assert_array_equal(model.predict(X), np.array(list("xyz"))[nearest])


@pytest.mark.parametrize("n_prototypes", [1, 9, 65])
@pytest.mark.parametrize("levels", [3, 10**6])
def test_predicts_the_first_of_the_nearest_prototypes(n_prototypes, levels):
    prototypes, Q = np.split(R(0).integers(levels, size=(700, 11)).astype(float), [n_prototypes])
    labels = np.arange(n_prototypes)
    model = NearestPrototypeClassifier(prototypes=prototypes).fit(prototypes, labels)
    for queries in Q, Q[::-1], np.asfortranarray(Q, np.float32), prototypes:
        assert_array_equal(model.predict(queries), cdist(queries, prototypes).argmin(axis=1))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN in row 5"), (np.inf, "inf in row 5")])
@pytest.mark.parametrize("y", [[0, 0], [0, 1]])
def test_predict_refuses_what_it_cannot_measure(value, message, y):
    Q = np.ones((9, 2))
    Q[5, 1] = value
    with pytest.raises(ValueError, match=message):
        NearestPrototypeClassifier().fit([[0, 0], [1, 3]], y).predict(Q)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_predicts_in_tiny_and_huge_units(scale):
    model = NearestPrototypeClassifier().fit([[0, 0], [scale, scale]], ["a", "b"])
    assert model.predict(scale * np.array([[0.4, 0.5], [0.6, 0.5]])).tolist() == ["a", "b"]


def test_k_means_finds_the_modes():
    modes = np.array([[0, 0], [9, 9], [0, 9], [9, 0]])
    X = np.repeat(modes, 50, axis=0) + R(0).normal(0, 0.5, (200, 2))
    y = np.repeat([0, 1], 100)
    model = NearestPrototypeClassifier(2, random_state=0).fit(X, y)
    mode_means = X.reshape(4, 50, 2).mean(axis=1)
    assert_allclose(cdist(mode_means, model.prototypes_).min(axis=1), 0, atol=1e-12)
    assert model.score(X, y) == 1


@pytest.mark.parametrize(("k", "n_features"), [(2, 1), (8, 10)])
def test_k_means_converges_to_centres_as_good_as_scikit_learns(k, n_features):
    X, y = R(0).lognormal(size=(3001, n_features)), np.arange(3001) % 10
    model = NearestPrototypeClassifier(k, random_state=0).fit(X, y)
    inertia = peer_inertia = 0
    for label, centres in enumerate(model.prototypes_.reshape(10, k, n_features)):
        rows = X[y == label]
        squares = cdist(rows, centres, "sqeuclidean")
        means = [rows[squares.argmin(axis=1) == i].mean(axis=0) for i in range(k)]
        assert_allclose(centres, means, atol=0.1)
        inertia += squares.min(axis=1).sum()
        with threadpool_limits(1):  # its threads crawl on a busy machine
            peer_inertia += KMeans(k, random_state=0).fit(rows).inertia_
    assert inertia < 1.03 * peer_inertia


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-700, 0), (2.0**700, 0), (1, 1.7e9)])
def test_k_means_does_not_depend_on_the_units_or_the_threads(scale, offset):
    X, y = R(0).integers(1000, size=(9000, 3)), np.arange(9000) % 3
    expected = NearestPrototypeClassifier(4, random_state=0, n_jobs=1).fit(X, y).prototypes_
    model = NearestPrototypeClassifier(4, p=1, random_state=0, n_jobs=3).fit(X * scale + offset, y)
    assert_allclose((model.prototypes_ - offset) / scale, expected, rtol=0, atol=offset * 1e-15)


@pytest.mark.parametrize("outlier", [1e6, 1e12, 1e100])
def test_an_outlier_does_not_blur_the_other_clusters(outlier):
    modes = np.array([[0, 0], [8, 8], [outlier, 0]])
    X = np.repeat(modes, [500, 500, 1], axis=0) + R(0).normal(size=(1001, 2))
    prototypes = NearestPrototypeClassifier(3, random_state=0).fit(X, np.zeros(1001)).prototypes_
    expected = [X[:500].mean(axis=0), X[500:1000].mean(axis=0), X[1000]]
    assert_allclose(prototypes[prototypes[:, 0].argsort()], expected)


@pytest.mark.filterwarnings("error")
def test_a_class_with_few_distinct_rows_keeps_them():
    model = NearestPrototypeClassifier(3).fit([[1]] * 20 + [[2], [7]], [0] * 21 + [1])
    assert model.prototypes_.tolist() == [[1], [2], [7]]
    assert model.prototype_labels_.tolist() == [0, 0, 1]


def test_pixels_are_not_all_converted_at_once(monkeypatch):
    monkeypatch.setattr("vicinal.learn.toolkit.queries.CHUNK_ENTRIES", 50_000)
    Q = R(0).integers(256, size=(20_000, 200), dtype=np.uint8)
    model = NearestPrototypeClassifier().fit(Q[:2], [0, 1])
    tracemalloc.start()
    model.predict(Q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Q.nbytes


def test_given_prototypes():
    X, y, prototypes = [[0], [1]], ["b", "a"], np.array([[10.0], [20.0], [30.0]])
    model = NearestPrototypeClassifier(prototypes=prototypes[:2]).fit(X, y)
    assert model.predict([[14], [15], [16]]).tolist() == ["a", "a", "b"]

    model.set_params(prototypes=prototypes, prototype_labels=["b", "a", "b"]).fit(X, y)
    prototypes[:] = 0
    assert model.predict([[11], [19], [99]]).tolist() == ["b", "a", "b"]
    assert model.prototypes_.tolist() == [[10], [20], [30]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_prototypes": 0}, "n_prototypes"),
        ({"prototypes": [[0]]}, r"shape \(2, 1\)"),
        ({"prototypes": [[0, 0], [1, 1]]}, r"shape \(2, 1\)"),
        ({"prototypes": [[0], [np.nan]]}, "prototypes"),
        ({"prototypes": [[0]], "prototype_labels": [0]}, r"lacks these classes of y: \[1\]"),
        ({"prototype_labels": [0, 1]}, "without prototypes"),
    ],
)
def test_bad_parameters(arguments, message):
    with pytest.raises(ValueError, match=message):
        NearestPrototypeClassifier(**arguments).fit([[0], [1]], [0, 1])
