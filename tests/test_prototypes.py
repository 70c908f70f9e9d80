import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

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


def test_k_means_finds_the_modes():
    modes = np.array([[0, 0], [9, 9], [0, 9], [9, 0]])
    X = np.repeat(modes, 50, axis=0) + R(0).normal(0, 0.5, (200, 2))
    y = np.repeat([0, 1], 100)
    model = NearestPrototypeClassifier(2, random_state=0).fit(X, y)
    mode_means = X.reshape(4, 50, 2).mean(axis=1)
    assert_allclose(cdist(mode_means, model.prototypes_).min(axis=1), 0, atol=1e-12)
    assert model.score(X, y) == 1


@pytest.mark.filterwarnings("error")
def test_a_class_with_few_distinct_rows_keeps_them():
    model = NearestPrototypeClassifier(3).fit([[1]] * 20 + [[2], [7]], [0] * 21 + [1])
    assert model.prototypes_.tolist() == [[1], [2], [7]]
    assert model.prototype_labels_.tolist() == [0, 0, 1]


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
