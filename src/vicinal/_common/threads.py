"""Sharing a compiled job among threads that live only as long as the call.

Unlike a pool or OpenMP, this survives fork and lets Ctrl-C through. `threading` would wait for
each thread to start, which is slow, and endless if the thread runs out of memory first.
"""

import contextlib
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec, spec_from_loader
from time import perf_counter
from typing import TYPE_CHECKING

from vicinal._common.cores import count_workers
from vicinal._common.progress import Bar
from vicinal._core.base.job import Job

if TYPE_CHECKING:
    import _thread
else:
    # gevent and eventlet patch the shared module to start greenlets, which would never get a turn
    # and would hold on to every result. A private copy still starts threads.
    _thread = module_from_spec(spec_from_loader("_thread", BuiltinImporter))
    BuiltinImporter.exec_module(_thread)

# The interpreter handles signals between slices.
SLICE_SECONDS = 0.02
# A job first runs on the calling thread for this long, to estimate the time that is left.
TRIAL_SECONDS = 50e-6
# Starting a thread is worth it only for this much work.
THREAD_SECONDS = 100e-6


def run(job: Job, workers: int | None, bar: Bar | None = None, seconds: float = 0) -> None:
    """Run a job to its end. Give its likely ``seconds`` if one step is too long for a trial."""
    left = job.total
    if not seconds:
        started = perf_counter()
        left = job.work(TRIAL_SECONDS)
        if bar is not None:
            bar.update(job.total - left)
        if not left:
            return
        seconds = (perf_counter() - started) * left / (job.total - left)
    threads = min(-(-left // job.grain), int(seconds / THREAD_SECONDS))
    if threads > 1:
        threads = min(threads, count_workers(workers))
    failures: list[BaseException] = []
    # A thread holds its lock while it works. One that starts too late, or never, holds none.
    locks = [_thread.allocate_lock() for _ in range(threads - 1)]
    try:
        # If the system has no thread to spare, fewer do the work.
        with contextlib.suppress(RuntimeError):
            for lock in locks:
                _thread.start_new_thread(_assist, (job, lock, failures))
        while left:
            before, left = left, job.work(SLICE_SECONDS)
            if bar is not None:
                bar.update(before - left)
        while locks:
            locks[-1].acquire()
            locks.pop()
    except BaseException:
        job.cancel()
        for lock in locks:
            lock.acquire(timeout=1)
        raise
    if failures:
        raise failures[0]


def _assist(job: Job, lock: _thread.LockType, failures: list[BaseException]) -> None:
    if not lock.acquire(blocking=False):
        return
    try:
        while job.work(SLICE_SECONDS):
            pass
    except BaseException as failure:
        failures.append(failure)
    finally:
        lock.release()
