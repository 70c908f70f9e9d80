"""`vicinal.neighbors` stands in for `sklearn.neighbors`: its classes, trees and private names."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.under_sampling import CondensedNearestNeighbour
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as theirs
from sklearn.manifold import locally_linear_embedding

from vicinal import neighbors as ours

X, Q = np.split(np.random.default_rng(0).random((140, 2)), [120])
Y = (X[:, 0] > X[:, 1]).astype(int)


def test_every_name_is_mirrored_and_every_class_is_its_namesake():
    assert sorted(ours.__all__) == sorted(theirs.__all__)
    for name in ours.__all__:
        if isinstance(cls := getattr(ours, name), type):
            assert issubclass(cls, getattr(theirs, name))


def test_other_libraries_take_our_estimators():
    def results(module):
        search = module.NearestNeighbors().fit(X)
        sampler = CondensedNearestNeighbour(
            n_neighbors=module.KNeighborsClassifier(1), random_state=0
        )
        return [
            abs(locally_linear_embedding(search, n_neighbors=9, n_components=1)[0]),
            sampler.fit_resample(X, Y)[0],
            theirs.NearestNeighbors().fit(search).kneighbors(Q)[1],
            theirs.NearestNeighbors().fit(module.BallTree(X)).kneighbors(Q)[1],
            theirs.radius_neighbors_graph(search, 0.2).toarray(),
        ]

    for found, expected in zip(results(ours), results(theirs), strict=True):
        assert_allclose(found, expected, atol=1e-6)


def test_private_attributes_read_as_scikit_learns_and_are_not_pickled():
    model, peer = (module.LocalOutlierFactor(5).fit(X[::-1]) for module in (ours, theirs))
    assert model._tree.query(X[:1])[1] == len(X) - 1
    size = len(pickle.dumps(model.fit(X)))
    peer.fit(X)
    assert model._fit_method == peer._fit_method
    assert_allclose(model._tree.query(Q), peer._tree.query(Q))
    for name in "_fit_X", "_lrd", "_distances_fit_X_":
        assert_allclose(getattr(model, name), getattr(peer, name))
    assert len(pickle.dumps(model)) == size


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_a_subclass_may_assign_private_attributes(name):
    def predictions(module):
        class Flipped(getattr(module, name)):
            def fit(self, X, y):
                self._y = "anything"
                self._fit(X, y)
                self._y, self._fit_X = 1 - self._y, self._fit_X / 2
                return self

        return Flipped(algorithm="brute").fit(X[:50], Y[:50]).fit(X, Y).predict(Q)

    assert_array_equal(predictions(ours), predictions(theirs))


@pytest.mark.parametrize(
    ("name", "options", "is_indexed"),
    [
        ("KDTree", {}, True),
        ("KDTree", {"metric": "chebyshev"}, True),
        ("KDTree", {"metric": "p", "p": 3, "sample_weight": X[:, 0]}, True),
        ("BallTree", {"metric": "minkowski", "w": [1, 3]}, True),
        ("BallTree", {"metric": "seuclidean", "V": np.array([1.0, 3])}, True),
        ("BallTree", {"metric": "mahalanobis", "V": np.cov(X.T)}, True),
        ("BallTree", {"metric": "haversine"}, True),
        ("BallTree", {"metric": "canberra"}, False),
        ("BallTree", {"metric": lambda a, b: abs(a - b).sum()}, False),
    ],
)
def test_trees_answer_as_scikit_learns(name, options, is_indexed):
    tree, peer = (getattr(module, name)(X, **options) for module in (ours, theirs))
    radii = np.linspace(0, 0.4, len(Q))
    assert_allclose(tree.query(Q, 3), peer.query(Q, 3))
    assert_array_equal(tree.query(Q, 1, False), peer.query(Q, 1, False), strict=True)
    found, expected = (each.query_radius(Q, radii, True, False, True) for each in (tree, peer))
    for rows, expected_rows in zip(found, expected, strict=True):
        assert_allclose(np.concatenate(rows), np.concatenate(expected_rows))
    assert list(map(sorted, tree.query_radius(Q, [0.2]))) == list(
        map(sorted, peer.query_radius(Q, 0.2))
    )
    assert_array_equal(*(each.query_radius(Q, 0.2, count_only=True) for each in (tree, peer)))
    assert_array_equal(*(each.two_point_correlation(Q, radii[::-1]) for each in (tree, peer)))
    assert_array_equal(tree.data, peer.data)
    assert ("_Tree__sklearn_tree" not in vars(tree)) == is_indexed
    assert_array_equal(tree.kernel_density(Q, 0.3), peer.kernel_density(Q, 0.3))
    assert_array_equal(tree.get_arrays()[1], peer.idx_array)


def test_a_tree_answers_what_an_index_refuses():
    tree, peer = (module.BallTree(X, metric="haversine") for module in (ours, theirs))
    beyond_a_turn = Q + np.array([0, 4 * np.pi])
    assert_allclose(tree.query(beyond_a_turn), peer.query(beyond_a_turn))
    assert not tree.query_radius(Q, -1, count_only=True).any()


def test_a_tree_owns_its_rows_and_takes_columns_by_position():
    rows = X.copy()
    tree = ours.KDTree(pd.DataFrame(rows, columns=["a", "b"], copy=False))
    rows[:] = 0
    assert_array_equal(tree.query(pd.DataFrame(X, columns=["b", "a"]))[1].ravel(), range(len(X)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ours.KDTree(X, metric="haversine"), "not valid"),
        (lambda: ours.KDTree(X, leaf_size=0), "leaf_size"),
        (lambda: ours.KDTree(X * np.nan), "NaN"),
        (lambda: ours.KDTree(X).query(Q, 500), "k must"),
        (lambda: ours.KDTree(X).query(Q[0]), "2D"),
        (lambda: ours.KDTree(X).query_radius(Q, 1, sort_results=True), "return_distance"),
        (lambda: theirs.KDTree.query(ours.KDTree(X[:, :1]), Q[:, :1]), "dimension"),
    ],
)
def test_trees_refuse_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "RadiusNeighborsRegressor"])
def test_a_weight_function_that_returns_none_gives_equal_weights(name):
    model = getattr(ours, name)(weights=lambda distances: None).fit(X, 1.0 * Y)
    assert_allclose(model.predict(Q), getattr(theirs, name)().fit(X, 1.0 * Y).predict(Q))
