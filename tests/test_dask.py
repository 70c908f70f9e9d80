import gc
import os
import time
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import oracle
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from numpy.testing import assert_array_equal

import vicinal
from vicinal.dask import ShardedIndex, routing, sharded
from vicinal.dask.keys import Keys
from vicinal.dask.shard import Shard

R = np.random.default_rng

numpy_or_dask = pytest.mark.parametrize("lazy", [False, True], ids=["numpy", "dask"])


@pytest.fixture(scope="module")
def client():
    """Not the default client, so that tests without it run on Dask's local scheduler."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Even with no dashboard the scheduler opens an HTTP port; let it be any free one.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS=1 here, for every later test.
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler="distributed"), client.as_current():
        yield


def strips(n=1200, d=2):
    """Points whose chunks lie side by side."""
    points = R(0).random((n, d))
    return points[points[:, 0].argsort()]


def chunked(array, lazy=True, rows=23):
    return da.from_array(array, chunks=(rows, *array.shape[1:])) if lazy else array


def assert_same(found, expected):
    for found_array, expected_array in zip(dask.compute(*found), expected, strict=True):
        assert_array_equal(found_array, expected_array, strict=True)


def arrays_of(hits):
    (hits,) = dask.compute(hits, traverse=False)
    return hits.offsets, hits.ids, hits.distances


def assert_answers_as_one_index(X, chunks, Q, lazy=False, k=7, **options):
    index, single = ShardedIndex(da.from_array(X, chunks), **options), vicinal.KDTree(X, **options)
    expected = single.query(Q, k)
    assert_same(index.query(chunked(Q, lazy), k), expected)
    # Returned distances put points exactly on the boundary.
    r = expected[0][:, k // 2]
    assert_same(
        index.query(chunked(Q, lazy), k, max_distance=r), single.query(Q, k, max_distance=r)
    )
    hits = index.query_radius(chunked(Q, lazy), chunked(r, lazy, 17))
    assert_same(arrays_of(hits), arrays_of(single.query_radius(Q, r)))
    assert_same([index.count_radius(chunked(Q, lazy), r)], [single.count_radius(Q, r)])


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_client_that_is_not_the_default(client):
    index = ShardedIndex(chunked(strips(), rows=600), client=client)
    assert all(client.who_has(index._shards).values())
    assert_same(index.query([[0, 0]], 3), oracle.query(strips(), [[0, 0]], 3))


@numpy_or_dask
@pytest.mark.usefixtures("on_cluster")
def test_a_cluster_answers_as_one_index(lazy):
    X, Q = R(0).integers(0, 9, (600, 3)), R(1).integers(-2, 22, (40, 3)) / 2
    assert_answers_as_one_index(X, ((200, 0, 3, 397), (1, 2)), Q, lazy)


@pytest.mark.parametrize("layout", [np.asarray, R(2).permutation], ids=["sorted", "shuffled"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 0},
        {"p": 1, "feature_weights": [0.01, 3]},
        {"p": 2.5, "metric_params": {"w": [0, 1]}},
        {"p": np.inf},
        {"boxsize": [0.8, 0]},
        {"metric": "hamming"},
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"metric": "mahalanobis", "metric_params": {"V": [[2e-8, 1e-8], [1e-8, 3e-8]]}},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_every_metric(options, layout):
    X, Q = layout(strips()), R(1).uniform(-0.3, 1.3, (150, 2))
    assert_answers_as_one_index(X, (170, 2), np.vstack([Q, X[::100]]), **options)


@pytest.mark.parametrize(
    "X",
    [
        np.zeros((900, 2)),
        1.7e9 + strips(),
        (1e3 + strips(300, 20)).astype(np.float32),
        np.sort(R(0).integers(0, 5, (900, 1)), axis=0),
        np.sort(R(0).integers(0, 40, (900, 12)), axis=0) / 10,
    ],
    ids=["equal", "far", "float32", "runs", "rounded sums"],
)
def test_hard_data(X):
    assert_answers_as_one_index(X, (110, -1), np.vstack([X[::9], X[::9] + 0.5]), k=130)


@numpy_or_dask
@pytest.mark.parametrize("spare", [0, routing.SPARE_DEVIATIONS])
def test_overlapping_shards_are_asked_again_if_their_share_runs_out(monkeypatch, spare, lazy):
    monkeypatch.setattr(routing, "FEW_NEIGHBORS", 0)
    monkeypatch.setattr(routing, "SPARE_DEVIATIONS", spare)
    X = R(0).integers(0, 12, (600, 2)).astype(float)
    X[100:130] = 5  # one shard holds all the neighbours of some queries
    Q = R(1).integers(-4, 28, (90, 2)) / 2
    assert_answers_as_one_index(X, ((100, 0, 100, 3, 197, 100, 100), 2), Q, lazy, k=20)


def test_a_tie_on_a_shards_very_corner_goes_to_the_lowest_id():
    """The bound on a shard, summed in NumPy's order, must not pass the core's sum to that point."""
    for corner in R(0).random((30, 20)):
        X = np.array([corner, corner + 1, -corner, corner * (-1) ** np.arange(20) * 2])
        assert ShardedIndex(chunked(X, rows=2)).query(np.zeros(20))[1] == [0]


def test_sums_that_share_a_root_keep_their_order():
    X, Q = np.array([[1, 1.5e-8], [1, 0]]), np.zeros((1, 2))
    index = ShardedIndex(chunked(X, rows=1))
    assert_same(index.query(Q, 2), [np.array([[1.0, 1.0]]), np.array([[1, 0]])])
    assert index.query_radius(Q, 1).ids.tolist() == [1, 0]


@numpy_or_dask
@pytest.mark.parametrize("n", [0, 3])
@pytest.mark.parametrize("shape", [(2,), (0, 2), (4, 2), (3, 4, 2)], ids=str)
def test_shapes_and_padding(lazy, n, shape):
    X, Q = strips(n), R(1).random(shape)
    index, single = ShardedIndex(chunked(X, rows=2)), vicinal.KDTree(X)
    found = index.query(chunked(Q, lazy, 2), 5)
    assert [dask.is_dask_collection(part) for part in found] == [lazy, lazy]
    assert_same(found, single.query(Q, 5))
    hits = index.query_radius(chunked(Q, lazy, 2), np.inf)
    assert_same(arrays_of(hits), arrays_of(single.query_radius(Q, np.inf)))
    assert_same([index.count_radius(chunked(Q, lazy, 2), 0.5)], [single.count_radius(Q, 0.5)])


def test_numpy_queries_go_in_batches(monkeypatch):
    monkeypatch.setattr(sharded, "GRAPH_BYTES", 500)
    assert_answers_as_one_index(strips(), (300, 2), R(1).random((70, 2)))


def test_chunks_of_unknown_size():
    X = strips()
    lazy, kept = chunked(X, rows=250), X[X[:, 1] < 0.5]
    filtered = lazy[lazy[:, 1] < 0.5]
    index = ShardedIndex(filtered)
    assert (len(index), np.isnan(filtered.shape[0])) == (len(kept), True)
    assert_same(index.query(filtered, 2), oracle.query(kept, kept, 2))
    assert_same(index.query(pd.DataFrame(X[:9]), 2), oracle.query(kept, X[:9], 2))


@numpy_or_dask
def test_only_the_shards_in_reach_are_searched(lazy, monkeypatch):
    X, searched = strips(), []
    index = ShardedIndex(chunked(X, rows=100))

    def spying(search):
        return lambda shard, *args: searched.append(shard.first_id) or search(shard, *args)

    monkeypatch.setattr(Shard, "nearest", spying(Shard.nearest))
    monkeypatch.setattr(Shard, "within", spying(Shard.within))

    def shards_searched(method, query, *args, **kwargs):
        searched.clear()
        dask.compute(method(chunked(query, lazy), *args, **kwargs))
        return sorted(searched)

    assert shards_searched(index.query, X[550]) == [500]
    assert shards_searched(index.query, X[599], 5) == [500, 600]
    assert shards_searched(index.query_radius, X[599], 0.05) == [500, 600]
    assert shards_searched(index.query, X[0] + 9, max_distance=1) == []


@pytest.fixture
def on_each_search(client):
    """Have the workers call a function before each search of a shard."""

    class Hook(WorkerPlugin):
        def __init__(self, action):
            self.action = action

        def setup(self, worker):
            self.nearest = Shard.nearest

            def nearest(*args):
                self.action()
                return self.nearest(*args)

            Shard.nearest = nearest

        def teardown(self, worker):
            Shard.nearest = self.nearest

    yield lambda action: client.register_plugin(Hook(action), name="hook")
    client.unregister_worker_plugin("hook")


@numpy_or_dask
@pytest.mark.usefixtures("on_cluster")
def test_shards_stay_put_while_one_worker_has_all_the_work(client, on_each_search, lazy):
    X = strips()
    index = ShardedIndex(chunked(X, rows=100))
    before = client.who_has(index._shards)
    homes = [before[shard.key] for shard in index._shards]
    assert len({tuple(home) for home in homes}) == 2
    Q = X[50::100][[home == max(homes, key=homes.count) for home in homes]]

    on_each_search(lambda: time.sleep(0.4))
    assert_same(index.query(chunked(Q, lazy, 3)), oracle.query(X, Q, 1))
    logs = client.run(
        lambda dask_worker: [str(log["keys"]) for log in dask_worker.transfer_incoming_log]
    )
    assert not [key for key in before if key in str(logs)]


@numpy_or_dask
@pytest.mark.usefixtures("on_cluster")
def test_a_worker_killed_during_a_query(client, on_each_search, lazy, tmp_path):
    X, Q, marker = strips(), R(1).random((60, 2)), tmp_path / "killed"
    index = ShardedIndex(chunked(X, rows=200))
    workers = set(client.run(os.getpid).values())

    def kill_one_worker():
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    on_each_search(kill_one_worker)
    assert_same(index.query(chunked(Q, lazy), 5), oracle.query(X, Q, 5))
    client.wait_for_workers(2)
    assert len(workers - set(client.run(os.getpid).values())) == 1
    assert_same(index.query(chunked(Q, not lazy), 5), oracle.query(X, Q, 5))


@pytest.mark.usefixtures("on_cluster")
def test_shards_live_as_long_as_the_index_or_its_lazy_results(client):
    X = strips()
    index = ShardedIndex(chunked(X, rows=400))
    keys = {shard.key for shard in index._shards}
    assert sum(client.nbytes(list(keys), summary=False).values()) > X.nbytes
    found = index.query(chunked(X[:30]))
    del index
    gc.collect()
    assert_same(found, oracle.query(X, X[:30], 1))
    del found
    gc.collect()
    eventually(lambda: not keys & set(client.who_has()))


def with_fault(fault):
    X = np.ma.array(strips(100))
    X[57, 1] = fault
    return da.from_array(X if fault is np.ma.masked else X.data, (25, 2), asarray=False)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("ShardedIndex(strips())", TypeError, "X must be a Dask array"),
        ("ShardedIndex(da.ones(5))", ValueError, "X must be 2-D"),
        ("ShardedIndex(da.ones((5, 2)) * 1j)", TypeError, "complex"),
        ("ShardedIndex(with_fault(np.nan))", ValueError, r"X\[50:75\] has NaN in row 7"),
        ("ShardedIndex(with_fault(np.ma.masked))", ValueError, r"X\[50:75\] has a masked.*row 7"),
        ("ShardedIndex(with_fault(45), metric='haversine')", ValueError, "radians"),
        ("ShardedIndex(da.ones((5, 2)), p=0.5)", ValueError, "p must"),
        (
            "index.query(with_fault(np.inf))[0].compute()",
            ValueError,
            r"Q\[50:75\] has inf in row 7",
        ),
        ("index.query(with_fault(np.ma.masked))[0].compute()", ValueError, "masked"),
        ("index.query(with_fault(np.ma.masked).compute())", ValueError, "masked.*row 57"),
        ("index.query([[0, np.nan]])", ValueError, "Q has NaN in row 0"),
        ("index.query(da.ones((5, 3)))", ValueError, "Q must have 2 columns"),
        ("index.query([0, 0], k=0)", ValueError, "k must"),
        ("index.query([0, 0], k=10**13)", MemoryError, "GiB"),
        ("index.query([0, 0], max_distance=-1)", ValueError, "max_distance"),
        ("index.query_radius([[0, 0]], [1, 2])", ValueError, "r must be one number"),
        ("index.count_radius(da.ones((5, 2)), -da.ones(5)).compute()", ValueError, "r must not"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        eval(call, globals(), {"index": ShardedIndex(chunked(strips(50)))})


def test_shards_use_the_callers_whitening(on_cluster):
    X = R(0).normal(size=(400, 128))
    options = {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}}
    assert_answers_as_one_index(X, (100, 128), X[:20] + 0.1, **options)


@numpy_or_dask
def test_frames_go_by_column_name(lazy):
    X = pd.DataFrame(strips(200), columns=["a", "b"])
    weights, Q = pd.Series({"b": 3, "a": 1}), X[["b", "a"]][:30] + 0.01
    index = ShardedIndex(dd.from_pandas(X, npartitions=3), feature_weights=weights)
    expected = vicinal.KDTree(X.to_numpy(), feature_weights=[1, 3]).query(X[:30] + 0.01, 3)
    assert_same(index.query(dd.from_pandas(Q, npartitions=2) if lazy else Q, 3), expected)


def test_integers_in_a_frame_are_not_rounded_unnoticed():
    X = pd.DataFrame({"x": [0.5, 0.5], "time": [2**60, 2**60 + 1]})
    with pytest.raises(ValueError, match="column 'time' that float64 would round"):
        ShardedIndex(dd.from_pandas(X, npartitions=1))


@pytest.mark.parametrize("p", [1.5, 2, 400])
def test_keys_sort_tiny_distances_then_sums_then_huge_distances(p):
    metric = vicinal.KDTree([[0]], p=p).metric
    sums = np.array([0, 0, 0, 1e-310, 1e-300, 1, np.nextafter(1, 2), 1e308, *[np.inf] * 3])
    distances = metric.distances(sums)
    distances[1:3], distances[-3:-1] = (5e-324, 1e-300), (1e300, np.finfo(float).max)
    keys = Keys(metric).encode(sums, distances)
    assert (keys[:-1] < keys[1:]).all()
    assert_array_equal(Keys(metric).distances(keys, is_safe=False), distances)


@pytest.mark.parametrize("options", [{}, {"p": 3, "feature_weights": [1, 7]}, {"p": 400}], ids=str)
@pytest.mark.parametrize("scale", [1e-170, 1e-154, 1, 1e154, 1e200, "mixed"])
def test_tiny_and_huge_distances_are_those_of_one_index(scale, options):
    scale = 10.0 ** R(1).integers(-300, 300, (140, 1)) if scale == "mixed" else scale
    X, Q = np.split(R(0).integers(0, 9, (140, 2)) / 3 * scale, [120])
    assert_answers_as_one_index(X, (25, 2), Q, k=60, **options)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_neighbour_beyond_the_range_of_floats_keeps_its_id(p):
    X = np.array([[1.7e308], [1.6e308], [0], [1.5e308], [-1e308]])
    assert_answers_as_one_index(X, (2, 1), -X, k=6, p=p)


@numpy_or_dask
def test_inner_products_equal_one_index(lazy):
    X, Q = np.split(R(0).integers(-5, 6, (640, 12)).astype(np.float16), [600])
    whole = vicinal.build_index(X, metric="inner_product")
    shards = ShardedIndex(da.from_array(X, chunks=(170, 12)), metric="inner_product")
    queries = da.from_array(Q, chunks=(25, 12)) if lazy else Q
    for bound in np.inf, -70:
        (found,) = dask.compute(shards.query(queries, 7, max_distance=bound))
        assert_array_equal(found, whole.query(Q, 7, max_distance=bound))
    hits, counts = dask.compute(shards.query_radius(queries, -60), shards.count_radius(queries, 3))
    assert_array_equal(hits.ids, whole.query_radius(Q, -60).ids)
    assert_array_equal(counts, whole.count_radius(Q, 3))


@pytest.mark.parametrize("options", [{"metric": "packed_hamming"}, {"nan_policy": "omit"}])
def test_options_that_shards_lack_are_refused(options):
    with pytest.raises(ValueError, match="takes neither"):
        ShardedIndex(da.ones((9, 2), dtype=np.uint8), **options)
