"""Frames and Series are matched by label, and faults in them are named by label."""

import copy
import os
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from driver import assert_same

import vicinal

X, Q = np.split(np.random.default_rng(0).random((60, 3)) * [1, 2, 4], [50])
V = np.cov(X.T)
not_under_wine = pytest.mark.skipif(
    "WINEPREFIX" in os.environ and os.name == "nt", reason="polars does not load under Wine 8"
)
FRAMES = [
    pytest.param(pd.DataFrame, id="pandas"),
    pytest.param(pl.DataFrame, id="polars", marks=not_under_wine),
    pytest.param(pa.table, id="pyarrow"),
]
each_frame = pytest.mark.parametrize("frame", FRAMES)


def table(rows, order="abc", frame=pd.DataFrame):
    return frame({name: rows[:, "abc".index(name)] for name in order})


@each_frame
@pytest.mark.parametrize("build", [vicinal.KDTree, vicinal.build_index])
def test_queries_and_added_points_go_by_name(build, frame):
    index, plain, shuffled = build(table(X, frame=frame)), build(X), table(Q, "cab", frame)
    assert index.feature_names == ("a", "b", "c")
    assert_same(index.query(shuffled, 3), plain.query(Q, 3))
    assert_same(index.query(Q, 3), plain.query(Q, 3))
    assert_same(index.query_radius(shuffled, 1).ids, plain.query_radius(Q, 1).ids)
    assert_same(index.count_radius(shuffled, 1), plain.count_radius(Q, 1))
    assert_same(index.count_pairs([1, 2], shuffled), plain.count_pairs([1, 2], Q))
    index.add(shuffled)
    assert_same(index.points(), np.vstack([X, Q]))


def test_rows_of_a_frame_go_by_name():
    index, rows = vicinal.KDTree(table(X)), [table(Q).iloc[0], table(Q, "bca").iloc[1]]
    assert_same(index.query(rows[1]), index.query(Q[1]))
    assert_same(index.query(rows), index.query(Q[:2]))
    assert_same(vicinal.KDTree(rows).points(), Q[:2])


def test_names_outlast_copies_views_updates_and_files(tmp_path):
    index = vicinal.KDTree(table(X[:40]))
    index.add(X[40:])
    index.save(tmp_path / "index")
    loaded = vicinal.load(tmp_path / "index")
    for other in loaded, pickle.loads(pickle.dumps(index)), copy.copy(index), index.with_p(2):
        assert_same(other.query(table(Q, "cba"), 3), vicinal.KDTree(X).query(Q, 3))


def test_the_first_frame_added_names_the_columns():
    index = vicinal.KDTree(np.empty((0, 3)))
    index.add(table(X))
    index.add(table(Q, "cab"))
    assert_same(index.points(), np.vstack([X, Q]))
    assert vicinal.KDTree(X).feature_names is None


@pytest.mark.parametrize(
    "options",
    [
        lambda values, _: {"feature_weights": values},
        lambda values, _: {"boxsize": values},
        lambda values, _: {"metric_params": {"w": values}},
        lambda _, matrix: {"metric": "mahalanobis", "metric_params": {"V": matrix}},
        lambda _, matrix: {"metric": "mahalanobis", "metric_params": {"VI": matrix}},
    ],
)
def test_parameters_go_by_name(options):
    values = pd.Series({"c": 5, "a": 1, "b": 3})
    matrix = pd.DataFrame(V, list("abc"), list("abc")).loc[list("bca"), list("cab")]
    expected = vicinal.KDTree(X, **options([1, 3, 5], V)).query(Q, 3)
    assert_same(vicinal.KDTree(table(X), **options(values, matrix)).query(Q, 3), expected)
    unnamed = options(pd.Series([1, 3, 5]), pd.DataFrame(V))
    assert_same(vicinal.KDTree(table(X), **unnamed).query(Q, 3), expected)


@each_frame
def test_unlabelled_rows_of_a_matrix_follow_its_columns(frame):
    options = {"metric": "mahalanobis", "metric_params": {"VI": table(V[[2, 0, 1]], "cab", frame)}}
    expected = vicinal.KDTree(X, metric="mahalanobis", metric_params={"VI": V}).query(Q, 3)
    assert_same(vicinal.KDTree(table(X), **options).query(Q, 3), expected)


@pytest.mark.parametrize("labels", [[0, 1, 2], ["x", "y", "z"], ["a", "b", "depth"]])
def test_labels_that_contradict_nothing_go_by_position(labels):
    index = vicinal.KDTree(table(X))
    assert_same(index.query(pd.DataFrame(Q, columns=labels)), index.query(Q))


def test_numbers_serve_as_labels():
    index = vicinal.KDTree(pd.DataFrame(X))
    assert_same(index.query(pd.DataFrame(Q)[[2, 0, 1]]), index.query(Q))


@pytest.mark.parametrize(
    ("stored", "given"), [("abc", "bcd"), ("abc", "BAC"), ("aab", "aba"), ([2, 0, 1], [0, 1, 2])]
)
def test_labels_that_could_be_read_two_ways_are_refused(stored, given):
    index = vicinal.KDTree(pd.DataFrame(X, columns=list(stored)))
    with pytest.raises(ValueError, match=r"^Q has the labels .* by position"):
        index.query(pd.DataFrame(Q, columns=list(given)))


@each_frame
def test_a_fault_is_named_by_its_column(frame):
    rows = Q.copy()
    rows[7, 1] = np.nan
    index = vicinal.KDTree(table(X))
    for call in vicinal.KDTree, vicinal.build_index, index.add, index.query:
        with pytest.raises(ValueError, match="NaN in row 7, column 'b'"):
            call(table(rows, "bca", frame))


def test_a_fault_is_named_by_its_row():
    rows = pd.DataFrame({"a": [1, 2], "b": [3, np.nan]}, ["Oslo", "Lima"])
    with pytest.raises(ValueError, match=r"row 1 \(labelled 'Lima'\), column 'b'"):
        vicinal.KDTree(rows)
    with pytest.raises(ValueError, match=r"position 1 \(labelled 'b'\)"):
        vicinal.KDTree(rows[:1]).query(rows.loc["Lima"])


@pytest.mark.parametrize(
    "series", [pd.Series, pytest.param(pl.Series, marks=not_under_wine), pa.array]
)
def test_a_column_of_arrays_is_a_table(series):
    index = vicinal.KDTree(series(list(X)))
    assert index.feature_names is None
    assert_same(index.query(series(Q.tolist()), 3), vicinal.KDTree(X).query(Q, 3))


@each_frame
def test_integers_beside_floats_are_not_rounded_unnoticed(frame):
    time = 1_700_000_000_000_000_000
    with pytest.raises(ValueError, match="row 1, column 'time' that float64 would round"):
        vicinal.KDTree(frame({"x": [0.5, 0.5], "time": [time, time + 100]}))
    index = vicinal.KDTree(frame({"x": [0.5, 1e30], "time": [time, time + 256]}))
    assert index.points().tolist() == [[0.5, time], [1e30, time + 256]]
