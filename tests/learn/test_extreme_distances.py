"""Distances whose squares leave the range of float64 reach the estimators and the toolkit whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.ensemble import StackingClassifier
from sklearn.naive_bayes import GaussianNB

import vicinal

X, Q = np.split(np.random.default_rng(0).random((70, 3)), [60])
Y = (X[:, 0] + 0.3 * X[::-1, 1] > 0.6).astype(int)


def fitted(name, scale, y=Y, **options):
    return getattr(vicinal, name)(**options).fit(X * scale, y)


def weighted(name, scale, y=Y, **options):
    return fitted(name, scale, y, weights="distance", **options)


def resampled(name):
    return lambda s: getattr(vicinal, name)().fit_resample(X * s, Y)[0] / s


# Each is a function of the data's scale, whose result should not depend on it.
JOBS = {
    "vote": lambda s: weighted("KNeighborsClassifier", s).predict_proba(Q * s),
    "mean": lambda s: weighted("KNeighborsRegressor", s, Y * 1e-30).predict(Q * s),
    "radius": lambda s: weighted("RadiusNeighborsRegressor", s, radius=0.6 * s).predict(Q * s),
    "outliers": lambda s: fitted("LocalOutlierFactor", s, novelty=True).score_samples(Q * s),
    "density": lambda s: fitted("KNeighborsDensity", s).score_samples(Q * s) + 3 * np.log(s),
    "bayes": lambda s: tuple(vicinal.bayes_error_bounds(X * s, Y)),
    "prototypes": lambda s: fitted("NearestPrototypeClassifier", s).predict(Q * s),
    "weighter": lambda s: fitted("FeatureWeighter", s).transform(Q * s),
    **{
        name: resampled(name)
        for name in ("HartCondenser", "RitterCondenser", "WilsonEditor", "InteriorPruner")
    },
}


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
@pytest.mark.parametrize("job", JOBS)
def test_results_do_not_depend_on_the_scale(job, scale):
    assert_allclose(JOBS[job](scale), JOBS[job](1.0), rtol=1e-4)


@pytest.mark.parametrize(
    ("metric", "gap"), [("euclidean", 1e-170), ("cosine", 0), ("sqeuclidean", 0)]
)
def test_a_distance_is_zero_only_if_float64_cannot_hold_it(metric, gap):
    search = vicinal.NearestNeighbors(n_neighbors=1, metric=metric).fit([[1, 1e-170], [1, 0]])
    assert_array_equal(search.kneighbors(), [[[gap], [gap]], [[1], [0]]])


def test_stacking_on_probabilities_that_differ_by_tiny_amounts():
    digits = load_digits(return_X_y=True)
    stack = StackingClassifier([("nb", GaussianNB())], vicinal.KNeighborsClassifier())
    assert stack.fit(*digits).score(*digits) > 0.85
