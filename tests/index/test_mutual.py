"""The neighbours of all the stored points, found by testing each pair once."""

import math

import numpy as np
import oracle
import pytest
from driver import assert_same
from point_sets import KINDS

import vicinal
from vicinal.index import costs
from vicinal.index.query import answers, mutual
from vicinal.index.segments import projections

R = np.random.default_rng


@pytest.fixture
def left(monkeypatch):
    """Makes even small jobs mutual. It lists the queries that each one leaves unanswered."""
    places = []

    def watched(*arguments):
        result = mutual.fill_mutually(*arguments)
        places.append(result[0])
        return result

    monkeypatch.setattr(costs, "mutual_query", lambda *_: 0)
    monkeypatch.setattr(projections, "MOST_LEFT_BY_SPLITS", 0)
    monkeypatch.setattr(mutual, "MOST_OVERRUN", math.inf)
    monkeypatch.setattr(answers, "fill_mutually", watched)
    return places


@pytest.mark.parametrize("kind", KINDS)
def test_hostile_data(left, kind):
    X = KINDS[kind](R(0), (2100, 9))
    answer = vicinal.BruteForce(X).query_self(5)
    assert left[0] is not None
    assert_same(answer, vicinal.KDTree(X).query_self(5))


@pytest.mark.parametrize("k", [1, 14, 90])
@pytest.mark.parametrize(
    "metric", [{}, {"metric": "cosine"}, {"feature_weights": np.linspace(0, 2, 20)}]
)
def test_most_points_need_no_second_search(left, k, metric):
    X = R(0).standard_normal((2300, 20), np.float32)
    answer = vicinal.BruteForce(X, workers=3, **metric).query_self(k)
    assert len(left[0]) < len(X) / 10
    assert_same(answer, vicinal.KDTree(X, **metric).query_self(k))


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_sums_beyond_float64(left, scale):
    X = scale * R(0).standard_normal((2100, 2))
    assert_same(vicinal.BruteForce(X).query_self(2), vicinal.KDTree(X).query_self(2))


def test_a_search_that_runs_over_its_budget_is_left_to_the_plan(left, monkeypatch):
    monkeypatch.setattr(mutual, "MOST_OVERRUN", 0)
    X = R(0).standard_normal((2100, 8))
    assert_same(vicinal.BruteForce(X).query_self(3), oracle.query(X, None, 3))
    assert left == [None]


def test_masks_limits_and_updates(left):
    X, mask = R(0).standard_normal((5000, 6)), R(1).random(5000) < 0.5
    index, tree = vicinal.BruteForce(X), vicinal.KDTree(X)
    for options in {"mask": mask}, {"max_distance": 0.7}:
        assert_same(index.query_self(3, **options), tree.query_self(3, **options))
    assert_same(index.subset(mask).query_self(3), tree.subset(mask).query_self(3))
    for each in index, tree:
        each.remove(np.arange(0, 5000, 7))
    assert_same(index.query_self(3), tree.query_self(3))
