"""Two worker processes, beside a SciPy tree for each chunk on the same cluster.

The notes give the time of one index on two threads, which shows the overhead of sharding.
"""

import functools
import os
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, futures_of, wait
from scipy.sparse import hstack
from scipy.spatial import cKDTree

import vicinal
from vicinal.dask import ShardedIndex
from vicinal.harness.clock import format_seconds, seconds_of

WORKERS = 2
SHARDS = 8
SHARD_POINTS = 500_000
QUERIES = np.random.default_rng(1).random((25_000, 3))
RADIUS = 0.008  # About 9 hits a query.


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        # Dask sets thread counts and malloc's options here, which later benchmarks would inherit.
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=WORKERS, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def make_chunk(layout, block_id):
    points = np.random.default_rng(block_id[0]).random((SHARD_POINTS, 3))
    if layout == "tiled":
        points[:, 0] = (points[:, 0] + block_id[0]) / SHARDS
    return points


class TreePerChunk:
    """What a user of SciPy would write: ask every chunk's tree, and merge the answers."""

    def __init__(self, client, spread):
        self.client = client
        build = functools.partial(cKDTree, balanced_tree=False, compact_nodes=False)
        chunks = sorted(futures_of(spread), key=lambda chunk: chunk.key)
        self.trees = client.map(build, chunks, pure=False)
        wait(self.trees)

    def _ask(self, search, Q):
        # Pinned, or Dask would copy the trees between the workers.
        homes = self.client.who_has(self.trees)
        asked = [
            self.client.submit(search, tree, Q, pure=False, workers=homes[tree.key])
            for tree in self.trees
        ]
        return self.client.gather(asked)

    def query(self, Q, k):
        answers = self._ask(lambda tree, Q: tree.query(Q, range(1, k + 1)), np.atleast_2d(Q))
        distances = np.hstack([found for found, _ in answers])
        ids = np.hstack([ids + n * SHARD_POINTS for n, (_, ids) in enumerate(answers)])
        order = distances.argsort(axis=1)[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(ids, order, 1)

    def query_radius(self, Q, r):
        def search(tree, Q):
            return cKDTree(Q).sparse_distance_matrix(tree, r, output_type="coo_matrix").tocsr()

        return hstack(self._ask(search, Q))


@pytest.fixture(scope="module", params=["tiled", "shuffled"])
def case(request, client):
    """The points on the workers and in this process, and the three ways to search them."""
    chunks = (SHARD_POINTS,) * SHARDS, (3,)
    spread = da.map_blocks(make_chunk, request.param, chunks=chunks, meta=QUERIES[:0]).persist()
    wait(spread)
    points = spread.compute()
    single = vicinal.build_index(points, workers=WORKERS)
    return spread, points, ShardedIndex(spread), TreePerChunk(client, spread), single


@pytest.fixture
def race_sharding(race):
    def run(ours, peer, single):
        note = f"one index: {format_seconds(min(seconds_of(single) for _ in range(3)))}"
        race(ours, {"a SciPy tree a chunk": peer}, note=note)

    return run


def test_build(race_sharding, client, case):
    spread, points, *_ = case
    race_sharding(
        lambda: ShardedIndex(spread),
        lambda: TreePerChunk(client, spread),
        lambda: vicinal.build_index(points, workers=WORKERS),
    )


def test_one_query(race_sharding, case):
    race_sharding(*(functools.partial(index.query, QUERIES[0], 10) for index in case[2:]))


@pytest.mark.parametrize("k", [1, 10])
def test_numpy_queries(race_sharding, case, k):
    *_, sharded, trees, _ = case
    assert np.array_equal(trees.query(QUERIES[:9], k)[1], sharded.query(QUERIES[:9], k)[1])
    race_sharding(*(functools.partial(index.query, QUERIES, k) for index in case[2:]))


def test_radius(race_sharding, case):
    race_sharding(*(functools.partial(index.query_radius, QUERIES, RADIUS) for index in case[2:]))


def test_dask_queries(race_sharding, case):
    *_, sharded, trees, single = case
    lazy = da.from_array(QUERIES, (len(QUERIES) // WORKERS, 3)).persist()
    race_sharding(
        lambda: dask.compute(*sharded.query(lazy, 10)),
        lambda: trees.query(lazy.compute(), 10),
        lambda: single.query(QUERIES, 10),
    )
