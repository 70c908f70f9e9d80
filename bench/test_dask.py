"""The overhead of sharding: two worker processes against one index on two threads."""

import os
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait

import vicinal
from vicinal.dask import ShardedIndex

WORKERS = 2
SHARDS = 8
SHARD_POINTS = 500_000
QUERIES = np.random.default_rng(1).random((200_000, 3))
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


@pytest.fixture(scope="module", params=["tiled", "shuffled"])
def case(request, client):
    """The points on the workers and in this process, and an index of each."""
    chunks = (SHARD_POINTS,) * SHARDS, (3,)
    spread = da.map_blocks(make_chunk, request.param, chunks=chunks, meta=QUERIES[:0]).persist()
    wait(spread)
    points = spread.compute()
    return spread, points, ShardedIndex(spread), vicinal.build_index(points, workers=WORKERS)


def test_build(race, case):
    spread, points, _, _ = case
    single = {"one index": lambda: vicinal.build_index(points, workers=WORKERS)}
    race(lambda: ShardedIndex(spread), single)


SEARCHES = {
    "one query": lambda index, Q: index.query(Q[0], 10),
    "k = 1": lambda index, Q: index.query(Q, 1),
    "k = 10": lambda index, Q: index.query(Q, 10),
    "radius": lambda index, Q: index.query_radius(Q, RADIUS),
}


@pytest.mark.parametrize("search", SEARCHES)
def test_numpy_queries(race, case, search):
    run, (*_, sharded, single) = SEARCHES[search], case
    race(lambda: run(sharded, QUERIES), {"one index": lambda: run(single, QUERIES)})


def test_dask_queries(race, case):
    *_, sharded, single = case
    lazy = da.from_array(QUERIES, (len(QUERIES) // WORKERS, 3)).persist()
    race(
        lambda: dask.compute(*sharded.query(lazy, 10)),
        {"one index": lambda: single.query(QUERIES, 10)},
        note="k = 10",
    )
