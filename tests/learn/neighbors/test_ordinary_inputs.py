"""Ordinary data with something odd in it gets the right answer under default settings."""

import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from neighbor_definitions import distance_table, nearest, shrink_chunks, tied_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vicinal import (
    Index,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

X, Y, Q = tied_table()
NAN = np.nan


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize("share_of_zeros", [0, 0.3, 1])
def test_a_zero_vector_is_at_cosine_distance_one(monkeypatch, form, leave_one_out, share_of_zeros):
    shrink_chunks(monkeypatch)
    rng = np.random.default_rng(0)
    # Along the axes, every distance is exactly 0, 1 or 2.
    rows, queries = np.eye(3)[rng.integers(0, 3, (2, 40))] * rng.choice([-2, 1, 4], (2, 40, 1))
    rows[rng.random(40) < share_of_zeros] = 0
    queries[::5] = 0
    table = 1 - np.sign((rows if leave_one_out else queries) @ rows.T)
    if leave_one_out:
        queries, table = None, table + np.diag(np.full(40, np.inf))
    model = KNeighborsRegressor(metric="cosine").fit(form(rows[:25]), Y[:25])
    model.partial_fit(form(rows[25:]), Y[25:40])
    for k in 1, 12, 39:
        assert_array_equal(model.kneighbors(queries, k), nearest(table, k))

    search = NearestNeighbors(metric="cosine").fit(form(rows))
    for radius in 0.5, 1, rng.choice([-1, 0, 1, 2], 40):
        inside = table <= np.reshape(radius, (-1, 1))
        by_row = search.radius_neighbors(queries, radius, return_distance=False)
        distances, ids = search.radius_neighbors(queries, radius, sort_results=True)
        for query, expected in enumerate(map(np.flatnonzero, inside)):
            assert_array_equal(by_row[query], expected)
            assert_array_equal(ids[query], expected[table[query, expected].argsort(kind="stable")])
            assert_array_equal(distances[query], table[query, ids[query]])


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", lambda a, b: abs(a - b).sum()])
def test_a_radius_below_zero_finds_nothing(form, metric):
    rows = form([[1], [1]])
    search = NearestNeighbors(metric=metric).fit(rows)
    assert search.radius_neighbors_graph(rows, -1e-12).nnz == 0
    assert_array_equal(search.radius_neighbors_graph(None, [-1e-12, 0]).toarray(), [[0, 0], [1, 0]])


def gaussian(distances):
    return np.array([np.exp(-(row**2)) for row in distances], dtype=distances.dtype)


def normalised_gaussian(distances):
    with np.errstate(invalid="ignore"):
        return np.array([row / row.sum() for row in gaussian(distances).astype(float)])


@pytest.mark.parametrize("weights", [gaussian, normalised_gaussian])
@pytest.mark.parametrize("model", [KNeighborsRegressor(3), RadiusNeighborsRegressor(1000)])
def test_a_query_without_weight_gets_nan(model, weights):
    model = clone(model).set_params(weights=weights).fit([[-1], [1], [90]], [3, 9, 50])
    with pytest.warns(UserWarning, match="NaN"):
        assert_allclose(model.predict([[0], [-500]]), [6, NAN])


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (KNeighborsClassifier(3), normalised_gaussian),
        (RadiusNeighborsClassifier(1000), normalised_gaussian),
        (RadiusNeighborsClassifier(1000), gaussian),
    ],
)
def test_a_query_without_weight_gets_the_priors(model, weights):
    model = clone(model).set_params(weights=weights).fit([[0], [80], [90]], list("abb"))
    with pytest.warns(UserWarning, match="row 1"):
        assert_allclose(model.predict_proba([[0], [-500]]), [[1, 0], [1 / 3, 2 / 3]])
    with pytest.warns(UserWarning, match="row 1"):
        assert_array_equal(model.predict([[0], [-500]]), ["a", "b"])


@pytest.mark.parametrize("weights", ["uniform", "distance", gaussian])
def test_a_neighbour_at_an_undefined_distance_has_no_say(weights):
    rows, queries = [[1, NAN], [NAN, 1], [NAN, 2]], [[0, NAN], [NAN, NAN]]
    options = {"metric": "nan_euclidean", "weights": weights}
    with pytest.warns(UserWarning, match="row 1"):
        assert_allclose(
            KNeighborsRegressor(3, **options).fit(rows, [3, 9, 9]).predict(queries), [3, NAN]
        )
    model = KNeighborsClassifier(3, **options).fit(rows, [3, 9, 9])
    with pytest.warns(UserWarning, match="row 1"):
        assert_array_equal(model.predict(queries), [3, 9])
    with pytest.warns(UserWarning, match="row 1"):
        assert_allclose(model.predict_proba(queries), [[1, 0], [1 / 3, 2 / 3]])


@pytest.mark.parametrize("gap", [1e-200, 2.0**-1060])
@pytest.mark.parametrize("model", [KNeighborsRegressor(2), RadiusNeighborsRegressor()])
def test_inverse_distances_do_not_overflow(model, gap):
    model = clone(model).set_params(weights="distance", p=1).fit([[0], [4 * gap]], [0, 4e150])
    assert_allclose(model.predict([[gap], [0], [0.5]]), [1e150, 0, 2e150])


@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize("tie_break", ["smallest", "nearest"])
@pytest.mark.parametrize(
    "options", [{"weights": "distance"}, {"class_prior": "uniform"}, {"n_neighbors": 150}]
)
def test_many_classes_are_elected_as_few_are(monkeypatch, options, tie_break, leave_one_out):
    y, queries = np.random.default_rng(0).integers(0, 40, len(X)), None if leave_one_out else Q
    model = KNeighborsClassifier(tie_break=tie_break, **options).fit(X, y)
    predictions = []
    for limit in 0, 1000:
        monkeypatch.setattr("vicinal.learn.neighbors.classification.CLASSES_PER_VOTE", limit)
        predictions.append(model.predict(queries))
    assert_array_equal(*predictions)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_many_classes_within_a_radius(weights):
    y = np.random.default_rng(0).integers(0, 60, len(X))
    model = RadiusNeighborsClassifier(0.9, weights=weights, outlier_label=y[0]).fit(X, y)
    assert_array_equal(model.predict(Q), model.classes_[model.predict_proba(Q).argmax(axis=1)])


def peak_megabytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_rows_take_no_room_for_unused_columns(metric):
    rng = np.random.default_rng(0)
    narrow = csr_array(rng.integers(1, 5, (12, 40)) * (rng.random((12, 40)) < 0.2))
    columns = narrow.indices.astype(np.int64) * 2**22
    wide = csr_array((narrow.data, columns, narrow.indptr), shape=(12, 2**28))
    search = NearestNeighbors(metric=metric)
    assert peak_megabytes(lambda: search.fit(wide[:6]).kneighbors(wide[6:])) < 5
    assert_array_equal(search.kneighbors(wide[6:]), search.fit(narrow[:6]).kneighbors(narrow[6:]))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_queries_of_bytes_are_widened_a_block_at_a_time(monkeypatch, metric):
    for module in "indexed", "exhaustive":
        monkeypatch.setattr(f"vicinal.learn.backends.{module}.CHUNK_ENTRIES", 2**14)
    queries = np.random.default_rng(0).integers(0, 256, (20_000, 200), np.uint8)
    search = NearestNeighbors(n_neighbors=1, metric=metric).fit(queries[:20])
    assert peak_megabytes(lambda: search.kneighbors(queries)) < 3
    assert_array_equal(search.kneighbors(queries), search.kneighbors(queries.astype(float)))


def test_leave_one_out_within_a_radius_holds_few_hits_at_once(monkeypatch):
    monkeypatch.setattr("vicinal.learn.neighbors.radius.CHUNK_ENTRIES", 2**14)
    monkeypatch.setattr("vicinal.learn.neighbors.radius.FIRST_RADIUS_CHUNK", 8)
    y = np.arange(1000)
    model = RadiusNeighborsRegressor().fit(np.zeros((1000, 1)), y)
    assert peak_megabytes(lambda: model.predict(None)) < 3
    assert_allclose(model.predict(None), (y.sum() - y) / 999)


FRAME = pd.DataFrame(X, columns=list("abc"))
WEIGHTS = pd.Series({"a": 1.0, "b": 9.0, "c": 0.25})


@pytest.mark.parametrize(
    "options_for",
    [
        lambda w, matrix: {"feature_weights": w},
        lambda w, matrix: {"metric_params": {"w": w}},
        lambda w, matrix: {"metric": "seuclidean", "metric_params": {"V": w}},
        lambda w, matrix: {"metric": "correlation", "metric_params": {"w": w}},
        lambda w, matrix: {"metric": "mahalanobis", "metric_params": {"VI": matrix}},
    ],
)
@pytest.mark.parametrize("model", [KNeighborsClassifier(), KNeighborsClassifierCV([0.5], cv=2)])
@pytest.mark.filterwarnings("ignore:some rows", "ignore::RuntimeWarning")
def test_labelled_parameters_are_matched_to_the_columns(model, options_for):
    frame, order = FRAME[:24], list("cab")
    matrix = pd.DataFrame(np.diag(WEIGHTS) + 0.1, WEIGHTS.index, WEIGHTS.index)
    plain = clone(model).set_params(**options_for(WEIGHTS.to_numpy(), matrix.to_numpy()))
    labelled = clone(model).set_params(**options_for(WEIGHTS[order], matrix.loc[order, order]))
    for each in plain, labelled:
        each.fit(frame, Y[:24])
    assert_array_equal(labelled.kneighbors(frame), plain.kneighbors(frame))
    assert getattr(labelled, "best_score_", None) == getattr(plain, "best_score_", None)


def test_labels_that_contradict_the_columns_are_refused():
    with pytest.raises(ValueError, match="feature_weights has the labels"):
        KNeighborsClassifier(feature_weights=WEIGHTS.set_axis(list("bcd"))).fit(FRAME, Y)


def test_a_missing_value_in_a_frame_is_named_by_its_column():
    frame = FRAME.copy()
    frame.loc[7, "b"] = NAN
    model = KNeighborsClassifier().fit(FRAME, Y)
    for call in model.predict, lambda rows: model.fit(rows, Y):
        with pytest.raises(ValueError, match="X has NaN in row 7, column 'b'"):
            call(frame)


def test_parameters_that_cannot_change_a_distance_are_taken():
    with pytest.warns(UserWarning, match="'V'"):
        search = NearestNeighbors(metric="euclidean", metric_params={"V": [1, 2, 3]}).fit(X)
    expected = nearest(distance_table(X, Q), 5)
    assert_array_equal(search.kneighbors(Q), expected)
    skewed = np.eye(3) + np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]])
    params = {"VI": skewed, "V": np.linalg.inv(skewed)}
    search = NearestNeighbors(metric="mahalanobis", metric_params=params).fit(X)
    assert_allclose(search.kneighbors(Q)[0], expected[0])


def test_joblibs_configuration_sets_the_threads_only_while_it_lasts(monkeypatch):
    used, query = [], Index.query
    monkeypatch.setattr("vicinal.learn.backends.indexed.count_workers", lambda n: n or "all")
    monkeypatch.setattr(
        Index, "query", lambda index, Q, k, workers: used.append(workers) or query(index, Q, k)
    )
    with joblib.parallel_config(n_jobs=1):
        model = KNeighborsClassifier().fit(X, Y)
        model.predict(Q)
        KNeighborsClassifier(n_jobs=3).fit(X, Y).predict(Q)
    model.predict(Q)
    assert used == [1, 3, "all"]


@pytest.mark.parametrize("estimator", [KNeighborsClassifierCV, KNeighborsRegressorCV])
def test_groups_are_routed_to_a_splitter_that_takes_them(estimator):
    groups = np.arange(len(X)) % 6
    grouped = estimator([0.2, 1], cv=GroupKFold(2))
    expected = clone(grouped).fit(StandardScaler().fit_transform(X), Y, groups).best_score_
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), grouped).fit(X, Y, groups=groups)
        assert pipeline[-1].best_score_ == expected
        for model in grouped, estimator([0.2, 1]):
            results = cross_validate(model, X, Y, cv=GroupKFold(2), params={"groups": groups})
            assert np.isfinite(results["test_score"]).all()


def test_a_subclass_that_changes_the_neighbours_changes_the_answers():
    class Mirrored:
        def kneighbors(self, X=None, n_neighbors=None, return_distance=True):
            return super().kneighbors(X if X is None else 5 - X, n_neighbors, return_distance)

        def radius_neighbors(self, X=None, radius=None, return_distance=True):
            return super().radius_neighbors(5 - X, radius, return_distance)

    for base, options, method in [
        (KNeighborsClassifier, {}, "predict_proba"),
        (KNeighborsRegressor, {}, "predict"),
        (RadiusNeighborsClassifier, {"radius": 2}, "predict_proba"),
        (RadiusNeighborsRegressor, {"radius": 2}, "predict"),
        (LocalOutlierFactor, {"novelty": True}, "score_samples"),
    ]:
        mirrored = type("Subclass", (Mirrored, base), {})(**options).fit(X, Y)
        expected = getattr(base(**options).fit(X, Y), method)(5 - Q)
        assert_array_equal(getattr(mirrored, method)(Q), expected)


def test_a_subclass_can_read_the_targets_and_have_parameters_of_its_own():
    class Tuned(KNeighborsClassifierCV):
        def __init__(self, note="", cv=2):
            super().__init__([0.5], cv=cv)
            self.note = note

    assert_array_equal(Tuned().fit(X, Y * 10)._y, Y)
    assert_array_equal(KNeighborsRegressor().fit(X, Y * 10)._y, Y * 10)
