"""KNNImputer against scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.impute
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import vicinal


def table(count, dims, missing, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((count, dims)) < missing, np.nan, rng.normal(size=(count, dims)))


def assert_same_output(X, Q, **arguments):
    ours = vicinal.KNNImputer(**arguments).fit(X).transform(Q)
    theirs = sklearn.impute.KNNImputer(**arguments).fit(X).transform(Q)
    assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("k", [1, 5, 60, 1000])
@pytest.mark.parametrize(("dims", "missing"), [(1, 0.3), (4, 0.6), (21, 0.1)])
def test_gaps_are_filled_as_by_scikit_learn(dims, missing, k, weights):
    X, Q = table(301, dims, missing), table(70, dims, missing, seed=1)
    assert_same_output(X, Q, n_neighbors=k, weights=weights)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("indicator", [False, True])
def test_empty_features_and_indicators(keep, indicator):
    X, Q = table(80, 5, 0.2), table(30, 5, 0.3, seed=1)
    X[:, 2] = np.nan
    arguments = {"keep_empty_features": keep, "add_indicator": indicator}
    assert_same_output(X, Q, weights=lambda d: np.exp(-d), **arguments)
    assert_same_output(X, np.nan_to_num(Q), **arguments)


def test_other_markers_types_and_metrics(monkeypatch):
    monkeypatch.setattr("vicinal.learn.jobs.imputer.CHUNK_ENTRIES", 200)
    X = table(90, 4, 0.15)
    assert_same_output(*[np.nan_to_num(X, nan=-9)] * 2, missing_values=-9)
    assert_same_output(*[X.astype(np.float32)] * 2)
    assert_same_output(*[np.asfortranarray(X)] * 2)
    assert_same_output(X, X[:9], metric=lambda a, b, missing_values: np.nansum(abs(a - b)))


def test_ties_go_to_the_first_rows_and_equal_rows_take_all_the_weight():
    X = np.column_stack([np.ones(200), np.arange(200)])
    assert vicinal.KNNImputer(n_neighbors=3).fit(X).transform([[0, np.nan]])[0, 1] == 1
    X[[50, 70], 0] = 0
    assert vicinal.KNNImputer(weights="distance").fit(X).transform([[0, np.nan]])[0, 1] == 60


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_the_scale_does_not_matter(scale):
    X, impute = table(90, 4, 0.15), vicinal.KNNImputer().fit_transform
    assert_array_equal(impute(X * scale), impute(X) * scale)


def test_frames_pickles_and_conventions():
    frame = pd.DataFrame(table(40, 3, 0.2), columns=list("abc"), index=range(5, 45))
    before = frame.copy()
    ours = pickle.loads(pickle.dumps(vicinal.KNNImputer(add_indicator=True).fit(frame)))
    theirs = sklearn.impute.KNNImputer(add_indicator=True).fit(frame)
    outputs = (each.set_output(transform="pandas").transform(frame) for each in (ours, theirs))
    pd.testing.assert_frame_equal(*outputs)
    pd.testing.assert_frame_equal(frame, before)
    assert isinstance(ours, sklearn.impute.KNNImputer)
    check_estimator(vicinal.KNNImputer(), on_skip=None)
