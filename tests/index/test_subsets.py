"""Choosing points by id or by mask, and converting large batches of queries in blocks."""

import tracemalloc

import numpy as np
import oracle
import pytest
from driver import assert_same, each_structure

import vicinal

R = np.random.default_rng


def updated(structure, X):
    """An index of two segments and a tail, from which every ninth point is removed."""
    index = structure(X[:2000])
    index.add(X[2000:2600])
    index.remove(np.arange(0, 2600, 9))
    index.add(X[2600:])
    ids = np.arange(len(X))
    return index, (ids % 9 > 0) | (ids >= 2600)


@each_structure
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_subset_keeps_the_ids(structure, share):
    X, Q = np.split(R(0).random((2630, 3)), [2610])
    (index, live), mask = updated(structure, X), R(1).random(2610) < share
    ids = np.flatnonzero(mask & live)
    for selection in mask, ids[::-1], set(ids.tolist()), np.tile(ids, 2), mask.astype(object):
        subset = index.subset(selection)
        assert type(subset) is structure
        assert_same(subset.ids(), ids)
        assert_same(subset.query(Q, 4), oracle.query(X, Q, 4, mask=mask & live))
    assert subset.add(Q[:1]) == [2610]
    assert len(index) == live.sum()


@each_structure
def test_points_by_id(structure):
    X = R(0).random((2610, 3), dtype=np.float32)
    index, live = updated(structure, X)
    ids = R(1).choice(np.flatnonzero(live), (300, 5))
    for each in index, index.subset(live), index.subset(ids[:2]):
        assert_same(each.points(ids[:2]), X[ids[:2]])
    assert_same(index.points(ids), X[ids])
    assert_same(index.points(2609), X[2609])
    assert index.points([]).shape == (0, 3)


@pytest.mark.parametrize("method", ["points", "subset"])
@pytest.mark.parametrize(("id", "cause"), [(9, "removed"), (2610, "never"), (-1, "never")])
def test_an_id_that_is_not_in_use_is_refused(method, id, cause):
    index, _ = updated(vicinal.KDTree, R(0).random((2610, 3)))
    with pytest.raises(ValueError, match=f"has {id}, .*{cause}"):
        getattr(index, method)([1, id])


def test_a_bad_selection_is_refused():
    index = vicinal.KDTree([[0], [1], [2]])
    with pytest.raises(ValueError, match="one value per id"):
        index.subset([True, False])
    with pytest.raises(TypeError, match="booleans or ids"):
        index.subset([0.5])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_many_narrow_queries_are_converted_in_blocks(metric):
    X, Q = np.split(R(0).integers(1, 256, (200_020, 128), np.uint8), [20])
    index = vicinal.BruteForce(X, metric=metric)
    radii = index.query(Q[:1], 3)[0].max() * np.linspace(0.8, 1, len(Q))
    tracemalloc.start()
    try:
        nearest, counts = index.query(Q, 1, max_distance=radii), index.count_radius(Q, radii)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * Q.nbytes
    last = np.s_[-300:]
    assert_same([each[last] for each in nearest], index.query(Q[last], max_distance=radii[last]))
    assert_same(counts, np.diff(index.query_radius(Q, radii).offsets))


def test_an_error_in_a_later_block_names_its_row():
    Q = np.ones((50_000, 128), np.float16)
    Q[49_000, 3] = np.nan
    with pytest.raises(ValueError, match="row 49000, column 3"):
        vicinal.BruteForce(Q[:5]).query(Q)
