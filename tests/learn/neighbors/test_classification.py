import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from neighbor_definitions import (
    class_counts,
    distance_table,
    inverse_distance,
    nearest,
    shrink_chunks,
    tied_table,
)
from numpy.testing import assert_allclose, assert_array_equal

from vicinal import KNeighborsClassifier, RadiusNeighborsClassifier

INDEXES = ["kd_tree", "grid", "brute"]
PUBLISHED_ACCURACY = {
    "optdigits": [98.00, 97.38, 97.83, 97.61, 97.89, 97.77, 97.66, 97.66, 97.72, 97.55, 97.89],
    "pendigits": [97.74, 97.37, 97.80, 97.66, 97.60, 97.57, 97.54, 97.54, 97.46, 97.48, 97.34],
}


@pytest.mark.parametrize("algorithm", INDEXES)
@pytest.mark.parametrize("name", PUBLISHED_ACCURACY)
def test_published_accuracy(real_data, name, algorithm):
    data = real_data(name)
    percentages = []
    for k in range(1, 12):
        model = KNeighborsClassifier(k, algorithm=algorithm).fit(data["X_train"], data["y_train"])
        percentages.append(round(100 * model.score(data["X_test"], data["y_test"]), 2))
    assert percentages == PUBLISHED_ACCURACY[name]


def test_published_vowel_count(real_data):
    data = real_data("vowel")
    model = KNeighborsClassifier(1).fit(data["X_train"], data["y_train"])
    assert (model.predict(data["X_test"]) == data["y_test"]).sum() == 260


@pytest.mark.parametrize("algorithm", ["auto", "ball_tree", *INDEXES])
def test_ties_do_not_depend_on_the_algorithm(algorithm):
    X, y, Q = tied_table()
    counts = class_counts(y[nearest(distance_table(X, Q), 4)[1]], np.arange(3))
    model = KNeighborsClassifier(4, algorithm=algorithm).fit(X, y)
    assert_array_equal(model.predict_proba(Q), counts / 4)
    assert_array_equal(model.predict(Q), counts.argmax(axis=1))


@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize(("k", "n_classes"), [(1, 3), (6, 3), (60, 5), (40, 400), (300, 2)])
def test_both_tie_breaks_in_chunks(monkeypatch, k, n_classes, leave_one_out):
    shrink_chunks(monkeypatch)
    X, y, Q = tied_table(n_rows=400 if k > 6 else 100, n_classes=n_classes)
    Q = None if leave_one_out else Q
    smallest, closest = [], []
    for labels in y[nearest(distance_table(X, Q), k)[1]]:
        counts = np.bincount(labels)
        smallest.append(counts.argmax())
        closest.append(next(label for label in labels if counts[label] == counts.max()))
    assert_array_equal(KNeighborsClassifier(k).fit(X, y).predict(Q), smallest)
    assert_array_equal(KNeighborsClassifier(k, tie_break="nearest").fit(X, y).predict(Q), closest)


def test_distance_weights_give_exact_matches_the_whole_vote():
    X, y, Q = tied_table()
    distances, ids = nearest(distance_table(X, Q), 7)
    assert (distances == 0).any()
    votes = np.array(
        [np.bincount(y[i], inverse_distance(d), 3) for d, i in zip(distances, ids, strict=True)]
    )
    model = KNeighborsClassifier(7, weights="distance").fit(X, y)
    assert_allclose(model.predict_proba(Q), votes / votes.sum(axis=1, keepdims=True))
    assert_array_equal(model.predict(Q), votes.argmax(axis=1))


def test_a_weight_function_sees_all_the_distances(monkeypatch):
    shrink_chunks(monkeypatch)
    X, y, Q = tied_table()
    seen = []
    model = KNeighborsClassifier(weights=lambda d: seen.append(d) or np.ones_like(d)).fit(X, y)
    assert_array_equal(model.predict(Q), KNeighborsClassifier().fit(X, y).predict(Q))
    assert_array_equal(seen, [nearest(distance_table(X, Q), 5)[0]])


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.zeros_like, "zero .* row 0"), (lambda d: d[:, 0], "one weight")],
)
def test_useless_weights_are_refused(weights, message):
    X, y, Q = tied_table()
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(weights=weights).fit(X, y).predict(Q)


@pytest.mark.parametrize(
    ("n_rows", "k1", "n_classes", "k"),
    [(100, 1, 3, 10), (100, 1, 2, 11), (100, 0.7, 2, 7), (100, 1e-9, 3, 1), (10, 99, 3, 10),
     (10, 99, 2, 9)],
)  # fmt: skip
def test_square_root_rule(n_rows, k1, n_classes, k):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows) % n_classes
    model = KNeighborsClassifier("sqrt", k1=k1).fit(X, y)
    assert model.k_ == k
    assert model.kneighbors([[0]])[1].shape == (1, k)


def test_a_new_n_neighbors_needs_no_refit():
    X, y, Q = tied_table()
    model = KNeighborsClassifier(3).fit(X, y).set_params(n_neighbors=9)
    assert_array_equal(model.predict_proba(Q), KNeighborsClassifier(9).fit(X, y).predict_proba(Q))


@pytest.mark.parametrize(
    "prior", [[0.7, 0.2, 0.1], {2: 1, 0: 7, 1: 2}, pd.Series([0.1, 0.2, 0.7], index=[2, 1, 0])]
)
def test_posterior_under_a_prior(prior):
    X, y, Q = tied_table()
    counts = class_counts(y[nearest(distance_table(X, Q), 9)[1]], np.arange(3))
    joint = np.array([0.7, 0.2, 0.1]) * counts / np.bincount(y)
    model = KNeighborsClassifier(9, class_prior=prior).fit(X, y)
    assert_allclose(model.predict_proba(Q), joint / joint.sum(axis=1, keepdims=True))
    assert_array_equal(model.predict(Q), joint.argmax(axis=1))


@pytest.mark.parametrize("tie_break", ["smallest", "nearest"])
def test_the_observed_prior_changes_no_vote_even_when_tied(tie_break):
    X, y, Q = tied_table(n_rows=997, n_classes=9, n_queries=300)
    plain = KNeighborsClassifier(4, tie_break=tie_break)
    observed = KNeighborsClassifier(4, tie_break=tie_break, class_prior=np.bincount(y) / len(y))
    assert_array_equal(observed.fit(X, y).predict(Q), plain.fit(X, y).predict(Q))


@pytest.mark.parametrize("prior", [[1, 1], [1, 0, 1], [1, np.nan, 1], {0: 1, 1: 1}, "flat"])
def test_bad_priors(prior):
    with pytest.raises(ValueError, match="class_prior"):
        KNeighborsClassifier(class_prior=prior).fit(*tied_table()[:2])


@pytest.mark.parametrize(
    ("options", "volume"),
    [
        ({}, np.pi * 3**2),
        ({"p": 1}, 2 * 3**2),
        ({"metric": "chebyshev"}, 6**2),
        ({"feature_weights": [2, 5]}, np.pi * 3 * 1.2),
        ({"metric_params": {"w": [4, 25]}}, np.pi * 3 * 1.2),
    ],
)
def test_class_log_likelihood(options, volume):
    X = np.column_stack([[1, 2, 3, 50, 60, 70], np.zeros(6)])
    model = KNeighborsClassifier(3, **options).fit(X, [0, 1, 0, 0, 1, 2])
    likelihoods = np.exp(model.class_log_likelihood([[0, 0]]))
    assert_allclose(likelihoods, [[2 / 3 / volume, 1 / 2 / volume, 0]])


def test_class_log_likelihood_at_its_limits():
    X, y = [[1, 1], [1, 1], [2, 5]], [0, 0, 1]
    model = KNeighborsClassifier(2).fit(X, y)
    assert_array_equal(model.class_log_likelihood([[1, 1]]), [[np.inf, -np.inf]])
    with pytest.raises(ValueError, match="volume"):
        KNeighborsClassifier(2, metric="cosine").fit(X, y).class_log_likelihood(X)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([-5, 3, 10**12]),
        np.array([0, 7, 9], dtype=np.uint8),
        np.array([1.0, 2.0, 5.0]),
        np.array(["a", "bb", "ccc"]),
        np.array(["a", "bb", "ccc"], dtype=object),
        np.array([b"a", b"b", b"c"]),
        np.array([4, 5, 6], dtype=object),
        np.array(["2020-01-01", "2021-01-01", "2022-01-01"], dtype="datetime64[D]"),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_any_label_type(classes):
    X, y, Q = tied_table()
    model = KNeighborsClassifier().fit(X, classes[y])
    assert_array_equal(model.classes_, classes, strict=True)
    expected = classes[KNeighborsClassifier().fit(X, y).predict(Q)]
    assert_array_equal(model.predict(Q), expected, strict=True)


def test_several_outputs_vote_separately():
    X, y, Q = tied_table()
    Y = np.column_stack([y, 10 * (X[:, 0] > 2)])
    model = KNeighborsClassifier(4, class_prior="uniform").fit(X, Y)
    for output in range(2):
        alone = KNeighborsClassifier(4, class_prior="uniform").fit(X, Y[:, output])
        assert_array_equal(model.predict(Q)[:, output], alone.predict(Q))
        assert_array_equal(model.predict_proba(Q)[output], alone.predict_proba(Q))
        assert_array_equal(model.class_log_likelihood(Q)[output], alone.class_log_likelihood(Q))


def test_large_k_over_many_queries_runs_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("vicinal.learn.backends.search.CHUNK_ENTRIES", 2**15)
    rng = np.random.default_rng(0)
    model = KNeighborsClassifier(500).fit(rng.random((2000, 2)), rng.integers(0, 3, 2000))
    Q = rng.random((4000, 2))
    tracemalloc.start()
    model.predict(Q)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 16 * 500 * len(Q) / 5


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("leave_one_out", [False, True])
def test_radius_vote(monkeypatch, weights, leave_one_out):
    shrink_chunks(monkeypatch)
    X, y, Q = tied_table()
    Q = None if leave_one_out else Q
    votes = []
    for row in distance_table(X, Q):
        shares = inverse_distance(row[row <= 2]) if weights == "distance" else None
        votes.append(np.bincount(y[row <= 2], shares, 3))
    model = RadiusNeighborsClassifier(2, weights=weights).fit(X, y)
    assert_allclose(model.predict_proba(Q), votes / np.sum(votes, axis=1, keepdims=True))
    assert_array_equal(model.predict(Q), model.predict_proba(Q).argmax(axis=1))


def test_radius_outliers():
    X, y, Q = [[0], [1], [5]], ["a", "a", "b"], [[5], [50]]
    with pytest.raises(ValueError, match="row 1 of X has no neighbour"):
        RadiusNeighborsClassifier().fit(X, y).predict(Q)
    model = RadiusNeighborsClassifier(outlier_label="most_frequent").fit(X, y)
    assert_array_equal(model.predict_proba(Q), [[0, 1], [1, 0]])
    with pytest.warns(UserWarning, match="not a class"):
        predictions = RadiusNeighborsClassifier(outlier_label="unknown").fit(X, y).predict(Q)
    assert_array_equal(predictions, ["b", "unknown"])
    with pytest.raises(TypeError, match="outlier_label"):
        RadiusNeighborsClassifier(outlier_label=-1).fit(X, y)


def test_the_digits_example_reports_its_accuracy():
    script = Path(__file__).parents[3] / "examples" / "classify_digits.py"
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert float(output.stdout.split("accuracy: ")[1].split("%")[0]) > 98
