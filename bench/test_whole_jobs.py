"""Clusters, normals, neighbour lists and imputation beside the specialists, builds included."""

import os
import subprocess
import sys
import timeit

import datasets
import numpy as np
import pytest
import sklearn.impute
import synthetic
from threadpoolctl import threadpool_limits

import vicinal
from vicinal._common.cores import count_workers

POINTS, ATOMS = 200_000, 50_000
IMPUTED_SAMPLE = 4

# The package reads its number of threads once, and needs a process for each.
TIME_DBSCAN = """
import sys, timeit, dbscan, numpy
X, eps, min_samples = numpy.load(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
print(min(timeit.repeat(lambda: dbscan.DBSCAN(X, eps, min_samples), number=1, repeat=3)))
"""


@pytest.fixture(params=[1, -1], ids=["one thread", "all cores"])
def threads(request, monkeypatch):
    count = count_workers(request.param)
    monkeypatch.setenv("OMP_NUM_THREADS", str(count))
    with threadpool_limits(count):
        yield count


def cloud_of(name):
    return synthetic.clusters(POINTS, 2) if name == "towns" else datasets.points(name)[:POINTS]


@pytest.mark.parametrize("neighbours", [10, 100, 500], ids="{} neighbours".format)
@pytest.mark.parametrize("cloud", ["lidar_autzen", "lidar_lonestar", "towns"])
def test_dbscan(record, tmp_path, threads, cloud, neighbours):
    pytest.importorskip("dbscan")
    X, min_samples = cloud_of(cloud), max(5, min(neighbours // 2, 50))
    eps = float(np.median(vicinal.KDTree(X).query(X[::500], neighbours)[0][:, -1]))
    np.save(tmp_path / "X", X)
    command = [sys.executable, "-c", TIME_DBSCAN, tmp_path / "X.npy", str(eps), str(min_samples)]
    theirs = subprocess.check_output(command, env=os.environ | {"PARLAY_NUM_THREADS": str(threads)})
    model = vicinal.DBSCAN(eps, min_samples=min_samples)
    ours = min(timeit.repeat(lambda: model.fit(X), number=1, repeat=3))
    record(ours, {"dbscan": float(theirs.split()[-1])}, target=1.5)


def test_imputer(race, threads):
    X = datasets.points("magic")
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    race(
        lambda: vicinal.KNNImputer().fit_transform(X),
        {"scikit-learn": lambda: sklearn.impute.KNNImputer().fit(X).transform(X[::IMPUTED_SAMPLE])},
        target=10,
        scale={"scikit-learn": IMPUTED_SAMPLE},
    )


@pytest.mark.parametrize("cloud", ["lidar_autzen", "lidar_lonestar"])
def test_normals(race, threads, cloud):
    small_gicp = pytest.importorskip("small_gicp")
    X = cloud_of(cloud)

    def theirs():
        points = small_gicp.PointCloud(X)
        small_gicp.estimate_normals(points, small_gicp.KdTree(points, threads), 20, threads)

    race(lambda: vicinal.normals(X, 20), {"small_gicp": theirs}, target=1.5)


@pytest.mark.parametrize("neighbours", [12, 52, 150], ids="{} neighbours".format)
def test_periodic_pairs(race, threads, neighbours):
    vesin = pytest.importorskip("vesin")
    X = synthetic.uniform(ATOMS, 3)
    r = (neighbours / ATOMS / (4 / 3 * np.pi)) ** (1 / 3)

    def theirs():
        calculator = vesin.NeighborList(cutoff=r, full_list=False, n_threads=threads)
        return calculator, calculator.compute(X, np.eye(3), True, "PD", copy=False)

    race(
        lambda: vicinal.build_index(X, boxsize=1).query_pairs(r, return_offsets=True),
        {"vesin": theirs},
        target=1.5,
        note="ours are sorted, vesin's are not",
    )


@pytest.mark.parametrize("search", ["k = 1", "k = 10", "radius", "count"])
def test_single_queries_from_numba(race, search):
    numba_kdtree, numba = pytest.importorskip("numba_kdtree"), pytest.importorskip("numba")
    from vicinal.api.numba import count, nearest, within

    X, rng = cloud_of("lidar_autzen"), np.random.default_rng(0)
    Q = rng.choice(X, 50_000) + rng.normal(size=(50_000, 3))
    index, tree = vicinal.build_index(X), numba_kdtree.KDTree(X)
    k = int(search.removeprefix("k = ")) if search.startswith("k") else 0
    r, counts = float(np.median(index.query(Q[:100], 20)[0][:, -1])), search == "count"

    @numba.njit
    def ours(handle, Q):
        distances, ids, total = np.empty(k or 1000), np.empty(k or 1000, np.int64), 0
        for query in Q:
            if k:
                total += nearest(handle, query, distances, ids)
            else:
                total += (
                    count(handle, query, r) if counts else within(handle, query, r, distances, ids)
                )
        return total

    @numba.njit
    def theirs(tree, Q):
        total = 0
        for query in Q:
            if k:
                total += tree.query(query, k)[2][0]
            else:
                found = tree.query_radius(query, r, return_length=counts)[0]
                total += found[0] if counts else len(found)
        return total

    handle = vicinal.api.Handle(index)
    assert ours(handle, Q[:1000]) == theirs(tree, Q[:1000])
    race(lambda: ours(handle, Q), {"numba-kdtree": lambda: theirs(tree, Q)}, target=1.5)
