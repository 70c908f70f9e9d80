"""The second step of a query: choosing its route. This is the only place that does.

The rule is rent or buy. Each rival route has a setup cost, and a regret: the work that it would
have saved lately. A rival is taken once its regret, and what it should save on the queries still to
come, pay for its setup. The search counts its work, and stops when it has spent more than the best
rival would have; the plan then learns from that count and chooses again. So a wrong choice, for
whatever reason, costs at most about as much as the right one.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vicinal._core.search.shortcut import Shortcut
from vicinal.index import costs
from vicinal.index.query.request import Request
from vicinal.index.query.routes import (
    Offer,
    Route,
    Workload,
    present_offer,
    rival_offers,
)
from vicinal.index.query.trial import trial_cost, try_structure
from vicinal.index.segments.brute import BruteSegment
from vicinal.index.segments.history import SHORTEST_STINT, History
from vicinal.index.segments.snapshot import Mask, Snapshot

# A search may cost the first of these, plus the second for each query that it has begun.
Budget = tuple[float, float]

# A rival must be this many times cheaper, since the costs are rough.
MARGIN = 1.25
# A search may run over by this share of a rival's setup, so that a few slow queries buy nothing.
PATIENCE = 0.25


@dataclass(slots=True)
class Masked:
    """What is known of the last mask that made a snapshot slow, in case it comes again."""

    content: bytes
    allowed: int
    history: History = field(default_factory=History)
    subset: Snapshot | None = None


def open_shortcut(snapshot: Snapshot) -> Shortcut | None:
    """Let small calls take the present route without a plan, until it is due for review."""
    if snapshot.count and not snapshot.metric.changes_space:
        removals = snapshot.removals
        snapshot.shortcut = Shortcut(
            snapshot.structures(1),
            snapshot.metric.compiled,
            snapshot.count,
            snapshot.next_id,
            removals.for_core() if removals else None,
            _history_of(snapshot),
            snapshot.metric.word,
        )
    return snapshot.shortcut


def _history_of(snapshot: Snapshot) -> History:
    if not snapshot.history.rate:
        snapshot.history.start_stint(present_offer(snapshot, Workload(1, 1)).best_rate, 0)
    return snapshot.history


class Plan:
    """The route of one call, which may change as it runs."""

    def __init__(self, request: Request, k: int) -> None:
        self._request, self._k, self._size = request, k, len(request.queries)
        # What is searched, and the mask that it still needs. Work under a mask says nothing of work
        # without it, so once a mask is looked into, it has a history of its own.
        self._snapshot, self._mask = request.snapshot, request.mask
        self._history = _history_of(request.snapshot)
        self._masked: Masked | None = None
        self._is_new_mask = False
        self._overrun = 0.0  # the most that an attempt has cost before it was stopped
        self._is_stalled = False  # whether the last was stopped before it had answered anything
        self._former: Snapshot | None = None  # Going back to this is free until the call ends.
        self._tried: set[Route] = set()
        last = self._snapshot.last_mask
        if self._mask is not None and last is not None and last.subset is not None:
            self._look_into_mask()

    def next_route(
        self, count: int, places: NDArray[np.int64] | None
    ) -> tuple[Snapshot, Mask | None, Budget]:
        """What the `count` queries at these places should search, and at what cost to stop."""
        count += self._request.later_queries
        budget = self._without_review(count) or self._review(count, places)
        # A count takes each stored point off its own total, unless a mask says which are there.
        keeps_mask = self._request.own_ids is not None
        return self._snapshot, self._request.mask if keeps_mask else self._mask, budget

    def record(self, cost: float, queries: int, is_overrun: bool, is_stalled: bool) -> None:
        """Note the work of a search along the last route given."""
        self._overrun, self._is_stalled = is_overrun * max(cost, self._overrun), is_stalled
        if self._mask is not None and self._masked is None:
            if not is_overrun:
                return
            self._look_into_mask()
        self._history.cost += cost
        self._history.queries += queries

    def _without_review(self, count: int) -> Budget | None:
        """A budget for a call that should take less time than a review would."""
        history, mask = self._history, self._mask
        likely = count * history.rate
        if not self._overrun and 0 < likely < costs.CALL:
            if mask is not None:
                return 4 * likely + costs.CALL + costs.testing_mask(len(mask), 0), 0
            if history.cost < history.allowance:
                return history.allowance, 0
        if mask is None:
            return None
        if self._masked is None:
            self._look_into_mask()
        scan = count * costs.scanned_query(self._count, self._snapshot.metric.dims, self._k, count)
        if self._mask is None or scan > costs.CALL:
            return None
        can_skip = costs.skipping(self._snapshot.count) < costs.CALL
        if self._is_new_mask and self._snapshot.kind is BruteSegment and can_skip:
            # A scan skips what is not allowed, so a copy pays only if the mask comes again.
            self._snapshot = self._snapshot.with_screen(None)
        else:
            self._switch_to(self._snapshot.rebuilt(BruteSegment, mask, 1), is_subset=True)
        return math.inf, 0

    def _look_into_mask(self) -> None:
        assert self._mask is not None
        masked, content = self._snapshot.last_mask, self._mask.tobytes()
        if masked is None or masked.content != content:
            self._is_new_mask = True
            allowed = min(int(np.count_nonzero(self._mask)), self._snapshot.count)
            masked = self._snapshot.last_mask = Masked(content, allowed)
        self._masked, self._history = masked, masked.history
        if masked.subset is not None:
            self._snapshot, self._mask = masked.subset, None
            self._history = _history_of(masked.subset)

    @property
    def _count(self) -> int:
        """How many points can be found."""
        if self._mask is not None and self._masked is not None:
            return self._masked.allowed
        return self._snapshot.count

    def _review(self, count: int, places: NDArray[np.int64] | None) -> Budget:
        present, rivals = self._offers()
        self._settle(present, rivals)
        if not self._overrun:
            self._history.forget(self._size)
        while best := min(rivals, key=lambda offer: self._total(offer, count), default=None):
            if self._total(best, count) >= self._rate(present) * count:
                break
            if self._needs_trial(best):
                self._try(best, present, places)
            else:
                self._take(best)
                present, rivals = self._offers()

        rate = self._rate(present)
        hopeful = [self._unpaid(offer) for offer in rivals if MARGIN * self._rate(offer) < rate]
        self._history.start_stint(rate, min(hopeful, default=math.inf))
        if best is None:
            return math.inf, 0
        # Each overrun doubles the allowance, so that some attempt finishes.
        allowance = max(PATIENCE * self._unpaid(best), SHORTEST_STINT, 2 * self._overrun)
        return allowance, self._total(best, count) / count

    def _offers(self) -> tuple[Offer, list[Offer]]:
        work = Workload(self._k, self._size, None if self._mask is None else self._count)
        present = present_offer(self._snapshot, work)
        rivals = list(rival_offers(self._snapshot, work, present.route, self._rate(present)))
        if self._former is not None:
            back = present_offer(self._former, work)
            rivals = [offer for offer in rivals if offer.route != back.route] + [back]
        return present, rivals

    def _settle(self, present: Offer, rivals: list[Offer]) -> None:
        """Bring the accounts up to date with the work since the last review."""
        history = self._history
        cost, queries = history.end_stint()
        if not queries:
            return
        # A stalled search shows only that its queries cost more than it spent on them.
        rate = cost / queries * (2 if self._is_stalled else 1)
        price = cost + costs.making_screen(self._snapshot.count, self._snapshot.metric.dims)
        size = self._size if self._overrun else queries
        history.learn(present.route, rate - present.best_rate, price, size)
        for offer in rivals:
            account = history.accounts[offer.route]
            account.regret = max(account.regret + cost - MARGIN * self._rate(offer) * queries, 0)

    def _rate(self, offer: Offer) -> float:
        return offer.best_rate + self._history.accounts[offer.route].excess

    def _unpaid(self, offer: Offer) -> float:
        return max(offer.setup - self._history.accounts[offer.route].regret, 0)

    def _total(self, offer: Offer, count: int) -> float:
        return self._unpaid(offer) + MARGIN * self._rate(offer) * count

    def _is_former(self, route: Route) -> bool:
        former = self._former
        return former is not None and route == present_offer(former, Workload(1, 1)).route

    def _needs_trial(self, offer: Offer) -> bool:
        route = offer.route
        if trial_cost(self._count, self._snapshot.metric.dims) > offer.setup:
            return False  # So small a structure is its own trial.
        is_build = route.kind is not BruteSegment and route.merged_from == 0
        return is_build and route not in self._tried and not self._is_former(route)

    def _try(self, offer: Offer, present: Offer, places: NDArray[np.int64] | None) -> None:
        """Replace the hope that a structure will be fast by an estimate."""
        self._tried.add(offer.route)
        count, account = max(self._count, 1), self._history.accounts[offer.route]
        hoped = self._rate(present) - MARGIN * self._rate(offer)
        source = self._snapshot, self._mask, count
        rate = try_structure(offer.route.kind, self._request, places, self._k, source)
        price = trial_cost(count, self._snapshot.metric.dims)
        self._history.learn(offer.route, rate - offer.best_rate, price, self._size)
        account.attempts += 1
        account.regret *= max(self._rate(present) - MARGIN * self._rate(offer), 0) / hoped

    def _take(self, offer: Offer) -> None:
        history, route = self._history, offer.route
        try:
            new = self._build(route)
            new.structures(self._request.workers)
        except MemoryError:
            history.learn(route, math.inf, offer.setup, self._size)
            return
        if new.segments and new.segments[0].lacks(route.screen):
            # The screen could not be made for these values, so every point would be scanned.
            scan = costs.scanned_query(new.count, new.metric.dims, self._k, costs.LARGEST_BATCH)
            history.learn(route, scan, scan * self._size + offer.setup, self._size)
        history.accounts[route].attempts += 1
        for account in list(history.accounts.values()):
            account.regret = 0
        is_subset = self._mask is not None and route.merged_from == 0
        if is_subset:
            # What was learnt of routes over the allowed points alone still holds.
            known = list(history.accounts.items())
            new.history.accounts.update(item for item in known if item[0].merged_from == 0)
        self._switch_to(new, is_subset)

    def _build(self, route: Route) -> Snapshot:
        snapshot, workers = self._snapshot, self._request.workers
        if self._former is not None and self._is_former(route):
            return self._former
        if route.merged_from == 0:
            snapshot = snapshot.rebuilt(route.kind, self._mask, workers)
        elif route.merged_from is not None:
            snapshot = snapshot.merged(route.merged_from, workers)
        return snapshot.with_screen(route.screen)

    def _switch_to(self, new: Snapshot, is_subset: bool) -> None:
        """Search `new` from now on, and leave it where later calls will find it."""
        old, self._snapshot = self._snapshot, new
        if is_subset:
            new.adapts, self._mask, self._history = True, None, new.history
        elif new.kind is not old.kind:
            self._former = old
        if self._masked is not None and self._mask is None:
            self._masked.subset = new
        else:
            self._request.snapshot, new.last_mask = new, old.last_mask
