"""What every estimator of the toolkit owes scikit-learn and its callers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import vicinal

ESTIMATORS = [
    vicinal.KNeighborsDensity(),
    vicinal.WilsonEditor(),
    vicinal.InteriorPruner(),
    vicinal.HartCondenser(),
    vicinal.RitterCondenser(),
    vicinal.NearestPrototypeClassifier(),
    vicinal.NearestPrototypeClassifier(2, random_state=0),
    vicinal.CategoryBoxClassifier(),
    *map(vicinal.FeatureWeighter, ["standardize", "correlation", "mutual_information", "wrapper"]),
]
pytestmark = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def table():
    X = np.random.default_rng(0).integers(0, 200, (80, 3)).astype(float)
    return X, (X[:, 0] + X[:, 1] > 200).astype(int)


def output(estimator, X):
    for method in ("predict", "transform", "score_samples"):
        if hasattr(estimator, method):
            return getattr(estimator, method)(X)
    return estimator.sample_indices_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.asarray,
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float32),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.astype(">f8"),
        lambda X: pd.DataFrame(X, columns=list("abc")).astype({"a": "Int64"}),
    ],
)
def test_every_form_of_array_gives_the_same_result(estimator, convert):
    X, y = table()
    expected = output(clone(estimator).fit(X, y), X)
    assert_array_equal(output(clone(estimator).fit(convert(X), y), convert(X)), expected)


@pytest.mark.parametrize(
    "hide",
    [
        lambda X, absent: np.ma.masked_array(X, absent),
        lambda X, absent: np.where(absent, None, X).tolist(),
        lambda X, absent: pd.DataFrame(X).astype("Int64").mask(absent),
    ],
)
def test_missing_values_are_refused(estimator, hide):
    X, y = table()
    with pytest.raises(ValueError, match="row 7"):
        clone(estimator).fit(hide(X, np.arange(X.size).reshape(X.shape) == 22), y)


def test_blocks_of_queries_do_not_change_the_result(estimator, monkeypatch):
    X, y = table()
    model = clone(estimator).fit(X, y)
    expected = output(model, X)
    monkeypatch.setattr("vicinal.learn.toolkit.queries.CHUNK_ENTRIES", 70)
    assert_array_equal(output(model, X.astype(np.uint8)), expected)


def test_leaves_its_arguments_alone_and_owns_its_data(estimator):
    X, y = table()
    model = clone(estimator).fit(X, y)
    before = output(model, X).copy()
    assert_array_equal(np.c_[X, y], np.c_[table()])
    X[:], y[:] = 0, 0
    assert_array_equal(output(model, table()[0]), before)


def test_a_failed_fit_does_not_pair_new_columns_with_the_old_model(estimator):
    X, y = table()
    model, wider = clone(estimator).fit(X, y), np.hstack([X, X])
    with pytest.raises(ValueError, match="NaN"):
        model.fit(wider * np.nan, y)
    with pytest.raises(AttributeError, match=r"not fitted|sample_indices_"):
        output(model, wider)
    assert_array_equal(output(model.fit(X, y), X), output(clone(estimator).fit(X, y), X))
