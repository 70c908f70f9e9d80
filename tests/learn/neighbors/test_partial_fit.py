import copy
import pickle

import numpy as np
import pytest
from neighbor_definitions import tied_table
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import clone

from vicinal import KNeighborsClassifier, KNeighborsRegressor

BATCHES = [(0, 3), (3, 4), (4, 20), (20, 90), (90, 95), (95, 400)]


@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({"algorithm": "auto"}, np.asarray),
        ({"algorithm": "grid", "feature_weights": [1, 2, 3]}, np.asarray),
        ({"metric": "cosine"}, lambda rows: rows + 1),
        ({"metric": "sqeuclidean"}, np.asarray),
        ({"metric": "canberra"}, np.asarray),
        ({"metric": "cosine"}, csr_matrix),
        ({}, csr_matrix),
    ],
)
@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_equals_fit_on_the_rows_so_far(estimator, options, form):
    X, _, Q = tied_table(n_rows=400)
    Q += 1
    y = 1000 - np.arange(400) * 3 // 4  # ever smaller new classes, more than a byte can code
    model = estimator("sqrt", **options)
    for start, stop in BATCHES:
        model.partial_fit(form(X[start:stop]), y[start:stop])
        fresh = clone(model).fit(form(X[:stop]), y[:stop])
        assert (model.k_, model.n_samples_fit_) == (fresh.k_, stop)
        assert_array_equal(model.kneighbors(Q), fresh.kneighbors(Q))
        assert_array_equal(model.predict(Q), fresh.predict(Q))
        model = pickle.loads(pickle.dumps(model)) if stop == 90 else model


def test_priors_follow_the_class_sizes_and_longer_labels_stay_whole():
    X, codes, Q = tied_table()
    y = np.array(["b", "c", "a longer one"])[np.sort(codes)].tolist()
    model = KNeighborsClassifier(class_prior="uniform")
    for start in range(0, 200, 25):
        model.partial_fit(X[start : start + 25], y[start : start + 25])
    fresh = clone(model).fit(X, y)
    assert_array_equal(model.predict(Q), fresh.predict(Q))
    assert_array_equal(model.predict_proba(Q), fresh.predict_proba(Q))


def test_declared_classes_have_columns_before_their_rows():
    model = KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["c", "a", "b"])
    assert_array_equal(model.predict_proba([[9]]), [[0, 1, 0]])
    assert_array_equal(model.partial_fit([[8]], ["c"]).predict_proba([[9]]), [[0, 0, 1]])


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize(
    ("rows", "targets"),
    [
        ([[0, np.nan, 0]], [7]),
        ([[0, 0]], [7]),
        ([[0, 0, 0]], [np.nan]),
        ([[0, 0, 0]], [[7, 8]]),
        ([[0, 0, 0]], ["text"]),
    ],
)
def test_a_refused_batch_changes_nothing(estimator, rows, targets):
    X, y, Q = tied_table()
    model = estimator().fit(X[:100], y[:100])
    with pytest.raises((ValueError, TypeError)):
        model.partial_fit(rows, targets)
    model.partial_fit(X[100:], y[100:])
    assert_array_equal(model.predict(Q), estimator().fit(X, y).predict(Q))


@pytest.mark.parametrize("classes", [[], [0, np.nan], [0.5]])
def test_declared_classes_must_be_labels(classes):
    with pytest.raises(ValueError, match="classes"):
        KNeighborsClassifier().partial_fit([[0]], [0], classes=classes)


def test_copies_grow_apart():
    model = KNeighborsRegressor(1).fit([[0], [1]], [0, 1]).partial_fit([[2]], [2])
    twin = copy.copy(model)
    model.partial_fit([[9]], [90])
    twin.partial_fit([[9]], [-90])
    assert (model.predict([[9]]), twin.predict([[9]])) == (90, -90)


def test_precomputed_distances_cannot_grow():
    assert not hasattr(KNeighborsClassifier(metric="precomputed"), "partial_fit")
