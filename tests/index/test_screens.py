"""`BruteForce`'s screens rule out no true neighbour, on data made to defeat them."""

import dataclasses
import sys

import numpy as np
import oracle
import pytest
from driver import EFFORT, Scenario, ask, assert_same
from point_sets import KINDS

import vicinal
from vicinal._core.screen.screen import HAS_BYTES
from vicinal.index.query import plan
from vicinal.index.segments import projections, screens
from vicinal.index.segments.blocks import ordered_blocks

R = np.random.default_rng


def rotated_onto(directions_for):
    """Makes a screen in tree order under a rotation, whatever a survey would advise."""

    def make(segment, metric, workers):
        plain = projections.plain_projection(segment.points, metric)
        projection = projections.rotated(plain, directions_for(metric.dims))
        blocks = ordered_blocks(segment.points, segment.ids, projection, workers)
        return screens.screened(segment, blocks)

    return make


def any_directions(dims):
    return np.linalg.qr(R(0).standard_normal((dims, dims)))[0]


def skewed_directions(dims):
    directions = any_directions(dims) + 0.3 / np.sqrt(dims)
    return directions / np.linalg.norm(directions, axis=0)


MAKERS = {
    "flat": (screens.BYTES if HAS_BYTES else screens.SHORTS).make,
    "shorts": screens.SHORTS.make,
    "staged": screens.STAGED.make,
    "ordered": screens.ORDERED.make,
    "rotated": rotated_onto(any_directions),
    "half the directions": rotated_onto(lambda dims: any_directions(dims)[:, : (dims + 1) // 2]),
}


@pytest.fixture
def screened_by(monkeypatch):
    """Builds a `BruteForce` that uses one screen for every query, however slow that is."""
    monkeypatch.setattr(plan, "rival_offers", lambda *_: ())

    def build(make, X, **metric):
        monkeypatch.setattr(screens, "SHORTS", screens.SHORTS._replace(make=make))
        index = vicinal.BruteForce(X, **metric)
        index._snapshot = dataclasses.replace(index._snapshot, screen=screens.SHORTS)
        return index

    return build


@pytest.fixture(params=MAKERS)
def screened(request, screened_by):
    return lambda X, **metric: screened_by(MAKERS[request.param], X, **metric)


def reached(index):
    return index._snapshot.segments[0].cached[1].structure.reached


def check(index, X, Q, k, **metric):
    """The tree has no screen, so it checks the rows that the oracle has no time for."""
    distances, ids = answer = index.query(Q, k)
    assert_same(answer, vicinal.KDTree(X, **metric).query(Q, k))
    assert_same((distances[:3], ids[:3]), oracle.query(X, Q[:3], k, **metric))
    assert index.survival > 0


def check_boundaries(index, X, Q, rank, **metric):
    """Each radius is the distance to a point, so any bound that is too high loses that point."""
    tree = vicinal.KDTree(X, **metric)
    radii = tree.query(Q, rank)[0][:, -1]
    assert_same(index.count_radius(Q, radii), tree.count_radius(Q, radii))
    assert index.survival > 0


def points_and_queries(kind, d, seed=0):
    """Enough points for several groups, and queries for several tiles."""
    return np.split(KINDS[kind](R(seed), (2560, d)), [2500])


def decaying(n, d, seed=0):
    """Rows whose variance falls off from one direction to the next, as in images."""
    return (R(seed).standard_normal((n, d)) / np.arange(1, d + 1)) @ any_directions(d)


@pytest.mark.parametrize("seed", range(EFFORT))
@pytest.mark.parametrize(("d", "k"), [(13, 1), (48, 10), (131, 100)])
@pytest.mark.parametrize("kind", KINDS)
def test_hostile_data(screened_by, kind, d, k, seed):
    X, Q = points_and_queries(kind, d, seed)
    expected = vicinal.KDTree(X).query(Q, k)
    assert_same(tuple(part[:3] for part in expected), oracle.query(X, Q[:3], k))
    for name, make in MAKERS.items():
        assert_same(screened_by(make, X).query(Q, k), expected, name)


@pytest.mark.parametrize("kind", ["gaussian", "duplicates", "tight_clusters", "heavy_tails"])
@pytest.mark.parametrize(
    "metric",
    [{"metric": "cosine"}, {"feature_weights": np.geomspace(1e-3, 10, 50) * (np.arange(50) != 5)}],
    ids=["cosine", "weighted"],
)
def test_every_kind_of_query(screened_by, kind, metric):
    X, Q = (rows.astype(np.float32) for rows in points_and_queries(kind, 50))
    X, mask = X[:1200], R(0).random(1200) < 0.7 if "metric" in metric else None
    scenario = Scenario(X, Q[:15], 6, metric, mask)
    expected = ask(vicinal.KDTree(X, **metric), scenario)
    for name, make in MAKERS.items():
        for question, answer in ask(screened_by(make, X, **metric), scenario).items():
            assert_same(answer, expected[question], f"{name}: {question}")


@pytest.mark.parametrize("kind", ["gaussian", "lattice", "tiny", "tight_clusters"])
def test_queries_outside_the_range_of_the_data(screened, kind):
    X, Q = points_and_queries(kind, 24)
    factors = np.resize([1e-30, 3, 1e3, 1e9, 1e40, 1e100], (len(Q) // 2, 1))
    Q[::2] *= factors
    Q[1::2, 3:4] += factors * X.max()
    check(screened(X), X, Q, 3)


@pytest.mark.parametrize("masked", [False, True])
def test_far_queries_give_up_and_are_scanned(screened, masked):
    X, Q = np.split(R(0).random((6060, 12)), [6000])
    Q[::4, 3] = -1e7
    index = screened(X[:5400])
    index.add(X[5400:])
    scenario = Scenario(X, Q, 4, {}, R(1).random(6000) < 0.7 if masked else None)
    index.query(Q, 4, mask=scenario.mask)
    assert index.survival < 0.1  # It would be a quarter if every far query went on.
    expected = ask(vicinal.KDTree(X), scenario)
    for question, answer in ask(index, scenario).items():
        assert_same(answer, expected[question], question)


@pytest.mark.parametrize("scale", [1e-140, 1e-45, 1e-38, 1e-22, 1e19, 1e38, 1e140])
def test_scales_at_the_ends_of_float32_and_float64(screened, scale):
    X, Q = (scale * rows for rows in points_and_queries("gaussian", 16))
    check(screened(X), X, Q, 3)


def test_differences_that_overflow(screened):
    X, Q = points_and_queries("gaussian", 4)
    X[:, 1] = Q[:, 1] = sys.float_info.max
    X[::9, 1] = Q[::2, 1] = -sys.float_info.max
    assert_same(screened(X).query(Q, 3), vicinal.KDTree(X).query(Q, 3))


@pytest.mark.parametrize("largest", [1, 127, 32767])
def test_thousands_of_coordinates_all_at_the_largest_code(screened_by, largest):
    rows = np.where(R(largest).random((560, 5000)) < 0.002, -largest, largest).astype(np.float32)
    rows[::2] *= -1
    X, Q = np.split(rows, [540])
    for make in MAKERS["flat"], rotated_onto(lambda dims: np.full((dims, 1), dims**-0.5)):
        check(screened_by(make, X), X, Q, 3)


@pytest.mark.skipif(EFFORT == 1, reason="needs 1 GB; runs with VICINAL_TEST_EFFORT above 1")
def test_so_many_coordinates_that_a_dot_product_of_bytes_would_overflow():
    X = np.ones((512, 140_000), np.float32)
    X[::2] = -1
    assert (vicinal.BruteForce(X).count_radius(X[:8], 1) == 256).all()


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("rank", [1, 300])
def test_coding_errors_that_line_up(screened, d, rank):
    """In few dimensions the errors of a point and a query often both lead away from the other."""
    X, Q = np.split(R(d).standard_normal((3600, d)), [600])
    check_boundaries(screened(X), X, Q, rank)


def test_coding_errors_that_line_up_across_stages(screened_by):
    """The first stage errs, and the later ones, with one column each, hardly do."""
    X, Q = np.split(R(0).standard_normal((3600, 128)) * np.isin(range(128), [0, 1, 32, 96]), [600])
    check_boundaries(screened_by(rotated_onto(np.eye), X), X, Q, 5)


def test_codes_that_are_exact_so_that_only_float32_errs(screened_by):
    X = R(0).choice([-127.0, 127.0], (600, 2000))
    X = np.vstack([X, -X])[R(0).permutation(1200)]
    for make in MAKERS["flat"], MAKERS["shorts"]:
        assert (screened_by(make, X).count_radius(X, 0) == 1).all()


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("spread", [1e-4, 1e-15])
def test_clusters_as_fine_as_the_rounding_of_their_images(screened, d, spread):
    """A rotation blurs the first, and centring the second."""
    rows = R(d).standard_normal((6, d))[np.arange(3000) % 6] + R(0).normal(0, spread, (3000, d))
    X, Q = np.split(rows, [2000])
    check_boundaries(screened(X), X, Q, 3)


def test_a_far_cluster_as_fine_as_the_rounding_of_its_weights(screened):
    far = 1e8 + R(0).permutation(300) * np.spacing(1e8)
    X = np.append(R(0).standard_normal(1000), far[:200])[:, None]
    metric = {"feature_weights": [0.7]}
    check_boundaries(screened(X, **metric), X, far[200:, None], 1, **metric)


def test_directions_that_are_not_orthogonal(screened_by):
    X, Q = points_and_queries("gaussian", 6)
    check_boundaries(screened_by(rotated_onto(skewed_directions), X), X, Q, 5)


@pytest.mark.parametrize(
    "values",
    [
        np.append(R(0).standard_normal(4000), np.geomspace(1e5, 1e45, 600)),
        np.append(np.zeros(2000), np.geomspace(1e-50, 1, 600)),
    ],
    ids=["large", "small"],
)
def test_rows_whose_squares_float32_cannot_hold(screened, values):
    X, odd = values[:, None], values[-600:]
    for Q, radii in ((odd[:, None], 0), (np.zeros((600, 1)), odd)):
        assert_same(screened(X).count_radius(Q, radii), vicinal.KDTree(X).count_radius(Q, radii))


@pytest.mark.parametrize("clump", [8, 19, 30])
def test_a_first_guess_that_holds_too_few_points_is_tried_again(screened, clump):
    """A flat screen's sample starts with the first rows, and here those are the only near ones."""
    X, Q = np.split(R(0).standard_normal((3040, 16)), [3000])
    X[:clump] *= 0.01
    Q[::2] *= 0.01
    index, live = screened(X), np.arange(len(X)) >= clump // 2
    assert_same(index.query(Q, 20), oracle.query(X, Q, 20))
    index.remove(np.flatnonzero(~live))
    assert_same(index.query(Q, 20), oracle.query(X, Q, 20, mask=live))


def test_a_direction_that_the_sample_misses(screened_by):
    X, Q = np.split(decaying(3060, 300), [3000])
    X[[5, 77, 1234], -1] += 50
    Q[::2, -1] += 50
    Q[1::4] = R(1).standard_normal((15, 300))
    index = screened_by(MAKERS["staged"], X)
    check(index, X, Q, 5)
    assert index._snapshot.segments[0].cached[1].structure.is_ordered


@pytest.mark.parametrize("d", [128, 640])
def test_each_step_leaves_less_of_structured_data(screened_by, d):
    X = decaying(6000, d)
    index = screened_by(MAKERS["staged"], X)
    assert_same(index.query_self(5), screened_by(MAKERS["flat"], X).query_self(5))
    pairs = [len(X) ** 2, *reached(index)]
    assert pairs == sorted(pairs, reverse=True)
    assert pairs[-3] < pairs[1] / 2 < pairs[0] / 4
    assert index.survival < 0.01


def test_data_without_structure_gets_one_stage_in_stored_order(screened_by):
    X, Q = points_and_queries("gaussian", 128)
    index = screened_by(MAKERS["staged"], X)
    check(index, X, Q, 5)
    assert len(reached(index)) == 3
    assert not index._snapshot.segments[0].cached[1].structure.is_ordered


def test_a_look_up_reads_little_more_than_its_own_group(screened_by):
    X = R(0).standard_normal((30_000, 32))
    index = screened_by(MAKERS["ordered"], X)
    assert (index.query(X[:500], 1)[1].ravel() == np.arange(500)).all()
    assert reached(index)[0] < 500 * 2048


@pytest.mark.parametrize("kind", ["gaussian", "tight_clusters", "duplicates", "sorted_line"])
def test_enough_queries_lead_to_a_screen_that_lets_little_through(kind):
    X = KINDS[kind](R(0), (12_000, 48))
    index = vicinal.BruteForce(X)
    index.query(X, 5)
    assert 0 < index.survival < 0.01


def test_one_index_stays_exact_as_its_queries_change_character():
    X = np.vstack([R(0).standard_normal((2500, 32)), R(1).normal(5, 1e-6, (2500, 32))])
    index = vicinal.BruteForce(X)
    for Q in (X[:2], X[:300] + 0.1, X[-300:] + 1e-7, X[-300:], 1e6 * X[:300], X[:300] - 0.1):
        distances, ids = index.query(Q, 4)
        assert_same((distances[:40], ids[:40]), oracle.query(X, Q[:40], 4))
