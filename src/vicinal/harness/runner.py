"""Timed calls of one contestant's build and search."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.harness.clock import seconds_of
from vicinal.harness.contestants import Contestant
from vicinal.harness.job import Job
from vicinal.harness.memory import resident_bytes

CHECKED_QUERIES = 256


class Runner:
    """One contestant's index and latest answer, with timed calls to renew each."""

    def __init__(self, contestant: Contestant, job: Job, threads: int) -> None:
        self.job, self.ours = job, contestant.ours
        self._build, self._search = contestant.prepare(job, threads)
        self.points, self.queries = job.points, job.query_points
        if not self.ours:
            # Some peers refuse mixed dtypes. Their users also apply any weights or metric.
            dtype = np.result_type(self.points, self.queries)
            self.points = self.points.astype(dtype, copy=False)
            self.queries = self.queries.astype(dtype, copy=False)
            build, search = self._build, self._search
            if job.weights is not None or job.metric != "minkowski":
                self._build = lambda points: build(job.to_minkowski(points))
                self._search = lambda index, queries, k: search(index, job.to_minkowski(queries), k)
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
