"""Cases for radius searches: points, queries and a radius that gives a chosen number of hits."""

import functools
from typing import NamedTuple

import datasets
import numpy as np
import pytest
from scipy.spatial import cKDTree

MOST_POINTS = 200_000
MOST_QUERIES = 50_000
HITS_IN_ALL = 1_000_000

clouds = pytest.mark.parametrize("cloud", ["uniform", "lidar_autzen"])
densities = pytest.mark.parametrize("hits", [5, 100, 2000], ids="{} hits".format)


class Ball(NamedTuple):
    points: np.ndarray
    queries: np.ndarray
    r: float

    @classmethod
    @functools.cache
    def around(cls, cloud, hits):
        """Queries scattered among many points."""
        points = _points(cloud, MOST_POINTS)
        r = _radius(points, hits)
        rng = np.random.default_rng(1)
        queries = rng.choice(points, min(MOST_QUERIES, HITS_IN_ALL // hits))
        return cls(points, queries + rng.normal(0, r / 10, queries.shape), r)

    @classmethod
    @functools.cache
    def among(cls, cloud, hits):
        """Points that are their own queries, and enough that a ball holds a quarter at most."""
        points = _points(cloud, int(np.clip(HITS_IN_ALL // hits, 4 * hits, MOST_POINTS)))
        return cls(points, points, _radius(points, hits))


def _points(cloud, n):
    if cloud == "uniform":
        return np.random.default_rng(0).random((n, 3))
    return datasets.points(cloud)[:n]


def _radius(points, hits):
    sample = np.random.default_rng(2).choice(points, 100)
    return float(np.median(cKDTree(points).query(sample, [hits + 1])[0]))
