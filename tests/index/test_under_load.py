"""Threads, processes, Ctrl-C and lack of memory. Whatever could hang has a process of its own."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import oracle
import pytest
from driver import EFFORT, assert_same, each_structure
from processes import posix_only
from threadpoolctl import threadpool_limits

import vicinal
from vicinal._common import cores, memory
from vicinal._common.cores import count_workers

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run_trial(name):
    script = Path(__file__).parents[1] / "support" / "trials.py"
    process = subprocess.run(
        [sys.executable, script, name], capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr


@each_structure
@pytest.mark.parametrize("d", [3, 24])
def test_eight_threads_see_an_index_only_before_or_after_each_update(structure, d):
    rng = np.random.default_rng(d)
    X, Q = rng.random((3000, d)), rng.random((40, d))
    # Each update adds the next 100 rows, or removes the oldest 100.
    spans = [(100 * (step // 2), 1000 + 100 * ((step + 1) // 2)) for step in range(41)]
    states = {}
    for step, (start, stop) in enumerate(spans):
        distances, ids = oracle.query(X[start:stop], Q, 8)
        states[distances.tobytes(), (ids + start).tobytes()] = step
    assert len(states) == len(spans)
    index, finished, answered = structure(X[:1000]), threading.Event(), threading.Semaphore(0)

    def watch():
        seen = []
        while not finished.is_set():
            seen.append(states.get(tuple(array.tobytes() for array in index.query(Q, 8)), -1))
            answered.release()
        return seen

    with ThreadPoolExecutor(8) as pool:
        watchers = [pool.submit(watch) for _ in range(8)]
        try:
            for step in range(20):
                index.add(X[1000 + 100 * step :][:100])
                assert answered.acquire(timeout=100)
                index.remove(np.arange(100) + 100 * step)
        finally:
            finished.set()
    histories = [watcher.result() for watcher in watchers]
    for seen in histories:
        assert -1 not in seen
        assert seen == sorted(seen)
    assert_same(index.query(Q, 8), (distances, ids + start))


@each_structure
def test_updates_from_many_threads_are_all_kept(structure):
    batches = np.random.default_rng(0).random((64, 50, 2))
    index = structure(np.empty((0, 2)))
    with ThreadPoolExecutor(8) as pool:
        ids = np.array(list(pool.map(index.add, batches)))
    assert sorted(ids.flat) == list(range(ids.size))
    assert_same(index.query(batches)[1][..., 0], ids)


@each_structure
def test_threads_may_make_the_first_query_together(structure):
    X, Q = np.split(np.random.default_rng(0).standard_cauchy((3200, 24)), [3000])
    index, expected, start = structure(X), oracle.query(X, Q, 3), threading.Barrier(8)

    def query(_):
        start.wait()
        return index.query(Q, 3)

    with ThreadPoolExecutor(8) as pool:
        for answer in pool.map(query, range(8)):
            assert_same(answer, expected)


def test_only_the_default_worker_count_obeys_omp_num_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    all_cores = count_workers(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [count_workers(workers) for workers in (None, -1, 5)] == [1, all_cores, 5]


def test_the_default_worker_count_obeys_threadpoolctl(monkeypatch):
    monkeypatch.setattr(cores, "_count_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(3):
        with threadpool_limits(1, user_api="openmp"):
            assert [count_workers(workers) for workers in (None, -1, 5)] == [1, 8, 5]
        assert count_workers(None) == 3
    with threadpool_limits(1, user_api="blas"):
        assert count_workers(None) == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert count_workers(None) == 2


def run_code(code, **variables):
    environment = os.environ | {"OMP_NUM_THREADS": "", **variables}
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.check_output(command, env=environment, text=True, timeout=120).strip()


def test_a_cpu_quota_caps_the_workers():
    # joblib treats this variable as it does a container's quota, which a test cannot set.
    code = "from vicinal._common.cores import *; print(count_workers(None), count_workers(-1))"
    assert run_code(code, LOKY_MAX_CPU_COUNT="1") == "1 1"


def test_a_thread_may_search_after_the_main_one_has_ended():
    code = """
        import threading, numpy as np, vicinal
        def search():
            threading.main_thread().join()
            print(len(vicinal.KDTree(np.arange(50_000)[:, None]).query_self()[1]))
        threading.Thread(target=search).start()
    """
    assert run_code(code) == "50000"


@pytest.mark.parametrize("first", ["", "import vicinal"])
def test_results_are_freed_under_gevent(first):
    code = f"""
        {first}
        from gevent import monkey; monkey.patch_all()
        import weakref, numpy as np, vicinal
        index = vicinal.KDTree(np.arange(50_000)[:, None], workers=2)
        results = [weakref.ref(index.query_self(5)[1]) for _ in range(20)]
        print(sum(result() is not None for result in results))
    """
    # A thread that has only just finished may still hold the last few.
    assert int(run_code(code)) < 10


@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/\n", "memory.max"),
        ("0::/job/step\n", "job/memory.max"),
        ("3:cpu:/\n2:memory:/docker/abc\n", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_result_beyond_a_containers_memory_is_refused(groups, file, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "GROUP_FOLDER", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "groups")
    memory.OWN_GROUPS.write_text(groups)
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("100000000\n")
    with pytest.raises(MemoryError, match="GiB"):
        vicinal.KDTree([[0]]).query([0], k=10**7)
    (tmp_path / file).write_text("max\n")
    assert memory.memory_limit() > 10**8


@posix_only
@pytest.mark.parametrize("trial", ["fork_after_threads", "fork_during_updates"])
def test_forks(trial):
    run_trial(trial)


def test_process_pools():
    run_trial("process_pools")


def test_sigint_stops_a_query_that_would_take_hours():
    code = """
        import signal, threading, numpy as np, vicinal
        index = vicinal.BruteForce(np.random.default_rng(0).random((200_000, 30)), p=2.5, workers=2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        try:
            index.query_self(3)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_code(code) == "stopped"


def test_a_deep_tree_needs_only_a_small_stack():
    """Windows gives some threads 1 MB, and musl less."""
    code = """
        import threading, numpy as np, vicinal
        X = np.repeat(2.0 ** -np.arange(1000), 40)[:, None] * [1, 1, 1, 1]
        def search():
            for structure in vicinal.KDTree, vicinal.EliasGrid, vicinal.BruteForce:
                print(structure(X[::-1], p=1, workers=2).query(X[::50], 9)[0].max())
        threading.stack_size(256 * 1024)
        threading.Thread(target=search).start()
    """
    assert run_code(code).split() == ["0.0"] * 3


@posix_only
def test_ctrl_c_stops_any_long_call_and_leaves_the_index_usable():
    run_trial("ctrl_c")


@linux_only
def test_100_000_calls_leak_no_memory_and_no_thread():
    run_trial("leaks")


@linux_only
def test_lack_of_memory_is_a_memory_error_and_leaves_the_index_usable():
    run_trial("memory_cap")


@pytest.mark.skipif(EFFORT == 1, reason="needs 12 GB; runs with VICINAL_TEST_EFFORT above 1")
def test_more_than_2_to_the_31_coordinates():
    run_trial("many_coordinates")
