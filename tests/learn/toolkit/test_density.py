import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from vicinal import KNeighborsDensity

R = np.random.default_rng


@pytest.mark.parametrize(("p", "unit_volume"), [(1, 4 / 3), (2, 4 * math.pi / 3), (np.inf, 8)])
@pytest.mark.parametrize("weights", [(1, 1, 1), (2, 0.5, 30)])
def test_equals_the_definition(p, unit_volume, weights):
    X, Q = R(0).normal(size=(200, 3)), R(1).normal(size=(40, 3))
    radii = np.sort(np.linalg.norm((Q[:, None] - X) * weights, ord=p, axis=2))[:, 6]
    volumes = unit_volume * radii**3 / math.prod(weights)
    model = KNeighborsDensity(7, p=p, feature_weights=weights).fit(X)
    assert_allclose(np.exp(model.score_samples(Q)), 7 / (200 * volumes))
    assert model.score(Q) == pytest.approx(np.log(7 / (200 * volumes)).sum())


@pytest.mark.parametrize(
    "arguments", [{}, {"p": 1}, {"p": 3}, {"p": np.inf}, {"feature_weights": [3, 5]}]
)
def test_converges_to_the_true_density(arguments):
    X, Q = R(0).normal(size=(40_000, 2)), R(1).uniform(-1, 1, (200, 2))
    errors = KNeighborsDensity(**arguments).fit(X).score_samples(Q)
    errors -= multivariate_normal(np.zeros(2)).logpdf(Q)
    assert abs(errors.mean()) < 0.03
    assert abs(errors).max() < 0.3


def test_500_dimensions():
    X = 100 * np.eye(500)
    log_volume = 250 * math.log(math.pi) - math.log(math.factorial(250)) + 500 * math.log(100)
    estimate = KNeighborsDensity(5).fit(X).score_samples(np.zeros((1, 500)))
    assert_allclose(estimate, math.log(5 / 500) - log_volume)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_tiny_and_huge_units(scale):
    X = R(0).normal(size=(100, 3))
    expected = KNeighborsDensity().fit(X).score_samples(X) - 3 * math.log(scale)
    assert_allclose(KNeighborsDensity().fit(X * scale).score_samples(X * scale), expected)


def test_zero_weight_gives_the_density_of_the_other_features():
    X = R(0).normal(size=(100, 3))
    marginal = KNeighborsDensity().fit(X[:, :2]).score_samples(X[:, :2])
    assert_allclose(KNeighborsDensity(feature_weights=[1, 1, 0]).fit(X).score_samples(X), marginal)


def test_k_coinciding_rows_give_infinite_density():
    scores = KNeighborsDensity(2).fit([[0], [0], [4]]).score_samples([[0], [1]])
    assert_allclose(scores, [np.inf, math.log(2 / (3 * 2))])


def test_square_root_rule():
    assert KNeighborsDensity(k1=0.5).fit(R(0).random((400, 2))).k_ == 10


def test_owns_its_weights():
    X, weights = R(0).random((50, 2)), np.array([1.0, 2.0])
    model = KNeighborsDensity(feature_weights=weights).fit(X)
    before = model.score_samples(X)
    weights[:] = 9
    assert_array_equal(model.score_samples(X), before)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_neighbors", 11), ("n_neighbors", 0), ("p", 0), ("k1", 0), ("feature_weights", [1])],
)
def test_bad_parameters(name, value):
    with pytest.raises(ValueError, match=name):
        KNeighborsDensity(**{name: value}).fit(R(0).random((10, 2)))
