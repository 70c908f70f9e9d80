import numpy as np
import pytest
from neighbor_definitions import distance_table, shrink_chunks, tied_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_val_predict,
)

from vicinal import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
)
from vicinal.learn.backends.indexed import IndexSearch

K1S = [0.1, 0.35, 0.36, 1.0, 2.5]
CLASSIFIERS = KNeighborsClassifierCV, KNeighborsClassifier
REGRESSORS = KNeighborsRegressorCV, KNeighborsRegressor


def shifted_accuracy(model, X, y):
    return model.score(X + 0.5, y)


@pytest.mark.parametrize(
    ("estimators", "n_classes", "scoring", "cv", "options"),
    [
        (CLASSIFIERS, 3, None, 4, {}),
        (CLASSIFIERS, 2, "roc_auc", ShuffleSplit(3, test_size=0.4, random_state=0), {"p": 1}),
        (CLASSIFIERS, 3, "neg_log_loss", 3, {"weights": "distance", "class_prior": [3, 2, 1]}),
        (CLASSIFIERS, 3, "f1_macro", 3, {"tie_break": "nearest", "feature_weights": [1, 2, 0]}),
        (CLASSIFIERS, 3, shifted_accuracy, 3, {}),
        (REGRESSORS, 9, None, 3, {}),
        (REGRESSORS, 9, "neg_mean_absolute_error", 3, {"weights": lambda d: np.exp(-d / d.mean())}),
    ],
)
def test_equals_fitting_each_candidate(monkeypatch, estimators, n_classes, scoring, cv, options):
    shrink_chunks(monkeypatch)
    selecting, plain = estimators
    X, y, Q = tied_table(n_rows=120, n_classes=n_classes)
    ours = selecting(K1S, cv=cv, scoring=scoring, **options).fit(X, y)
    grid = GridSearchCV(plain("sqrt", **options), {"k1": K1S}, cv=cv, scoring=scoring).fit(X, y)
    for key in ("split0_test_score", "split2_test_score", "rank_test_score"):
        assert_array_equal(ours.cv_results_[key], grid.cv_results_[key])
    for key in ("param_k1", "mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[key], grid.cv_results_[key])
    assert (ours.k1_, ours.k_) == (grid.best_params_["k1"], grid.best_estimator_.k_)
    assert ours.best_score_ == pytest.approx(grid.best_score_)
    assert_array_equal(ours.predict(Q), grid.predict(Q))


@pytest.mark.parametrize(
    ("estimators", "scoring", "method", "score", "options"),
    [
        (CLASSIFIERS, None, "predict", accuracy_score, {}),
        (CLASSIFIERS, "neg_log_loss", "predict_proba", log_loss, {"class_prior": "uniform"}),
        (REGRESSORS, None, "predict", r2_score, {}),
    ],
)
def test_leave_one_out_pools_predictions(monkeypatch, estimators, scoring, method, score, options):
    shrink_chunks(monkeypatch)
    selecting, plain = estimators
    # The rule gives k = 6 for 42 training rows, and 7 for all 43.
    X, y, _ = tied_table(n_rows=43)
    expected = []
    for k1 in (0.3, 1):
        model = plain("sqrt", k1=k1, **options)
        expected.append(score(y, cross_val_predict(model, X, y, cv=LeaveOneOut(), method=method)))
    for cv in (None, LeaveOneOut()):
        results = selecting([0.3, 1], cv=cv, scoring=scoring, **options).fit(X, y).cv_results_
        assert_allclose(results["mean_test_score"], np.negative(expected) if scoring else expected)
        assert_array_equal(results["k"], [2, 7])


def test_one_search_a_split(monkeypatch):
    ks = []
    search = IndexSearch.nearest
    monkeypatch.setattr(
        IndexSearch, "nearest", lambda self, Q, k, workers: ks.append(k) or search(self, Q, k, 1)
    )
    KNeighborsClassifierCV(K1S, cv=4).fit(*tied_table()[:2])
    assert ks == [round(2.5 * 150**0.5)] * 4


def test_default_candidates_span_one_neighbour_to_twice_the_root():
    ks = KNeighborsRegressorCV().fit(*tied_table(n_rows=400)[:2]).cv_results_["k"]
    assert (ks[0], ks[-1], len(ks)) == (1, 40, 13)
    assert (np.diff(ks) > 0).all()


def test_sparse_precomputed_and_grouped_input():
    X, y, _ = tied_table()
    Y, groups = np.column_stack([y > 0, X[:, 0] > 2]), np.arange(len(y)) % 7
    grid = GridSearchCV(KNeighborsClassifier("sqrt"), {"k1": K1S}, cv=GroupKFold(3))
    expected = grid.fit(X, Y, groups=groups).cv_results_["mean_test_score"]
    for rows, metric in [(csr_matrix(X), "euclidean"), (distance_table(X, X), "precomputed")]:
        model = KNeighborsClassifierCV(K1S, cv=GroupKFold(3), metric=metric).fit(rows, Y, groups)
        assert_allclose(model.cv_results_["mean_test_score"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"k1s": k1s}, "k1s") for k1s in ([], [0], [np.nan], [[1]])),
        ({"scoring": shifted_accuracy}, "leave-one-out"),
        ({"scoring": lambda *_: np.nan}, "NaN"),
        ({"cv": []}, "no splits"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifierCV(**options).fit(*tied_table()[:2])


@pytest.mark.parametrize("cv", [None, 3])
def test_progress_counts_the_validated_rows(capsys, cv):
    X, y, _ = tied_table()
    KNeighborsClassifierCV(cv=cv).fit(X, y)
    assert capsys.readouterr().err == ""
    KNeighborsClassifierCV(cv=cv, progress=True).fit(X, y)
    assert "200/200" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("selector", "plain"),
    [(KNeighborsClassifierCV, KNeighborsClassifier), (KNeighborsRegressorCV, KNeighborsRegressor)],
)
def test_a_list_of_k_scores_as_a_grid_search_does(selector, plain):
    X, y, Q = tied_table()
    model = selector(n_neighbors=[8, 1, 4, 1], cv=3).fit(X, y)
    grid = GridSearchCV(plain(), {"n_neighbors": [8, 1, 4]}, cv=3).fit(X, y)
    for key in "param_n_neighbors", "mean_test_score", "rank_test_score":
        assert model.cv_results_[key].tolist() == pytest.approx(grid.cv_results_[key].tolist())
    assert (model.best_params_, model.best_index_) == (grid.best_params_, grid.best_index_)
    assert model.predict(Q).tolist() == grid.predict(Q).tolist()


@pytest.mark.parametrize(
    "options",
    [
        *({"n_neighbors": ks} for ks in ([], [0], [1.5], [10**6], 3)),
        {"n_neighbors": [1], "k1s": [1]},
    ],
    ids=str,
)
def test_bad_lists_of_k_are_refused(options):
    with pytest.raises(ValueError, match="n_neighbors"):
        KNeighborsClassifierCV(**options).fit(*tied_table()[:2])
