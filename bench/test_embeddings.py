"""Embeddings against faiss's exact search, on one thread."""

import functools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import datasets
import numpy as np
import pytest
import sentences
from test_memory import growth_during

import vicinal
from vicinal.harness.clock import best_of, seconds_of

pytestmark = pytest.mark.usefixtures("one_thread")

K, SINGLE_CALLS, BUDGET = 10, 200, 1.0


def sentence_embeddings():
    if not sentences.FILE.exists():
        pytest.skip(f"make the embeddings first: {sentences.HOW_TO_MAKE}")
    return np.load(sentences.FILE)


TABLES = {
    "wordllama": lambda: datasets.points("wordllama", dtype=np.float32),
    "sentences": sentence_embeddings,
}
each_table = pytest.mark.parametrize("table", TABLES)
each_metric = pytest.mark.parametrize("metric", ["inner_product", "cosine", "packed_hamming"])


def points_and_queries(table, metric):
    """A seventh of the rows are held out as queries. Their signs are the binary codes."""
    rows = np.random.default_rng(0).permutation(TABLES[table]())
    if metric == "packed_hamming":
        rows = np.packbits(rows > 0, axis=1)
    queries, points = np.split(rows, [len(rows) // 7])
    return points, queries


def ours(points, metric):
    index = vicinal.build_index(points, metric=metric)
    return lambda queries: index.query_self(K) if queries is None else index.query(queries, K)


def flat_index(points, metric):
    import faiss

    def prepared(rows):
        if metric == "cosine":
            faiss.normalize_L2(rows := rows.copy())
        return rows

    is_binary, points = metric == "packed_hamming", prepared(points)
    width = points.shape[1]
    index = faiss.IndexBinaryFlat(8 * width) if is_binary else faiss.IndexFlatIP(width)
    index.add(points)
    return lambda queries: (
        index.search(points, K + 1) if queries is None else index.search(prepared(queries), K)
    )


def whole_job(build, points, queries, metric):
    return lambda: build(points, metric)(queries)


def single_calls(build, points, queries, metric):
    search = build(points, metric)
    return lambda: [search(query[None]) for query in queries[:SINGLE_CALLS]]


def best_time(job, *arguments):
    return best_of(functools.partial(seconds_of, job(*arguments)), BUDGET, np.inf)


@pytest.fixture
def race_faiss(record, monkeypatch):
    """faiss runs in a fresh process for each BLAS kernel, which is chosen as it loads."""
    pytest.importorskip("faiss")

    def run(job, points, queries, metric, **fields):
        peers = {}
        for kernel in [None] + ["SkylakeX"] * vicinal.simd_level().startswith("avx512"):
            if kernel:
                monkeypatch.setenv("OPENBLAS_CORETYPE", kernel)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                timing = process.submit(best_time, job, flat_index, points, queries, metric)
                peers[f"faiss {kernel or ''}".strip()] = timing.result()
        record(best_time(job, ours, points, queries, metric), peers, **fields)

    return run


@each_table
@each_metric
def test_build_and_query(race_faiss, table, metric):
    targets = {"target": 2.5, "mean_target": 3.5}
    case = f"{table}, {metric}"
    race_faiss(whole_job, *points_and_queries(table, metric), metric, case=case, **targets)


@each_table
def test_graph(race_faiss, table):
    fields = {"group": "build and query", "case": f"{table}, cosine graph", "target": 2.5}
    race_faiss(whole_job, TABLES[table](), None, "cosine", mean_target=3.5, **fields)


@each_table
@each_metric
def test_one_query_a_call(race_faiss, table, metric):
    case = f"{table}, {metric}"
    race_faiss(single_calls, *points_and_queries(table, metric), metric, case=case, target=2)


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
@pytest.mark.parametrize("metric", ["inner_product", "cosine"])
def test_memory(record, metric):
    """Each of a million rows is the mean of two sentences."""
    some = sentence_embeddings().astype(np.float16)
    pairs = np.random.default_rng(0).integers(len(some), size=(100, 2, 10_000))
    rows = np.concatenate([(some[first] + some[second]) / 2 for first, second in pairs])

    def build_and_serve():
        search = ours(rows, metric)
        for queries in some[:2000], *some[:100]:
            search(queries)

    peak = growth_during(build_and_serve)[2]
    record(peak, {"limit": 1.5e9}, case=f"1M x 384 float16, {metric}", target=1, unit="bytes")
