"""The search that every contestant is given."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# A sample is this many runs of consecutive queries: spread out so that it stands for them all,
# consecutive so that it keeps the cache hits that queries in a coherent order enjoy.
_SAMPLE_RUNS = 8

# These rank neighbours as the Euclidean distance between unit vectors does.
SPHERE_METRICS = ("cosine", "haversine")


@dataclass(frozen=True, eq=False)
class Job:
    """Find the `k` nearest `points` to each query, or to each point if `queries` is None."""

    points: NDArray
    queries: NDArray | None
    k: int
    p: float = 2
    weights: NDArray | None = None
    # Ask an index that is already in use for this many queries a call, not a new one for all.
    batch: int | None = None
    # Either "minkowski", or one of SPHERE_METRICS with p = 2.
    metric: str = "minkowski"

    @property
    def n_features(self) -> int:
        return self.points.shape[1]

    @property
    def query_points(self) -> NDArray:
        return self.points if self.queries is None else self.queries

    @property
    def n_queries(self) -> int:
        return len(self.query_points)

    @property
    def k_with_self(self) -> int:
        """How many neighbours to ask of a search that cannot leave the query's own row out."""
        return self.k + (self.queries is None)

    def to_minkowski(self, rows: NDArray) -> NDArray:
        """The coordinates in which a plain search with power `p` finds this job's neighbours."""
        if self.metric == "cosine":
            return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        if self.metric == "haversine":
            sines, cosines = np.sin(rows.T, dtype=float), np.cos(rows.T, dtype=float)
            return np.column_stack([cosines[0] * cosines[1], cosines[0] * sines[1], sines[0]])
        return rows if self.weights is None else rows * self.weights.astype(rows.dtype)

    def sample_rows(self, count: int) -> NDArray[np.intp]:
        """The rows of a sample of the queries. Each sample is a prefix of every larger one."""
        run_length = -(-self.n_queries // _SAMPLE_RUNS)
        steps = np.arange(min(count, run_length))
        rows = (steps[:, None] + run_length * np.arange(_SAMPLE_RUNS)).ravel()
        return rows[rows < self.n_queries][:count]
