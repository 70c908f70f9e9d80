"""Time one contestant on one job, spending the most time on those that could win."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.harness.clock import CLEARLY_SLOWER, best_of, seconds_of
from vicinal.harness.contestants import Contestant
from vicinal.harness.job import Job
from vicinal.harness.memory import resident_bytes

CHECKED_QUERIES = 256

_FIRST_SAMPLE = 32
_FIRST_SAMPLE_IN_BATCHES = 256
_SAMPLE_GROWTH = 4
# Our neighbouring queries share work, so a query may cost this much less than a sample shows.
_GAIN_FROM_BATCH = 2

# Shares of `patience`. A contestant that is clearly behind answers every query only if that is
# quick, and otherwise a sample just long enough to time well.
_STRAGGLER_FULL_RUN = 1 / 6
_STRAGGLER_SAMPLE = 1 / 30
_REPEATS = 1 / 4


@dataclass
class Result:
    """How one contestant did.

    Attributes
    ----------
    name : str
    build, query : float
        Seconds, the best of several runs. `query` is for all the queries, and includes any work
        that the index puts off until it is first asked.
    memory : int
        Bytes that the index holds, beyond the caller's array.
    agreement : float
        The share of the checked queries that it answered exactly, ties aside.
    sample : int or None
        The number of queries that `query` was estimated from; None if it answered them all.
    error : str or None
        Why it has no figures.
    details : dict
        For vicinal's indexes, the ``structure`` and any screen's ``survival``.
    """

    name: str
    build: float = math.nan
    query: float = math.nan
    memory: int = 0
    agreement: float = math.nan
    sample: int | None = None
    error: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def total(self) -> float:
        """Seconds to build and query."""
        return self.build + self.query

    @property
    def ours(self) -> bool:
        """Whether this is one of vicinal's indexes."""
        return self.name.startswith("vicinal.")


class Lead(NamedTuple):
    """The best times so far among a contestant's rivals."""

    build: float = math.inf
    query: float = math.inf
    total: float = math.inf

    def after(self, result: Result) -> "Lead":
        return Lead(*map(min, self, (result.build, result.query, result.total)))

    def query_to_beat(self, build: float) -> float:
        """The query time that would take the lead, on its own or in total."""
        return max(self.query, self.total - build)


class _Runner:
    """One contestant's index and latest answer, with timed calls to renew each."""

    def __init__(self, contestant: Contestant, job: Job, threads: int) -> None:
        self.job, self.ours = job, contestant.ours
        self._build, self._search = contestant.prepare(job, threads)
        self.points, self.queries = job.points, job.query_points
        if not self.ours:
            # Some peers refuse mixed dtypes, and none takes weights: their users rescale.
            dtype = np.result_type(self.points, self.queries)
            self.points = self.points.astype(dtype, copy=False)
            self.queries = self.queries.astype(dtype, copy=False)
            if job.weights is not None:
                build, search, weights = self._build, self._search, job.weights.astype(dtype)
                self._build = lambda points: build(points * weights)
                self._search = lambda index, queries, k: search(index, queries * weights, k)
        self.index: Any = None
        self.is_new = False
        self.answers: list[NDArray] = []

    def build(self) -> float:
        self.index = None
        start = time.perf_counter()
        self.index = self._build(self.points)
        seconds = time.perf_counter() - start
        self.is_new = True
        return seconds

    def query(self, count: int) -> float:
        job = self.job
        if self.ours and not self.is_new and job.batch is None:
            self.build()  # or work put off until the first query would go uncounted
        self.is_new = False
        is_whole = count == job.n_queries
        queries = self.queries if is_whole else self.queries[np.sort(job.sample_rows(count))]
        step, k = job.batch or count, job.k_with_self
        batches: list[Any] = [queries[start : start + step] for start in range(0, count, step)]
        if self.ours and job.queries is None and step == job.n_queries:
            batches, k = [None], job.k
        self.answers = answers = []
        search, index = self._search, self.index
        return seconds_of(lambda: answers.extend([search(index, batch, k) for batch in batches]))

    def checked_ids(self, count: int) -> NDArray:
        """The latest answer, of `count` queries, on the first rows of the job's sample."""
        ids = np.concatenate([np.reshape(ids, (len(ids), -1)) for ids in self.answers])
        rows = self.job.sample_rows(count)
        return ids[np.searchsorted(np.sort(rows), rows[:CHECKED_QUERIES])]

    def release(self) -> int:
        """Drop the index, and return the bytes that this frees."""
        self.answers = []
        before = resident_bytes()
        self.index = None
        return max(0, before - resident_bytes())


def extrapolate(samples: list[tuple[int, float]], n_queries: int) -> float:
    """The seconds that all queries would take, from the (count, seconds) of growing samples."""
    count, seconds = samples[-1]
    rate = seconds / count
    if len(samples) > 1:
        # The slope leaves out what a call costs whatever its size; the floor guards it from noise.
        earlier_count, earlier_seconds = samples[-2]
        slope = (seconds - earlier_seconds) / (count - earlier_count)
        rate = min(rate, max(slope, rate / _SAMPLE_GROWTH))
    return seconds + rate * (n_queries - count)


def _time_queries(runner: _Runner, count: int, leader: float, patience: float) -> tuple[int, float]:
    """Grow a sample of `count` queries as far as is worth it: its size, and the time for all."""
    n_queries = runner.job.n_queries
    samples = []
    while count < n_queries:
        seconds = runner.query(count)
        samples.append((count, seconds))
        estimate = extrapolate(samples, n_queries)
        contends = estimate < CLEARLY_SLOWER * leader * (_GAIN_FROM_BATCH if runner.ours else 1)
        long_enough = patience * (1 / _SAMPLE_GROWTH if contends else _STRAGGLER_SAMPLE)
        if estimate <= patience * (1 if contends else _STRAGGLER_FULL_RUN):
            break
        if seconds >= (long_enough if len(samples) > 1 else patience / 2):
            return count, estimate
        count *= _SAMPLE_GROWTH
    return n_queries, runner.query(n_queries)


def warm_up(contestant: Contestant, job: Job, threads: int) -> None:
    """Run a tiny part of the job, to get a library's one-off loading out of the way."""
    points = job.points[: max(job.k_with_self, job.n_features, _FIRST_SAMPLE)]
    runner = _Runner(contestant, replace(job, points=points, queries=points[:1]), threads)
    runner.build()
    runner.query(1)


def measure(
    contestant: Contestant, job: Job, threads: int, lead: Lead, patience: float
) -> tuple[Result, NDArray]:
    """The contestant's result, all but its agreement, and its ids for the checked queries."""
    runner = _Runner(contestant, job, threads)
    build = best_of(runner.build, patience * _REPEATS, lead.build)
    leader = lead.query_to_beat(build)

    in_batches = contestant.needs_batches and job.p == 2 and job.batch is None
    first_sample = _FIRST_SAMPLE_IN_BATCHES if in_batches else max(_FIRST_SAMPLE, job.batch or 0)
    count, query = _time_queries(runner, first_sample, leader, patience)
    result = Result(contestant.name, build, query)
    if count < job.n_queries:
        result.sample = count
    else:
        result.query = best_of(lambda: runner.query(count), patience * _REPEATS, leader, query)

    if contestant.ours:
        result.details["structure"] = type(runner.index).__name__
        if not math.isnan(survival := getattr(runner.index, "survival", math.nan)):
            result.details["survival"] = survival
    ids = runner.checked_ids(count)
    result.memory = runner.release()
    return result, ids
