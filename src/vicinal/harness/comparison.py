"""The race on a user's own array."""

import math
from numbers import Integral, Real

from numpy.typing import ArrayLike

from vicinal._common.cores import count_workers
from vicinal._common.labels import column_names, in_column_order
from vicinal._common.validation import as_points, as_size
from vicinal.harness import contestants
from vicinal.harness.arena import Arena
from vicinal.harness.job import SPHERE_METRICS, Job
from vicinal.harness.report import Report
from vicinal.index import BruteForce
from vicinal.index.metrics import minkowski_power


def compare(
    X: ArrayLike,
    k: int = 5,
    queries: ArrayLike | None = None,
    *,
    metric: str = "minkowski",
    p: float = 2,
    workers: int | None = None,
    peers: bool = True,
    patience: float = 10.0,
    progress: bool = False,
) -> Report:
    """Race vicinal's three structures and every installed peer on a k-nearest-neighbour search.

    Each contestant runs alone, in a process of its own.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The points to index.
    k : int, default=5
        The number of neighbours per query.
    queries : array-like of shape (m, d), optional
        By default each point's neighbours are found among the other points.
    metric : str, default="minkowski"
        Also "euclidean", "manhattan", "chebyshev", "cosine" or "haversine" (in radians). For the
        last two, peers search unit vectors, and the time to make those counts.
    p : float, default=2
        The Minkowski power, from 1 to inf. Peers that do not offer it stay out.
    workers : int, optional
        Threads for each contestant; by default, as many as an index would use.
    peers : bool, default=True
        Whether other libraries take part.
    patience : float, default=10
        Seconds. A contestant whose queries would take longer is timed on a sample of them, as is
        one that is clearly behind and would take over a sixth of this.
    progress : bool, default=False
        Show a progress bar (needs tqdm).

    Returns
    -------
    Report
        Prints as a table, with advice on which structure to use.

    Examples
    --------
    >>> import numpy as np
    >>> from vicinal.harness import compare
    >>> X = np.random.default_rng(0).random((2000, 3))
    >>> report = compare(X, k=5, peers=False)
    >>> sorted(result.name for result in report.results)
    ['vicinal.BruteForce', 'vicinal.EliasGrid', 'vicinal.KDTree']
    >>> report.best.agreement
    1.0
    """
    job = _checked_job(X, k, queries, p, metric)
    if not (isinstance(patience, Real) and 0 < patience < math.inf):
        raise ValueError(f"patience must be a positive number of seconds, not {patience!r}")
    threads = count_workers(workers)

    trees = [contestants.KD_TREE, contestants.ELIAS_GRID]
    brutes = [contestants.BRUTE_FORCE]
    if peers:
        trees += [*contestants.TREE_PEERS, contestants.SKLEARN_TREE]
        brutes += contestants.BRUTE_PEERS
    entrants = trees + brutes if job.n_features <= contestants.FEW_DIMENSIONS else brutes + trees
    with Arena(threads) as arena:
        return Report(job, threads, arena.race(job, entrants, float(patience), progress))


def _checked_job(X: ArrayLike, k: int, queries: ArrayLike | None, p: float, metric: str) -> Job:
    points = as_points(X, "X")
    if queries is not None:
        queries = as_points(in_column_order(queries, column_names(X), "queries"), "queries")
        if queries.shape[1] != points.shape[1]:
            raise ValueError(f"queries has {queries.shape[1]} columns but X has {points.shape[1]}")
        if not len(queries):
            raise ValueError("queries has no rows, so there is nothing to time")
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a positive integer, not {k!r}")
    if not (isinstance(p, Real) and p >= 1):
        raise ValueError(f"p must be at least 1, not {p!r}")
    if metric in SPHERE_METRICS:
        # An index refuses what the metric cannot measure, such as a latitude in degrees.
        index = BruteForce(points, metric=metric)
        if queries is not None:
            index.metric.transform(queries, "queries")
        job = Job(points, queries, int(k), metric=metric)
    elif power := minkowski_power(metric, as_size(p, "p")):
        job = Job(points, queries, int(k), power)
    else:
        raise ValueError(
            "metric must be minkowski, euclidean, manhattan, chebyshev, cosine or haversine, "
            f"not {metric!r}"
        )
    if job.k_with_self > len(points):
        raise ValueError(f"k = {k} needs at least {job.k_with_self} rows, but X has {len(points)}")
    return job
