"""Whole calls into other libraries under `vicinal.patch()`, beside the same calls without it."""

import functools
from importlib import import_module

import numpy as np
import pytest
from scipy import interpolate
from sklearn import cluster, feature_selection, impute, manifold, semi_supervised

import vicinal

pytestmark = pytest.mark.usefixtures("one_thread")


@functools.cache
def cloud(n, d, seed=0):
    return np.random.default_rng(seed).random((n, d))


def labels(n, d):
    return (cloud(n, d)[:, :2].sum(axis=1) > 1.4).astype(int)


def sky(n, seed):
    lon, lat = cloud(n, 2, seed).T
    return import_module("astropy.coordinates").SkyCoord(lon * 360, lat * 120 - 60, unit="deg")


def resample_swath():
    geometry, kd_tree = map(import_module, ["pyresample.geometry", "pyresample.kd_tree"])
    lon, lat = np.meshgrid(np.linspace(0, 20, 600), np.linspace(40, 60, 600))
    source = geometry.SwathDefinition(lon + lat / 9, lat - lon / 9)
    target = geometry.SwathDefinition(lon + 5, lat)
    kd_tree.resample_nearest(source, lon, target, radius_of_influence=20_000)


# Each case names the library that it needs.
CALLS = {
    "DBSCAN, 100k x 2": ("sklearn", lambda: cluster.DBSCAN(0.008).fit(cloud(100_000, 2))),
    "DBSCAN, 20k x 8": ("sklearn", lambda: cluster.DBSCAN(0.35).fit(cloud(20_000, 8))),
    "griddata, 200k to 500k": (
        "scipy",
        lambda: interpolate.griddata(
            cloud(200_000, 2), cloud(200_000, 1)[:, 0], cloud(500_000, 2, 1), method="nearest"
        ),
    ),
    "mutual_info_regression, 20k x 4": (
        "sklearn",
        lambda: feature_selection.mutual_info_regression(cloud(20_000, 4), cloud(20_000, 4).sum(1)),
    ),
    "mutual_info_classif, 20k x 4": (
        "sklearn",
        lambda: feature_selection.mutual_info_classif(cloud(20_000, 4), labels(20_000, 4)),
    ),
    "RBFInterpolator, 20k to 3k": (
        "scipy",
        lambda: interpolate.RBFInterpolator(cloud(20_000, 2), cloud(20_000, 1), neighbors=20)(
            cloud(3000, 2, 1)
        ),
    ),
    "KNNImputer, 3k x 6": (
        "sklearn",
        lambda: impute.KNNImputer().fit_transform(
            np.where(cloud(3000, 6, 1) < 0.1, np.nan, cloud(3000, 6))
        ),
    ),
    "OPTICS, 500 x 2": ("sklearn", lambda: cluster.OPTICS().fit(cloud(500, 2))),
    "HDBSCAN, 5k x 3": ("sklearn", lambda: cluster.HDBSCAN(copy=True).fit(cloud(5000, 3))),
    "MeanShift, 2k x 2": (
        "sklearn",
        lambda: cluster.MeanShift(bandwidth=0.1, bin_seeding=True).fit(cloud(2000, 2)),
    ),
    "Isomap, 1k x 5": ("sklearn", lambda: manifold.Isomap().fit(cloud(1000, 5))),
    "LabelSpreading, 20k x 5": (
        "sklearn",
        lambda: semi_supervised.LabelSpreading("knn").fit(cloud(20_000, 5), labels(20_000, 5)),
    ),
    "SMOTE, 100k x 8": (
        "imblearn",
        lambda: (
            import_module("imblearn.over_sampling")
            .SMOTE()
            .fit_resample(cloud(100_000, 8), labels(100_000, 8))
        ),
    ),
    "match_to_catalog_sky, 200k": (
        "astropy",
        lambda: sky(200_000, 0).match_to_catalog_sky(sky(200_000, 1)),
    ),
    "trimesh icp, 20k": (
        "trimesh",
        lambda: import_module("trimesh.registration").icp(
            cloud(20_000, 3) + 0.02, cloud(20_000, 3), max_iterations=10
        ),
    ),
    "libpysal KNN, 20k": (
        "libpysal",
        lambda: import_module("libpysal.weights").KNN(cloud(20_000, 2), 8, silence_warnings=True),
    ),
    "resample_nearest, 360k": ("pyresample", resample_swath),
    "verde KNeighbors, 200k": (
        "verde",
        lambda: (
            import_module("verde")
            .KNeighbors(k=5)
            .fit(tuple(cloud(200_000, 2).T), cloud(200_000, 1)[:, 0])
            .predict(tuple(cloud(200_000, 2, 1).T))
        ),
    ),
}
BOUND_BY_SEARCH = "DBSCAN", "griddata", "mutual_info_regression"


@pytest.mark.parametrize("case", CALLS)
def test_whole_calls(record, time_of, case):
    library, call = CALLS[case]
    pytest.importorskip(library)
    call()  # The first call imports modules and makes the data.
    with vicinal.patch():
        ours = time_of(call)
    record(ours, {library: time_of(call)}, target=3 if case.startswith(BOUND_BY_SEARCH) else 1)
