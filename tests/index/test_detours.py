"""Calls that get a structure of their own give the usual answers."""

import numpy as np
import oracle
import pytest
from driver import Oracle, Scenario, ask, assert_same, each_structure

import vicinal
from vicinal.index.segments.snapshot import Snapshot

R = np.random.default_rng


@pytest.fixture
def detours(monkeypatch):
    """Make every structure free to build, and list the sizes of those that are built."""
    sizes, rebuilt = [], Snapshot.rebuilt

    def listed(*arguments):
        sizes.append((snapshot := rebuilt(*arguments)).count)
        return snapshot

    monkeypatch.setattr(Snapshot, "rebuilt", listed)
    monkeypatch.setattr("vicinal.index.costs.making_tree", lambda *_: -1.0)
    monkeypatch.setattr("vicinal.index.costs.picking_rows", lambda *_: -1e9)
    return sizes


@each_structure
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
@pytest.mark.parametrize("d", [2, 9])
def test_a_mask_gets_an_index_of_its_own(structure, share, d, detours):
    X, Q = np.split(R(d).integers(0, 12, (380, d)) / 4, [290])
    scenario = Scenario(X, Q, 5, mask=R(0).random(290) < share)
    expected = ask(Oracle(X), scenario)
    for question, answer in ask(structure(X), scenario).items():
        assert_same(answer, expected[question], question)
    assert detours.count(scenario.mask.sum()) >= 6


@each_structure
def test_a_mask_over_added_and_removed_points(structure, detours):
    X, Q = np.split(R(0).random((3100, 3)), [3000])
    index, mask, live = structure(X[:2900]), R(1).random(3000) < 0.1, np.arange(3000) % 50 > 0
    index.add(X[2900:])
    index.remove(np.flatnonzero(~live))
    assert_same(index.query(Q, 400, mask=mask), oracle.query(X, Q, 400, mask=mask & live))
    assert detours == [(mask & live).sum()]


def test_a_sparse_mask_over_many_equal_points_is_not_quadratic():
    X, mask = np.zeros((400_000, 2)), np.arange(400_000) >= 399_990
    index = vicinal.KDTree(X)
    assert (index.query(X, 2, mask=mask)[1] == [399_990, 399_991]).all()
    assert (index.count_radius(X, 1, mask=mask) == 10).all()


@pytest.mark.parametrize("outliers", [[], [[1e4] * 3, [-1e4] * 3]])
def test_queries_outside_a_grid_get_a_tree_if_outliers_lie_beyond(outliers, detours, monkeypatch):
    monkeypatch.setattr("vicinal.index.costs.making_tree", lambda *_: 1e-9)
    X, Q = np.vstack([R(0).random((3000, 3)), *outliers]), R(1).normal(size=(300, 3)) * 3
    assert_same(vicinal.EliasGrid(X).query(Q, 3), oracle.query(X, Q, 3))
    assert detours == [3002] * bool(outliers)
