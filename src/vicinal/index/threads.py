"""Sharing a compiled job among threads that live only as long as the call.

Unlike a pool or OpenMP, this survives fork and lets Ctrl-C through.
"""

import os
import threading
from time import perf_counter
from typing import TYPE_CHECKING

from vicinal.index.validation import check_workers

if TYPE_CHECKING:
    from vicinal._core.job import Job
    from vicinal.index.progress import Bar

# The interpreter handles signals between slices.
SLICE_SECONDS = 0.02
# A job runs alone for this long, which shows how much is left.
TRIAL_SECONDS = 50e-6
# The least work that repays starting a thread.
THREAD_SECONDS = 200e-6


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

    def assist() -> None:
        try:
            while job.work(SLICE_SECONDS):
                pass
        except BaseException as failure:
            failures.append(failure)

    assistants = [threading.Thread(target=assist, name="vicinal") for _ in range(threads - 1)]
    try:
        for assistant in assistants:
            try:
                assistant.start()
            except RuntimeError:  # The system has no thread to spare: fewer do the work.
                break
        while left:
            before, left = left, job.work(SLICE_SECONDS)
            if bar is not None:
                bar.update(before - left)
    except BaseException:
        job.cancel()
        raise
    finally:
        for assistant in assistants:
            if assistant.is_alive():
                assistant.join()
    if failures:
        raise failures[0]
