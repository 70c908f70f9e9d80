"""`NearestNeighbors` through every kind of search."""

import signal
import time

import numpy as np
import pytest
from neighbor_definitions import distance_table, nearest, shrink_chunks, tied_table
from numpy.testing import assert_allclose, assert_array_equal
from processes import posix_only
from scipy.sparse import csr_array, csr_matrix, dok_matrix, eye_array
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import DistanceMetric

from vicinal import KNeighborsRegressor, NearestNeighbors

X, _, QUERIES = tied_table(n_rows=60, n_queries=40)


def as_distances(rows):
    return cdist(rows, X)


def as_full_graph(rows):
    table = as_distances(rows)
    return csr_matrix((table.ravel(), np.indices(table.shape).reshape(2, -1)))


# Each gives Euclidean distances: the metric, and the forms of the training rows and the queries.
ROUTES = {
    "index": ("euclidean", np.asarray, np.asarray),
    "index, sparse queries": ("euclidean", np.asarray, csr_array),
    "sparse": ("euclidean", csr_matrix, csr_array),
    "sparse, dense queries": ("l2", csr_array, np.asarray),
    "callable": (lambda a, b: np.sqrt((a - b) @ (a - b)), np.asarray, np.asarray),
    "object": (DistanceMetric.get_metric("euclidean"), np.asarray, csr_array),
    "matrix": ("precomputed", as_distances, as_distances),
    "graph": ("precomputed", as_full_graph, as_full_graph),
}


@pytest.mark.parametrize("Q", [QUERIES, None], ids=["queries", "self"])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_has_one_order_and_one_boundary(monkeypatch, route, Q):
    shrink_chunks(monkeypatch)
    metric, training_form, query_form = ROUTES[route]
    search = NearestNeighbors(metric=metric, n_jobs=2).fit(training_form(X))
    queries = None if Q is None else query_form(Q)
    table = distance_table(X, Q)
    distances, ids = search.kneighbors(queries, 7)
    assert_array_equal(distances, nearest(table, 7)[0], strict=True)
    assert_array_equal(ids, nearest(table, 7)[1], strict=True)

    radii = distances[:, -1]
    by_row = search.radius_neighbors(queries, radii, return_distance=False)
    sorted_distances, by_distance = search.radius_neighbors(queries, radii, sort_results=True)
    for query, row in enumerate(table):
        inside = np.flatnonzero(row <= radii[query])
        assert_array_equal(by_row[query], inside)
        assert_array_equal(by_distance[query], inside[np.argsort(row[inside], kind="stable")])
        assert_array_equal(sorted_distances[query], np.sort(row[inside]))


@pytest.mark.filterwarnings("ignore:p=0.5", "ignore:Mind that")
@pytest.mark.parametrize(
    ("options", "form"),
    [
        *(
            ({"metric": name}, np.asarray)
            for name in ["l1", "infinity", "cosine", "haversine", "sqeuclidean", "braycurtis"]
        ),
        ({"p": 3}, np.asarray),
        ({"p": 0.5, "metric_params": {"w": np.array([1.0, 3.0])}}, np.asarray),
        ({"p": None, "metric_params": {"p": 1.5, "w": np.array([1.0, 3.0])}}, np.asarray),
        ({"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 3.0])}}, np.asarray),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.eye(2) + 0.5}}, np.asarray),
        ({"metric": "pyfunc", "metric_params": {"func": lambda a, b: abs(a - b).sum()}}, np.array),
        ({"metric": "cosine"}, csr_matrix),
        ({"metric": "manhattan"}, csr_matrix),
    ],
)
def test_metrics_mean_what_they_do_in_scikit_learn(options, form):
    rows, queries = map(form, np.random.default_rng(0).random((2, 40, 2)))
    theirs = neighbors.NearestNeighbors(**options).fit(rows)
    ours = NearestNeighbors(algorithm="kd_tree", **options).fit(rows)
    assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-12)
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_.keys() == theirs.effective_metric_params_.keys()


@pytest.mark.parametrize(
    "options",
    [{"metric": "haversine"}, {"metric": "mahalanobis", "metric_params": {"V": [[4, 1], [1, 9]]}}],
)
def test_leave_one_out_in_chunks_under_a_transforming_metric(monkeypatch, options):
    rows = np.random.default_rng(0).random((60, 2))
    model = KNeighborsRegressor(**options).fit(rows, rows[:, 0])
    _, ids = model.kneighbors()
    shrink_chunks(monkeypatch)
    assert_array_equal(model.predict(None), rows[ids, 0].mean(axis=1))


def test_a_fractional_p_warns_and_never_returns_a_false_inf():
    with pytest.warns(UserWarning, match="triangle"):
        search = NearestNeighbors(p=0.001).fit(X)
    with pytest.raises(ValueError, match="range"):
        search.kneighbors(X + 0.5)


def test_p_zero_counts_the_coordinates_that_differ():
    table = (QUERIES[:, None] != X).sum(axis=2)
    assert_array_equal(NearestNeighbors(p=0).fit(X).kneighbors(QUERIES), nearest(table, 5))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_far_from_the_origin(form):
    rows = form(1.7e9 + np.arange(4.0)[:, None])
    search = NearestNeighbors(n_neighbors=2).fit(rows)
    assert_array_equal(search.kneighbors(rows[3:]), [[[0, 1]], [[3, 2]]])
    assert_array_equal(search.radius_neighbors(rows[3:], 1)[1][0], [2, 3])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_the_sparse_screen_keeps_every_neighbour_at_mixed_scales(metric):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(30, 4)) * 10.0 ** rng.integers(-9, 9, (30, 1))
    rows = np.repeat(centres, 10, axis=0) * (1 + 1e-8 * rng.normal(size=(300, 4)))
    rows[:, 0] = np.repeat(centres[:, 1], 10) * 1e9
    distances, ids = NearestNeighbors(metric=metric).fit(csr_array(rows)).kneighbors()
    table = cdist(rows, rows, metric) + np.diag(np.full(300, np.inf))
    assert_array_equal(ids, nearest(table, 5)[1])
    assert_allclose(distances, nearest(table, 5)[0])


@pytest.mark.filterwarnings("ignore:p=0.5")
@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({"p": 2}, csr_array),
        ({"p": 1}, csr_array),
        ({"p": 2, "metric_params": {"w": [4, 1, 1]}}, csr_array),
        ({"metric": "nan_euclidean"}, np.asarray),
        ({"p": 0.5}, np.asarray),
    ],
)
@pytest.mark.parametrize("exponents", [[-1000], [1000], [-1000, -600, -520, 0, 470, 520, 1000]])
def test_any_distance_that_float64_holds_is_returned(options, form, exponents):
    rng = np.random.default_rng(0)
    rows, queries = np.ldexp(rng.integers(-3, 4, (2, 70, 3)), rng.choice(exponents, (2, 70, 1)))
    gaps = abs(queries[:, None] - rows) * ([2, 1, 1] if "metric_params" in options else 1)
    p, units = options.get("p", 2), np.ldexp(1.0, np.frexp(gaps.max(axis=2))[1])
    table = ((gaps / units[..., None]) ** p).sum(axis=2) ** (1 / p) * units
    search = NearestNeighbors(**options).fit(form(rows))
    assert_searches_as(table, search, queries, rtol=1e-14)


@pytest.mark.parametrize(("metric", "form"), [("l2", csr_array), ("nan_euclidean", np.asarray)])
def test_tiny_gaps_beside_ordinary_values(metric, form):
    search = NearestNeighbors(n_neighbors=3, metric=metric)
    search.fit(form([[1, 3e-170], [1, 1e-170], [0, 0], [1e200, 0]]))
    assert_array_equal(search.kneighbors([[1, 0]]), [[[1e-170, 3e-170, 1]], [[1, 0, 2]]])


def test_a_huge_value_where_the_query_has_a_gap():
    search = NearestNeighbors(n_neighbors=1, metric="nan_euclidean").fit(
        [[5, 5], [1e300, 1], [7, 7]]
    )
    assert_array_equal(search.kneighbors([[np.nan, 1]]), [[[0]], [[1]]])


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_sparse_cosine_distances_near_zero_keep_their_digits(scale):
    rows = csr_array(np.array([[1, 1, 0], [1, 1, 1e-10], [0, 0, 1], [1, 0, 0]]) * scale)
    distances, ids = NearestNeighbors(n_neighbors=4, metric="cosine").fit(rows).kneighbors(rows[:1])
    assert_array_equal(ids, [[0, 1, 3, 2]])
    assert_allclose(distances, [[0, 2.5e-21, 1 - 0.5**0.5, 1]], rtol=1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_common_and_rare_sparse_columns(monkeypatch, metric):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 300)) * (rng.random((200, 300)) < 1 / np.arange(1, 301))
    search = NearestNeighbors(metric=metric).fit(csr_array(rows[:150]))
    distances, _ = at_once = search.kneighbors(rows[150:])
    assert_allclose(distances, nearest(cdist(rows[150:], rows[:150], metric), 5)[0], atol=1e-12)
    shrink_chunks(monkeypatch)
    assert_array_equal(search.kneighbors(rows[150:]), at_once)


@pytest.mark.parametrize("p", [1, 2])
def test_sparse_feature_weights(p):
    model = KNeighborsRegressor(feature_weights=[4, 0, 0.5], p=p)
    dense, sparse = (
        model.fit(form(X), X[:, 0]).kneighbors(QUERIES) for form in (np.asarray, csr_array)
    )
    assert_array_equal(sparse, dense)


def test_an_empty_sparse_row_is_at_cosine_distance_one():
    search = NearestNeighbors(n_neighbors=2, metric="cosine").fit(csr_array([[0, 0], [3, 0]]))
    assert_array_equal(search.kneighbors([[1, 0], [0, 0]]), [[[0, 1], [1, 1]], [[1, 0], [0, 1]]])


def test_undefined_distances_come_last():
    search = NearestNeighbors(n_neighbors=3, metric="nan_euclidean")
    distances, ids = search.fit([[np.nan, 1], [5, 1], [2, 1]]).kneighbors([[1, np.nan]])
    assert_array_equal(ids, [[2, 1, 0]])
    assert np.isnan(distances[0, 2])
    assert_array_equal(search.radius_neighbors([[1, np.nan]], np.inf)[1][0], [1, 2])


def assert_searches_as(table, search, queries, k=7, **tolerance):
    """Distances are those of the table, and both kinds of query agree on their order."""
    all_distances, all_ids = search.kneighbors(queries, table.shape[1])
    found = np.empty_like(table)
    np.put_along_axis(found, all_ids, all_distances, axis=1)
    assert_allclose(found, table, **{"rtol": 0} | tolerance)
    distances, _ = expected = nearest(found, k)
    assert_array_equal(search.kneighbors(queries, k), expected)
    radii = np.nan_to_num(distances[:, -1])
    within = search.radius_neighbors(queries, radii, return_distance=False)
    for ids, row, radius in zip(within, found, radii, strict=True):
        assert_array_equal(ids, np.flatnonzero(row <= radius))


@pytest.mark.parametrize(
    "metric", ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
)
def test_boolean_metrics_equal_scipys(monkeypatch, metric):
    shrink_chunks(monkeypatch)
    rng = np.random.default_rng(0)
    rows, queries = rng.random((2, 80, 9)) < np.linspace(0, 1, 80)[:, None]
    search = NearestNeighbors(metric=metric).fit(rows)
    assert_searches_as(cdist(queries, rows, metric), search, queries)
    with pytest.warns(DataConversionWarning, match="True"):
        assert_array_equal(search.kneighbors(queries * -0.5), search.kneighbors(queries))


@pytest.mark.parametrize("metric", ["braycurtis", "canberra"])
@pytest.mark.parametrize("n_rows", [7, 32, 301])
def test_ratios_with_zeros_and_negative_values(metric, n_rows):
    rows, queries = np.random.default_rng(0).integers(-1, 3, (2, n_rows, 3)).astype(float)
    search = NearestNeighbors(metric=metric).fit(rows)
    distances, ids = neighbors.NearestNeighbors(metric=metric).fit(rows).kneighbors(queries, n_rows)
    table = np.take_along_axis(distances, ids.argsort(axis=1), axis=1)
    assert_searches_as(table, search, queries, rtol=1e-14)


@pytest.mark.parametrize("n_rows", [1, 2, 9, 33, 70, 200])
def test_a_callable_may_return_any_number(n_rows):
    values = [-np.inf, -2, -1, -0.0, 0, 1, np.inf, np.nan]
    table = np.random.default_rng(0).choice(values, (n_rows, n_rows))
    rows = np.arange(n_rows)[:, None]
    search = NearestNeighbors(metric=lambda a, b: table[int(a[0]), int(b[0])]).fit(rows)
    for k in {1, n_rows // 3 + 1, n_rows}:
        assert_array_equal(search.kneighbors(rows[:20], k), nearest(table[:20], k))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_the_storage_of_sparse_rows_changes_nothing(metric):
    rng = np.random.default_rng(0)
    values, columns = rng.integers(-3, 4, 400) / 1.0, rng.integers(0, 30, 400)
    offsets = np.sort([0, 0, 400, *rng.integers(0, 400, 60)])
    untidy = csr_array((values, columns, offsets), shape=(62, 30))
    search, tidy = (
        NearestNeighbors(metric=metric).fit(rows) for rows in (untidy, csr_array(untidy.toarray()))
    )
    assert_array_equal(search.kneighbors(), tidy.kneighbors())
    assert_array_equal(search.kneighbors(untidy), tidy.kneighbors(untidy.toarray()))
    empty = NearestNeighbors(n_neighbors=2, metric=metric).fit(csr_array((3, 30)))
    assert_array_equal(empty.kneighbors()[1], [[1, 2], [0, 2], [0, 1]])
    untidy.indices[5] = 30
    with pytest.raises(ValueError, match="ind"):
        search.kneighbors(untidy)


@pytest.mark.parametrize("scale", [1, 2.0**600, 2.0**-600])
def test_correlation_with_ties_and_constant_rows(monkeypatch, scale):
    shrink_chunks(monkeypatch)
    rows, queries = np.random.default_rng(0).integers(0, 3, (2, 150, 4)).astype(float)
    table = cdist(queries, rows, "correlation")
    assert np.isnan(table).all(axis=1).any()
    search = NearestNeighbors(metric="correlation").fit(rows * scale)
    assert_searches_as(table, search, queries, atol=1e-14)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_gaps_far_from_the_origin(monkeypatch, offset):
    shrink_chunks(monkeypatch)
    rng = np.random.default_rng(0)
    values = rng.integers(0, 5, (2, 150, 4)) + offset * rng.integers(0, 3, (2, 150, 1))
    rows, queries = np.where(rng.random(values.shape) < 0.4, np.nan, values)
    squares = np.ma.masked_invalid((queries[:, None] - rows) ** 2)
    table = np.sqrt(4 * squares.mean(axis=2)).filled(np.nan)
    search = NearestNeighbors(metric="nan_euclidean").fit(rows)
    assert_searches_as(table, search, queries, rtol=1e-14)


def test_a_graph_in_any_order_with_rows_of_any_length():
    rng = np.random.default_rng(0)
    table = np.where(rng.random((60, 60)) < 0.5, as_distances(X), np.nan)
    ids = [rng.permutation(np.flatnonzero(row >= 0)) for row in table]
    ids[::2] = [np.argsort(row, kind="stable")[: (row >= 0).sum()] for row in table[::2]]
    values = np.concatenate([row[columns] for row, columns in zip(table, ids, strict=True)])
    graph = csr_array((values, np.concatenate(ids), np.cumsum([0, *map(len, ids)])))
    search = NearestNeighbors(metric="precomputed").fit(graph)
    assert_array_equal(search.kneighbors(graph), nearest(table, 5))
    assert_array_equal(graph.data, values)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "row 41"), (np.inf, "row 41"), (-1, "Neg")]
)
def test_a_bad_precomputed_distance_in_a_later_block(monkeypatch, dtype, value, message):
    shrink_chunks(monkeypatch)
    table = as_distances(X).astype(dtype)
    table[0, 0] = -0.0
    search = NearestNeighbors(metric="precomputed").fit(table)
    table[41, 3] = value
    for call in (search.kneighbors, search.fit):
        with pytest.raises(ValueError, match=message):
            call(table)


def test_a_graph_without_its_diagonal_keeps_its_nearest_neighbour():
    graph = NearestNeighbors().fit(X).kneighbors_graph(mode="distance")
    search = NearestNeighbors(n_neighbors=3, metric="precomputed").fit(graph)
    assert_array_equal(search.kneighbors(), nearest(distance_table(X, None), 3))
    with pytest.raises(ValueError, match="must store at least 6"):
        search.kneighbors(graph, 6)


def test_fit_takes_the_rows_of_an_estimator_or_a_tree():
    for source in (NearestNeighbors().fit(X), neighbors.NearestNeighbors().fit(X)):
        assert_array_equal(NearestNeighbors().fit(source)._fit_X, X)
    assert_array_equal(NearestNeighbors().fit(neighbors.BallTree(X))._fit_X, X)


@pytest.mark.parametrize(
    ("options", "rows", "error", "message"),
    [
        ({"metric": "precomputed"}, X, ValueError, "square"),
        ({"metric": "precomputed"}, -np.eye(3), ValueError, "Negative"),
        ({"metric": "precomputed"}, dok_matrix(np.eye(3)), TypeError, "dok"),
        ({"metric": "chebyshev"}, csr_array(X), ValueError, "toarray"),
        ({"metric": "seuclidean"}, X, ValueError, '"V"'),
        ({"metric_params": {"w": [1, -1, 1]}}, X, ValueError, "position 1"),
        ({"metric": "haversine"}, [[48.9, 2.4], [51.5, -0.1]], ValueError, "radians"),
        ({"p": np.nan}, X, ValueError, "'p'"),
        ({"p": None}, X, ValueError, "value of p"),
    ],
)
def test_bad_fits(options, rows, error, message):
    with pytest.raises(error, match=message):
        NearestNeighbors(**options).fit(rows)


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("kneighbors", (X, 0), ValueError, "n_neighbors"),
        ("kneighbors", (X, 1.5), TypeError, "n_neighbors"),
        ("kneighbors", (X, [0]), TypeError, "n_neighbors"),
        ("kneighbors", (X, 61), ValueError, "too many"),
        ("kneighbors", (None, 60), ValueError, "its own neighbour"),
        ("kneighbors", (X[:, :2],), ValueError, "features"),
        ("kneighbors", (X[:0],), ValueError, "0 sample"),
        ("kneighbors_graph", (X, 1, "weights"), ValueError, "mode"),
        ("radius_neighbors", (X, np.nan), ValueError, "radius"),
        ("radius_neighbors", (X, [1, 2]), ValueError, "radius"),
    ],
)
def test_bad_queries(method, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(NearestNeighbors().fit(X), method)(*arguments)


@pytest.mark.parametrize("dtype", ["f2", ">f8"])
def test_dense_queries_of_a_type_that_sparse_matrices_lack(dtype):
    search = NearestNeighbors(n_neighbors=2).fit(csr_array([[0, 0], [3, 4]]))
    assert_array_equal(search.kneighbors(np.array([[3, 0]], dtype)), ([[3, 4]], [[0, 1]]))


@posix_only
@pytest.mark.parametrize("method", ["kneighbors", "radius_neighbors"])
def test_ctrl_c_stops_one_long_query_that_ties_with_every_row(method):
    rows, query = eye_array(20_000, 200_000, format="csr"), csr_array(np.ones((1, 200_000)))
    search = NearestNeighbors(radius=np.inf).fit(rows)
    before = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        started = time.thread_time()
        signal.setitimer(signal.ITIMER_PROF, 0.1)
        with pytest.raises(KeyboardInterrupt):
            getattr(search, method)(query)
        assert time.thread_time() - started < 1
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert_array_equal(search.kneighbors(rows[[7]], 2)[1], [[7, 0]])
