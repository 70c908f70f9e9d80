"""What an index's searches have cost so far. index/query/plan.py chooses routes by it."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from vicinal._core.search.shortcut import Meter

# The work between two reviews of the route, in nanoseconds: enough to hide a review's own time.
SHORTEST_STINT, LONGEST_STINT = 2e5, 5e6
# A call with more queries than this is worth planning, however cheap each is.
MOST_UNPLANNED_QUERIES = 256
# What was learnt of a route is forgotten after this many times the work that learning it took.
MEMORY_SPAN, MOST_DOUBLINGS = 8, 6


@dataclass(slots=True)
class Account:
    """What is known of one route."""

    regret: float = 0  # the work that it would have saved lately
    excess: float = 0  # what a query was seen to cost there, beyond the route's best
    expires: float = 0  # the total work at which `excess` is forgotten
    call_size: int = 0  # of the call in which it was seen
    attempts: int = 0


class History(Meter):
    """Updates hand this on. Threads share it unlocked, since a lost count costs only speed."""

    def __init__(self) -> None:
        self.accounts: defaultdict[Any, Account] = defaultdict(Account)
        self.total = 0.0  # all the work up to the last review
        self.rate = 0.0  # the likely cost of a query on the present route; 0 until it is set

    def start_stint(self, rate: float, allowance: float) -> None:
        self.rate, self.allowance = rate, min(max(allowance, SHORTEST_STINT), LONGEST_STINT)
        # Beyond about half the shortest stint, a call may repay threads.
        most = int(SHORTEST_STINT / 2 / rate) or int(2 * rate < self.allowance)
        self.most_queries = min(most, MOST_UNPLANNED_QUERIES)

    def end_stint(self) -> tuple[float, int]:
        """The cost and the number of the queries since the last review."""
        cost, queries = self.cost, self.queries
        self.cost, self.queries, self.total = 0, 0, self.total + cost
        return cost, queries

    def learn(self, route: Hashable, excess: float, price: float, call_size: int) -> None:
        """Each attempt doubles how long it is remembered, so retries are a vanishing share."""
        account = self.accounts[route]
        account.excess, account.call_size = max(excess, 0), call_size
        account.expires = self.total + MEMORY_SPAN * price * 2 ** min(
            account.attempts, MOST_DOUBLINGS
        )

    def forget(self, call_size: int) -> None:
        """Drop what is old, and what much smaller calls taught: a large one can afford a retry."""
        for account in list(self.accounts.values()):
            if self.total >= account.expires or MEMORY_SPAN * account.call_size < call_size:
                account.excess = 0
