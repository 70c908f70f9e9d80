"""Measure the costs of src/vicinal/index/costs.py, and print them beside the present ones.

    python bench/calibrate.py

A search counts its work at the prices that its metric holds. Running it with one price at 1 and the
rest at 0 therefore gives the amount of that kind of work, and a fit to the times gives the prices.
"""

import math
from functools import partial
from time import process_time
from unittest import mock

import numpy as np
from scipy.optimize import nnls
from synthetic import gaussian

import vicinal
from vicinal.index import costs
from vicinal.index.metrics import make_metric
from vicinal.index.query.job import make_job
from vicinal.index.query.request import Request
from vicinal.index.segments.screens import screens_for

COUNT, K = 50_000, 5


def nanoseconds(action):
    def once():
        started = process_time()
        action()
        return 1e9 * (process_time() - started)

    return min(once() for _ in range(3))


def search(snapshot, Q, k, batch):
    job = make_job(Request(snapshot, Q), snapshot, None)
    job.nearest(k, np.empty((len(Q), k)), np.empty((len(Q), k), np.int64), 0)
    job.grain = batch
    job.work(math.inf)
    return job.cost


def amounts(snapshot, *arguments):
    """Of each kind of work."""
    found = []
    for prices in np.eye(len(costs.Prices._fields)):
        with mock.patch.object(costs, "prices", return_value=prices):
            metric = snapshot.metric.replace()
        found.append(search(snapshot.under(metric), *arguments))
    return found


def searches(X, Q):
    """A mix in which each kind of work leads somewhere."""
    dims = X.shape[1]
    brute = vicinal.BruteForce(X)._snapshot
    for filled in 2, 4, 8:
        thin = np.arange(dims) < filled
        yield vicinal.KDTree(X * thin)._snapshot, Q * thin, K, 32
    yield brute, Q[:64], K, 64
    for screen in screens_for(COUNT, brute.metric)[:1]:
        screened = vicinal.BruteForce(X)._snapshot
        screened.screen = screen
        for count, k, batch in (len(Q), 1, 192), (len(Q), 100, 192), (32, 1, 1):
            yield screened, Q[:count], k, batch


def measure(dims):
    X, Q = np.split(gaussian(COUNT + 768, dims).astype(float), [COUNT])
    # Dividing by the time makes each search count alike, however long it takes.
    shares = [
        np.divide(amounts(*each), nanoseconds(partial(search, *each))) for each in searches(X, Q)
    ]
    fitted, _ = nnls(np.array(shares), np.ones(len(shares)))
    yield from zip(costs.Prices._fields, fitted, costs.prices(dims), strict=True)

    copying = nanoseconds(lambda: vicinal.BruteForce(X, workers=1))
    yield "copying", copying, costs.copying(COUNT, dims)
    building = nanoseconds(lambda: vicinal.KDTree(X, workers=1))
    yield "building_tree", building, costs.building_tree(COUNT, dims)
    metric, (segment,) = make_metric(dims), vicinal.BruteForce(X)._snapshot.segments
    for screen in screens_for(COUNT, metric):
        making = nanoseconds(lambda screen=screen: screen.make(segment, metric, 1))
        yield f"screen of {screen.name}", making, screen.setup(COUNT, dims)


if __name__ == "__main__":
    print(f"Nanoseconds at {vicinal.simd_level()}, for {COUNT:,} points")
    for dims in 3, 12, 48, 192:
        print(f"{dims} dimensions{'measured':>25}{'assumed':>11}")
        for name, measured, assumed in measure(dims):
            print(f"  {name:25}{measured:11.3g}{assumed:11.3g}")
