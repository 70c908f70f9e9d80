"""A contestant's own process, so that no library's threads, heap or crash touch another's time.

It is a new interpreter that imports this module. `multiprocessing` would either fork, which hangs
OpenMP libraries, or import the user's script again, which needs a ``__main__`` guard.
"""

import dataclasses
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import IO

from numpy.typing import NDArray

from vicinal.harness.blas import OPENBLAS_OVERRIDES
from vicinal.harness.clock import format_seconds, wait_until_idle
from vicinal.harness.contestants import Contestant
from vicinal.harness.job import Job
from vicinal.harness.measure import measure, warm_up
from vicinal.harness.result import Lead, Result

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# Builds cannot be sampled, so only a time limit stops one that has gone quadratic.
_GIVE_UP_AFTER_PATIENCES = 30
_LEAST_TIME_LIMIT = 120.0

# Replies go by a copy of standard output, made before any library can print there.
_PROGRAM = f"""
import os
replies = open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
from {__name__} import serve
serve(replies)
"""


class WorkerError(Exception):
    """The contestant raised, crashed or ran out of time, and its process is gone."""


class Worker:
    def __init__(self, contestant: Contestant, threads: int, environment: dict[str, str]) -> None:
        self._contestant, self._threads = contestant, threads
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            env={
                **{name: os.environ[name] for name in os.environ.keys() - OPENBLAS_OVERRIDES},
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                **environment,
                **contestant.environment,
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._timed_out = False

    def measure(self, job: Job, lead: Lead, patience: float) -> tuple[Result, NDArray]:
        time_limit = max(_LEAST_TIME_LIMIT, _GIVE_UP_AFTER_PATIENCES * patience)
        timer = threading.Timer(min(time_limit, threading.TIMEOUT_MAX), self._time_out)
        timer.start()
        try:
            _send(self._requests, (self._contestant, job, self._threads, lead, patience))
            return pickle.load(self._replies)
        except EOFError, OSError, pickle.UnpicklingError:
            if self._timed_out:
                raise WorkerError(f"stopped after {format_seconds(time_limit)}") from None
            raise WorkerError(self._cause_of_death()) from None
        finally:
            timer.cancel()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):  # Part of a request may be left, with nobody to read it.
            self._requests.close()
        self._replies.close()
        self._log.close()

    def _time_out(self) -> None:
        self._timed_out = True
        self._process.kill()

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"exited with status {status}"


def serve(replies: IO[bytes]) -> None:
    """Measure jobs until the other end hangs up. An error ends the process, traceback logged."""
    for number in itertools.count():
        contestant, job, threads, lead, patience = pickle.load(sys.stdin.buffer)
        if number == 0:
            warm_up(contestant, job, threads)
        # Unpickled arrays lack the huge pages that NumPy's own, and so a user's, are given.
        queries = None if job.queries is None else job.queries.copy()
        job = dataclasses.replace(job, points=job.points.copy(), queries=queries)
        reply = measure(contestant, job, threads, lead, patience)
        del job, queries
        wait_until_idle()
        _send(replies, reply)


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()
