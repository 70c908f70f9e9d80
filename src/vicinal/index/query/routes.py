"""The routes by which a snapshot can be searched, and what each would cost at best."""

from collections.abc import Iterator
from typing import NamedTuple

from vicinal.index import costs
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.screens import Screen, screens_for
from vicinal.index.segments.segment import Segment
from vicinal.index.segments.snapshot import Snapshot
from vicinal.index.segments.tree import TreeSegment


class Route(NamedTuple):
    kind: type[Segment]
    screen: Screen | None
    # The segments from this one on are merged, or None if the snapshot is searched as it is. From 0
    # means one segment of the points that are allowed and not removed, with no filter.
    merged_from: int | None


class Offer(NamedTuple):
    route: Route
    setup: float
    best_rate: float  # the least that a query could cost


class Workload(NamedTuple):
    k: int
    batch: int  # queries in a call
    allowed: int | None = None  # how many points a mask allows


def present_offer(snapshot: Snapshot, work: Workload) -> Offer:
    return _as_it_is(snapshot, snapshot.screen, work)


def rival_offers(
    snapshot: Snapshot, work: Workload, present: Route, present_rate: float
) -> Iterator[Offer]:
    metric, dims, is_masked = snapshot.metric, snapshot.metric.dims, work.allowed is not None
    if snapshot.kind is BruteSegment and snapshot.segments:
        for screen in None, *screens_for(snapshot.segments[0].count, metric):
            if screen is not present.screen:
                yield _as_it_is(snapshot, screen, work)
    elif len(snapshot.segments) > 2 and not is_masked:
        # Each segment takes about an equal share of the work, however small it is.
        setup = _building(snapshot.kind, sum(each.count for each in snapshot.segments[1:]), dims)
        yield Offer(Route(snapshot.kind, None, 1), setup, 2 * present_rate / len(snapshot.segments))

    count = snapshot.count if work.allowed is None else work.allowed
    others = (
        (TreeSegment, BruteSegment)
        if (snapshot.adapts or is_masked) and metric.family.has_boxes
        else ()
    )
    for kind in dict.fromkeys((snapshot.kind, *others)):
        if kind is snapshot.kind and present.merged_from == 0:
            continue
        setup = _building(kind, count, dims)
        if is_masked:
            setup += costs.testing_mask(snapshot.count, count)
        for screen in None, *(screens_for(count, metric) if kind is BruteSegment else ()):
            making = screen.setup(count, dims) if screen else 0
            yield Offer(
                Route(kind, screen, 0), setup + making, _rate(kind, screen, count, dims, work)
            )


def _as_it_is(snapshot: Snapshot, screen: Screen | None, work: Workload) -> Offer:
    metric, setup, rate = snapshot.metric, float(costs.CALL), 0.0
    if work.allowed is not None and snapshot.kind is not BruteSegment:
        # The allowed neighbours lie among the others, unless the mask follows the boxes.
        work = work._replace(k=work.k * snapshot.count // max(work.allowed, 1))
    for segment in snapshot.segments:
        own = screen if screen in screens_for(segment.count, metric) else None
        count = segment.count
        if work.allowed is not None and own is None and snapshot.kind is BruteSegment:
            count = min(count, work.allowed)
            rate += costs.skipping(segment.count - count) / min(work.batch, costs.LARGEST_BATCH)
        rate += _rate(snapshot.kind, own, count, metric.dims, work)
        if own and isinstance(segment, BruteSegment) and segment.needs(own, metric):
            setup += own.setup(segment.count, metric.dims)
    is_tidy = snapshot.is_compact and work.allowed is None
    return Offer(Route(snapshot.kind, screen, 0 if is_tidy else None), setup, max(rate, 1))


def _building(kind: type[Segment], count: int, dims: int) -> float:
    sorting = 0 if kind is BruteSegment else costs.building_tree(count, dims)
    return costs.copying(count, dims) + sorting


def _rate(
    kind: type[Segment], screen: Screen | None, count: int, dims: int, work: Workload
) -> float:
    k, batch = min(work.k, count), min(work.batch, costs.LARGEST_BATCH)
    if kind is not BruteSegment:
        return costs.tree_query(dims, k)
    return (screen.query if screen else costs.scanned_query)(count, dims, k, batch)
