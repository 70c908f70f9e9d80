"""The second step of a query: choosing its route. This is the only place that does.

The rule is rent or buy. Each rival route has a setup cost, and a regret: the work that it would
have saved lately. A rival is taken once its regret, and what it should save on the queries still to
come, pay for its setup. The search counts its work, and stops when it has spent more than the best
rival would have; the plan then learns from that count and chooses again. So a wrong choice, for
whatever reason, costs at most about as much as the right one.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from vicinal._core.search.shortcut import Shortcut
from vicinal.index import costs
from vicinal.index.query.request import Request
from vicinal.index.query.routes import (
    Offer,
    Route,
    Workload,
    merge_offer,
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
            removals and removals.for_core(),
            _history_of(snapshot),
        )
    return snapshot.shortcut


def _history_of(snapshot: Snapshot) -> History:
    if not snapshot.history.rate:
        snapshot.history.start_stint(present_offer(snapshot, Workload(1, 1)).best_rate, 0)
    return snapshot.history


class Plan:
    """The route of one call, which may change as it runs."""

    def __init__(self, request: Request, k: int) -> None:
        self._request, self._k = request, k
        self._snapshot, self._mask = request.snapshot, request.mask
        self._masked: Masked | None = None
        # The cost of the last attempt, if it ran over its budget.
        self._overrun, self._stalled = 0.0, False
        self._former: Snapshot | None = None  # It is free to go back to until the call ends.
        self._tried: set[Route] = set()
        self._size = len(request.queries)
        known = self._snapshot.last_mask
        if self._mask is not None and known is not None and known.subset is not None:
            self._recall_mask()

    def next_route(
        self, count: int, places: NDArray[np.int64] | None
    ) -> tuple[Snapshot, Mask | None, Budget]:
        """What the `count` queries at these places should search, and at what cost to stop."""
        history, budget = _history_of(self._snapshot), None
        if not self._overrun and count * history.rate < SHORTEST_STINT / 4:
            # The call should take less time than a review would.
            if self._mask is not None:
                budget = 4 * count * history.rate + costs.CALL + len(self._mask) / 16, 0.0
            elif history.cost < history.allowance:
                budget = history.allowance, 0.0
        if budget is None:
            budget = self._review(count + self._request.later_queries, places)
        # A count takes each stored point off its own total, unless a mask says which are there.
        keeps_mask = self._request.own_ids is not None
        return self._snapshot, self._request.mask if keeps_mask else self._mask, budget

    def record(self, cost: float, queries: int, is_overrun: bool, is_stalled: bool) -> None:
        """Note a search's work. A stalled one ran over before it had answered any query."""
        self._overrun, self._stalled = is_overrun * max(cost, self._overrun), is_stalled
        if self._mask is not None and self._masked is None:
            if not is_overrun:
                return
            self._recall_mask()
            if self._mask is None:
                return
        history = self._history
        history.cost += cost
        history.queries += queries

    @property
    def _history(self) -> History:
        """Work under a mask says nothing of work without it, so it is kept apart."""
        is_masked = self._mask is not None and self._masked is not None
        return self._masked.history if is_masked and self._masked else self._snapshot.history

    def _recall_mask(self) -> None:
        assert self._mask is not None
        masked, content = self._snapshot.last_mask, self._mask.tobytes()
        if masked is None or masked.content != content:
            allowed = min(int(np.count_nonzero(self._mask)), self._snapshot.count)
            masked = self._snapshot.last_mask = Masked(content, allowed)
        self._masked = masked
        if masked.subset is not None:
            self._snapshot, self._mask = masked.subset, None

    def _review(self, count: int, places: NDArray[np.int64] | None) -> Budget:
        if self._mask is not None and self._masked is None:
            self._recall_mask()
        present, rivals = self._offers(count)
        self._settle(present, rivals)
        self._history.forget_small_calls(self._size)
        while rivals:
            best = min(rivals, key=lambda offer: self._total(offer, count))
            if self._total(best, count) >= self._rate(present) * count:
                break
            if self._needs_trial(best):
                self._try(best, present, places)
            else:
                self._take(best)
                present, rivals = self._offers(count)

        rate = self._rate(present)
        hopeful = [self._unpaid(offer) for offer in rivals if MARGIN * self._rate(offer) < rate]
        self._history.start_stint(rate, min(hopeful, default=math.inf))
        if not rivals:
            return math.inf, 0
        best = min(rivals, key=lambda offer: self._total(offer, count))
        # Each overrun doubles the allowance, so that some attempt finishes.
        allowance = max(PATIENCE * self._unpaid(best), SHORTEST_STINT, 2 * self._overrun)
        return allowance, self._total(best, count) / count

    def _offers(self, count: int) -> tuple[Offer, list[Offer]]:
        allowed = self._masked.allowed if self._masked and self._mask is not None else None
        work = Workload(self._k, self._size, allowed)
        present, rivals = (
            present_offer(self._snapshot, work),
            list(rival_offers(self._snapshot, work)),
        )
        if allowed is None and (merge := merge_offer(self._snapshot, self._rate(present))):
            rivals.append(merge)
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
        rate = cost / queries * (2 if self._stalled else 1)
        price = cost + costs.making_screen(self._snapshot.count, self._snapshot.metric.dims)
        size = self._size if self._overrun else queries
        history.learn(present.route, rate - present.best_rate, price, size)
        for offer in rivals:
            account = history.accounts[offer.route]
            account.regret = max(account.regret + cost - MARGIN * self._rate(offer) * queries, 0)

    def _rate(self, offer: Offer) -> float:
        return offer.best_rate + self._history.excess(offer.route)

    def _unpaid(self, offer: Offer) -> float:
        return max(offer.setup - self._history.accounts[offer.route].regret, 0)

    def _total(self, offer: Offer, count: int) -> float:
        return self._unpaid(offer) + MARGIN * self._rate(offer) * count

    def _is_former(self, route: Route) -> bool:
        former = self._former
        return former is not None and route == present_offer(former, Workload(1, 1)).route

    def _needs_trial(self, offer: Offer) -> bool:
        route = offer.route
        is_build = route.kind is not BruteSegment and route.merged_from == 0
        return is_build and route not in self._tried and not self._is_former(route)

    def _try(self, offer: Offer, present: Offer, places: NDArray[np.int64] | None) -> None:
        """Replace the hope that a structure will be fast by an estimate."""
        self._tried.add(offer.route)
        history, snapshot = self._history, self._snapshot
        count = self._masked.allowed if self._masked and self._mask is not None else snapshot.count
        hoped = self._rate(present) - MARGIN * self._rate(offer)
        source = snapshot, self._mask, max(count, 1)
        rate = try_structure(offer.route.kind, self._request, places, self._k, source)
        account = history.accounts[offer.route]
        history.learn(
            offer.route, rate - offer.best_rate, trial_cost(count, snapshot.metric.dims), self._size
        )
        account.attempts += 1
        account.regret *= max(self._rate(present) - MARGIN * self._rate(offer), 0) / hoped

    def _take(self, offer: Offer) -> None:
        history, old, route = self._history, self._snapshot, offer.route
        try:
            new = self._build(route)
            new.structures(self._request.workers)
        except MemoryError:
            history.learn(route, math.inf, offer.setup, self._size)
            return
        history.accounts[route].attempts += 1
        for account in list(history.accounts.values()):
            account.regret = 0
        if self._mask is not None and route.merged_from == 0:
            new.adapts, self._mask = True, None
            new.history.learn(route, history.excess(route), offer.setup, self._size)
            self._former = None
        elif new.kind is not old.kind:
            self._former = old
        self._snapshot = new
        if self._masked is not None and self._mask is None:
            self._masked.subset = new
        else:
            self._request.snapshot, new.last_mask = new, old.last_mask

    def _build(self, route: Route) -> Snapshot:
        snapshot, workers = self._snapshot, self._request.workers
        if self._former is not None and self._is_former(route):
            return self._former
        if route.merged_from == 0:
            snapshot = snapshot.rebuilt(route.kind, self._mask, workers)
        elif route.merged_from is not None:
            snapshot = snapshot.merged(route.merged_from, workers)
        return (
            snapshot if snapshot.screen is route.screen else replace(snapshot, screen=route.screen)
        )
