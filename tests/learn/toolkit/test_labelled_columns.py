"""Arguments that carry column labels are matched to a frame by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import vicinal

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
Y = X["a"] > 0
WEIGHTS = pd.Series({"c": 0.01, "a": 9.0, "b": 1.0})
MATRIX = pd.DataFrame(np.diag(WEIGHTS), WEIGHTS.index, WEIGHTS.index)
DISTANCES = [
    ({"feature_weights": WEIGHTS}, {"feature_weights": [9, 1, 0.01]}),
    ({"metric_params": {"w": WEIGHTS}}, {"metric_params": {"w": [9, 1, 0.01]}}),
    (
        {"metric": "mahalanobis", "metric_params": {"VI": MATRIX}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.diag([9, 1, 0.01])}},
    ),
]


@pytest.mark.parametrize(("labelled", "plain"), DISTANCES)
@pytest.mark.parametrize(
    "sampler",
    [vicinal.WilsonEditor, vicinal.InteriorPruner, vicinal.HartCondenser, vicinal.RitterCondenser],
)
def test_samplers(sampler, labelled, plain):
    expected = sampler(**plain).fit(X, Y).sample_indices_
    assert_array_equal(sampler(**labelled).fit(X, Y).sample_indices_, expected)


@pytest.mark.parametrize(("labelled", "plain"), DISTANCES)
def test_bayes_error(labelled, plain):
    assert vicinal.bayes_error_bounds(X, Y, **labelled) == vicinal.bayes_error_bounds(X, Y, **plain)


def test_density():
    labelled, plain = (vicinal.KNeighborsDensity(**options).fit(X) for options in DISTANCES[0])
    assert_array_equal(labelled.score_samples(X), plain.score_samples(X))


def test_prototypes():
    means = X.groupby(Y).mean()
    model = vicinal.NearestPrototypeClassifier(prototypes=means[list("cab")]).fit(X, Y)
    assert_array_equal(model.prototypes_, means)
