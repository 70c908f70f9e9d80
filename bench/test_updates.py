"""The cost of add and remove, against building afresh, on one thread."""

import copy
import functools
import tracemalloc

import numpy as np
import pytest

import vicinal

pytestmark = pytest.mark.usefixtures("one_thread")

BATCH = 1000
POINTS = np.random.default_rng(0).random((1_000_000, 3))
QUERIES = np.random.default_rng(1).random((500_000, 3))
WINDOW = 100_000

every_class = pytest.mark.parametrize("cls", [vicinal.KDTree, vicinal.EliasGrid])


def stream(cls):
    index = cls(POINTS[:0])
    for start in range(0, len(POINTS), BATCH):
        index.add(POINTS[start : start + BATCH])
        index.query(QUERIES[:10], 10)
    return index


@every_class
def test_streaming(race, cls):
    race(
        lambda: stream(cls),
        {"10 builds": lambda: [len(cls(POINTS)) for _ in range(10)]},
        target=1,
        note="1M points by 1,000, with 10 queries after each",
    )


@every_class
@pytest.mark.parametrize(("n_queries", "k"), [(20_000, 1), (20_000, 10), (500_000, 1)])
@pytest.mark.parametrize("history", ["streamed", "a fifth removed"])
def test_queries_after_updates(race, cls, history, n_queries, k):
    fresh, queries = cls(updated(cls, history).points()), QUERIES[:n_queries]

    def query_updated():
        # Enough queries make an index merge its segments. An update keeps each round from
        # inheriting that work of the one before.
        index = copy.copy(updated(cls, history))
        index.add(POINTS[:1])
        return index.query(queries, k)

    race(query_updated, {"fresh": lambda: fresh.query(queries, k)}, target=0.5)


@functools.cache
def updated(cls, history):
    index = stream(cls)
    if history == "a fifth removed":
        index.remove(np.arange(0, len(POINTS), 5))
    return index


@every_class
def test_sliding_window_memory(record, cls):
    def peak_over_a_million_points():
        tracemalloc.reset_peak()
        for start in range(0, len(POINTS), BATCH):
            index.remove(index.add(POINTS[start : start + BATCH]) - WINDOW)
        return tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        index = cls(POINTS[-WINDOW:])
        first, _, third = (peak_over_a_million_points() for _ in range(3))
    finally:
        tracemalloc.stop()
    note = "peak over the third million points through a window of 100k"
    record(third, {"the first million": first}, target=0.9, unit="bytes", note=note)
