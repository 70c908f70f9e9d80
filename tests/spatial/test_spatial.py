import copy
import gc
import inspect
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.spatial
from numpy.testing import assert_allclose, assert_array_equal

from vicinal.spatial import KDTree, cKDTree, kdtree

R = np.random.default_rng
LINE = np.arange(3.0)[:, None]

every_p = pytest.mark.parametrize("p", [1, 2, np.inf])
every_box = pytest.mark.parametrize("boxsize", [None, 8, (8, 0, 9)], ids=str)


def lattice(seed, n):
    """Points full of ties and duplicates, whose sums are exact in any order."""
    return R(seed).integers(0, 16, (n, 3)) / 2


def all_distances(A, B, p=2, boxsize=None):
    gaps = np.abs(A[:, None] - B)
    if boxsize is not None:
        gaps = np.where(boxsize, np.minimum(gaps, boxsize - gaps), gaps)
    return np.linalg.norm(gaps, p, axis=-1)


def lists_of(is_near):
    return [np.flatnonzero(row).tolist() for row in is_near]


def outline(value):
    """Types, shapes and dtypes, all the way down."""
    if isinstance(value, tuple):
        return tuple(map(outline, value))
    if isinstance(value, list | set):
        return type(value), {str(outline(item)) for item in value}
    if isinstance(value, dict) and type(value) is dict:
        return outline(list(value.items()))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.shape, outline(list(value.flat))
    return type(value), getattr(value, "shape", None), getattr(value, "dtype", None)


def test_scipys_own_tests_pass():
    script = Path(__file__).parents[1] / "support" / "peer_suite.py"
    run = subprocess.run([sys.executable, script, "scipy.spatial"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_signatures_are_scipys():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    methods = [name for name, v in vars(scipy.spatial.KDTree).items() if inspect.isfunction(v)]
    assert len(methods) >= 7
    for name in methods:
        assert parameters(getattr(KDTree, name)) == parameters(getattr(scipy.spatial.KDTree, name))


@pytest.mark.parametrize("ours", [KDTree, cKDTree])
@pytest.mark.parametrize(
    "call",
    [
        "tree.query(X[0])",
        "tree.query(X[0], k=np.int32(1))",
        "tree.query(X[0], k=2.0)",
        "tree.query(X[0], k=[1])",
        "tree.query(X[:0])",
        "tree.query(X.reshape(4, 5, 3))",
        "tree.query(X.reshape(4, 5, 3), k=range(2, 40))",
        "type(tree)(X[:, :1]).query(0.5)",
        "type(tree)(X[:, :1]).query_ball_point(0.5, 9)",
        "tree.query_ball_point(X[0], 2)",
        "tree.query_ball_point(X[:1], 2)",
        "tree.query_ball_point(X[:0], 2)",
        "tree.query_ball_point(X, np.inf)",
        "tree.query_ball_point(X.reshape(4, 5, 3), np.arange(5))",
        "tree.query_ball_point(X[0], 2, return_length=True)",
        "tree.query_ball_point(X.reshape(4, 5, 3), [2], return_length=True)",
        "tree.query_ball_tree(tree, 2)",
        "tree.query_pairs(9)",
        "tree.query_pairs(2, output_type='ndarray')",
        "tree.count_neighbors(tree, 2)",
        "tree.count_neighbors(tree, [])",
        "tree.count_neighbors(tree, [2], weights=(None, None))",
        "tree.count_neighbors(tree, 2, weights=np.ones(20))",
        "tree.count_neighbors(tree, [2, 1], weights=(None, [1] * 20))",
        "tree.sparse_distance_matrix(tree, 2)",
        "tree.sparse_distance_matrix(tree, 2, output_type='coo_matrix')",
        "tree.sparse_distance_matrix(tree, 2, output_type='dict')",
        "tree.sparse_distance_matrix(tree, 2, output_type='ndarray')",
        "tree.data, tree.n, tree.m, tree.mins, tree.maxes, tree.leafsize, tree.boxsize",
        "tree.indices, tree.size, tree.tree, type(tree)(X, boxsize=9).boxsize",
    ],
)
def test_return_types_are_scipys(ours, call):
    X = lattice(0, 20).astype(np.float32)
    theirs = getattr(scipy.spatial, ours.__name__)
    found, expected = (eval(call, {"tree": cls(X), "X": X, "np": np}) for cls in (ours, theirs))
    assert outline(found) == outline(expected)


@every_p
@every_box
def test_query_is_a_stable_sort_with_an_exclusive_bound(p, boxsize):
    X, Q = lattice(0, 300), lattice(1, 40)
    tree, matrix = KDTree(X, boxsize=boxsize), all_distances(Q, X, p, boxsize)
    ids = np.argsort(matrix, axis=1, kind="stable")
    distances = np.take_along_axis(matrix, ids, axis=1)

    assert_array_equal(tree.query(Q, p=p), (distances[:, 0], ids[:, 0]))
    assert_array_equal(tree.query(Q, [7, 2], p=p), (distances[:, [6, 1]], ids[:, [6, 1]]))
    for bound in 0, 1, 1.5:
        near = distances[:, :9] < bound
        expected = np.where(near, distances[:, :9], np.inf), np.where(near, ids[:, :9], 300)
        assert_array_equal(tree.query(Q, 9, p=p, distance_upper_bound=bound), expected)


@every_p
@every_box
@pytest.mark.parametrize("r", [0, 1, 4])
def test_radius_searches_match_the_definition(p, boxsize, r):
    X, Q = lattice(0, 300), lattice(1, 40)
    tree, queries = KDTree(X, boxsize=boxsize), KDTree(Q, boxsize=boxsize)
    matrix = all_distances(Q, X, p, boxsize)
    near = matrix <= r

    assert tree.query_ball_point(Q, r, p).tolist() == lists_of(near)
    assert tree.query_ball_point(Q[0], r, p) == lists_of(near)[0]
    assert_array_equal(tree.query_ball_point(Q, r, p, return_length=True), near.sum(axis=1))
    assert queries.query_ball_tree(tree, r, p) == lists_of(near)
    assert queries.count_neighbors(tree, r, p) == near.sum()

    pairs = np.argwhere(np.triu(all_distances(X, X, p, boxsize) <= r, 1))
    assert_array_equal(tree.query_pairs(r, p, output_type="ndarray"), pairs)
    assert tree.query_pairs(r, p) == set(map(tuple, pairs))

    entries = [(i, j, matrix[i, j]) for i, j in np.argwhere(near)]
    as_dict = {(i, j): distance for i, j, distance in entries}
    assert queries.sparse_distance_matrix(tree, r, p, "ndarray").tolist() == entries
    assert queries.sparse_distance_matrix(tree, r, p, "dict") == as_dict
    assert dict(queries.sparse_distance_matrix(tree, r, p).items()) == as_dict
    assert_array_equal(
        queries.sparse_distance_matrix(tree, r, p, "coo_matrix").toarray(), matrix * near
    )


def plain(value):
    """A result as nested lists, which compare with ==."""
    if isinstance(value, dict):
        return sorted((*key, round(distance, 9)) for key, distance in value.items())
    if isinstance(value, tuple):
        return list(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


@pytest.mark.parametrize(
    "call",
    [
        "tree.query_ball_point(X[0], -1e-12, p=1)",
        "tree.query_ball_point(X[0], np.nan, return_length=True)",
        "tree.query_ball_point(X, -1e-12, p=np.inf)",
        "tree.query_ball_point(X[:4], [-1, 0.3, np.nan, 0], p=1)",
        "tree.query_ball_point(X.reshape(10, 4, 2), [-1, 0.3, np.nan, 0], p=1)",
        "tree.query_ball_point(X[:4], [-1, 0.3, np.nan, 0], p=1, return_length=True)",
        "tree.query_ball_point(X, 0.3, eps=-0.1, workers=True)",
        "tree.query_ball_tree(tree, -1, p=1)",
        "tree.query_pairs(-1, p=1), tree.query_pairs(np.nan, output_type='ndarray')",
        "tree.count_neighbors(tree, [0.3, -1, 0], p=1), tree.count_neighbors(tree, -1, p=1)",
        "tree.count_neighbors(type(tree)(X[:9]), [-1, 0, 0.3], p=1, cumulative=False)",
        "tree.sparse_distance_matrix(tree, -1, p=1, output_type='dict')",
        "tree.query(X, 2, p=1, distance_upper_bound=-1e-12)",
        "tree.query(X, 2, distance_upper_bound=np.nan)",
        "tree.query(X, 2, eps=-0.5, workers=True)",
        "tree.query(X, k=40**0.5), tree.query(X, k=[2.5, 41, 99])",
        "tree.query_ball_point(X, 0.5, p=0.5), tree.query_ball_point(X[0], 0.5, 0.5, 0, 1, True)",
        "[sorted(ids) for ids in tree.query_ball_tree(tree, 0.5, p=0.5)]",
        "tree.query_pairs(0.5, p=0.5), tree.count_neighbors(tree, [0.2, 0.5], p=0.5)",
        "tree.sparse_distance_matrix(tree, 0.5, p=0.5, output_type='dict')",
    ],
)
@pytest.mark.parametrize("boxsize", [None, 1])
def test_odd_arguments_get_scipys_answer(call, boxsize):
    X = R(0).random((40, 2))
    found, expected = (
        plain(eval(call, {"tree": cls(X, boxsize=boxsize), "X": X, "np": np}))
        for cls in (KDTree, scipy.spatial.KDTree)
    )
    assert found == expected


def test_a_negative_radius_is_not_squared():
    tree = KDTree(LINE)
    assert tree.query_ball_point([0], -1) == []
    assert tree.query([0], distance_upper_bound=-1) == (np.inf, 3)


TIMES = 1_700_000_000_000_000_001 + 10**9 * np.array([[0], [5], [7]])


@pytest.mark.parametrize(
    "data",
    [
        TIMES,
        TIMES.tolist(),
        TIMES.astype(np.longdouble),
        TIMES.astype("M8[ns]"),
        TIMES.astype("m8[ns]"),
        TIMES.astype(str),
        pd.DataFrame(TIMES.astype("M8[ns]")),
        pd.DataFrame({"time": pd.to_datetime(TIMES[:, 0], utc=True)}),
        pd.DataFrame({"time": TIMES[:, 0], "x": 0.5}),
    ],
)
def test_times_are_converted_as_scipy_converts_them(data):
    ours, theirs = cKDTree(data), scipy.spatial.cKDTree(data)
    assert_array_equal(ours.data, theirs.data)
    assert_array_equal(ours.query(data, 2), theirs.query(data, 2))
    assert ours.query_ball_point(data, np.timedelta64(3 * 10**9, "ns")).tolist() == [
        [0],
        [1, 2],
        [1, 2],
    ]


def test_one_high_rank_takes_little_memory(monkeypatch):
    monkeypatch.setattr(kdtree, "NEIGHBOURS_PER_BLOCK", 10_000)
    X = R(0).random((1000, 2))
    tree = KDTree(X)
    tracemalloc.start()
    found = tree.query(X, k=[900])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    assert_array_equal(found, scipy.spatial.KDTree(X).query(X, k=[900]))
    assert plain(tree.query(X[0], k=[1, 10**12])) == [[0, np.inf], [0, 1000]]


class Named(KDTree):
    def __init__(self, data, names):
        super().__init__(data)
        self._index = self._latest_index = self._scipy_tree = names


def test_a_subclass_may_use_any_private_name():
    tree = Named(LINE, "abc")
    for other in tree, copy.copy(tree), pickle.loads(pickle.dumps(tree)):
        assert other._index[other.query([1.2], p=1)[1]] == "b"
        assert other.query_ball_tree(other, 0) == [[0], [1], [2]]
        assert other.size == 1


def test_radii_broadcast_over_the_queries():
    X, Q, r = lattice(0, 100), lattice(1, 12), np.array([[0.5], [1], [3]])
    found = KDTree(X).query_ball_point(Q.reshape(3, 4, 3), r)
    assert found.ravel().tolist() == lists_of(all_distances(Q, X) <= r.repeat(4, axis=0))


@pytest.mark.parametrize("n_radii", [3, 40])
@pytest.mark.parametrize("weighted", [(0, 0), (1, 0), (0, 1), (1, 1)], ids=str)
def test_count_neighbors_by_radius_and_by_bin(n_radii, weighted):
    A, B, rng = lattice(0, 70), lattice(1, 90), R(2)
    radii = rng.integers(0, 12, n_radii) / 2
    weights = [
        rng.normal(size=len(X)) if w else None for X, w in zip((A, B), weighted, strict=True)
    ]
    products = np.outer(
        *(np.ones(len(X)) if w is None else w for X, w in zip((A, B), weights, strict=True))
    )
    expected = np.array([products[all_distances(A, B) <= r].sum() for r in radii])

    found = KDTree(A).count_neighbors(KDTree(B), radii, weights=tuple(weights))
    assert_allclose(found, expected, rtol=0, atol=1e-10)
    order = np.argsort(radii)
    found = KDTree(A).count_neighbors(KDTree(B), radii[order], 2, tuple(weights), cumulative=False)
    assert_allclose(found, np.diff(expected[order], prepend=0), rtol=0, atol=1e-10)


@pytest.mark.parametrize("weights", [None, "shared", "different"])
def test_count_neighbors_with_itself_counts_both_orders_and_each_point(weights):
    X, radii = lattice(0, 400), [0, 1, 2.5]
    first, second = np.ones((2, 400)) if weights is None else R(1).normal(size=(2, 400))
    products = np.outer(first, first if weights == "shared" else second)
    given = {None: None, "shared": first, "different": (first, second)}[weights]
    tree = KDTree(X)
    assert_allclose(
        tree.count_neighbors(tree, radii, weights=given),
        [products[all_distances(X, X) <= r].sum() for r in radii],
    )


@pytest.mark.parametrize("output_type", ["dok_matrix", "dok_array"])
def test_a_dok_result_is_what_scipy_would_make(output_type):
    tree = KDTree(lattice(0, 60))
    found = tree.sparse_distance_matrix(tree, 2, output_type=output_type)
    expected = tree.sparse_distance_matrix(tree, 2, 2, output_type.replace("dok", "coo")).todok()
    assert (type(found), found.shape, found.dtype) == (type(expected), (60, 60), expected.dtype)
    assert list(found.items()) == list(expected.items())
    assert type(found[0, 0]) is type(expected[0, 0])


@pytest.mark.parametrize("enabled", [True, False])
def test_making_containers_leaves_the_cycle_collector_as_it_was(enabled):
    tree = KDTree(LINE)
    (gc.enable if enabled else gc.disable)()
    try:
        tree.query_pairs(1), tree.query_ball_tree(tree, 1), tree.sparse_distance_matrix(tree, 1)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


@pytest.mark.parametrize("other_class", [KDTree, scipy.spatial.KDTree])
@pytest.mark.parametrize(("own_box", "other_box"), [(8, None), (None, 8)])
def test_the_other_tree_is_searched_in_this_trees_box(other_class, own_box, other_box):
    A, B = lattice(0, 50), lattice(1, 60)
    found = KDTree(A, boxsize=own_box).query_ball_tree(other_class(B, boxsize=other_box), 2)
    assert found == lists_of(all_distances(A, B, boxsize=own_box) <= 2)


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, np.inf])
def test_a_returned_distance_is_inside_a_radius_and_outside_an_upper_bound(p):
    tree, Q = KDTree(R(0).random((200, 3))), R(1).random((100, 3))
    distances, ids = tree.query(Q, p=p)
    assert tree.query_ball_point(Q, distances, p).tolist() == ids[:, None].tolist()
    for q, distance in zip(Q, distances, strict=True):
        assert tree.query(q, p=p, distance_upper_bound=distance) == (np.inf, 200)


def test_eps_keeps_within_its_bounds():
    X = R(0).random((400, 3))
    tree, matrix = KDTree(X), all_distances(X, X)
    assert (tree.query(X, 5, eps=0.5)[0] <= 1.5 * np.sort(matrix)[:, :5]).all()
    assert tree.query_ball_point(X, 0.3, eps=0.5).tolist() == lists_of(matrix <= 0.3)
    assert KDTree([[0.0], [0.1 + 0.2]]).query_pairs(0.3, eps=1e-9) == {(0, 1)}


def test_zero_distances_are_stored_entries():
    tree = KDTree([[0], [0], [5]])
    for output_type in "dok_matrix", "coo_matrix":
        matrix = tree.sparse_distance_matrix(tree, 1, output_type=output_type).tocsr()
        assert matrix.indices.tolist() == [0, 1, 0, 1, 2]


def test_points_beyond_a_periodic_box_wrap():
    tree = KDTree([[10.0], [-1.0], [23.0]], boxsize=10)
    assert_array_equal(tree.query([0.5], k=3), ([0.5, 1.5, 2.5], [0, 1, 2]))
    assert tree.query_pairs(1) == {(0, 1)}


@pytest.mark.parametrize(("scale", "p"), [(100, 400), (1e200, 2), (1e-200, 2)])
def test_extreme_scales(scale, p):
    found = KDTree(LINE * scale).query([1.9 * scale], p=p)
    assert found == (pytest.approx(0.1 * scale, rel=1e-12, abs=0), 2)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, pd.DataFrame, np.ndarray.tolist, np.ma.array, np.float32, np.uint8],
    ids=lambda form: form.__name__,
)
def test_array_forms_give_the_clean_answer(form):
    X, Q = 2 * lattice(0, 80), 2 * lattice(1, 9)
    tree, clean = KDTree(form(X)), KDTree(X)
    assert_array_equal(tree.data, X, strict=True)
    assert_array_equal(tree.query(form(Q), 3), clean.query(Q, 3))
    assert tree.query_ball_point(form(Q), 4).tolist() == clean.query_ball_point(Q, 4).tolist()


def test_the_tree_owns_its_data():
    X = lattice(0, 50)
    tree = KDTree(X)
    X[:] = 0
    assert_array_equal(tree.data, lattice(0, 50))
    assert_array_equal((tree.mins, tree.maxes), (tree.data.min(axis=0), tree.data.max(axis=0)))
    assert tree.query_ball_tree(tree, 2) == lists_of(all_distances(tree.data, tree.data) <= 2)
    for other in tree, pickle.loads(pickle.dumps(tree)):
        with pytest.raises(ValueError, match="read-only"):
            other.data[0] = 1


def test_a_tree_pickles_after_its_nodes_were_walked():
    tree = KDTree(lattice(0, 50), leafsize=4, boxsize=8)
    assert tree.tree.children == 50
    other = pickle.loads(pickle.dumps(tree))
    assert_array_equal(other.query(tree.data, 3, p=1), tree.query(tree.data, 3, p=1))
    assert_array_equal(other.indices, scipy.spatial.KDTree(tree.data, leafsize=4).indices)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("KDTree([[0.0], [np.nan]])", ValueError, "data.*row 1"),
        ("KDTree(np.ma.masked_equal(LINE, 1))", ValueError, "data.*mask"),
        ("KDTree(LINE * 1j)", TypeError, "data.*complex"),
        ("KDTree(LINE, leafsize=0)", ValueError, "leafsize"),
        ("KDTree(LINE, boxsize=[1, 2])", ValueError, "boxsize"),
        ("KDTree(LINE, boxsize=-1)", ValueError, "boxsize"),
        ("tree.query([[0], [np.inf]])", ValueError, "x.*row 1"),
        ("tree.query(np.ma.masked_equal(LINE, 1))", ValueError, "x.*mask"),
        ("tree.query([0, 0])", ValueError, "x "),
        ("tree.query(LINE, k=0)", ValueError, "k must"),
        ("tree.query(LINE, k=[0])", ValueError, "k must"),
        ("tree.query(LINE, k=[])", ValueError, "k must"),
        ("tree.query(LINE, k=None)", ValueError, "k must"),
        ("tree.query(LINE, p=0)", ValueError, "p must"),
        ("tree.query(LINE, p=np.nan)", ValueError, "p must"),
        ("tree.query(LINE, workers=0)", ValueError, "workers"),
        ("tree.query_ball_point(LINE, [1, 2])", ValueError, "r has shape"),
        ("tree.query_ball_point(LINE, np.ma.masked_equal([1, 2, 3], 2))", ValueError, "r .*mask"),
        ("tree.query(LINE, distance_upper_bound=None)", TypeError, "distance_upper_bound"),
        ("tree.query(LINE, p=10**400)", ValueError, "p has"),
        ("tree.query(np.array([['NaT']], 'M8[s]'))", ValueError, "x has NaN"),
        ("tree.query(pd.DataFrame({'a': [np.nan]}))", ValueError, "x has NaN.*column 'a'"),
        ("tree.query_ball_point(LINE, None)", TypeError, "r must"),
        ("tree.query_pairs('far')", TypeError, "r must"),
        ("tree.query_ball_tree(LINE, 1)", TypeError, "other"),
        ("tree.query_ball_tree(KDTree([[0, 0]]), 1)", ValueError, "2 dimensions"),
        ("tree.query_pairs(1, output_type='list')", ValueError, "output_type"),
        ("tree.count_neighbors(tree, [1, np.nan])", ValueError, "position 1"),
        ("tree.count_neighbors(tree, [2, 1], cumulative=False)", ValueError, "ascend"),
        ("tree.count_neighbors(tree, 1, weights=[1, 1])", ValueError, r"weights.*\(3,\)"),
        ("tree.count_neighbors(tree, 1, weights=[1, np.nan, 1])", ValueError, "position 1"),
        ("tree.count_neighbors(KDTree(LINE), 1, weights=[1, 1, 1])", ValueError, "tuple"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        eval(call, globals(), {"tree": KDTree(LINE)})
