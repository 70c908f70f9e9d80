"""The shapes, boundaries and options of the native queries."""

import numpy as np
import oracle
import pytest
from driver import STRUCTURES, assert_same

import vicinal

RNG = np.random.default_rng(0)
X, Q = RNG.random((700, 3)), RNG.random((24, 3))

pytestmark = pytest.mark.parametrize("structure", [*STRUCTURES, vicinal.build_index])


@pytest.mark.parametrize("shape", [(), (1,), (24,), (2, 3, 4), (0,), (2, 0)])
def test_queries_keep_their_leading_shape(structure, shape):
    index, count = structure(X), int(np.prod(shape))
    queries, radii = Q[:count].reshape(*shape, 3), np.linspace(0, 0.3, count)
    for k in (1, 4):
        expected = tuple(array.reshape(*shape, k) for array in oracle.query(X, Q[:count], k))
        assert_same(index.query(queries, k), expected)
    hits = oracle.query_radius(X, Q[:count], radii)
    assert_same(index.query_radius(queries, radii.reshape(shape)), hits)
    assert_same(index.count_radius(queries, radii.reshape(shape)), np.diff(hits[0]).reshape(shape))


def test_no_points(structure):
    index = structure(np.empty((0, 3)))
    assert len(index) == 0
    assert_same(index.query(Q, 2), (np.full((24, 2), np.inf), np.zeros((24, 2), np.int64)))
    assert index.query_self(2)[1].shape == (0, 2)
    assert index.query_radius(Q, np.inf).tocsr().shape == (24, 0)
    assert not index.count_radius(Q, np.inf).any()
    assert index.query_pairs(1).shape == (0, 2)


def test_a_missing_neighbour_is_infinitely_far_and_one_past_the_last_id(structure):
    index, padded = structure([[0], [3]]), ([[1, np.inf, np.inf]], [[0, 2, 2]])
    np.testing.assert_equal(index.query([[1]], 3), ([[1, 2, np.inf]], [[0, 1, 2]]))
    np.testing.assert_equal(index.query([[1]], 3, max_distance=1), padded)
    np.testing.assert_equal(index.query([[1]], 3, mask=[True, False]), padded)
    np.testing.assert_equal(index.query([[1]], mask=[False, False]), ([[np.inf]], [[2]]))
    np.testing.assert_equal(structure([[5]]).query_self(), ([[np.inf]], [[1]]))


def test_radii_of_zero_and_infinity(structure):
    index = structure([[0], [0], [1e150], [-0.0]])
    assert index.query_radius([[0]], 0).ids.tolist() == [0, 1, 3]
    assert index.query_radius([[0]], np.inf).ids.tolist() == [0, 1, 3, 2]
    assert index.count_radius(None, 1e300).tolist() == [3, 3, 3, 3]
    assert index.query_pairs(0).tolist() == [[0, 1], [0, 3], [1, 3]]


def test_a_radius_for_each_stored_point(structure):
    radii = np.linspace(0, 0.2, len(X))
    assert_same(structure(X).query_radius(None, radii), oracle.query_radius(X, None, radii))


def test_a_max_distance_for_each_query(structure):
    limits = oracle.query(X, Q, 3)[0][:, -1]
    found = structure(X).query(Q, 6, max_distance=limits)[1] < len(X)
    assert (found == (np.arange(6) < 3)).all()


@pytest.mark.parametrize("r", [0.1, 0.9])
def test_hits_in_id_order_and_as_a_sparse_array(structure, r):
    distances = oracle.root(oracle.sums(X, Q))
    hits = structure(X).query_radius(Q, r, order="id")
    assert_same(hits.ids, np.nonzero(distances <= r)[1])
    assert_same(hits.distances, distances[distances <= r])
    assert_same(structure(X).query_radius(Q, r).tocsr().toarray(), distances * (distances <= r))


def test_zero_distances_are_stored_in_a_graph(structure):
    graph = structure([[0], [0], [5]]).query_radius(None, 1).tocsr().tocoo()
    assert graph.shape == (3, 3)
    assert list(zip(graph.row, graph.col, graph.data, strict=True)) == [(0, 1, 0), (1, 0, 0)]


@pytest.mark.parametrize("order", ["distance", "id"])
@pytest.mark.parametrize("own", [False, True])
def test_short_and_long_rows_in_one_call(structure, order, own, monkeypatch):
    """Brute force keeps short rows as it counts, while it has room, and searches others again."""
    monkeypatch.setattr("vicinal.index.query.answers.KEPT_HITS_BESIDES", 0)
    points = np.random.default_rng(0).random((900, 10))
    queries, radii = None if own else points[::-1], np.resize([0, 3, 0.9, 0.5, 1.1], 900)
    offsets, ids, distances = oracle.query_radius(points, queries, radii)
    if order == "id":
        places = np.lexsort((ids, np.arange(900).repeat(np.diff(offsets))))
        ids, distances = ids[places], distances[places]
    hits = structure(points).query_radius(queries, radii, order=order)
    assert_same(hits, (offsets, ids, distances))


@pytest.mark.parametrize(
    "form",
    [
        lambda q: q.tolist(),
        lambda q: tuple(map(int, q)),
        lambda q: list(q),
        lambda q: q.astype(np.int16),
        lambda q: q.astype(">f8"),
        lambda q: q.astype(np.float32).repeat(2)[::2],
        lambda q: q[::-1].copy()[::-1],
    ],
)
@pytest.mark.parametrize("boxsize", [None, 9])
def test_one_query_in_any_form(structure, form, boxsize):
    index = structure(X * 9, boxsize=boxsize)
    for query in np.array([[1.0, 8, 3], [9, -1, 20]]):
        hits = oracle.query_radius(X * 9, [query], 2, boxsize=boxsize)
        assert_same(index.query_radius(form(query), 2), hits)
        assert index.count_radius(form(query), np.float64(2)) == len(hits[1])
        nearest = oracle.query(X * 9, [query], 3, boxsize=boxsize)
        assert_same(index.query(form(query), 3), tuple(array[0] for array in nearest))


def test_a_loop_of_single_queries_through_the_screen(structure):
    points, queries = np.split(np.random.default_rng(0).normal(size=(1200, 12)), [1000])
    index, expected = structure(points), oracle.query(points, queries, 4)
    for query, distances, ids in zip(queries, *expected, strict=True):
        assert_same(index.query(query, 4), (distances, ids))
        assert_same(index.query_radius(query, distances[-1]).ids, ids)


@pytest.mark.parametrize("eps", [0.1, 1, 50])
@pytest.mark.parametrize(
    "metric", [{"p": 1}, {"p": 2}, {"p": 3}, {"p": np.inf}, {"p": 0}, {"metric": "cosine"}], ids=str
)
def test_eps_bounds_the_error_of_each_distance(structure, metric, eps):
    points, queries = np.split(np.random.default_rng(0).integers(1, 30, (3100, 5)), [3000])
    index = structure(points, **metric)
    true_distances, true_ids = index.query(queries, len(points))
    distances, ids = index.query(queries, 5, eps=eps)
    assert (distances <= (1 + eps) * true_distances[:, :5]).all()
    assert (np.diff(np.sort(ids)) > 0).all()
    assert_same(
        distances,
        np.take_along_axis(true_distances, np.take_along_axis(true_ids.argsort(), ids, 1), 1),
    )


def test_progress_shows_a_bar_and_changes_nothing(structure, capsys):
    pytest.importorskip("tqdm")
    assert_same(structure(X).query(Q, 3, progress=True), oracle.query(X, Q, 3))
    assert "24/24" in capsys.readouterr().err


def test_repr_names_the_structure_and_its_size(structure):
    index = structure(X)
    assert isinstance(index, vicinal.Index)
    assert repr(index).startswith(f"<{type(index).__name__}: 700 points")


@pytest.mark.parametrize("p", [2, 3])
def test_eps_bounds_the_error_of_each_sum(structure, p):
    points, queries = np.split(np.random.default_rng(0).random((9000, 7)), [8000])
    index = structure(points, p=p).with_sums()
    assert (index.query(queries, 5, eps=0.5)[0] <= 1.5 * index.query(queries, 5)[0]).all()


def test_the_graph_of_the_stored_points_is_by_id_after_removals(structure):
    index = structure([[0], [1], [3], [9], [4]])
    index.remove({0, 4})
    graph = index.query_radius(None, 2).tocsr()
    assert graph.shape == (5, 5)
    assert dict(graph.todok().items()) == {(1, 2): 2, (2, 1): 2}
