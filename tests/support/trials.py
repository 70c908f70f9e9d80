"""Checks that signal, fork or starve their process: ``python trials.py NAME`` runs one."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import oracle
import pytest
from driver import EFFORT, STRUCTURES, assert_same

import vicinal
from vicinal._common.cores import count_workers
from vicinal.harness.memory import resident_bytes

RNG = np.random.default_rng(0)
MB = 2**20


def assert_usable(index, X, **metric):
    assert len(index) == len(X)
    assert_same(index.query(X[:2], 3), oracle.query(X, X[:2], 3, **metric))


def in_a_fork(action):
    child = multiprocessing.get_context("fork").Process(target=action, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def fork_after_threads():
    X = RNG.random((5000, 12))
    for structure in STRUCTURES:
        index = structure(X, workers=2)
        expected = index.query(X, 3)

        def query_and_build(index=index, expected=expected):
            assert_same(index.query(X, 3), expected)
            assert_same(type(index)(X, workers=2).query(X, 3), expected)

        in_a_fork(query_and_build)


def fork_during_updates():
    """The child inherits whatever lock the updating thread held, but not the thread."""
    X = RNG.random((50_000, 3))
    index, finished = vicinal.KDTree(X), threading.Event()

    def churn():
        while not finished.is_set():
            index.remove(index.add(X[:10_000] + 5))

    def query_and_add():
        assert_same(index.query(X)[1][:, 0], np.arange(len(X)))
        assert index.add([[9, 9, 9]]) == index.query([9, 9, 9])[1]

    threading.Thread(target=churn, daemon=True).start()
    for _ in range(5):
        in_a_fork(query_and_add)
    finished.set()


def query_and_count_workers(index, Q):
    return index.query(Q, 3), count_workers(None)


def process_pools():
    # Large enough that joblib passes the index's arrays as read-only memory maps.
    X, Q = RNG.random((60_000, 3)), RNG.random((300, 3))
    jobs = [(structure(X), Q) for structure in STRUCTURES]
    expected = jobs[0][0].query(Q, 3)
    os.environ.pop("OMP_NUM_THREADS", None)
    results = joblib.Parallel(2)(joblib.delayed(query_and_count_workers)(*job) for job in jobs)
    assert all(threads <= max(count_workers(-1) // 2, 1) for _, threads in results)
    for method in {"fork", "spawn"}.intersection(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            results += pool.starmap(query_and_count_workers, jobs)
    for answer, _ in results:
        assert_same(answer, expected)


def assert_alone():
    """No other thread runs Python, once any that has finished its work has had time to exit."""
    deadline = time.monotonic() + 10
    while len(sys._current_frames()) > 1:
        assert time.monotonic() < deadline, "a thread was left"
        time.sleep(0.001)


def assert_interruptible(name, action, after=0.03):
    """The clock is the process's own CPU time, so that a busy machine cannot fail this."""
    started = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, after)
    with pytest.raises(KeyboardInterrupt):
        action()
    assert_alone()
    delay = time.process_time() - started - after
    assert delay < 2 * 0.2, f"{name} went on for {delay:.2f} s over its two threads"


def ctrl_c():
    signal.signal(signal.SIGPROF, signal.default_int_handler)  # what SIGINT does
    wide, tall = RNG.random((40_000, 64), np.float32), RNG.random((6_000_000, 3), np.float32)
    for structure in STRUCTURES:
        index = structure(wide, workers=2)
        calls = {
            "query": partial(index.query, wide, 10),
            "query_self": partial(index.query_self, 10),
            "query, p = 2.5": partial(index.with_p(2.5).query, wide, 10),
            "query, large k": partial(index.query, wide[:1000], 5000),
            "query_radius": partial(index.query_radius, wide, 2.0),
            "count_radius": partial(index.count_radius, None, 2.0),
            "query_pairs": partial(index.query_pairs, 2.0),
            "count_pairs": partial(index.count_pairs, [2.0, 3.0]),
            "components": partial(vicinal.components, index, 2.0),
        }
        for name, call in calls.items():
            assert_interruptible(f"{structure.__name__}: {name}", call)
        assert_usable(index, wide)
    assert_interruptible("normals", partial(vicinal.normals, tall[:50_000], 2000, workers=2))
    imputer = vicinal.KNNImputer().fit(wide)
    assert_interruptible("impute", partial(imputer.transform, np.where(wide < 0.01, np.nan, wide)))
    for structure in STRUCTURES[:2]:
        index = structure(tall[:1000], workers=2)
        for after in (0.01, 0.05):
            assert_interruptible(structure.__name__, partial(structure, tall, workers=2), after)
            assert_interruptible(f"{structure.__name__}: add", partial(index.add, tall), after)
        assert_usable(index, tall[:1000])


def leaks():
    X, bad = RNG.random((600, 3)), np.full((1, 3), np.nan)
    mask, many = X[:, 0] < 0.5, RNG.random((5000, 3))

    def exercise(structure, rounds):
        """Ten calls a round, some failing and some on threads."""
        for step in range(rounds):
            index = structure(X, workers=2)
            index.query(many if step % 200 == 0 else X[:9], 3)
            index.query(X[0], 100, mask=mask)
            index.query_radius(X[:2], 0.2)
            index.count_radius(X[:2], 0.2)
            index.remove(index.add(X[:2]))
            index.with_p(1).query(X[0])
            with contextlib.suppress(ValueError):
                index.query(bad)

    def state():
        assert_alone()
        return sys.getrefcount(X), sys.getrefcount(mask)

    for structure in STRUCTURES:
        before, sizes = state(), []
        for _ in range(4):
            exercise(structure, 840)
            sizes.append(resident_bytes())
        # A leak shows in every stretch, and the allocator's own growth in only some.
        assert np.diff(sizes).min() < 25_000, f"{structure.__name__} grew: {sizes}"
        assert state() == before


@contextlib.contextmanager
def room_for(extra_bytes):
    """Cap the address space at a little more than is in use."""
    import resource  # Windows has none.

    limits = resource.getrlimit(resource.RLIMIT_AS)
    in_use = resource.getpagesize() * int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (in_use + extra_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def memory_cap():
    for structure in STRUCTURES:
        equal = np.zeros((100_000 if EFFORT > 1 else 10_000, 3))
        index = structure(equal)
        with room_for(300 * MB):
            assert (index.count_radius(equal, 1) == len(equal)).all()
            for call in (
                partial(index.query_radius, equal, 1),
                partial(index.query_pairs, 1),
                partial(index.query, equal, len(equal)),
            ):
                with pytest.raises(MemoryError, match=r"\d GiB"):
                    call()
        assert_usable(index, equal)

    # As the cap rises, each allocation in turn is the one that fails.
    X = RNG.random((200_000, 4))
    expected = oracle.query(X, X[:4], 20)
    for structure in STRUCTURES:
        outcomes = set()
        for megabytes in (*range(0, 24), 40, 400):
            try:
                with room_for(megabytes * MB):
                    distances, ids = structure(X).query(X[:40], 20)
                assert_same((distances[:4], ids[:4]), expected)
                outcomes.add("answered")
            except MemoryError:
                outcomes.add("refused")
        assert "answered" in outcomes
        with room_for(MB), pytest.raises(MemoryError):
            structure(np.broadcast_to(X[0], (10**8, 4)))


def many_coordinates():
    """Untouched zero pages cost nothing, so only the index's own copy takes memory."""
    X = np.zeros((2**31 // 1000 + 10_000, 1000), np.float32)
    X[-3:, -1] = 1, 2, 4
    for structure in STRUCTURES:
        distances, ids = structure(X).query(np.repeat(X[-1:], 10, axis=0), 4)
        assert (distances == [0, 2, 3, 4]).all()
        assert (ids == [len(X) - 1, len(X) - 2, len(X) - 3, 0]).all()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
