"""With nan_policy="omit", rows with missing values keep their ids and take no part."""

import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from driver import STRUCTURES, assert_same

import vicinal

R = np.random.default_rng
each_maker = pytest.mark.parametrize("make", [*STRUCTURES, vicinal.build_index])


def with_holes(n, d):
    clean = R(n).random((n, d))
    holes = R(1).choice([np.nan, np.inf, -np.inf], (n, d))
    rows = np.where(R(2).random((n, d)) < 0.3 / d, holes, clean)
    return rows, clean, np.isfinite(rows).all(axis=1)


@each_maker
@pytest.mark.parametrize("d", [2, 12])
def test_every_query(make, d):
    (X, clean, whole), (Q, clean_Q, asked) = with_holes(900, d), with_holes(60, d)
    index = make(X[:600], nan_policy="omit")
    assert_same(index.add(X[600:880]), np.arange(600, 880))
    for row in X[880:]:
        index.add(row[None])
    index = pickle.loads(pickle.dumps(index))
    assert_same(index.ids(), np.flatnonzero(whole))

    distances, ids = oracle.query(clean, clean_Q, 3, mask=whole)
    r = distances[:, 1].mean()
    counts = np.diff(oracle.query_radius(clean, clean_Q, r, mask=whole)[0]) * asked
    distances[~asked], ids[~asked] = np.inf, 900
    assert_same(index.query(Q, 3), (distances, ids))
    assert_same(index.query(Q[~asked][0], 3)[1], np.full(3, 900))
    assert_same(index.count_radius(Q, r), counts)
    assert_same(np.diff(index.query_radius(Q, r).offsets), counts)
    assert index.count_pairs([r], Q, query_weights=np.arange(60)) == counts @ np.arange(60)
    assert_same(index.query_self()[1], oracle.query(clean, None, 1, mask=whole)[1][whole])


@each_maker
@pytest.mark.parametrize(
    "options",
    [
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"metric": "mahalanobis", "metric_params": {"V": [[2, 1], [1, 2]]}},
        {"boxsize": 0.5},
    ],
    ids=str,
)
def test_other_metrics(make, options):
    X, _, whole = with_holes(300, 2)
    distances, ids = make(X[whole], **options).query(X[whole], 2)
    found = make(X, nan_policy="omit", **options).query(X, 2)
    assert_same([each[whole] for each in found], (distances, np.flatnonzero(whole)[ids]))


@pytest.mark.parametrize(
    "X",
    [
        np.ma.masked_equal([[0, 0], [1, -9], [5, 5]], -9),
        [[0, 0], [1, None], [5, 5]],
        pd.DataFrame({"a": [0, 1, 5], "b": [0, np.nan, 5]}),
        pd.DataFrame({"a": [0, 1, 5], "b": pd.array([0, None, 5], "Int64")}),
        pd.DataFrame({"a": [0, 1, 5], "b": pd.Categorical([0, None, 5])}),
    ],
    ids=["masked", "None", "NaN", "NA", "category"],
)
def test_every_mark_of_a_missing_value(X):
    assert vicinal.build_index(X, nan_policy="omit").query(X, 2)[1].tolist() == [
        [0, 2],
        [3, 3],
        [2, 0],
    ]


@each_maker
def test_nothing_but_holes(make):
    index = make(np.full((3, 2), np.nan), nan_policy="omit")
    assert (len(index), index.query([0, 0])[1], index.add([[1, 1]])) == (0, 3, 3)


def test_an_unknown_policy_is_refused():
    with pytest.raises(ValueError, match="nan_policy must be"):
        vicinal.KDTree([[0]], nan_policy="propagate")
