"""scikit-learn's conventions, and input as users hold it."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from neighbor_definitions import distance_table, tied_table
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import vicinal
from vicinal import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from vicinal.learn.backends.choice import DENSE_SEARCHES

X, Y, Q = tied_table()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(),
        KNeighborsClassifier("sqrt", tie_break="nearest", class_prior="uniform"),
        KNeighborsRegressor(),
        NearestNeighbors(),
        vicinal.KNeighborsClassifierCV([0.5, 1]),
        vicinal.KNeighborsRegressorCV([0.5, 1]),
        vicinal.KNeighborsTransformer(),
        vicinal.LocalOutlierFactor(),
        vicinal.LocalOutlierFactor(novelty=True),
        vicinal.RadiusNeighborsClassifier(),
        vicinal.RadiusNeighborsRegressor(),
        vicinal.RadiusNeighborsTransformer(),
    ],
    ids=repr,
)
def test_estimator_checks(estimator):
    check_estimator(estimator)


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks_on_precomputed_distances():
    expected = {"check_estimators_nan_inf": "its queries also have the wrong width, found first"}
    check_estimator(KNeighborsClassifier(metric="precomputed"), expected_failed_checks=expected)


def test_scikit_learns_own_tests_pass():
    script = Path(__file__).parents[2] / "support" / "peer_suite.py"
    run = subprocess.run(
        [sys.executable, script, "sklearn.neighbors"], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr


def test_grid_search_of_a_pipeline_on_a_data_frame():
    frame, codes = load_wine(return_X_y=True, as_frame=True)
    names = codes.map({0: "barolo", 1: "grignolino", 2: "barbera"})
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier("sqrt"))
    pipeline.set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"kneighborsclassifier__k1": [1, 50]}, cv=3).fit(frame, names)
    assert search.best_params_ == {"kneighborsclassifier__k1": 1}
    assert pickle.loads(pickle.dumps(search)).score(frame, names) > 0.95
    with pytest.raises(ValueError, match="same order"):
        search.best_estimator_[-1].predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.array,
        pd.DataFrame,
        lambda rows: pd.Series(list(rows)),
        lambda rows: pd.DataFrame(rows).astype("Int64"),
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        lambda rows: np.broadcast_to(rows, rows.shape),
        *(lambda rows, to=to: rows.astype(to) for to in ("u1", "f2", "f4", ">f8", object)),
    ],
)
@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_any_form_of_the_rows(form, metric):
    model = KNeighborsClassifier(metric=metric)
    expected = clone(model).fit(X, Y).predict_proba(X)
    assert_array_equal(model.fit(form(X), Y).predict_proba(form(X)), expected)


def test_column_names_are_recorded_checked_and_forgotten():
    frame = pd.DataFrame(X, columns=list("abc")).astype({"a": int, "b": "f4", "c": bool})
    model = KNeighborsClassifier().fit(frame, Y)
    assert_array_equal(model._fit_X, frame.astype(float))
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.rename(columns={"a": "z"}))
    assert not hasattr(model.fit(X, Y), "feature_names_in_")
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(frame)


def test_a_label_that_a_sample_misses():
    y = np.array(["b"] * 5000)
    y[[1, 4001]] = "c", "a"
    model = KNeighborsClassifier(1).fit(np.arange(5000)[:, None], y)
    assert_array_equal(model.classes_, ["a", "b", "c"])
    assert_array_equal(model.predict(np.arange(5000)[:, None]), y)


@pytest.mark.parametrize("y", [Y, Y.astype(str), np.column_stack([Y > 0, Y > 1]), pd.Series(Y)])
@pytest.mark.parametrize("weights", [None, np.arange(len(Y))])
def test_the_score_is_scikit_learns_accuracy(y, weights):
    model = KNeighborsClassifier().fit(X, y)
    assert model.score(X, y, weights) == accuracy_score(y, model.predict(X), sample_weight=weights)


@pytest.mark.parametrize("dtype", ["category", "string", "Int64", "boolean"])
def test_labels_in_pandas_types(dtype):
    y = Y % 2
    predictions = KNeighborsClassifier().fit(X, pd.Series(y).astype(dtype)).predict(Q)
    assert_array_equal(predictions.astype(int), KNeighborsClassifier().fit(X, y).predict(Q))


@pytest.mark.parametrize(
    "rows",
    [
        np.array([[0], [np.nan], [2]]),
        np.array([[0], [np.inf], [2]]),
        [[0], [None], [2]],
        np.array([[0], ["NaT"], [2]], dtype="timedelta64[s]"),
        np.ma.masked_equal([[0], [1], [2]], 1),
        pd.DataFrame(pd.array([0, None, 2], dtype="Int64")),
        csr_matrix([[0], [np.nan], [2]]),
    ],
)
@pytest.mark.parametrize("metric", ["euclidean", lambda a, b: abs(a - b).sum()])
def test_a_missing_value_in_X_is_named(rows, metric):
    model = KNeighborsRegressor(1, metric=metric)
    with pytest.raises(ValueError, match=r"X.* row 1"):
        model.fit(rows, [0, 1, 2])
    with pytest.raises(ValueError, match=r"X.* row 1"):
        model.fit([[0], [1]], [0, 1]).predict(rows)


@pytest.mark.parametrize(
    "y",
    [
        [0, np.nan, 1],
        [0, None, 1],
        ["a", np.nan, "b"],
        np.array(["a", None, "b"], dtype=np.dtypes.StringDType(na_object=None)),
        np.ma.masked_equal([0, 9, 1], 9),
        pd.Series([0, None, 1], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series(["a", None, "b"], dtype="string"),
        pd.Series(["a", None, "b"], dtype="category"),
        np.array([0, "NaT", 1], dtype="timedelta64[s]"),
    ],
)
@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_a_missing_value_in_y_is_named(estimator, y):
    with pytest.raises(ValueError, match=r"y.* (row|position) 1"):
        estimator(1).fit([[0], [1], [2]], y)


@pytest.mark.parametrize("rows", [[[1j], [2j]], [["a"], ["b"]]])
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_rows_that_are_not_real_numbers(rows):
    with pytest.raises(ValueError, match=r"Complex|strings|real numbers"):
        NearestNeighbors().fit(rows)


@pytest.mark.parametrize(
    ("metric", "form"),
    [
        ("euclidean", np.array),
        ("euclidean", csr_matrix),
        ("canberra", np.array),
        ("precomputed", lambda rows: distance_table(rows, rows)),
    ],
)
@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_a_fitted_model_owns_its_data(estimator, metric, form):
    rows, y = form(X), Y.astype(float)
    model = estimator(metric=metric).fit(rows, y)
    before = model.predict(None)
    y[:] = 0
    (rows.data if form is csr_matrix else rows)[:] = 1
    assert_array_equal(model.predict(None), before)


@pytest.mark.parametrize("form", [np.array, list, pd.DataFrame, csr_matrix, "mixed"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", lambda a, b: abs(a - b).sum()])
def test_nanosecond_times_are_rounded_as_in_scikit_learn(form, metric):
    rows = [[2**60 + 1, 1], [2**60 + 1025, 1]]
    rows = pd.DataFrame(rows).astype({1: float}) if form == "mixed" else form(rows)
    distances, _ = NearestNeighbors(n_neighbors=2, metric=metric).fit(rows).kneighbors(rows)
    assert_array_equal(distances, [[0, 1024], [0, 1024]])


@pytest.mark.parametrize(("unit", "one_day"), [("s", 86_400), ("ns", 86_400e9)])
@pytest.mark.parametrize("query_unit", ["s", "ns"])
def test_dates_are_measured_in_the_unit_of_the_training_rows(unit, one_day, query_unit):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=4)})
    search = NearestNeighbors(n_neighbors=2).fit(frame.astype(f"M8[{unit}]"))
    queries = frame[3:].astype(f"M8[{query_unit}]")
    assert_array_equal(search.kneighbors(queries), [[[0, one_day]], [[3, 2]]])


def test_an_unsorted_sparse_argument_is_left_as_it_is():
    rows = csr_matrix(([1.0, 2.0, 3.0, 4.0], [1, 0, 1, 0], [0, 3, 4]))
    distances, _ = NearestNeighbors(n_neighbors=2, p=1).fit(rows).kneighbors(rows)
    assert_array_equal(distances, [[0, 6], [0, 6]])
    assert_array_equal([rows.data, rows.indices], [[1, 2, 3, 4], [1, 0, 1, 0]])


@pytest.mark.filterwarnings("ignore:.*masked element")
@pytest.mark.parametrize("value", [1.0, True])
def test_a_masked_value_in_a_list_is_named(value):
    with pytest.raises(ValueError, match=r"X has (NaN|a masked)"):
        NearestNeighbors().fit([[value], [np.ma.array(value, mask=True)]])


def test_a_failed_fit_does_not_pair_new_labels_with_old_rows():
    model = KNeighborsClassifier().fit(X, Y)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, Y[::-1])
    with pytest.raises(NotFittedError):
        model.predict(Q)


def test_a_failed_fit_does_not_pair_old_densities_with_new_rows():
    graph = vicinal.KNeighborsTransformer(n_neighbors=25).fit_transform(X)
    detector = vicinal.LocalOutlierFactor(metric="precomputed", novelty=True).fit(graph)
    with pytest.raises(ValueError, match="must store"):
        detector.fit(vicinal.KNeighborsTransformer().fit_transform(X[::-1]))
    with pytest.raises(NotFittedError):
        detector.predict(graph)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("options", "form"),
    [
        *(
            ({"metric": name}, np.asarray)
            for name in sorted(
                DENSE_SEARCHES.keys() - {"haversine", "packed_hamming", "sokalmichener"}
            )
        ),
        *(({"metric": name}, csr_matrix) for name in ("l1", "l2", "cosine")),
        ({"p": 0.5}, np.asarray),
        ({"metric": "canberra"}, np.asarray),
    ],
)
def test_every_search_grows_and_pickles(options, form):
    grown = KNeighborsRegressor(**options).fit(form(X[:70]), Y[:70])
    grown = pickle.loads(pickle.dumps(grown)).partial_fit(form(X[70:]), Y[70:])
    whole = KNeighborsRegressor(**options).fit(form(X), Y)
    assert_array_equal(grown.kneighbors(Q), whole.kneighbors(Q))
    assert_array_equal(grown.kneighbors(), whole.kneighbors())


def test_a_warning_names_the_callers_line():
    with pytest.warns(UserWarning, match="does not use") as caught:
        KNeighborsRegressor(metric_params={"unknown": 1}).fit(X, Y)
    assert [warning.filename for warning in caught] == [__file__]
