"""The screen for p = 1 and inf rules out no true neighbour, on data made to defeat it."""

import dataclasses
import sys

import numpy as np
import oracle
import pytest
from driver import Oracle, Scenario, ask, assert_same
from point_sets import KINDS

import vicinal
from vicinal.index.query import plan
from vicinal.index.segments import screens

R = np.random.default_rng
SCREENS = {1: screens.SUMMED_GAPS, np.inf: screens.LARGEST_GAP}

pytestmark = pytest.mark.parametrize("p", SCREENS)


@pytest.fixture
def screened(monkeypatch, p):
    """Builds a `BruteForce` that uses the screen for every query, however slow that is."""
    monkeypatch.setattr(plan, "rival_offers", lambda *_: ())

    def build(X, **metric):
        index = vicinal.BruteForce(X, p=p, **metric)
        index._snapshot = dataclasses.replace(index._snapshot, screen=SCREENS[p])
        return index

    return build


def check(screened, X, Q, k, p, **metric):
    """Each radius is the distance to a point, so any bound that is too high loses that point."""
    index, tree = screened(X, **metric), vicinal.KDTree(X, p=p, **metric)
    distances, ids = answer = index.query(Q, k)
    assert index._snapshot.segments[0].cached[0] is SCREENS[p]
    assert_same(answer, tree.query(Q, k))
    with np.errstate(over="ignore"):
        assert_same((distances[:3], ids[:3]), oracle.query(X, Q[:3], k, p=p, **metric))
    radii = distances[:, -1]
    assert_same(index.count_radius(Q, radii), tree.count_radius(Q, radii))


@pytest.mark.parametrize(("d", "k"), [(1, 300), (2, 1), (13, 10), (131, 100)])
@pytest.mark.parametrize("kind", KINDS)
def test_hostile_data(screened, p, kind, d, k):
    check(screened, *np.split(KINDS[kind](R(d), (901, d)), [701]), k, p)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_every_kind_of_query(screened, p, dtype):
    X, Q = np.split((R(0).standard_normal((715, 20)) * 20).astype(dtype), [700])
    metric = {"feature_weights": np.geomspace(0.3, 3, 20) * (np.arange(20) != 5)}
    scenario = Scenario(X, Q, 6, metric | {"p": p}, R(1).random(700) < 0.7)
    expected = ask(Oracle(X, p=p, **metric), scenario)
    for question, answer in ask(screened(X, **metric), scenario).items():
        assert_same(answer, expected[question], question)


@pytest.mark.parametrize("far", [3, 1e3, 1e12, 1e14, 1e17, 1e100])
def test_queries_and_points_beyond_the_lattice(screened, p, far):
    X, Q = np.split(R(0).standard_normal((20_100, 3)), [20_000])
    X[:8, 0] += far
    Q[::2, 0] += far
    Q[1::4, 1] -= far
    check(screened, X, Q, 12, p)


@pytest.mark.parametrize("weight", [1, 1e-300, 1e200])
@pytest.mark.parametrize("scale", [5e-324, 1e-310, 1e-200, 1e100])
def test_scales_at_the_ends_of_float64(screened, p, scale, weight):
    X, Q = np.split(R(0).integers(-500, 500, (700, 4)) * scale, [600])
    check(screened, X, Q, 3, p, feature_weights=np.full(4, weight))


def test_differences_that_overflow(screened, p):
    X, Q = np.split(R(0).uniform(-1, 1, (700, 2)) * sys.float_info.max, [600])
    check(screened, X, Q, 400, p)


def test_the_default_buys_it_and_keeps_it(p):
    X, Q = np.split(R(0).standard_normal((9000, 48)), [8000])
    index = vicinal.build_index(X, p=p)
    assert_same(tuple(part[:5] for part in index.query(Q, 5)), oracle.query(X, Q[:5], 5, p=p))
    assert index._snapshot.screen is SCREENS[p]
