"""Estimators under inner products and packed bits, and the memory that their rows take."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vicinal

R = np.random.default_rng


def products():
    X, Q = np.split(R(0).integers(-9, 10, (330, 20)).astype(np.int8), [300])
    return "inner_product", X, Q, -(Q.astype(float) @ X.T)


def bits():
    X, Q = np.split(R(1).integers(0, 2**64, (330, 2), np.uint64), [300])
    return "packed_hamming", X, Q, np.bitwise_count(Q[:, None] ^ X).sum(axis=2) * 1.0


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
@pytest.mark.parametrize(("metric", "X", "Q", "table"), [products(), bits()], ids=["dot", "bits"])
def test_neighbours_and_votes(metric, X, Q, table, algorithm):
    order, radius = table.argsort(axis=1, kind="stable")[:, :5], np.quantile(table, 0.05)
    search = vicinal.NearestNeighbors(radius=radius, metric=metric, algorithm=algorithm).fit(X)
    for model in search, pickle.loads(pickle.dumps(search)):
        distances, ids = model.kneighbors(Q)
        assert_array_equal(ids, order)
        assert_array_equal(distances, np.take_along_axis(table, order, 1))
        assert_array_equal(model.radius_neighbors_graph(Q).toarray(), table <= radius)
    y = np.arange(300) % 2
    classifier = vicinal.KNeighborsClassifier(metric=metric).fit(X[:200], y[:200])
    classifier.partial_fit(X[200:], y[200:])
    assert_array_equal(classifier.predict(Q), y[order].sum(axis=1) > 2)


@pytest.mark.parametrize(
    "use",
    [
        lambda X, y, **metric: vicinal.KNeighborsRegressor(weights="distance", **metric).fit(X, y),
        lambda X, y, **metric: vicinal.LocalOutlierFactor(**metric).fit(X),
        lambda X, y, **metric: vicinal.WilsonEditor(**metric).fit_resample(X, y),
        lambda X, y, **metric: vicinal.bayes_error_bounds(X, y, **metric),
    ],
)
def test_what_needs_a_distance_refuses_inner_products(use):
    with pytest.raises(ValueError, match="inner_product"):
        use(R(2).random((40, 3)), np.arange(40) % 2, metric="inner_product")


def test_floats_are_not_taken_for_packed_bits():
    with pytest.raises(TypeError, match="packbits"):
        vicinal.NearestNeighbors(metric="packed_hamming").fit(np.ones((9, 2)))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_a_fitted_estimator_holds_its_rows_once(metric, dtype):
    X = R(4).integers(-99, 99, (4000, 256)).astype(dtype)
    X[7] = 0
    vicinal.NearestNeighbors(metric=metric).fit(X[:50])  # Imports take memory too.
    tracemalloc.start()
    try:
        search = vicinal.NearestNeighbors(metric=metric).fit(X)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert X.nbytes < held < 1.2 * X.nbytes
    assert len(pickle.dumps(search)) < 1.2 * X.nbytes
    assert_array_equal(search._fit_X, X)
    wide = vicinal.NearestNeighbors(metric=metric).fit(X * np.float64(1))
    assert_array_equal(search.kneighbors(X[:20]), wide.kneighbors(X[:20]))
