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

POINTS = 200_000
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
