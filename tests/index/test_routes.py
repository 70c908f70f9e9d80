"""Real data brings about each change of route, and no answer changes with it."""

import copy
import pickle
import threading

import numpy as np
import oracle
import pytest
from driver import assert_same, each_structure

import vicinal
from vicinal._core.screen.screen import HAS_BYTES
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.snapshot import Snapshot
from vicinal.index.segments.tree import TreeSegment

R = np.random.default_rng

QUESTIONS = {
    "nearest": lambda index, Q, r, **options: index.query(Q, 3, **options),
    "count": lambda index, Q, r, **options: index.count_radius(Q, r, **options),
    "hits": lambda index, Q, r, **options: index.query_radius(Q, r, **options),
}
each_question = pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)


def kind_of(index):
    return index._snapshot.kind


def subset_of(index):
    masked = index._snapshot.last_mask
    return masked and masked.subset


def check_some(found, X, Q, k, **options):
    rows = np.linspace(0, len(Q) - 1, 12).astype(int)
    assert_same(tuple(array[rows] for array in found), oracle.query(X, Q[rows], k, **options))


def plane(n, d):
    return R(0).random((n, 2)) @ R(1).standard_normal((2, d))


def grown_from_noise(X, **options):
    """The first points make brute force the first choice."""
    index = vicinal.build_index(X[:100], **options)
    index.add(X[100:])
    assert kind_of(index) is BruteSegment
    return index


@each_question
@pytest.mark.parametrize("workers", [1, 2])
def test_an_index_that_has_grown_goes_over_to_a_tree(question, workers):
    X, Q = np.split(plane(24_000, 12), [20_000])
    index = grown_from_noise(X, p=1, workers=workers)
    assert_same(question(index, Q, 0.1), question(vicinal.KDTree(X, p=1), Q, 0.1))
    assert kind_of(index) is TreeSegment


def test_copies_of_a_few_wide_rows_go_to_a_tree():
    X = R(0).standard_normal((100, 64))[R(1).integers(100, size=15_000)]
    index = grown_from_noise(X, p=1)
    check_some(index.query(X[:5000], 30), X, X[:5000], 30, p=1)
    assert kind_of(index) is TreeSegment


def test_one_query_a_call_adds_up_to_a_tree():
    X, Q = np.split(plane(20_100, 12), [20_000])
    index = grown_from_noise(X, p=3)
    found = [index.query(q, 3) for q in Q]
    check_some([np.array(part) for part in zip(*found, strict=True)], X, Q, 3, p=3)
    assert kind_of(index) is TreeSegment


def test_a_tree_whose_points_fill_many_dimensions_goes_over_to_brute_force():
    X, Q = np.split(R(0).standard_normal((22_000, 24)), [20_000])
    X[:5000] = plane(5000, 24)
    index = vicinal.build_index(X[:5000], p=1).with_p(2)
    index.add(X[5000:])
    assert kind_of(index) is TreeSegment
    check_some(index.query(Q, 3), X, Q, 3)
    assert kind_of(index) is BruteSegment


def test_stored_points_as_queries_across_a_change_of_route():
    X = plane(20_000, 12)
    index = grown_from_noise(X, p=np.inf)
    assert_same(index.query_self(2), vicinal.KDTree(X, p=np.inf).query_self(2))
    assert kind_of(index) is TreeSegment


def test_a_named_class_keeps_its_structure():
    X, Q = np.split(plane(22_000, 12), [20_000])
    index = vicinal.BruteForce(X, p=1)
    index.query(Q)
    assert kind_of(index) is BruteSegment


def test_an_index_that_changed_route_is_stored_as_its_class_and_still_adapts():
    X, Q = np.split(plane(22_000, 12), [20_000])
    index = grown_from_noise(X, p=1)
    expected = index.query(Q, 3)
    stored = pickle.loads(pickle.dumps(index))
    assert (type(stored), kind_of(stored)) == (vicinal.BruteForce, BruteSegment)
    assert_same(stored.query(Q, 3), expected)
    assert kind_of(stored) is kind_of(index) is TreeSegment


@pytest.mark.parametrize("metric", ["euclidean", "hamming"])
def test_many_equal_rows_in_many_dimensions_are_not_quadratic(metric):
    X = np.zeros((400_000, 40), bool)
    X[::1000, 7] = True
    distances, ids = vicinal.build_index(X, metric=metric).query_self(2)
    assert not distances.any()
    assert ids[[0, 1, 2000, -1]].tolist() == [[1000, 2000], [2, 3], [0, 1000], [1, 2]]


@pytest.mark.skipif(not HAS_BYTES, reason="this SIMD level has codes of one precision")
def test_a_screen_steps_up_and_back_down():
    X, Q = np.split(R(0).standard_normal((22_000, 64)), [20_000])
    index = vicinal.BruteForce(X)
    index.query(Q, 3)
    usual, usual_bytes = index._snapshot.screen, index.nbytes
    assert usual is not None
    check_some(index.query(Q[:100] + 1e3, 3), X, Q[:100] + 1e3, 3)
    assert index._snapshot.screen is not usual
    assert index.nbytes > usual_bytes
    check_some(index.query(Q, 3), X, Q, 3)
    assert index.nbytes == usual_bytes


@each_structure
@pytest.mark.parametrize("workers", [1, 2])
def test_a_few_slow_queries_late_in_a_call_repay_an_index_of_the_allowed(structure, workers):
    X, Q = np.split(R(0).random((105_000, 2)), [100_000])
    Q[:4500, 0], mask = Q[:4500, 0] / 5, X[:, 0] < 0.2
    index = structure(X, workers=workers)
    check_some(index.query(Q, 3, mask=mask), X, Q, 3, mask=mask)
    assert subset_of(index).count == mask.sum()
    assert len(index) == len(X)


@each_structure
@each_question
@pytest.mark.parametrize("share", [0, 0.002, 0.05])
@pytest.mark.parametrize("stored", [False, True])
def test_selective_masks_over_added_and_removed_points(structure, question, share, stored):
    X, Q = np.split(R(0).random((6100, 4)), [6000])
    mask, live = R(1).random(6000) < share, np.arange(6000) % 50 > 0
    index = structure(X[:5900])
    index.add(X[5900:])
    index.remove(np.flatnonzero(~live))
    expected = vicinal.KDTree(X).subset(mask & live)
    if not stored:
        assert_same(question(index, Q, 0.6, mask=mask), question(expected, Q, 0.6))
    elif question is QUESTIONS["count"]:
        counts = expected.count_radius(X[live], 0.6) - mask[live]
        assert_same(index.count_radius(None, 0.6, mask=mask), counts)
    else:
        distances, ids = index.query_self(1, mask=mask)
        nearest = expected.query(X[live], 2)
        column = mask[live].astype(int)[:, None]
        assert_same((distances, ids), [np.take_along_axis(each, column, 1) for each in nearest])


@each_structure
def test_a_mask_that_is_changed_in_place_is_not_mistaken_for_the_last(structure):
    X, mask = R(0).random((400_000, 3)), np.zeros(400_000, bool)
    index = structure(X)
    for id in range(0, 30, 10):
        mask[id] = True
        for q in X[-2:]:
            assert_same(index.query(q[None], 2, mask=mask), oracle.query(X, [q], 2, mask=mask))
        assert subset_of(index).count == mask.sum()


@pytest.mark.parametrize("count", [1, 8])
def test_brute_force_copies_the_allowed_rows_only_for_a_mask_that_comes_again(count):
    X, Q = np.split(R(0).standard_normal((30_200, 64)), [30_000])
    index = vicinal.BruteForce(X)
    index.query(Q, 3)
    screen, Q = index._snapshot.screen, Q[:count]
    for mask in R(1).random((3, len(X))) < 0.002:
        for is_again in False, True:
            assert_same(index.query(Q, 3, mask=mask), oracle.query(X, Q, 3, mask=mask))
            assert (subset_of(index) is not None) == is_again
    assert screen is not None
    assert index._snapshot.screen is screen


@pytest.mark.skipif(vicinal.simd_level() == "baseline", reason="a screen is no faster there")
def test_allowed_rows_that_no_tree_can_prune_end_up_behind_a_screen():
    X, Q = np.split(R(0).standard_normal((22_000, 96)), [20_000])
    index, mask = vicinal.build_index(X), R(1).random(len(X)) < 0.05
    check_some(index.query(Q, 10, mask=mask), X, Q, 10, mask=mask)
    assert subset_of(index).screen is not None


def test_a_sparse_mask_over_many_equal_points_is_not_quadratic():
    X, mask = np.zeros((400_000, 2)), np.arange(400_000) >= 399_990
    index = vicinal.KDTree(X)
    assert (index.query(X, 2, mask=mask)[1] == [399_990, 399_991]).all()
    assert (index.count_radius(X, 1, mask=mask) == 10).all()


@pytest.mark.parametrize("structure", [vicinal.KDTree, vicinal.EliasGrid])
def test_queries_in_a_removed_region_repay_a_rebuild(structure):
    X, Q = np.split(R(0).random((150_000, 2)), [100_000])
    index, live = structure(X), X[:, 0] < 0.8
    index.remove(np.flatnonzero(~live))
    assert not index._snapshot.is_compact
    for _ in range(2):
        check_some(index.query(Q, 3), X, Q, 3, mask=live)
    assert index._snapshot.is_compact


def test_small_segments_merge_before_the_large_one_does():
    X, Q = np.split(R(0).random((420_000, 3)), [410_000])
    index = vicinal.KDTree(X[:390_000])
    for rows in np.split(X[390_000:], [14_000, 18_400, 19_600]):
        index.add(rows)
    assert len(index._snapshot.segments) > 3
    check_some(index.query(Q, 3), X, Q, 3)
    assert [segment.count for segment in index._snapshot.segments] == [390_000, 20_000]


def test_without_the_memory_for_a_better_route_the_slow_one_still_answers(monkeypatch):
    X, Q = np.split(plane(21_000, 12), [20_000])
    index = grown_from_noise(X, p=1)

    def refuse(*arguments):
        raise MemoryError

    monkeypatch.setattr(Snapshot, "rebuilt", refuse)
    check_some(index.query(Q, 3), X, Q, 3, p=1)
    assert kind_of(index) is BruteSegment


def test_a_change_of_route_loses_no_update_from_another_thread():
    X, Q = np.split(plane(23_000, 12), [21_000])
    index = grown_from_noise(X[:20_000], p=1)
    asking = threading.Thread(target=index.query, args=(Q,))
    asking.start()
    for row in X[20_000:]:
        index.add(row[None])
    asking.join()
    assert_same(index.points(), X)
    check_some(index.query(Q, 3), X, Q, 3, p=1)


@each_structure
def test_copies_share_no_single_update(structure):
    X = R(0).random((1004, 2))
    index = structure(X[:1000])
    index.add(X[1000:1001]), index.remove([1]), index.remove([5]), index.query(X[0])
    twin = copy.copy(index)
    index.add(X[1001:1002]), index.remove([2])
    twin.add(X[1002:1003]), twin.remove([3])
    for each, added, removed in (index, 1001, 2), (twin, 1002, 3):
        points, live = np.vstack([X[:1001], X[added]]), ~np.isin(np.arange(1002), [1, 5, removed])
        for q in X[[2, 3, 1001, 1002]]:
            assert_same(each.query(q[None], 2), oracle.query(points, [q], 2, mask=live))


@each_structure
@pytest.mark.parametrize("options", [{}, {"boxsize": 0.7}], ids=str)
def test_adding_removing_and_asking_one_point_at_a_time(structure, options):
    X, live = R(0).random((2500, 5)), np.ones(2500, bool)
    X[:1200] = X[:1200].astype(np.float32)
    index = structure(X[:0].astype(np.float32), **options)
    for id, row in enumerate(X):
        assert index.add(row[None].astype(np.float32 if id < 1200 else float)) == [id]
        if id % 7 == 6:
            live[id - id % 5 * (id // 11)] = False
            index.remove(np.intersect1d(np.flatnonzero(~live), index.ids()))
        if id % 60 == 0:
            expected = oracle.query(X[: id + 1], [row], 3, mask=live[: id + 1], **options)
            assert_same(index.query(row[None], 3), expected)
    assert_same(index.ids(), np.flatnonzero(live))
