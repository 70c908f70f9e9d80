"""The estimators beside scikit-learn's, both with default arguments, and beside the bare search."""

import functools
import re
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import scipy
import sklearn
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfVectorizer

import vicinal

TARGET = 5
SMALL_TARGET = 1
# fit + predict may take 15% longer than the search alone.
OVERHEAD_TARGET = 1 / 1.15


@functools.cache
def table(name):
    """Training rows, their labels and queries."""
    if name == "iris":
        X, y = load_iris(return_X_y=True)
        return X, y, X
    arrays = datasets.load(name)
    if "X_train" in arrays:
        return datasets.points(name, "X_train"), arrays["y_train"], datasets.points(name, "X_test")
    X = datasets.points(name)
    order = np.random.default_rng(0).permutation(len(X))
    train, test = np.split(order, [len(X) * 4 // 5])
    return X[train], arrays["y"][train], X[test]


def as_frame(rows):
    return pd.DataFrame(rows).add_prefix("x")


def lidar(n_rows):
    return datasets.points("lidar_autzen")[:n_rows]


@pytest.fixture
def race_libraries(race):
    """Time `job(library)` for us and for `sklearn.neighbors`."""

    def run(job, target=None):
        race(lambda: job(vicinal), {"scikit-learn": lambda: job(neighbors)}, target=target)

    return run


def target_for(name):
    return SMALL_TARGET if name == "iris" else TARGET


@pytest.mark.parametrize("name", ["iris", "optdigits", "letter", "usps", "magic", "skin"])
def test_classifier(race_libraries, name):
    X, y, Q = table(name)
    race_libraries(lambda lib: lib.KNeighborsClassifier().fit(X, y).predict(Q), target_for(name))


@pytest.mark.parametrize("name", ["iris", "pendigits", "magic"])
def test_regressor(race_libraries, name):
    X, _, Q = table(name)
    X, y, Q = X[:, 1:].copy(), X[:, 0].copy(), Q[:, 1:].copy()
    race_libraries(lambda lib: lib.KNeighborsRegressor().fit(X, y).predict(Q), target_for(name))


@pytest.mark.parametrize(("name", "radius"), [("iris", 1), ("pendigits", 40), ("magic", 30)])
def test_radius_classifier(race_libraries, name, radius):
    X, y, Q = table(name)

    def job(lib):
        model = lib.RadiusNeighborsClassifier(radius, outlier_label="most_frequent")
        return model.fit(X, y).predict(Q)

    race_libraries(job, target_for(name))


@pytest.mark.parametrize("name", ["iris", "pendigits", "lidar"])
def test_kneighbors_graph(race_libraries, name):
    X = lidar(100_000) if name == "lidar" else table(name)[0]
    race_libraries(lambda lib: lib.kneighbors_graph(X, 10, mode="distance"), target_for(name))


@pytest.mark.parametrize("radius", [3, 12])
def test_radius_neighbors_graph(race_libraries, radius):
    X = lidar(50_000)
    race_libraries(lambda lib: lib.radius_neighbors_graph(X, radius, mode="distance"), TARGET)


@pytest.mark.parametrize("name", ["iris", "optdigits", "magic", "lidar"])
def test_local_outlier_factor(race_libraries, name):
    X = lidar(100_000) if name == "lidar" else table(name)[0]
    race_libraries(lambda lib: lib.LocalOutlierFactor().fit_predict(X), target_for(name))


def test_haversine(race_libraries):
    rng = np.random.default_rng(0)
    places = np.column_stack([np.arcsin(rng.uniform(-1, 1, 60_000)), rng.uniform(-3, 3, 60_000)])
    X, Q = places[:50_000], places[50_000:]
    race_libraries(lambda lib: lib.NearestNeighbors(metric="haversine").fit(X).kneighbors(Q), 10)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_sparse_rows(race_libraries, metric):
    X, y, Q = table("optdigits")
    X, Q = csr_matrix(X * (X > 12)), csr_matrix(Q * (Q > 12))
    race_libraries(lambda lib: lib.KNeighborsClassifier(metric=metric).fit(X, y).predict(Q))


@functools.cache
def tf_idf():
    """Real text that is always at hand: the docstrings of SciPy and scikit-learn."""
    folders = (Path(library.__file__).parent for library in (scipy, sklearn))
    sources = (path.read_text("utf-8") for folder in folders for path in folder.rglob("*.py"))
    found = {text for source in sources for text in re.findall(r'(?s)"""(.*?)"""', source)}
    texts = np.array(sorted(text for text in found if len(text) > 100), dtype=object)
    return TfidfVectorizer().fit_transform(np.random.default_rng(0).permutation(texts))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_text(race_libraries, metric):
    X, Q = tf_idf()[1000:], tf_idf()[:1000]
    race_libraries(lambda lib: lib.NearestNeighbors(metric=metric).fit(X).kneighbors(Q))


@pytest.mark.parametrize(
    "metric", ["braycurtis", "canberra", "correlation", "jaccard", "nan_euclidean"]
)
def test_rarer_metrics(race_libraries, metric):
    X, y, Q = table("optdigits")
    if metric == "jaccard":
        X, Q = X > 7, Q > 7
    if metric == "nan_euclidean":
        X, Q = (np.where(rows == 5, np.nan, rows) for rows in (X, Q))
    race_libraries(lambda lib: lib.KNeighborsClassifier(metric=metric).fit(X, y).predict(Q[:500]))


@pytest.mark.parametrize("form", ["matrix", "graph"])
def test_precomputed(race_libraries, form):
    X, y, Q = table("optdigits")
    if form == "matrix":
        X, Q = cdist(X, X), cdist(Q, X)
    else:
        X, Q = map(vicinal.KNeighborsTransformer(n_neighbors=30).fit(X).transform, (X, Q))
    race_libraries(lambda lib: lib.KNeighborsClassifier(metric="precomputed").fit(X, y).predict(Q))


@pytest.mark.parametrize("form", [np.asarray, as_frame], ids=["array", "DataFrame"])
def test_one_row_a_call(race, form):
    X, y, Q = table("pendigits")
    ours, theirs = (lib.KNeighborsClassifier().fit(form(X), y) for lib in (vicinal, neighbors))
    row = form(Q[:1])
    race(lambda: ours.predict(row), {"scikit-learn": lambda: theirs.predict(row)})


@pytest.mark.parametrize("name", ["letter", "usps", "gaussian 32-D"])
def test_classifier_beside_its_search(race, name):
    if name.startswith("gaussian"):
        rng = np.random.default_rng(0)
        X, y = rng.normal(size=(100_000, 32)), rng.integers(0, 10, 100_000)
        Q = rng.normal(size=(5000, 32))
    else:
        X, y, Q = table(name)
    X, Q = X.astype(np.float32), Q.astype(np.float32)
    race(
        lambda: vicinal.KNeighborsClassifier().fit(X, y).predict(Q),
        {"the search alone": lambda: vicinal.build_index(X).query(Q, 5)},
        target=OVERHEAD_TARGET,
    )


@pytest.mark.parametrize("rule", ["distance", "priors", "radius"])
def test_many_classes_beside_two(race, rule):
    X, Q = np.random.default_rng(0).random((2, 100_000, 3))
    model = {
        "distance": vicinal.KNeighborsClassifier(weights="distance"),
        "priors": vicinal.KNeighborsClassifier(class_prior="uniform"),
        "radius": vicinal.RadiusNeighborsClassifier(0.03, outlier_label=0),
    }[rule]

    def job(n_classes):
        return model.fit(X, np.arange(len(X)) % n_classes).predict(Q)

    race(lambda: job(50_000), {"two classes": lambda: job(2)})


def test_partial_fit(race):
    X, y, _ = table("skin")
    batches = [slice(start, start + 2000) for start in range(0, len(X), 2000)]
    n_sampled = 3

    def stream():
        model = vicinal.KNeighborsClassifier()
        for rows in batches:
            model.partial_fit(X[rows], y[rows]).predict(X[:100])

    def refit():
        for rows in batches[len(batches) // (2 * n_sampled) :: len(batches) // n_sampled]:
            neighbors.KNeighborsClassifier().fit(X[: rows.stop], y[: rows.stop]).predict(X[:100])

    peer = "scikit-learn, refitted"
    race(stream, {peer: refit}, scale={peer: len(batches) / n_sampled})
