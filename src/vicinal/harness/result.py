"""A contestant's figures, and the best figures so far."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple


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
        For vicinal's indexes, the ``structure``, and ``survival`` as in `BruteForce`. For peers
        that call OpenBLAS, the ``blas_kernel`` that ran.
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

    def after(self, result: Result) -> Lead:
        return Lead(*map(min, self, (result.build, result.query, result.total), strict=True))

    def query_to_beat(self, build: float) -> float:
        """The query time that would take the lead, on its own or in total."""
        return max(self.query, self.total - build)
