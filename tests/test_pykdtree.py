"""`vicinal.pykdtree` keeps pykdtree's shapes, types and marks for missing neighbours."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal.pykdtree import KDTree

X = np.array([[0, 0], [3, 4], [6, 8]])
NO_ID, FAR = 2**32 - 1, np.sqrt(np.finfo(float).max)


@pytest.mark.parametrize(("given", "used"), [("f4", "f4"), ("f8", "f8"), ("i2", "f8")])
def test_shapes_and_types(given, used):
    tree = pickle.loads(pickle.dumps(KDTree(X.astype(given))))
    distances, ids = tree.query(X.astype(given) + np.array([0, 1], given))
    assert_array_equal(distances, np.ones(3, used), strict=True)
    assert_array_equal(ids, np.arange(3, dtype=np.uint32), strict=True)
    assert_array_equal(tree.data_pts, X.astype(used).ravel(), strict=True)
    assert (tree.n, tree.ndim, tree.query(X[:0], 2)[1].shape) == (3, 2, (0, 2))


@pytest.mark.parametrize(
    ("options", "distances", "ids"),
    [
        ({"distance_upper_bound": 10}, [0, 5, np.inf], [0, 1, 3]),
        ({"distance_upper_bound": np.inf, "mask": [0, 1, 1]}, [0, FAR, FAR], [0, NO_ID, NO_ID]),
        ({"distance_upper_bound": 0}, [np.inf] * 3, [3, 3, 3]),
        ({"distance_upper_bound": 6, "sqr_dists": True}, [0, 25, np.inf], [0, 1, 3]),
        ({"mask": [[1, 0, 0]], "sqr_dists": True}, [25, 100, np.finfo(float).max], [1, 2, NO_ID]),
    ],
)
def test_missing_neighbours(options, distances, ids):
    assert_array_equal(KDTree(X).query(X[:1], 3, **options), [[distances], [ids]])


@pytest.mark.parametrize("holed", [np.where(X == 3, np.nan, X), np.ma.masked_equal(X, 3)])
def test_rows_with_holes_are_left_out(holed):
    tree = KDTree(holed)
    assert tree.query(holed, 2)[1].tolist() == [[0, 2], [NO_ID, NO_ID], [2, 0]]
    assert_array_equal(tree.data, [0, 0, np.nan, np.nan, 6, 8])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: KDTree(X[:0]), "data_pts"),
        (lambda: KDTree(X, 0), "leafsize"),
        (lambda: KDTree(X).query(X, distance_upper_bound=-1), "distance_upper_bound"),
        (lambda: KDTree(X).query(X, mask=[True]), "mask"),
        (lambda: KDTree(X).query(X[:, :1]), "query_pts"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
