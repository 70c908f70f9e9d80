"""The last step of a query: running it along its plan, and on another route if that one is slow."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vicinal._common import threads
from vicinal._core.search.search import Search
from vicinal.index.query.job import make_job, sorted_order
from vicinal.index.query.plan import Plan
from vicinal.index.query.request import Request
from vicinal.index.segments.snapshot import Snapshot

# Tells a job what to write, given the snapshot that it searches.
Goal = Callable[[Search, Snapshot], None]


def run(request: Request, k: int, goal: Goal, places: NDArray[np.int64] | None = None) -> bool:
    """Answer the queries at these places, or all. Return whether any sum left float64's range.

    k is the number of neighbours, or 0 for all within the radius.
    """
    left = len(request.queries if places is None else places)
    plan, range_error = Plan(request, k), False
    order, is_sorted = None, False
    ordered_for: Snapshot | None = None
    while left:
        snapshot, mask, budget = plan.next_route(left, places)
        # Trees and grids order queries by the queries alone.
        is_same_order = ordered_for and ordered_for.kind.by_axes and snapshot.kind.by_axes
        if snapshot is not ordered_for and not (is_sorted and is_same_order):
            order, ordered_for = sorted_order(request, snapshot, places, k), snapshot
            is_sorted = order is not None
            if order is None and places is not None:
                order = places << 32
        job = make_job(request, snapshot, mask)
        if order is not None:
            job.follow(order, is_sorted)
        goal(job, snapshot)
        seconds = snapshot.segments[0].fit_steps(job, request.workers) if snapshot.segments else 0
        finished = np.zeros(-(-left // job.grain), bool)
        job.set_budget(*budget, finished)
        threads.run(job, request.workers, request.bar, seconds)
        range_error |= job.range_error
        plan.record(job.cost, job.begun, job.over_budget, job.over_budget and not finished.any())
        if not job.over_budget:
            break
        unanswered = np.flatnonzero(np.repeat(~finished, job.grain)[:left])
        order = unanswered << 32 if order is None else order[unanswered]
        places, left = order >> 32 & 0xFFFFFFFF, len(order)
        if request.bar is not None:
            request.bar.update(-left)  # A job that stops counts all its queries as done.
    return range_error
