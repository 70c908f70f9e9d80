"""The native radius, count and pair queries and the transforming metrics, on one thread."""

import cases
import faiss
import numpy as np
import pytest
from balls import Ball, clouds, densities
from scipy.spatial import cKDTree
from sklearn.neighbors import BallTree

import vicinal

pytestmark = pytest.mark.usefixtures("one_thread")

BALL_TREE_SAMPLE = 20


@clouds
@densities
def test_query_radius(race, cloud, hits):
    points, queries, r = Ball.around(cloud, hits)
    index, tree = vicinal.build_index(points), cKDTree(points)
    race(
        lambda: index.query_radius(queries, r),
        {"scipy": lambda: tree.query_ball_point(queries, r)},
        target=3,
    )


@clouds
@densities
def test_count_radius(race, cloud, hits):
    points, queries, r = Ball.around(cloud, hits)
    index, tree = vicinal.build_index(points), cKDTree(points)
    race(
        lambda: index.count_radius(queries, r),
        {"scipy": lambda: tree.query_ball_point(queries, r, return_length=True)},
        target=3,
    )


@pytest.mark.parametrize("kind", ["lists", "counts"])
@pytest.mark.parametrize("case", ["towns, from a raster, k=4", "skin, from a lattice, k=5"])
def test_queries_off_the_points(race, case, kind):
    job = cases.job(case)
    index, tree, Q = vicinal.build_index(job.points), cKDTree(job.points), job.queries
    r = float(np.quantile(index.query(Q, job.k)[0][:, -1], 0.1))
    ask = index.query_radius if kind == "lists" else index.count_radius
    race(
        lambda: ask(Q, r),
        {"scipy": lambda: tree.query_ball_point(Q, r, return_length=kind == "counts")},
        target=3,
        case=f"{case.rpartition(',')[0]}, {kind}",
    )


@clouds
@densities
def test_query_pairs(race, cloud, hits):
    points, _, r = Ball.among(cloud, hits)
    index, tree = vicinal.build_index(points), cKDTree(points)
    # Memory that the process has never touched can cost more than a large result does.
    index.query_pairs(r), tree.query_pairs(r, output_type="ndarray")
    race(
        lambda: index.query_pairs(r),
        {"scipy": lambda: tree.query_pairs(r, output_type="ndarray")},
        target=3,
        note="ours are sorted, SciPy's are not",
    )


@pytest.mark.parametrize("hits", [1, 100], ids="{} hits".format)
def test_query_radius_in_96_dimensions(race, hits):
    rows = np.random.default_rng(0).standard_normal((52_000, 96), np.float32)
    points, queries = rows[:50_000], rows[50_000:]
    index, flat = vicinal.build_index(points), faiss.IndexFlatL2(96)
    flat.add(points)
    r = float(np.median(index.query(queries, hits)[0][:, -1]))
    faiss.cvar.distance_compute_blas_threshold = 0
    peers = {"faiss": lambda: flat.range_search(queries, r * r)}
    race(lambda: index.query_radius(queries, r), peers, target=3)


def places(rng, n):
    """Latitudes and longitudes in radians, crowded around towns of many sizes."""
    towns = np.random.default_rng(0).uniform([-1, -2.8], [1, 2.8], (300, 2))
    chosen = rng.integers(len(towns), size=n)
    return towns[chosen] + rng.normal(size=(n, 2)) * np.geomspace(1e-3, 5e-2, 300)[chosen, None]


@pytest.mark.parametrize("search", ["k = 1", "k = 10", "radius"])
def test_haversine(race, search):
    rng = np.random.default_rng(1)
    points, queries = places(rng, 200_000), places(rng, 50_000)

    def run(tree, rows):
        if search == "radius":
            return tree.query_radius(rows, 5e-4)
        return tree.query(rows, int(search.removeprefix("k = ")))

    index = vicinal.build_index(points, metric="haversine")
    tree = BallTree(points, metric="haversine")
    race(
        lambda: run(index, queries),
        {"BallTree": lambda: run(tree, queries[::BALL_TREE_SAMPLE])},
        target=10,
        scale={"BallTree": BALL_TREE_SAMPLE},
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "d", "n_queries"), [(200_000, 3, 200_000), (30_000, 64, 2_000)])
def test_cosine(race, n, d, n_queries, dtype):
    rows = np.random.default_rng(0).normal(size=(n + n_queries, d))
    # On unit vectors the two metrics have the same neighbours, so the work is the same.
    rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(dtype)

    def search(metric):
        return lambda: vicinal.build_index(rows[:n], metric=metric).query(rows[n:], 10)

    race(search("cosine"), {"our Euclidean": search("euclidean")}, target=1, note="build + query")
