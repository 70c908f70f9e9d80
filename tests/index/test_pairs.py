"""Listing and counting pairs over many leaves. The driver's scenarios cover small sets."""

import numpy as np
import pytest
from driver import Oracle, assert_same, each_structure
from point_sets import KINDS

import vicinal

R = np.random.default_rng


@each_structure
@pytest.mark.parametrize(
    ("kind", "d", "metric"),
    [
        ("tenths", 2, {}),
        ("tenths", 3, {"boxsize": [1, 0, 0.7], "p": 1}),
        ("tenths", 6, {"feature_weights": [1, 0, 2, 1, 1, 0.5]}),
        ("tight_clusters", 3, {"p": np.inf}),
        ("tight_clusters", 12, {}),
    ],
)
def test_pairs_over_many_leaves(structure, kind, d, metric):
    X, Q = np.split(KINDS[kind](R(d), (1800, d)), [1500])
    index, expected = structure(X, **metric), Oracle(X, **metric)
    edges = index.query(Q[0], 1400)[0][[3, 3, 20, 100, 101, 400, 1399]]
    weights, mask = R(0).integers(-9, 9, len(X)).astype(float), R(1).random(len(X)) < 0.7
    assert_same(index.query_pairs(edges[3]), expected.query_pairs(edges[3]))
    assert_same(index.query_pairs(edges[2], mask=mask), expected.query_pairs(edges[2], mask))
    assert_same(index.count_pairs(edges), expected.count_pairs(edges))
    assert_same(
        index.count_pairs(edges, Q, weights=weights), expected.count_pairs(edges, Q, weights)
    )


@each_structure
def test_pairs_keep_their_ids_and_weights_after_updates(structure):
    X, weights = R(0).random((900, 2)), R(1).integers(1, 9, 900).astype(float)
    index, live = structure(X[:800]), np.arange(900) % 9 != 4
    index.add(X[800:])
    index.remove(np.flatnonzero(~live))
    assert_same(index.query_pairs(0.1), Oracle(X).query_pairs(0.1, live))
    expected = Oracle(X).count_pairs([0.1, 0.5], weights=weights * live)
    assert_same(index.count_pairs([0.1, 0.5], weights=weights), expected)


def test_query_weights_have_the_shape_of_the_queries():
    index, Q = vicinal.KDTree([[0], [1], [5]]), [[[0], [5]], [[1], [9]]]
    found = index.count_pairs([0, 1, np.inf], Q, query_weights=[[1, 10], [100, 1000]])
    assert_same(found, np.array([111.0, 101, 3121]))


@each_structure
def test_no_pairs_to_count(structure):
    assert_same(structure(np.empty((0, 2))).count_pairs([1], [[0, 0]]), np.array([0]))
    assert_same(structure([[0, 0]]).count_pairs([1], np.empty((0, 2))), np.array([0]))
    assert_same(structure([[0, 0]]).count_pairs([np.inf], weights=[3]), np.array([0.0]))
    assert structure([[0, 0], [1, 1]]).count_pairs([]).shape == (0,)


def test_a_million_equal_points_are_counted_a_box_at_a_time():
    found = vicinal.KDTree(np.zeros((1_000_000, 2))).count_pairs([0, 1])
    assert found.tolist() == [1_000_000 * 999_999 // 2, 0]


def test_a_crowd_that_the_estimate_misses_is_listed_whole():
    X = np.arange(3000.0)[:, None]
    X[200:1000] = X[200]
    index = vicinal.KDTree(X)
    expected = np.transpose(np.triu_indices(800, 1)) + 200
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vicinal.index.query.pairs.Pairs._estimate", lambda *_: 0)
        assert_same(index.query_pairs(0.5), expected)


def test_threads_change_no_digit_of_a_weighted_count():
    X, weights, edges = R(0).random((30_000, 3)), R(1).normal(size=30_000), np.linspace(0, 0.1, 9)
    index = vicinal.KDTree(X)
    alone = index.count_pairs(edges, weights=weights, workers=1)
    assert_same(index.count_pairs(edges, weights=weights, workers=5), alone)


def test_a_sum_out_of_range_elsewhere_makes_no_count_list_its_pairs():
    index = vicinal.KDTree(np.vstack([np.zeros((300_000, 2)), [1e200, 0]]))
    assert index.count_pairs([0, 1]).tolist() == [300_000 * 299_999 // 2, 0]
    assert index.count_radius(None, 0)[[0, -1]].tolist() == [299_999, 0]


def test_weights_that_overflow_are_refused():
    with pytest.raises(ValueError, match="weights overflow"):
        vicinal.KDTree([[0], [1]]).count_pairs([1], weights=[1e200, 1e200])
