import numpy as np
import pytest
from neighbor_definitions import (
    distance_table,
    inverse_distance,
    nearest,
    shrink_chunks,
    tied_table,
)
from numpy.testing import assert_allclose, assert_array_equal

from vicinal import KNeighborsRegressor, RadiusNeighborsRegressor


@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_predictions_are_the_neighbours_means(monkeypatch, shape, weights, leave_one_out):
    shrink_chunks(monkeypatch)
    X, _, Q = tied_table()
    Q = None if leave_one_out else Q
    y = np.random.default_rng(1).normal(size=(len(X), *shape))
    table = distance_table(X, Q)

    def mean(row, ids):
        shares = inverse_distance(row[ids]) if weights == "distance" else None
        return np.average(y[ids], axis=0, weights=shares)

    of_nearest = list(map(mean, table, nearest(table, 6)[1], strict=True))
    in_radius = list(map(mean, table, table <= 2, strict=True))
    model = KNeighborsRegressor(6, weights=weights).fit(X, y)
    assert_allclose(model.predict(Q), of_nearest, strict=True)
    model = RadiusNeighborsRegressor(2, weights=weights).fit(X, y)
    assert_allclose(model.predict(Q), in_radius, strict=True)


def test_durations_are_predicted_as_durations():
    X, y = [[0], [1]], np.array([60, 120], "m8[s]")
    for model in KNeighborsRegressor(2), RadiusNeighborsRegressor():
        assert_array_equal(model.fit(X, y).predict([[0]]), np.array([90], "m8[s]"), strict=True)
    model = KNeighborsRegressor(3).fit(X, y).partial_fit([[2]], np.array([3], "m8[m]"))
    assert_array_equal(model.predict([[0]]), np.array([120], "m8[s]"), strict=True)


def test_feature_weights_multiply_the_differences():
    X, y, Q = tied_table()
    weights = np.array([4, 0, 0.5])
    model = KNeighborsRegressor("sqrt", feature_weights=weights).fit(X, y)
    _, ids = nearest(distance_table(X * weights, Q * weights), 14)
    assert_allclose(model.predict(Q), y[ids].mean(axis=1))


@pytest.mark.parametrize("dtype", [int, np.uint8, bool, np.float32])
def test_no_neighbour_gives_nan_for_any_target_type(dtype):
    model = RadiusNeighborsRegressor().fit([[0], [1]], np.array([0, 1], dtype))
    with pytest.warns(UserWarning, match="no neighbour"):
        assert_array_equal(model.predict([[0.5], [9]]), [0.5, np.nan])
