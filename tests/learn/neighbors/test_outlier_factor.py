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
    with pytest.warns(UserWarning, match="duplicates"):
        LocalOutlierFactor(2).fit([[0], [0], [0], [1]])
