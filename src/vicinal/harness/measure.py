"""Time one contestant on one job, spending the most time on those that could win."""

import math
from dataclasses import replace

from numpy.typing import NDArray

from vicinal.harness.blas import blas_kernel
from vicinal.harness.clock import CLEARLY_SLOWER, COLD_SECONDS, best_of
from vicinal.harness.contestants import Contestant
from vicinal.harness.job import Job
from vicinal.harness.result import Lead, Result
from vicinal.harness.runner import Runner

_FIRST_SAMPLE = 32
_FIRST_SAMPLE_IN_BATCHES = 256
_SAMPLE_GROWTH = 4
# Our neighbouring queries share work, so a query may cost this much less than a sample shows.
_GAIN_FROM_BATCH = 2

# These are shares of `patience`. A contestant that is clearly behind answers every query only if
# that is quick, and otherwise a sample just long enough to time well.
_STRAGGLER_FULL_RUN = 1 / 6
_STRAGGLER_SAMPLE = 1 / 30
_REPEATS = 1 / 4
# One sample cannot tell a call's fixed cost from its cost per query, so it must take this long.
_LONE_SAMPLE = 1 / 2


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


def _time_queries(runner: Runner, count: int, leader: float, patience: float) -> tuple[int, float]:
    """Grow a sample of `count` queries as far as is worth it: its size, and the time for all."""
    n_queries = runner.job.n_queries
    samples: list[tuple[int, float]] = []
    lone_sample = max(patience * _LONE_SAMPLE, COLD_SECONDS)
    while count < n_queries:
        seconds = runner.query(count)
        if not samples and seconds < COLD_SECONDS:
            seconds = min(seconds, runner.query(count))
        samples.append((count, seconds))
        estimate = extrapolate(samples, n_queries)
        contends = estimate < CLEARLY_SLOWER * leader * (_GAIN_FROM_BATCH if runner.ours else 1)
        long_enough = patience * (1 / _SAMPLE_GROWTH if contends else _STRAGGLER_SAMPLE)
        if estimate <= patience * (1 if contends else _STRAGGLER_FULL_RUN):
            break
        if seconds >= (long_enough if len(samples) > 1 else lone_sample):
            return count, estimate
        count *= _SAMPLE_GROWTH
    return n_queries, runner.query(n_queries)


def warm_up(contestant: Contestant, job: Job, threads: int) -> None:
    """Run a tiny part of the job, to get a library's one-off loading out of the way."""
    points = job.points[: max(job.k_with_self, job.n_features, _FIRST_SAMPLE)]
    runner = Runner(contestant, replace(job, points=points, queries=points[:1]), threads)
    runner.build()
    runner.query(1)


def measure(
    contestant: Contestant, job: Job, threads: int, lead: Lead, patience: float
) -> tuple[Result, NDArray]:
    """The contestant's result, all but its agreement, and its ids for the checked queries."""
    runner = Runner(contestant, job, threads)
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
    if contestant.uses_openblas and job.p == 2:
        result.details["blas_kernel"] = blas_kernel()
    ids = runner.checked_ids(count)
    result.memory = runner.release()
    return result, ids
