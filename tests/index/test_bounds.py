"""Each pruning bound, rounding margin and tie rule, on data that lies right at its edge."""

import dataclasses

import numpy as np
import oracle
import pytest
from driver import Scenario, assert_same, check, each_structure
from point_sets import KINDS

import vicinal

R = np.random.default_rng


@each_structure
@pytest.mark.parametrize("p", [1, 2, 3, 2.5, np.inf])
@pytest.mark.parametrize("side", [-1, 1])
def test_points_that_only_rounding_brings_within_the_radius(structure, p, side):
    X, Q = -side * 1e-20 * R(0).uniform(1, 2, (600, 1)), np.full((16, 1), side)
    assert_same(
        structure(X, p=p).count_radius(Q, 1.0), np.diff(oracle.query_radius(X, Q, 1, p=p)[0])
    )


@each_structure
def test_points_whose_sums_vanish_are_not_pruned_unseen(structure):
    X = 1e-163 * R(0).random((600, 2))
    counts = structure(X).count_radius(np.full((16, 2), -1e-163), 2e-163)
    assert (counts == (np.hypot(*(X + 1e-163).T) <= 2e-163).sum()).all()


@each_structure
@pytest.mark.parametrize("weight", [1e-3, 1e3])
def test_close_queries_with_unequal_radii_and_weights(structure, weight):
    """Close queries share a path down the tree, which must serve the widest of their balls."""
    X, Q = R(0).random((20_000, 2)), 0.3 + 1e-3 * R(1).random((32, 2))
    metric, radii = {"feature_weights": [weight, weight]}, weight * np.geomspace(1e-3, 0.2, 32)
    hits = structure(X, **metric).query_radius(Q, radii)
    assert_same(hits, oracle.query_radius(X, Q, radii, **metric))


@each_structure
@pytest.mark.parametrize("gap", [2.0**-53, 1e-9, 1e-3])
def test_balls_that_just_reach_round_a_periodic_box(structure, gap):
    X = np.append(0.0, R(0).uniform(0.02, 0.98, 5000))[:, None]
    Q = 1 - gap * np.arange(1, 9)[:, None]
    assert (structure(X, boxsize=1).count_radius(Q, 1 - Q[:, 0]) == 1).all()


@each_structure
def test_a_ball_that_holds_more_than_65_535_points_of_one_row_of_cells(structure):
    X, radii = np.arange(150_000)[:, None], np.array([32_760, 32_767, 32_768, 33_000, 70_000])
    assert_same(structure(X).count_radius(np.full((5, 1), 75_000), radii), 2 * radii + 1)


@each_structure
@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize("k", [1, 3, 16])
def test_runs_of_equal_points_under_masks_and_limits(structure, d, k):
    """A first sample may hold only equal points, of which too few or just enough are allowed."""
    rng = R(d)
    X = np.repeat(rng.standard_normal((12, d)), rng.integers(16, 300, 12), axis=0)
    Q, index = rng.standard_normal((60, d)), structure(X)
    for share in (0.05, 0.4, 1):
        mask = rng.random(len(X)) < share
        expected = oracle.query(X, Q, k, mask=mask)
        assert_same(index.query(Q, k, mask=mask), expected)
        assert_same(index.query(Q, k, mask=mask, max_distance=expected[0][:, -1]), expected)


@each_structure
def test_a_box_whose_lowest_id_is_the_last_one_wanted(structure):
    X = np.repeat([-1, 1, 5], [31, 1, 8])[:, None]
    assert_same(structure(X).query([0], 32)[1], np.arange(32))


@each_structure
def test_counts_of_stored_points_of_which_only_some_are_in_doubt(structure):
    index = structure([[0], [1], [2], [1e200]])
    assert index.count_radius(None, [0, 1, 1, 0]).tolist() == [0, 2, 1, 0]


@each_structure
def test_ties_between_ids_on_both_sides_of_2_to_the_32(structure):
    """A sliding window gets there in time."""
    X, Q = np.split(R(0).integers(0, 4, (230, 2)), [200])
    index, first = structure(np.empty((0, 2))), 2**32 - 20
    index._snapshot = dataclasses.replace(index._snapshot, next_id=first)
    index.add(X)
    distances, ids = oracle.query(X, Q, 6)
    assert_same(index.query(Q, 6), (distances, ids + first))


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("n_queries", [3, 40])
def test_partial_sums_that_equal_the_limit(p, n_queries):
    X, Q = np.split((R(0).random((280 + n_queries, 300)) < 0.005) * 1.0, [280])
    X[::2, -1] = 2
    check(Scenario(X, Q, 30, {"p": p}))


@pytest.mark.parametrize("structure", [vicinal.KDTree, vicinal.EliasGrid])
@pytest.mark.parametrize(
    "metric",
    [{}, {"p": 1}, {"p": 0}, {"p": 2.5}, {"feature_weights": [0.3, 7]}, {"boxsize": 1.1}],
    ids=str,
)
def test_counts_of_whole_boxes(structure, metric):
    """Balls so large and crowded that boxes inside them are counted unopened."""
    X = R(0).integers(0, 6, (9000, 2)) * 0.1
    Q, mask, index = X[:12], R(1).random(len(X)) < 0.9, structure(X, **metric)
    table = oracle.root(oracle.sums(X, Q, **metric), metric.get("p", 2))
    for r in np.unique(table)[-8:]:
        for radius in (r, np.nextafter(r, 0)):
            near = table <= radius
            assert_same(index.count_radius(Q, radius), near.sum(axis=1))
            assert_same(index.count_radius(Q, radius, mask=mask), (near & mask).sum(axis=1))


@each_structure
def test_pairs_in_boxes_that_lie_wholly_within_the_radius(structure):
    X = R(0).random((1200, 2))
    assert np.array_equal(structure(X).query_pairs(2), np.transpose(np.triu_indices(len(X), 1)))


@pytest.mark.parametrize("structure", [vicinal.KDTree, vicinal.EliasGrid])
def test_counting_500_000_duplicates(structure):
    """Point by point this would take minutes."""
    assert (structure(np.ones((500_000, 3))).count_radius(None, 1) == 499_999).all()


ALONG_A_LINE = {
    **{f"p={p}": ({"p": p}, lambda distance: [distance, 0]) for p in (1, 2, 3, np.inf)},
    "cosine": ({"metric": "cosine"}, lambda d: [1 - d / 2, np.sqrt(1 - (1 - d / 2) ** 2)]),
    "haversine": ({"metric": "haversine"}, lambda distance: [0, distance]),
}


@each_structure
@pytest.mark.parametrize(("metric", "point_at"), ALONG_A_LINE.values(), ids=ALONG_A_LINE)
def test_eps_does_not_excuse_a_point_that_is_just_too_much_nearer(structure, metric, point_at):
    """Points added later are searched last, under the limit that the others have set."""
    index = structure([point_at(3)] * 100, **metric)
    added = index.add([point_at(1.99)])
    assert_same(index.query(point_at(0), eps=0.5)[1], added)


@each_structure
@pytest.mark.parametrize("p", [2, 1, 2.5])
def test_small_plain_queries_equal_the_general_path_through_updates(structure, p):
    X, Q = np.split(KINDS["tenths"](R(0), (308, 3)), [300])
    index, live = structure(X, p=p), np.ones(len(X), bool)
    # Masked in place, then rebuilt without them, then too few for k.
    for removed in (range(0), range(20), range(20, 200), range(200, 297)):
        index.remove(removed)
        live[removed] = False
        distances, ids = oracle.query(X, Q, 5, mask=live, p=p)
        assert_same(index.query(Q, 5), (distances, ids))
        for row, query in enumerate(Q):
            for r in (distances[row, 1], np.nextafter(distances[row, 1], 0)):
                expected = oracle.query(X, [query], 5, max_distance=r, mask=live, p=p)
                assert_same(index.query(query[None], 5, max_distance=float(r)), expected)


@each_structure
def test_small_plain_queries_are_checked_like_any_other(structure):
    index = structure([[0.0], [1e200]])
    for value, cause in ((np.nan, "NaN"), (np.inf, "finite")):
        with pytest.raises(ValueError, match=cause):
            index.query(np.array([value]))
    assert index.query(np.array([-1e200]))[0] == 1e200
    assert index.query(np.array([1e-200]))[0] == 1e-200


@each_structure
@pytest.mark.parametrize("d", [2, 16])
def test_later_segments_keep_what_earlier_ones_found(structure, d):
    """Only some queries reach the second piece with candidates, and it lies close to them all."""
    X, Q = np.split(R(0).standard_normal((3040, d)), [3000])
    Q[::2] += 50
    added = np.vstack([Q[1::2] + 1e-3, R(1).standard_normal((600, d))])
    index = structure(X)
    index.add(added)
    for k in (2, 20):
        expected = oracle.query(np.vstack([X, added]), Q, k, max_distance=6)
        assert_same(index.query(Q, k, max_distance=6.0), expected)


@each_structure
@pytest.mark.parametrize("p", [1.0001, 1.5, 2.5, 7.3, 17, 60.5])
@pytest.mark.parametrize("d", [1, 3, 130])
def test_the_cheap_bounds_on_a_real_power_hold_at_every_size(structure, p, d):
    """Each point lies on the boundary of one radius, and just outside another."""
    X = R(0).uniform(1, 2, (400, d)) * np.geomspace(10 ** (-280 / p), 10 ** (280 / p), 400)[:, None]
    X[:200] = R(1).uniform(1, 2, (200, 1))
    index, origin = structure(X, p=p), np.zeros((400, d))
    distances, ids = oracle.query(X, origin[:1], 400, p=p)
    for k in (1, 9, 250):
        assert_same(index.query(origin[:1], k), (distances[:, :k], ids[:, :k]))
    assert_same(index.count_radius(origin, distances[0]), np.arange(1, 401))
    assert_same(index.count_radius(origin, np.nextafter(distances[0], 0)), np.arange(400))
    assert_same(index.count_pairs(distances[0], origin[:1]), np.ones(400, np.int64))
