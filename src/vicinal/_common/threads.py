"""Sharing a compiled job among threads that live only as long as the call.

Unlike a pool or OpenMP, this survives fork and lets Ctrl-C through. `threading` would wait for
each thread to start, which is slow, and endless if the thread runs out of memory first.
"""

import _thread
import contextlib
import os
from time import perf_counter
from typing import TYPE_CHECKING

from vicinal._common.validation import check_workers

if TYPE_CHECKING:
    from vicinal._common.progress import Bar
    from vicinal._core.base.job import Job

# The interpreter handles signals between slices.
SLICE_SECONDS = 0.02
# A job runs alone for this long, which shows how much is left.
TRIAL_SECONDS = 50e-6
# The least work that repays starting a thread.
THREAD_SECONDS = 100e-6


def count_workers(workers: int | None) -> int:
    """The number of threads that ``workers`` stands for."""
    workers = check_workers(workers)
    if workers is not None and workers > 0:
        return workers
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if workers is None and cap.isdecimal() and int(cap) > 0:
        return min(cores or 1, int(cap))
    return cores or 1


def run(job: "Job", workers: int | None, bar: "Bar | None" = None, seconds: float = 0) -> None:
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
    threads = min(count_workers(workers), -(-left // job.grain), int(seconds / THREAD_SECONDS))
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


def _assist(job: "Job", lock: _thread.LockType, failures: list[BaseException]) -> None:
    if not lock.acquire(blocking=False):
        return
    try:
        while job.work(SLICE_SECONDS):
            pass
    except BaseException as failure:
        failures.append(failure)
    finally:
        lock.release()
