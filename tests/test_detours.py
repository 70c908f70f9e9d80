"""Calls that get a structure of their own give the usual answers."""

import numpy as np
import oracle
import pytest
from driver import EFFORT, Oracle, Scenario, ask, assert_same, each_structure, random_scenario

import vicinal
from vicinal.index import hashing
from vicinal.index.snapshot import Snapshot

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


@pytest.fixture
def hashed(monkeypatch):
    """Make hashed cells free to fill, and list the sizes of those that are filled."""
    sizes, hash_cells = [], hashing.hash_cells

    def listed(piece, plan):
        sizes.append(piece.count)
        return hash_cells(piece, plan)

    monkeypatch.setattr(hashing, "hash_cells", listed)
    monkeypatch.setattr("vicinal.index.costs.making_hashed_cells", lambda *_: 0)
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


@pytest.mark.parametrize("seed", range(150 * EFFORT))
def test_hashed_cells_of_any_size_give_right_answers(seed, monkeypatch):
    scenario, (radius, spacing) = random_scenario(seed), R(seed).choice([0, 1e-3, 0.2, 1, 5], 2)

    def hashed(asked, *_):
        pieces, unit = asked.snapshot.pieces, float(np.ptp(scenario.X.astype(float)))
        metric = asked.snapshot.metric
        limit = metric.measure.limit(radius * unit)
        plan = hashing.plan_cells(pieces[0], metric, limit, spacing * unit)
        return asked._replace(structures=tuple(hashing.hash_cells(p, plan) for p in pieces))

    monkeypatch.setattr("vicinal.index.detours.quickest", hashed)
    monkeypatch.setattr(Snapshot, "open_shortcut", lambda _: None)
    index = vicinal.BruteForce(scenario.X, **scenario.metric)
    expected = ask(Oracle(scenario.X, **scenario.metric), scenario)
    for question, answer in ask(index, scenario).items():
        assert_same(answer, expected[question], question)


@pytest.mark.parametrize(
    "metric",
    [{}, {"p": 1}, {"p": np.inf}, {"feature_weights": np.arange(10)}, {"boxsize": [0, 9] * 5}],
    ids=str,
)
@pytest.mark.parametrize("max_distance", [np.inf, 2.0, 1e-9])
@pytest.mark.parametrize("noise", [0, 1e-6, 0.02])
def test_looking_up_rows_in_brute_force_is_hashed(metric, max_distance, noise, hashed):
    X = R(0).normal(size=(2000, 10))
    Q = X[:600] + R(1).normal(size=(600, 10)) * np.where(np.arange(600) < 80, 1, noise)[:, None]
    found = vicinal.BruteForce(X, **metric).query(Q.reshape(3, 200, 10), max_distance=max_distance)
    expected = oracle.query(X, Q, 1, max_distance=max_distance, **metric)
    assert_same(found, tuple(array.reshape(3, 200, 1) for array in expected))
    assert hashed == [2000]


def test_a_look_up_among_added_removed_and_equal_rows(hashed):
    X, live = np.tile(R(0).normal(size=(1000, 40)), (3, 1)), np.arange(3000) % 60 > 0
    index = vicinal.BruteForce(X[:2900])
    index.add(X[2900:])
    index.remove(np.flatnonzero(~live))
    assert_same(index.query(X[:600]), oracle.query(X, X[:600], 1, mask=live))
    assert sum(hashed) >= live.sum()


def test_neighbours_in_tight_clusters_are_no_look_up(hashed):
    rows = R(0).normal(size=(4, 30)).repeat(600, axis=0) + R(1).normal(size=(2400, 30)) / 1e4
    index = vicinal.BruteForce(rows[::2])
    index.query(rows[1::2]), index.count_radius(rows[1::2], 5e-4)
    assert hashed == []


def test_rows_that_would_crowd_one_cell_are_not_hashed(hashed):
    X = R(0).normal(size=(4000, 20)) * (np.arange(4000) < 1000)[:, None]
    assert_same(vicinal.BruteForce(X).query(X[:1000])[1], np.arange(1000)[:, None])
    assert hashed == []


def test_added_rows_get_cells_of_their_own(monkeypatch, hashed):
    X, plans, plan_cells = np.zeros((5000, 80)), [], hashing.plan_cells
    X[:4000, :40], X[4000:, 40:] = np.split(R(0).normal(size=(5000, 40)), [4000])
    monkeypatch.setattr(hashing, "plan_cells", lambda *a: plans.append(plan_cells(*a)) or plans[-1])
    index = vicinal.BruteForce(X[:4000])
    index.add(X[4000:])
    assert_same(index.query(X[4000:4600])[1], np.arange(4000, 4600)[:, None])
    assert hashed == [4000, 1000]
    assert min(plans[1].axes)[0] >= 40


@pytest.mark.parametrize("outliers", [[], [[1e4] * 3, [-1e4] * 3]])
def test_queries_outside_a_grid_get_a_tree_if_outliers_lie_beyond(outliers, detours, monkeypatch):
    monkeypatch.setattr("vicinal.index.costs.making_tree", lambda *_: 1e-9)
    X, Q = np.vstack([R(0).random((3000, 3)), *outliers]), R(1).normal(size=(300, 3)) * 3
    assert_same(vicinal.EliasGrid(X).query(Q, 3), oracle.query(X, Q, 3))
    assert detours == [3002] * bool(outliers)


def test_a_look_up_names_the_row_that_is_out_of_range(hashed):
    X = R(0).normal(size=(2000, 10))
    with pytest.raises(ValueError, match="row 277 "):
        vicinal.BruteForce(X).query(np.where(np.arange(600)[:, None] == 277, 1e200, X[:600]))
    assert hashed == [2000]


def test_small_radii_in_brute_force_are_hashed(hashed):
    X = R(0).normal(size=(700, 10)).repeat(2, axis=0) + R(1).normal(size=(1400, 10)) / 60
    index = vicinal.BruteForce(X)
    assert_same(index.query_radius(None, 0.1), oracle.query_radius(X, None, 0.1))
    assert hashed == [1400]
