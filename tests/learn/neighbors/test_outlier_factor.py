import numpy as np
import pytest
from neighbor_definitions import distance_table, nearest, shrink_chunks
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

from vicinal import LocalOutlierFactor

X, Q = np.random.default_rng(0).standard_t(3, (2, 150, 3))


def test_factors_follow_the_definition(monkeypatch):
    shrink_chunks(monkeypatch)
    k_distances = nearest(distance_table(X, None), 8)[0][:, -1]

    def densities_and_ids(queries):
        distances, ids = nearest(distance_table(X, queries), 8)
        return 1 / np.maximum(distances, k_distances[ids]).mean(axis=1), ids

    def factors(queries):
        densities, ids = densities_and_ids(queries)
        return densities_and_ids(None)[0][ids].mean(axis=1) / densities

    detector = LocalOutlierFactor(8, novelty=True).fit(X)
    assert_allclose(detector.negative_outlier_factor_, -factors(None))
    assert_allclose(detector.score_samples(Q), -factors(Q))
    assert_array_equal(detector.predict(Q) == -1, factors(Q) > 1.5)


@pytest.mark.parametrize("contamination", ["auto", 0.1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_agrees_with_scikit_learn(dtype, contamination):
    ours = LocalOutlierFactor(contamination=contamination)
    theirs = neighbors.LocalOutlierFactor(contamination=contamination)
    assert_array_equal(ours.fit_predict(X.astype(dtype)), theirs.fit_predict(X.astype(dtype)))
    assert_allclose(
        ours.negative_outlier_factor_, theirs.negative_outlier_factor_, rtol=1e-5, strict=True
    )


def test_warnings():
    with pytest.warns(UserWarning, match="using 9"):
        assert LocalOutlierFactor().fit(X[:10]).n_neighbors_ == 9


@pytest.mark.filterwarnings("error")
def test_the_duplicates_warning_is_about_duplicates_at_any_scale():
    LocalOutlierFactor(2).fit([[0], [1], [2], [3], [1e9]])
    LocalOutlierFactor(2).fit([[0], [0], [0], [5], [5], [5]])
    with pytest.warns(UserWarning, match="duplicates"):
        LocalOutlierFactor(2).fit([[0], [0], [0], [1e-4], [2e-4]])


@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_a_row_at_no_defined_distance_leaves_the_others_judged(contamination):
    rows = np.random.default_rng(0).normal(size=(100, 5))
    options = {"metric": "correlation", "contamination": contamination, "novelty": True}
    clean = LocalOutlierFactor(5, **options).fit(rows)
    with pytest.warns(UserWarning, match="row 0"):
        detector = LocalOutlierFactor(5, **options).fit(np.vstack([np.ones(5), rows]))
    assert_array_equal(detector.negative_outlier_factor_, [np.nan, *clean.negative_outlier_factor_])
    assert_array_equal(detector.predict(), [1, *clean.predict()])
    assert (clean.predict() == -1).any() or contamination == "auto"
    with pytest.warns(UserWarning, match="row 1"):
        scores = detector.score_samples([-rows[0], np.ones(5)])
    assert_array_equal(scores, [*clean.score_samples([-rows[0]]), np.nan])


def test_factors_are_means_over_the_neighbours_at_a_defined_distance():
    rows = [[0, np.nan], [1, np.nan], [3, np.nan], [np.nan, 0], [np.nan, 1]]
    factors = -LocalOutlierFactor(2, metric="nan_euclidean").fit(rows).negative_outlier_factor_
    assert_allclose(
        factors[:3], -LocalOutlierFactor(2).fit([[0], [1], [3]]).negative_outlier_factor_
    )
    assert_allclose(factors[3:], 1)
