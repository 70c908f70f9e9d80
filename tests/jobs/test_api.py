"""The searches for compiled callers, from numba and from the downstream example."""

import gc
import os
import pickle
import shutil
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numba
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vicinal
from vicinal.api import Handle
from vicinal.api.numba import count, nearest, within


def room(length):
    return np.full(length, -1.0), np.full(length, -1)


def assert_answers_as(index, Q, r):
    handle, hits = Handle(index), index.query_radius(Q, r)
    for k, max_distance in (1, np.inf), (40, np.inf), (7, r):
        for query, *expected in zip(Q, *index.query(Q, k, max_distance=max_distance), strict=True):
            found = room(k)
            n_found = nearest(handle, query, *found, max_distance)
            assert n_found == np.isin(expected[1], index.ids()).sum()
            assert np.array_equal(found, expected)
    for query, start, stop in zip(Q, hits.offsets, hits.offsets[1:], strict=False):
        assert count(handle, query, r) == stop - start
        for length in 0, 2, 1000:
            (distances, ids), n_written = room(length), min(length, stop - start)
            assert within(handle, query, r, distances, ids) == stop - start
            assert np.array_equal(ids[:n_written], hits.ids[start:][:n_written])
            assert np.array_equal(distances[:n_written], hits.distances[start:][:n_written])


@pytest.mark.parametrize("kind", [vicinal.KDTree, vicinal.EliasGrid, vicinal.BruteForce])
@pytest.mark.parametrize(
    "metric",
    [
        {},
        {"p": 2.5, "feature_weights": [1, 2]},
        {"boxsize": [0.5, 0]},
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"metric": "mahalanobis", "metric_params": {"V": [[2, 1], [1, 2]]}},
    ],
    ids=str,
)
def test_answers_are_those_of_the_index(kind, metric):
    X = np.random.default_rng(0).uniform(-1, 1, (900, 2))
    index = kind(X[:700], **metric)
    index.add(X[700:880])
    index.remove(range(0, 700, 9))
    index.add(X[880:])
    for r in 0.0, 0.1, 9.0:
        assert_answers_as(index, np.vstack([X[:3], X[:5] * 1.3]), r)


def test_many_dimensions_once_the_index_has_a_screen():
    X = np.random.default_rng(0).normal(size=(4000, 40)).astype(np.float32)
    index = vicinal.BruteForce(X)
    index.query(X, 3)
    assert_answers_as(index, X[:4].astype(float) + 0.1, 7.0)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_sums_that_leave_the_range(scale):
    X = np.random.default_rng(0).random((200, 3)) * np.repeat([1, scale], 100)[:, None]
    for r in 0.0, 0.3, 0.3 * scale:
        assert_answers_as(vicinal.KDTree(X), X[::25], r)


def test_inner_products_and_compact_rows():
    X = np.random.default_rng(0).normal(size=(300, 12)).astype(np.float16)
    for metric, r in ("inner_product", -5.0), ("cosine", 0.5):
        assert_answers_as(vicinal.BruteForce(X, metric=metric), X[:4].astype(float), r)
    with pytest.raises(ValueError, match="packed_hamming"):
        Handle(vicinal.BruteForce(X.view(np.uint8), metric="packed_hamming"))


def test_few_points_or_none():
    for X in np.empty((0, 2)), np.eye(2):
        assert_answers_as(vicinal.KDTree(X), np.eye(2), 1.0)


def test_a_handle_outlives_its_index_and_ignores_updates():
    index = vicinal.KDTree([[0.0], [1]])
    index.add([[2]])
    handle = Handle(index)
    index.add([[3]])
    index.remove([0])
    del index
    gc.collect()
    references = sys.getrefcount(handle)
    assert count(handle, np.zeros(1), 9.0) == 3
    assert sys.getrefcount(handle) == references
    assert count(pickle.loads(pickle.dumps(handle)), np.zeros(1), 9.0) == 3


def test_a_parallel_loop_over_queries_of_another_type():
    @numba.njit(parallel=True)
    def query_all(handle, Q):
        distances, ids = np.empty((len(Q), 3)), np.empty((len(Q), 3), np.int64)
        for row in numba.prange(len(Q)):
            nearest(handle, Q[row], distances[row], ids[row])
        return distances, ids

    X = np.asfortranarray(np.random.default_rng(0).random((500, 3), np.float32))
    assert_array_equal(query_all(Handle(vicinal.KDTree(X)), X), oracle.query(X, X, 3))


def test_bad_input():
    handle = Handle(vicinal.KDTree(np.eye(2), metric="cosine"))
    for query, r, message in [
        (np.array([np.nan, 1]), 1.0, "NaN"),
        (np.zeros(2), 1.0, "metric refuses"),
        (np.ones(3), 1.0, "each column"),
        (np.ones(2), np.nan, "radius"),
    ]:
        with pytest.raises(ValueError, match=message):
            within(handle, query, r, *room(2))
    with pytest.raises(ValueError, match="room"):
        nearest(handle, np.ones(2), *room(0), 1.0)
    with pytest.raises(ValueError, match="one length"):
        nearest(handle, np.ones(2), room(1)[0], room(2)[1], 1.0)
    with pytest.raises(numba.TypingError, match="float64 and int64"):
        nearest(handle, np.ones(2), np.empty(2, np.float32), room(2)[1], 1.0)
    with pytest.raises(TypeError, match="Index"):
        Handle(np.eye(2))


def test_the_downstream_example(tmp_path, monkeypatch):
    source = Path(__file__).parents[2] / "examples" / "downstream"
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"CFLAGS": "-O0 -g0"}, check=True)
    built = next(tmp_path.glob("mean_shift.*.so"))

    with monkeypatch.context() as patched:
        patched.setattr("vicinal.api.API_VERSION", 2)
        with pytest.raises(ImportError, match="rebuild"):
            load(shutil.copy(built, tmp_path / "build"))

    climb = load(built).climb
    X, place = np.random.default_rng(0).normal(size=(500, 2)), np.ones(2)
    index = vicinal.KDTree(X)
    found = climb(Handle(index), X, place, 0.5, 4)
    for _ in range(4):
        place = X[oracle.query_radius(X, [place], 0.5)[1]].mean(axis=0)
    assert_allclose(found[0], place)
    assert found[1] == oracle.query(X, [place], 1)[1]
    assert found[2] == len(oracle.query_radius(X, [place], 0.5)[1])
    with pytest.raises(ValueError, match="finite"):
        climb(Handle(index), X, [np.nan, 0], 0.5, 4)
    with pytest.raises(TypeError, match="Handle"):
        climb(index, X, place, 0.5, 4)


def load(path):
    spec = spec_from_file_location("mean_shift", path)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
