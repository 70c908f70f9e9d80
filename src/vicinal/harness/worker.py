"""A contestant's own process, so that no library's threads, heap or crash touch another's time.

It is a new interpreter that imports this module. `multiprocessing` would either fork, which hangs
OpenMP libraries, or import the user's script again, which needs a ``__main__`` guard.
"""

import dataclasses
import itertools
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from typing import Any

from numpy.typing import NDArray

from vicinal.harness.clock import format_seconds, wait_until_idle
from vicinal.harness.contestants import Contestant
from vicinal.harness.job import Job
from vicinal.harness.measure import measure, warm_up
from vicinal.harness.result import Lead, Result

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# Builds cannot be sampled, so only a time limit stops one that has gone quadratic.
_GIVE_UP_AFTER_PATIENCES = 30
_LEAST_TIME_LIMIT = 120.0


class WorkerError(Exception):
    """The contestant raised, crashed or ran out of time, and its process is gone."""


class Worker:
    def __init__(self, contestant: Contestant, threads: int, environment: dict[str, str]) -> None:
        self._contestant, self._threads = contestant, threads
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as w; w.serve({theirs.fileno()})"],
                env={
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                    **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                    **environment,
                    **contestant.environment,
                },
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
            )

    def measure(self, job: Job, lead: Lead, patience: float) -> tuple[Result, NDArray]:
        time_limit = max(_LEAST_TIME_LIMIT, _GIVE_UP_AFTER_PATIENCES * patience)
        self._channel.settimeout(time_limit)
        try:
            _send(self._channel, (self._contestant, job, self._threads, lead, patience))
            return _receive(self._channel)
        except TimeoutError:
            raise WorkerError(f"stopped after {format_seconds(time_limit)}") from None
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            raise WorkerError(self._cause_of_death()) from None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()
        self._log.close()

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status < 0:
            return f"crashed ({signal.strsignal(-status)})"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"exited with status {status}"


def serve(descriptor: int) -> None:
    """Measure jobs until the other end hangs up. An error ends the process, traceback logged."""
    channel = socket.socket(fileno=descriptor)
    channel.setblocking(True)
    for number in itertools.count():
        contestant, job, threads, lead, patience = _receive(channel)
        if number == 0:
            warm_up(contestant, job, threads)
        # Unpickled arrays lack the huge pages that NumPy's own, and so a user's, are given.
        queries = None if job.queries is None else job.queries.copy()
        job = dataclasses.replace(job, points=job.points.copy(), queries=queries)
        reply = measure(contestant, job, threads, lead, patience)
        del job, queries
        wait_until_idle()
        _send(channel, reply)


def _send(channel: socket.socket, message: object) -> None:
    with channel.makefile("wb") as stream:
        pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)


def _receive(channel: socket.socket) -> Any:
    with channel.makefile("rb") as stream:
        return pickle.load(stream)
