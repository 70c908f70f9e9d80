"""How many threads a call may use: the cores of this process, under any limit that its user set."""

import functools
import os
import threading

import threadpoolctl

from vicinal._common.validation import check_workers
from vicinal._core.base import job

_reading_quota = threading.Lock()


def count_workers(workers: int | None) -> int:
    """The number of threads that ``workers`` stands for."""
    workers = check_workers(workers)
    if workers is None:
        return _count_under(_ThreadLimit.limit)
    return workers if workers > 0 else _count_cores()


def _count_under(limit: int | None) -> int:
    """The default number of threads. As in OpenMP, a limit set at run time beats the variable."""
    if limit is None:
        variable = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        limit = int(variable) if variable.isdecimal() else 0
    if limit == 1:
        return 1
    return min(limit, _count_cores()) if limit > 0 else _count_cores()


def _count_cores() -> int:
    cores = os.process_cpu_count() or 1
    # Never wait here: after a fork, the thread that was importing joblib no longer exists.
    return cores if _reading_quota.locked() else _within_quota(cores)


@functools.cache
def _within_quota(cores: int) -> int:
    """Apply a container's CPU quota. Reading it takes as long as starting a thread."""
    with _reading_quota:
        try:
            import joblib
        except RuntimeError:  # A thread that outlives the main one can no longer import joblib.
            return cores
        return joblib.cpu_count()


class _ThreadLimit(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` set the default number of threads."""

    # Programs limit the searches of scikit-learn, pykdtree and faiss under this name.
    user_api = "openmp"
    internal_api = "vicinal"
    # threadpoolctl looks for a library among the files that are loaded.
    filename_prefixes = (os.path.basename(job.__file__).lower(),)
    limit: int | None = None

    def get_num_threads(self) -> int:
        return count_workers(None)

    def set_num_threads(self, num_threads: int) -> None:
        # A limit ends by setting the default again, which must then go on following the system.
        _ThreadLimit.limit = None if num_threads == _count_under(None) else num_threads

    def get_version(self) -> None:
        return None


threadpoolctl.register(_ThreadLimit)
