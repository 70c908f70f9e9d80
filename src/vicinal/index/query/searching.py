"""Making and running a search job: its structures, filters and threads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._common.progress import progress_bar
from vicinal._common.threads import run
from vicinal._common.validation import Floats
from vicinal._core.search import search
from vicinal.index.metrics import Vector
from vicinal.index.segments.snapshot import Snapshot

Limits = float | Vector


class Searching(NamedTuple):
    """Some checked queries, and what they search."""

    snapshot: Snapshot
    points: Floats
    own_ids: Vector | None = (
        None  # if the queries are stored points, which must not find themselves
    )
    by_id: bool = (
        False  # whether those are in the order of a segment, and name their rows of results
    )
    mask: NDArray[np.bool_] | None = None
    eps: float = 0
    workers: int | None = 1
    progress: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.snapshot.count and len(self.points))

    def job(self, limits: Limits, k: int) -> search.Search:
        """A search for the k nearest points within the limits, or with k=0 for all."""
        snapshot, points, metric = self.snapshot, self.points, self.snapshot.metric
        structures = tuple(
            segment.structure_for(metric, points, k, self.workers) for segment in snapshot.segments
        )
        if snapshot.kind.is_exhaustive:
            # It may now have a better screen for small queries.
            snapshot.shortcut = None
        job = search.Search(structures, metric.compiled, points, limits)
        if self.own_ids is not None:
            job.skip_own(self.own_ids, self.by_id)
        if self.mask is not None or snapshot.removed is not None:
            removed = snapshot.removed
            removals = (
                None if removed is None else (removed.astype(np.int32), snapshot.first_removed, 1)
            )
            job.filter(self.mask, snapshot.next_id, removals)
        if self.eps:
            job.approximate(metric.shrinkage(self.eps))
        return job

    def run(self, job: search.Search, k: int = 1) -> None:
        seconds = self.snapshot.segments[0].prepare(
            job,
            self.snapshot.metric,
            None if self.by_id else self.points,
            k + (self.own_ids is not None),
            self.workers,
        )
        with progress_bar(job.total, self.progress) as bar:
            run(job, self.workers, bar, seconds)
