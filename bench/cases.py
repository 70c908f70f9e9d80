"""The jobs that the benchmarks time, by name. Each is made only when it is asked for."""

import functools
import itertools

import datasets
import numpy as np
import synthetic
from sklearn.datasets import load_sample_image
from sklearn.decomposition import PCA
from synthetic import clusters, gaussian, uniform, unit_length

from vicinal.harness.job import Job


def drawn(make, n, d, n_queries, k, dtype=None):
    """Points and queries from the same generator."""
    return held_out(np.asarray(make(n + n_queries, d), dtype), n_queries, k)


def held_out(rows, n_queries, k):
    return Job(rows[:-n_queries], rows[-n_queries:], k)


def _shuffled(rows):
    return np.random.default_rng(7).permutation(rows)


def _split(name, k, n_queries=None):
    train, test = (datasets.points(name, part, np.float32) for part in ("X_train", "X_test"))
    return Job(train, test[:n_queries], k)


def _scan(name, n_queries, noise, k):
    """A scan, queried by its own first rows with noise added, as in registration."""
    points = datasets.points(name)
    return Job(points, np.random.default_rng(8).normal(points[:n_queries], noise), k)


def _from_raster(points, side, k):
    """Queries on a lattice over the points' bounding box, row by row."""
    ticks = np.linspace(points.min(axis=0), points.max(axis=0), side).T
    queries = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(-1, len(ticks))
    return Job(np.ascontiguousarray(points), queries, k)


def _scattered_over_towns():
    points = synthetic.towns(200_000)
    return Job(points, uniform(5000, 2), 4)


def _skin_classes():
    points, labels = datasets.points("skin"), datasets.load("skin")["y"]
    return Job(points[labels == labels[0]], points[labels != labels[0]][:100_000], 5)


def _colours(name):
    return datasets.photograph(name).reshape(-1, 3)


def _colours_and_places():
    """Each pixel of a photograph's mirror image looks for its like, near the same place."""
    image = datasets.photograph("china")
    places = np.indices(image.shape[:2]).reshape(2, -1).T / 2
    points, queries = (np.c_[each.reshape(-1, 3), places] for each in (image, image[:, ::-1]))
    return Job(points, queries[100_000:130_000], 5)


def _distance_to_edges():
    grey = datasets.photograph("flower").mean(axis=2)
    edges, pixels = np.argwhere(np.abs(np.diff(grey)) > 15), np.argwhere(grey >= 0)
    return Job(*(np.ascontiguousarray(each, float) for each in (edges, pixels)), 1)


def _small_patches():
    grey = datasets.photograph("china").mean(axis=2)
    patches = np.lib.stride_tricks.sliding_window_view(grey, (3, 3)).reshape(-1, 9)
    return held_out(_shuffled(patches), 3000, 5)


def _first_columns(name, d, k):
    train, test = (datasets.points(name, part)[:, :d].copy() for part in ("X_train", "X_test"))
    return Job(train, test, k)


def _missing_values():
    job = drawn(gaussian, 10**6, 3, 20_000, 1, np.float64)
    job.queries[:, 0] = -9999
    return job


def _off_the_sphere():
    job = drawn(lambda n, d: unit_length(gaussian(n, d).astype(np.float64)), 200_000, 3, 10_000, 5)
    radii = np.random.default_rng(9).choice([0.5, 3.0], (job.n_queries, 1))
    return Job(job.points, job.queries * radii, job.k)


def _wordllama(k):
    rows = unit_length(datasets.points("wordllama", dtype=np.float32))
    return held_out(_shuffled(rows), 5000, k)


def fashion_components(copies):
    """The first 50 principal components of Fashion-MNIST's images, and of shifted copies."""
    images = datasets.points("fashion_mnist", "X_train", np.float32)
    pca = PCA(50, random_state=0).fit(images[::6])
    shifts = sorted(itertools.product(range(-2, 3), repeat=2), key=np.linalg.norm)[:copies]
    shifted = (np.roll(images.reshape(-1, 28, 28), shift, (1, 2)) for shift in shifts)
    return np.vstack([pca.transform(copy.reshape(-1, 28 * 28)) for copy in shifted])


def _patches():
    grey = load_sample_image("china.jpg").mean(axis=2, dtype=np.float32)
    return np.lib.stride_tricks.sliding_window_view(grey, (8, 8)).reshape(-1, 64)


FEW_DIMENSIONS = {
    "uniform 2-D, 1M, k=1": lambda: drawn(uniform, 10**6, 2, 200_000, 1),
    "uniform 3-D, 1M, k=1": lambda: drawn(uniform, 10**6, 3, 200_000, 1),
    "uniform 3-D float32, 1M, k=10": lambda: drawn(uniform, 10**6, 3, 200_000, 10, np.float32),
    "uniform 3-D, 30k, k=10": lambda: drawn(uniform, 30_000, 3, 200_000, 10),
    "uniform 3-D, 100k, k=316": lambda: drawn(uniform, 100_000, 3, 20_000, 316),
    "uniform 8-D, 200k, k=10": lambda: drawn(uniform, 200_000, 8, 10_000, 10),
    "lidar_autzen, k=1": lambda: _scan("lidar_autzen", 300_000, 0.5, 1),
    "lidar_autzen, all-kNN, k=16": lambda: Job(datasets.points("lidar_autzen"), None, 16),
    "lidar_lonestar, k=8": lambda: _scan("lidar_lonestar", 100_000, 0.02, 8),
    "clusters 3-D, 500k, k=10": lambda: drawn(clusters, 500_000, 3, 100_000, 10),
    "skin colours, k=5": lambda: held_out(_shuffled(datasets.points("skin")), 45_000, 5),
    "integer table 5-D, 200k, k=10": lambda: drawn(synthetic.integer_table, 200_000, 5, 20_000, 10),
    "sphere, far queries, 200k, k=5": _off_the_sphere,
    "uniform 1-D, 300k, k=3": lambda: drawn(uniform, 300_000, 1, 100_000, 3),
    "uniform 2-D, 10k, k=1": lambda: drawn(uniform, 10_000, 2, 10_000, 1),
    "clusters 2-D, 100k, k=1000": lambda: drawn(clusters, 100_000, 2, 3000, 1000),
    "magic 10-D, k=5": lambda: held_out(_shuffled(datasets.points("magic")), 4000, 5),
    "Gaussian 12-D, 50k, k=10": lambda: drawn(gaussian, 50_000, 12, 2000, 10, np.float64),
    "skin, one class from the other, k=5": _skin_classes,
    "skin, from a lattice, k=5": lambda: _from_raster(datasets.points("skin"), 48, 5),
    "lidar_lonestar 2-D, from a raster, k=4": lambda: _from_raster(
        datasets.points("lidar_lonestar")[:, :2], 400, 4
    ),
    "lidar_lonestar, from a lattice, k=1": lambda: _from_raster(
        datasets.points("lidar_lonestar"), 50, 1
    ),
    "lidar_autzen 2-D, from a raster, k=8": lambda: _from_raster(
        datasets.points("lidar_autzen")[:300_000, :2], 400, 8
    ),
    "towns, from a raster, k=4": lambda: _from_raster(synthetic.towns(200_000), 400, 4),
    "towns, from scattered places, k=4": _scattered_over_towns,
    "colours of two photographs, k=1": lambda: Job(_colours("china"), _colours("flower"), 1),
    "colours of two photographs, shuffled, k=10": lambda: Job(
        _colours("flower"), _shuffled(_colours("china"))[:50_000], 10
    ),
    "a photograph's colours and places 5-D, k=5": _colours_and_places,
    "distance to a photograph's edges, k=1": _distance_to_edges,
    "a photograph's patches 9-D, k=5": _small_patches,
    "pendigits 8-D, k=5": lambda: _first_columns("pendigits", 8, 5),
    "letter 6-D, k=10": lambda: _first_columns("letter", 6, 10),
    "Gaussian 3-D, 1M, queries at x=-9999, k=1": _missing_values,
    "lidar_autzen, from a lattice, k=10": lambda: _from_raster(
        datasets.points("lidar_autzen"), 40, 10
    ),
    "lidar_lonestar, shuffled, k=30": lambda: held_out(
        _shuffled(datasets.points("lidar_lonestar")), 50_000, 30
    ),
    "magic's first 4 columns, k=3": lambda: held_out(
        datasets.points("magic")[:, :4].copy(), 6000, 3
    ),
}

FEW_DIMENSIONS_LARGE = {
    "uniform 3-D, 10M, k=10": lambda: drawn(uniform, 10**7, 3, 10**6, 10),
    "clusters 3-D, 10M, k=1": lambda: drawn(clusters, 10**7, 3, 10**6, 1),
}

MANY_DIMENSIONS = {
    "letter 16-D, k=5": lambda: _split("letter", 5),
    "Gaussian 32-D, 100k, k=10": lambda: drawn(gaussian, 100_000, 32, 5000, 10),
    "Gaussian 128-D, 100k, k=10": lambda: drawn(gaussian, 100_000, 128, 5000, 10),
    "wordllama 256-D, k=10": lambda: _wordllama(10),
    "Fashion-MNIST 784-D, k=10": lambda: _split("fashion_mnist", 10, 5000),
    "table 5,000 x 36, k=5": lambda: drawn(synthetic.correlated_table, 5000, 36, 2000, 5),
    "float64 64-D offset by 1e6, 30k, k=10": lambda: drawn(
        lambda n, d: 1e6 + uniform(n, d), 30_000, 64, 3000, 10
    ),
    "curved surface 64-D, 50k, k=10": lambda: drawn(synthetic.curved_surface, 50_000, 64, 3000, 10),
    "usps 256-D, k=1": lambda: _split("usps", 1),
    "SIFT 128-D, k=100": lambda: held_out(
        datasets.points("sift_bigann10k", "X_train", np.float32), 2000, 100
    ),
}

MANY_DIMENSIONS_LARGE = {
    "Gaussian 128-D, 1M, k=10": lambda: drawn(gaussian, 10**6, 128, 2000, 10),
}

# Rows alone, as float32, for neighbour graphs.
STRUCTURED = {
    "Fashion-MNIST, 60k x 784": lambda: datasets.points("fashion_mnist", "X_train", np.float32),
    "its components, 180k x 50": lambda: fashion_components(3),
    "patches of a photograph, 266k x 64": _patches,
    "sensor table, 100k x 36": lambda: synthetic.correlated_table(100_000, 36).astype(np.float32),
}


@functools.lru_cache(maxsize=1)
def job(name):
    makers = FEW_DIMENSIONS | FEW_DIMENSIONS_LARGE | MANY_DIMENSIONS | MANY_DIMENSIONS_LARGE
    return makers[name]()
