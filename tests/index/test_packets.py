"""Calls with enough queries to be sorted, which are then searched in packets and only once each."""

import numpy as np
import oracle
import pytest
from driver import EFFORT, assert_same
from point_sets import KINDS

import vicinal
from vicinal._common.threads import run
from vicinal._core.search.zorder import ZOrder
from vicinal.index import costs
from vicinal.index.segments.segment import SORTED_VALUES

each_hierarchy = pytest.mark.parametrize("structure", [vicinal.KDTree, vicinal.EliasGrid])


def queries_for(rng, X, count):
    """Clumps on the points, in their gaps and far outside, with many repeats."""
    low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
    centres = X[rng.integers(len(X), size=12)] + (high - low) * rng.choice(
        [0, 0, 0, 0.1, -0.6, 50], (12, X.shape[1])
    )
    spreads = rng.choice([0, 1e-3, 0.05, 0.5], (12, 1)) * (high - low)
    member = rng.integers(12, size=count)
    distinct = centres[member] + spreads[member] * rng.integers(-8, 9, (count, X.shape[1])) / 8
    return distinct[rng.integers(count, size=count)]


def random_metric(rng, X):
    metric = {"p": rng.choice([2, 2, 2, 1, np.inf, 0, 3])}
    if rng.random() < 0.25:
        metric["feature_weights"] = rng.choice([0, 1e-3, 1, 7], X.shape[1])
    if rng.random() < 0.2:
        metric["boxsize"] = (np.ptp(X.astype(float)) or 1.0) * rng.choice([0, 1, 1.25], X.shape[1])
    return metric


@pytest.mark.parametrize("seed", range(72 * EFFORT))
def test_sorted_queries_match_the_oracle(seed):
    rng = np.random.default_rng(seed)
    kind, d = list(KINDS)[seed % len(KINDS)], rng.choice([1, 2, 2, 3, 3, 4, 6, 8, 9, 16, 40, 128])
    X = KINDS[kind](rng, (rng.choice([5, 70, 400, 900]), d))
    if kind != "huge" and rng.random() < 0.3:
        X = X.astype(np.float32)
    Q, metric = queries_for(rng, X, SORTED_VALUES // d + 37), random_metric(rng, X)
    k = int(rng.choice([1, 1, 2, 4, 5, 6, 9, 16, 22, 40, 41]))
    mask = rng.random(len(X)) < rng.choice([0.03, 0.7]) if rng.random() < 0.3 else None
    nearest = oracle.query(X, Q, k, mask=mask, **metric)
    r = float(np.median(np.nan_to_num(nearest[0][:, 0], posinf=0)))
    bounded = oracle.query(X, Q, k, max_distance=r, mask=mask, **metric)
    counts = np.diff(oracle.query_radius(X, Q, r, mask=mask, **metric)[0])
    of_itself = oracle.query(X, None, k, mask=mask, **metric)
    for structure in vicinal.KDTree, vicinal.EliasGrid:
        index = structure(X, **metric)
        assert_same(index.query(Q, k, mask=mask), nearest)
        assert_same(index.query(Q, k, max_distance=r, mask=mask), bounded)
        assert_same(index.count_radius(Q, r, mask=mask), counts)
        assert_same(index.query_self(k, mask=mask), of_itself)


@each_hierarchy
@pytest.mark.parametrize(("kind", "d"), [("gaussian", 2), ("lattice", 3), ("tenths", 6)])
@pytest.mark.parametrize("k", [1, 7])
def test_segments_and_removals(structure, kind, d, k):
    rng = np.random.default_rng(0)
    X = KINDS[kind](rng, (2600, d))
    index, kept = structure(X[:2000]), rng.random(len(X)) < 0.9
    index.add(X[2000:2500])
    index.add(X[2500:])
    index.remove(np.flatnonzero(~kept))
    Q = queries_for(rng, X, SORTED_VALUES // d + 1)
    assert_same(index.query(Q, k), oracle.query(X, Q, k, mask=kept))


@each_hierarchy
@pytest.mark.parametrize("d", [2, 6])
def test_approximate_answers_keep_their_bound(structure, d):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((3000, d))
    Q = queries_for(rng, X, 1500)
    index = structure(X)
    exact, (distances, ids) = index.query(Q, 6)[0], index.query(Q, 6, eps=0.5)
    assert (exact <= distances).all()
    assert (distances <= 1.5 * exact).all()
    np.testing.assert_allclose(distances, np.linalg.norm(X[ids] - Q[:, None], axis=2))


@each_hierarchy
@pytest.mark.parametrize("scale", [1e-320, 1e-170, 1e160, 1.7e308])
@pytest.mark.parametrize("d", [2, 5])
def test_the_ends_of_the_range(structure, scale, d):
    """One query a call is neither sorted nor packed."""
    rng = np.random.default_rng(2)
    X, Q = (scale * rng.uniform(-1, 1, (n, d)) for n in (300, 1100))
    index = structure(X)
    distances, ids = index.query(Q, 3)
    for row in range(0, len(Q), 50):
        assert_same((distances[row], ids[row]), index.query(Q[row], 3))


each_estimated_metric = pytest.mark.parametrize(
    ("p", "weighted"), [(p, weighted) for p in (1, 2, np.inf) for weighted in (False, True)]
)


@each_estimated_metric
@pytest.mark.parametrize("spacing", [0, 3e3])
@pytest.mark.parametrize("d", [3, 20])
def test_neighbours_that_float32_cannot_tell_apart(p, weighted, spacing, d):
    """Each query has its own shell of points. Wide spacing puts it far from its packet's origin."""
    rng = np.random.default_rng(4)
    weights = rng.uniform(0.5, 2, d) if weighted else np.ones(d)
    centres = spacing * rng.random((20, d))
    shell = rng.standard_normal((20, 40, d))
    shell /= np.linalg.norm(shell * weights, p, axis=2, keepdims=True)
    X = (centres[:, None] + shell * (1 + 1e-9 * rng.random((20, 40, 1)))).reshape(-1, d)
    Q = centres[rng.integers(20, size=SORTED_VALUES // d + 1)]
    Q += 1e-12 * rng.random(Q.shape)
    metric = {"p": p, "feature_weights": weights if weighted else None}
    index = vicinal.KDTree(X, **metric)
    for k in 1, 3, 12:
        assert_same(index.query(Q, k), oracle.query(X, Q, k, **metric))
    options = {"max_distance": 1 + 5e-10}
    assert_same(index.query(Q, 30, **options), oracle.query(X, Q, 30, **options, **metric))


@each_estimated_metric
@pytest.mark.parametrize("sentinel", [1e12, 1e19, 3.4e38, 1e100])
def test_points_and_queries_beyond_what_float32_holds(p, weighted, sentinel):
    rng = np.random.default_rng(5)
    X, Q = rng.random((600, 3)), rng.random((SORTED_VALUES // 3 + 1, 3))
    X[rng.random(X.shape) < 0.1] = sentinel
    X[:100] *= rng.uniform(1, 2, (100, 3))
    Q[rng.random(Q.shape) < 0.01] = sentinel
    metric = {"p": p, "feature_weights": [1, 0, 7] if weighted else None}
    mask = X[:, 0] > 5
    index = vicinal.KDTree(X, **metric)
    assert_same(index.query(Q, 4), oracle.query(X, Q, 4, **metric))
    assert_same(index.query(Q, 4, mask=mask), oracle.query(X, Q, 4, mask=mask, **metric))


def test_points_beyond_what_float32_holds_on_every_one_of_many_axes():
    rng = np.random.default_rng(6)
    X, Q = 1e30 * (1 + rng.random((600, 128))), 5e15 * rng.random((64, 128))
    for scale in 1, 0.5:
        assert_same(vicinal.KDTree(X).query(scale * Q, 3), oracle.query(X, scale * Q, 3))


@pytest.mark.parametrize("k", [2, 8])
def test_approximate_answers_miss_nothing_within_max_distance(k):
    X, Q = np.split(np.random.default_rng(7).random((7000, 2)), [3000])
    index, r = vicinal.KDTree(X), (k / np.pi / len(X)) ** 0.5
    exact = oracle.query(X, Q, k, max_distance=r)[0]
    assert (index.query(Q, k, max_distance=r, eps=1)[0] <= 2 * exact).all()


@pytest.mark.parametrize("k", [1, 5])
def test_distinct_points_at_equal_distances_are_not_all_measured(k):
    """Under p=inf, the gap on the first axis is the distance to every point."""
    rng = np.random.default_rng(8)
    X, Q = rng.random((40_000, 3)), rng.random((SORTED_VALUES // 3 + 1, 3))
    X[:, 0], Q[:, 0] = 0, 2 + Q[:, 0]
    index = vicinal.KDTree(X, p=np.inf)
    distances, ids = index.query(Q, k)
    assert (distances == Q[:, :1]).all()
    assert (ids == np.arange(k)).all()
    history = index._snapshot.history
    assert history.total + history.cost < len(Q) * costs.scanned_query(len(X), 3, k, 64) / 4


def test_the_order_keeps_neighbours_together_beside_outliers():
    rng = np.random.default_rng(3)
    Q = rng.permutation(np.indices((100, 100)).reshape(2, -1).T).astype(float)
    Q[:400] = rng.choice([-1.7e308, -9999, 1e30], (400, 2))
    order = np.empty(len(Q), np.int64)
    job = ZOrder(Q, None, np.arange(len(Q)) << 32, order)
    for _ in range(3):
        run(job, 2)
        job.next_pass()
    rows = order >> 32
    assert sorted(rows) == list(range(len(Q)))
    assert np.median(np.abs(np.diff(Q[rows[rows >= 400]], axis=0)).max(axis=1)) <= 2
