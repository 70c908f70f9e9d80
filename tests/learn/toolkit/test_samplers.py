"""The editors and condensers, against their row-by-row definitions."""

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import EditedNearestNeighbours
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from vicinal import HartCondenser, InteriorPruner, RitterCondenser, WilsonEditor, build_index
from vicinal.learn.toolkit import condensing_pass

R = np.random.default_rng
CONDENSERS = [HartCondenser, RitterCondenser]
SAMPLERS = [WilsonEditor, InteriorPruner, *CONDENSERS]


def overlapping(n=700, n_features=2):
    rng = R(0)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, n_features)) + 1.5 * np.eye(3, n_features)[y], y


def sorted_by_class():
    X, y = overlapping()
    return X[np.argsort(y)], np.sort(y)


def tied():
    X, y = overlapping()
    return np.round(4 * X), y


def far_from_the_origin():
    X, y = tied()
    return X + 1.7e9, y


def sorted_along_a_line():
    return np.arange(900.0)[:, None] ** 1.5, np.arange(900) // 20 % 3


def wide():
    return overlapping(400, 40)


CASES = [overlapping, sorted_by_class, sorted_along_a_line, tied, far_from_the_origin, wide]


def neighbour_labels(X, y, k):
    distances = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    return y[np.argsort(distances, axis=1, kind="stable")[:, :k]]


def distinct_rows(distances, y):
    groups = {tuple(np.flatnonzero(row == 0)) for row in distances}
    return sorted(g[np.argmax(y[list(g)] == np.bincount(y[list(g)]).argmax())] for g in groups)


def hart(distances, y):
    rows = distinct_rows(distances, y)
    kept, n_before = rows[:1], 0
    while len(kept) > n_before:
        n_before = len(kept)
        for row in rows:
            to_kept = distances[row, kept]
            if (y[kept][to_kept == to_kept.min()] != y[row]).any():
                kept.append(row)
    return sorted(kept)


def ritter(distances, y):
    rows = distinct_rows(distances, y)
    to_enemy = {row: distances[row, rows][y[rows] != y[row]].min() for row in rows}
    kept = []
    for row in sorted(rows, key=to_enemy.get):
        if not (distances[row, kept] < to_enemy[row]).any():
            kept.append(row)
    return sorted(kept)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("k", [1, 3, 4])
def test_wilson_equals_its_definition(case, k):
    X, y = case()
    predicted = [np.bincount(labels).argmax() for labels in neighbour_labels(X, y, k)]
    assert_array_equal(WilsonEditor(k).fit(X, y).sample_indices_, np.flatnonzero(predicted == y))


def test_wilson_agrees_with_imbalanced_learn():
    X, y = overlapping()
    peer = EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")
    peer.fit_resample(X, y)
    assert_array_equal(WilsonEditor().fit(X, y).sample_indices_, np.sort(peer.sample_indices_))


def test_wilson_never_counts_a_duplicate_as_the_row_itself():
    X, y = [[0], [0], [9], [9.1], [20], [20.1]], [0, 1, 0, 0, 1, 1]
    assert WilsonEditor(1).fit(X, y).sample_indices_.tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("sampler", "kept"),
    [
        (WilsonEditor(1, metric="cosine"), [0, 1, 2, 3, 4, 5]),
        (InteriorPruner(2, metric="cosine"), [0, 1, 2, 3, 4, 5]),
        (HartCondenser(metric="cosine"), [0, 2, 4]),
    ],
)
def test_zero_rows_under_cosine_are_copies_far_from_the_rest(sampler, kept):
    X, y = [[1, 0], [9, 1], [0, 1], [1, 9], [0, 0], [0, 0]], [0, 0, 1, 1, 2, 2]
    assert sampler.fit(X, y).sample_indices_.tolist() == kept


def test_wilson_needs_enough_rows():
    with pytest.raises(ValueError, match="n_neighbors=3 must be less than n_samples=3"):
        WilsonEditor().fit([[0], [1], [2]], [0, 0, 1])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_rare_class_survives(sampler):
    X, y = R(0).normal(size=(206, 5)), np.repeat([0, 1], [200, 6])
    assert set(sampler().fit_resample(X, y)[1]) == {0, 1}


def test_wilson_keeps_all_of_a_class_that_is_outvoted_everywhere():
    X, y = np.arange(20)[:, None], np.repeat([0, 1, 0, 1, 0, 2, 0, 2], [3, 1, 3, 1, 3, 1, 3, 5])
    assert WilsonEditor().fit(X, y).sample_indices_.tolist() == [
        *range(11),
        12,
        13,
        14,
        16,
        17,
        18,
        19,
    ]


def digits():
    return load_digits(return_X_y=True)


@pytest.mark.parametrize("case", [*CASES, digits])
def test_pruner_keeps_the_borders_and_every_dropped_row_right(case):
    X, y = case()
    kept = InteriorPruner().fit(X, y).sample_indices_
    border = np.flatnonzero((neighbour_labels(X, y, 10) != y[:, None]).any(axis=1))
    assert np.isin(border, kept).all()
    assert len(kept) < len(border) + 0.2 * len(X)
    dropped = np.delete(np.arange(len(X)), kept)
    assert_array_equal(y[kept][cdist(X[dropped], X[kept]).argmin(axis=1)], y[dropped])


def test_pruner_keeps_the_near_side_of_a_lone_cluster():
    X, y = np.r_[0:20, 100:110][:, None], np.repeat([0, 1, 0], 10)
    assert InteriorPruner(2).fit(X, y).sample_indices_.tolist() == [9, 10, 20, 21]


def many_classes():
    y = np.arange(100).repeat(4)
    return R(0).normal(0, 30, (100, 2))[y] + R(1).normal(size=(400, 2)), y


def test_ritter_with_many_classes():
    X, y = many_classes()
    assert_array_equal(RitterCondenser().fit(X, y).sample_indices_, ritter(cdist(X, X), y))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_warns_of_a_regression_target_but_not_of_many_classes(sampler):
    sampler().fit(*many_classes())
    with pytest.warns(UserWarning, match="regression target"):
        sampler().fit(*load_diabetes(return_X_y=True))


def test_pruner_keeps_the_facing_rows_of_separate_classes():
    X, y = np.r_[0:10, 100:110][:, None], np.repeat([0, 1], 10)
    assert InteriorPruner(2).fit(X, y).sample_indices_.tolist() == [8, 9, 10, 11]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("condenser", "rule"), [(HartCondenser, hart), (RitterCondenser, ritter)])
@pytest.mark.parametrize("p", [2, np.inf])
def test_condensers_equal_their_definitions(case, condenser, rule, p, monkeypatch):
    X, y = case()
    expected = rule(cdist(X, X, "minkowski", p=p), y)
    assert_array_equal(condenser(p=p).fit(X, y).sample_indices_, expected)
    monkeypatch.setattr(condensing_pass, "_LONGEST_LIST", 20)  # so that an index is needed
    assert_array_equal(condenser(p=p).fit(X, y).sample_indices_, expected)


@pytest.mark.parametrize(("condenser", "rule"), [(HartCondenser, hart), (RitterCondenser, ritter)])
@pytest.mark.parametrize("p", [1, 1.5, 3])
def test_condensers_under_other_powers(condenser, rule, p):
    X, y = wide()
    expected = rule(cdist(X, X, "minkowski", p=p), y)
    assert_array_equal(condenser(p=p).fit(X, y).sample_indices_, expected)


@pytest.mark.parametrize(("condenser", "rule"), [(HartCondenser, hart), (RitterCondenser, ritter)])
@pytest.mark.parametrize("case", [overlapping, tied])
def test_condensers_without_the_compiled_shortlist(condenser, rule, case, monkeypatch):
    X, y = case()
    monkeypatch.setattr(condensing_pass.Passes, "_visit", condensing_pass.Passes._visit_by_index)
    assert_array_equal(condenser().fit(X, y).sample_indices_, rule(cdist(X, X), y))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_tiny_and_huge_units_keep_the_same_rows(sampler, scale):
    X, y = overlapping(400)
    expected = sampler().fit(X, y).sample_indices_
    assert_array_equal(sampler().fit(X * scale, y).sample_indices_, expected)


@pytest.mark.parametrize(("condenser", "rule"), [(HartCondenser, hart), (RitterCondenser, ritter)])
def test_condensers_with_gaps_of_every_size_at_once(condenser, rule):
    X, y = overlapping(400)
    X *= R(1).choice([1e-250, 1, 1e250], (400, 1))
    distances = np.hypot(*(X[:, None] - X).T)
    assert_array_equal(condenser().fit(X, y).sample_indices_, rule(distances, y))


@pytest.mark.parametrize("condenser", CONDENSERS)
def test_rows_at_distance_zero_are_copies(condenser):
    X, y = [[0.0, 1], [-0.0, 2], [0.0, 3], [5, 4]], [0, 1, 1, 0]
    assert condenser(feature_weights=[1, 0]).fit(X, y).sample_indices_.tolist() == [1, 3]
    assert condenser(feature_weights=[0, 0]).fit(X, y).sample_indices_.tolist() == [0]


@pytest.mark.parametrize("condenser", CONDENSERS)
@pytest.mark.parametrize(
    ("arguments", "distances"),
    [
        ({}, cdist),
        ({"metric": "cosine"}, lambda A, B: cdist(A, B, "cosine")),
        (
            {"metric": "mahalanobis", "metric_params": {"VI": [[2, 1], [1, 1]]}},
            lambda A, B: cdist(A, B, "mahalanobis", VI=[[2, 1], [1, 1]]),
        ),
        ({"feature_weights": [5, 0]}, lambda A, B: cdist(A[:, :1], B[:, :1])),
    ],
)
def test_condensed_rows_classify_every_row(condenser, arguments, distances):
    X, y = overlapping(3000)
    X_kept, y_kept = condenser(**arguments).fit_resample(X, y)
    assert_array_equal(y_kept[distances(X, X_kept).argmin(axis=1)], y)
    assert len(y_kept) < 0.8 * len(y)


@pytest.mark.parametrize("condenser", CONDENSERS)
def test_conflicting_copies_take_their_commonest_label(condenser):
    X, y = [[0], [0], [0], [5], [5]], ["a", "b", "b", "c", "a"]
    assert condenser().fit(X, y).sample_indices_.tolist() == [1, 4]


@pytest.mark.parametrize("condenser", CONDENSERS)
def test_one_class_condenses_to_one_row(condenser):
    assert condenser().fit(R(0).random((300, 2)), np.ones(300)).sample_indices_.tolist() == [0]


@pytest.mark.parametrize("condenser", CONDENSERS)
def test_condensing_skin(condenser, real_data):
    data = real_data("skin")
    X, y = data["X"], data["y"]
    X_kept, y_kept = condenser().fit_resample(X, y)
    wrong = y_kept[build_index(X_kept).query(X)[1][:, 0]] != y
    colours = X.astype(int) @ [1 << 16, 1 << 8, 1]
    conflicts = np.intersect1d(*(colours[y == label] for label in np.unique(y)))
    assert np.isin(colours[wrong], conflicts).all()
    assert len(y_kept) < len(y) / 100


@pytest.mark.parametrize("condenser", CONDENSERS)
def test_progress(condenser, capsys):
    condenser().fit(*overlapping())
    assert not capsys.readouterr().err
    condenser(progress=True).fit(*overlapping())
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_threads_do_not_change_the_rows(sampler):
    alone, threaded = (sampler(n_jobs=n_jobs).fit(*tied()) for n_jobs in (1, -2))
    assert_array_equal(threaded.sample_indices_, alone.sample_indices_)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_returns_the_callers_containers(sampler):
    X, y = tied()
    frame = pd.DataFrame({"u": X[:, 0].astype("int16"), "v": X[:, 1]}, index=np.arange(700)[::-1])
    labels = pd.Series(np.array(["a", "b", "c"])[y], frame.index, "category", name="kind")
    kept = sampler().fit(X, y).sample_indices_
    frame_kept, labels_kept = sampler().fit_resample(frame, labels)
    pd.testing.assert_frame_equal(frame_kept, frame.iloc[kept])
    pd.testing.assert_series_equal(labels_kept, labels.iloc[kept])
    assert sampler().fit_resample(X.tolist(), y.tolist()) == (X[kept].tolist(), y[kept].tolist())


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_in_an_imbalanced_learn_pipeline(sampler):
    X, y = overlapping(300)
    pipeline = make_pipeline(sampler(), KNeighborsClassifier(1))
    search = GridSearchCV(pipeline, {f"{sampler.__name__.lower()}__p": [1, 2]}, error_score="raise")
    best_sampler, classifier = search.fit(X, y).best_estimator_
    kept = sampler(p=best_sampler.p).fit(X, y).sample_indices_
    assert classifier.n_samples_fit_ == len(kept) < len(X)
    assert_array_equal(search.predict(X), y[kept][cdist(X, X[kept]).argmin(axis=1)])
