"""Data with structure in many dimensions: the exact neighbour graph against approximate ones."""

import math
import timeit
from dataclasses import replace

import approximate
import cases
import numpy as np
import pytest
from outcome import THREADS, on_one_thread_and_all
from synthetic import gaussian
from threadpoolctl import threadpool_limits

import vicinal
from vicinal._common.threads import count_workers
from vicinal.harness.contestants import (
    FAISS_FLAT_SKYLAKE,
    FAISS_PANORAMA,
    FAISS_SKYLAKE,
)

K = 14


def graph_of(X, workers=1):
    return lambda: vicinal.build_index(X, workers=workers).query_self(K)


@on_one_thread_and_all
@pytest.mark.parametrize("case", cases.STRUCTURED)
def test_graph(time_of, record, case, workers):
    X, threads = cases.STRUCTURED[case](), count_workers(workers)
    truth = approximate.Truth(X, K + 1)
    with threadpool_limits(threads):
        ours = time_of(graph_of(X, workers))
        peers = {name: method(truth, threads) for name, method in approximate.METHODS.items()}
    peers = {name: seconds for name, seconds in peers.items() if seconds < math.inf}
    group = f"against approximate graphs, {THREADS[workers]}"
    record(ours, peers, group=group, case=case, target=1, mean_target=2)


@pytest.mark.parametrize("batch", [1, 2000])
@pytest.mark.parametrize("case", cases.STRUCTURED)
def test_built_index(contest, record, case, batch):
    """Enough queries come that the index is prepared for them, as one that serves for long is."""
    rows = np.random.default_rng(0).permutation(cases.STRUCTURED[case]())
    job = cases.held_out(rows, 2000, 10)
    index = vicinal.build_index(job.points, workers=1)
    index.query(job.points[:10_000], job.k)
    calls = np.split(job.queries, job.n_queries // batch)
    ours = min(timeit.repeat(lambda: [index.query(Q, job.k) for Q in calls], number=1, repeat=3))
    peers = FAISS_SKYLAKE, FAISS_FLAT_SKYLAKE, FAISS_PANORAMA
    outcome = contest(replace(job, batch=batch), peers, 4)
    times = {name: result.query for name, result in outcome.results.items()}
    group = f"a built index, calls of {batch:,}"
    record(ours, times, group=group, case=case, target=5, mean_target=10)


def test_each_pair_is_tested_once(race):
    X = gaussian(150_000, 128)
    race(
        graph_of(X),
        {"the rows as queries": lambda: vicinal.build_index(X, workers=1).query(X[:15_000], K + 1)},
        target=1.5,
        scale={"the rows as queries": 10},
    )


@pytest.mark.parametrize(
    "n", [30_000, 100_000, 300_000, pytest.param(1_000_000, marks=pytest.mark.large)]
)
def test_growth(time_of, record, n):
    """Beside what n squared would make of the time for 10,000 rows."""
    rows = np.random.default_rng(0).permutation(cases.fashion_components(17))
    smallest, ours = (time_of(graph_of(rows[:count])) for count in (10_000, n))
    record(
        ours,
        {"n squared": smallest * (n / 10_000) ** 2},
        case=f"n = {n:,}",
        target=1,
        details={"growth": "50 components of shifted Fashion-MNIST", "n": n},
    )
