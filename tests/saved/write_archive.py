"""Store one of everything that users can keep, with its answers, for later versions to open.

    python tests/saved/write_archive.py NAME

writes `NAME.zip` beside this file with the installed vicinal. Run it when a stored form changes,
and never replace an archive that a released version wrote.
"""

import io
import pickle
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.sparse import csr_array, csr_matrix, issparse
from scipy.spatial import distance
from sklearn.metrics import DistanceMetric

import vicinal
from vicinal import spatial

# Values in steps of 1/1024, from arithmetic that no version of NumPy can change.
VALUES = (np.arange(1, 161).reshape(40, 4) ** 3 * 7919 % 1021 + 1) / 1024
X, Q = VALUES[:32], VALUES[32:]
LABELS = (X[:, 0] * 3).astype(int)
WORDS = np.array(["low", "middle", "high"])[LABELS]
TARGETS = X[:, 0] + X[:, 1]
WEIGHTS = [1, 2, 0.5, 3]
COVARIANCE = np.eye(4) + 0.25

FORMS = {
    "dense": lambda rows: rows,
    "float32": lambda rows: rows.astype(np.float32),
    "float16": lambda rows: rows.astype(np.float16),
    "int8": lambda rows: (rows * 250 - 125).astype(np.int8),
    "words": lambda rows: (rows * 65535).astype(np.uint16),
    "two columns": lambda rows: rows[:, :2],
    "frame": lambda rows: pd.DataFrame(rows, columns=list("abcd")),
    "sparse": lambda rows: csr_matrix(rows * (rows > 0.3)),
    "bits": lambda rows: rows > 0.3,
    "gaps": lambda rows: np.where((rows < 0.2) & [False, True, True, True], np.nan, rows),
    "distances": lambda rows: distance.cdist(rows, X, "cityblock"),
    "graph": lambda rows: csr_array(FORMS["distances"](rows) + 0.125),
}
INDEX_METRICS = {
    "euclidean": {},
    "manhattan": {"metric": "manhattan"},
    "chebyshev": {"p": np.inf, "feature_weights": WEIGHTS},
    "p=3": {"p": 3, "metric_params": {"w": WEIGHTS}},
    "p=1.5": {"p": 1.5},
    "p=0": {"p": 0},
    "periodic": {"boxsize": [0.75, 1, 0, 0.5]},
    "hamming": {"metric": "hamming"},
    "cosine": {"metric": "cosine"},
    "haversine": {"metric": "haversine"},
    "mahalanobis V": {"metric": "mahalanobis", "metric_params": {"V": COVARIANCE}},
    "mahalanobis VI": {"metric": "mahalanobis", "metric_params": {"VI": COVARIANCE}},
}
SEARCHES = {
    **{name: ("dense", {"algorithm": name}) for name in ("auto", "kd_tree", "grid", "brute")},
    **{
        name: ("dense", {"metric": name})
        for name in ("cosine", "sqeuclidean", "canberra", "braycurtis", "correlation", "hamming")
    },
    "float32": ("float32", {}),
    "weighted": ("dense", {"p": None, "metric_params": {"p": 3, "w": WEIGHTS}}),
    "fractional": ("dense", {"p": 0.5, "metric_params": {"w": WEIGHTS}}),
    "seuclidean": ("dense", {"metric": "seuclidean", "metric_params": {"V": WEIGHTS}}),
    "mahalanobis": ("dense", INDEX_METRICS["mahalanobis VI"]),
    "haversine": ("two columns", {"metric": "haversine"}),
    "inner_product": ("float16", {"metric": "inner_product"}),
    "packed_hamming": ("words", {"metric": "packed_hamming"}),
    "narrow cosine": ("int8", {"metric": "cosine", "algorithm": "brute"}),
    "nan_euclidean": ("gaps", {"metric": "nan_euclidean"}),
    "jaccard": ("bits", {"metric": "jaccard"}),
    "yule": ("bits", {"metric": "yule"}),
    "callable": ("dense", {"metric": distance.cityblock}),
    "pyfunc": ("dense", {"metric": "pyfunc", "metric_params": {"func": distance.chebyshev}}),
    "DistanceMetric": ("dense", {"metric": DistanceMetric.get_metric("manhattan")}),
    "sparse euclidean": ("sparse", {}),
    "sparse manhattan": ("sparse", {"p": 1, "metric_params": {"w": WEIGHTS}}),
    "sparse cosine": ("sparse", {"metric": "cosine"}),
    "precomputed": ("distances", {"metric": "precomputed"}),
    "precomputed graph": ("graph", {"metric": "precomputed"}),
}


def estimators():
    """Yield a name, an unfitted estimator, the form of its rows, and its targets."""
    v = vicinal
    for name, (form, options) in SEARCHES.items():
        yield f"search {name}", v.NearestNeighbors(n_neighbors=3, **options), form, None
    priors = {"low": 1, "middle": 2, "high": 3}
    two_labels, two_targets = np.c_[LABELS, LABELS % 2], np.c_[TARGETS, -TARGETS]
    for variant, estimator, y in [
        ("", v.KNeighborsClassifier(), WORDS.astype(object)),
        ("sqrt", v.KNeighborsClassifier("sqrt", tie_break="nearest"), LABELS),
        ("priors", v.KNeighborsClassifier(weights="distance", class_prior=priors), WORDS),
        ("outputs", v.KNeighborsClassifier(feature_weights=WEIGHTS), two_labels),
        ("", v.KNeighborsRegressor(weights=np.reciprocal), TARGETS),
        ("outputs", v.KNeighborsRegressor(metric="cosine"), two_targets),
        ("", v.KNeighborsClassifierCV(), WORDS),
        ("", v.KNeighborsRegressorCV([0.5, 1], cv=2), TARGETS),
        ("", v.RadiusNeighborsClassifier(0.3, outlier_label="most_frequent"), WORDS),
        ("outputs", v.RadiusNeighborsClassifier(0.3, outlier_label=[0, 1]), two_labels),
        ("", v.RadiusNeighborsRegressor(0.8, weights="distance"), TARGETS),
        ("", v.KNeighborsTransformer(n_neighbors=2), None),
        ("", v.RadiusNeighborsTransformer(radius=0.5), None),
        ("", v.LocalOutlierFactor(4), None),
        ("novelty", v.LocalOutlierFactor(4, novelty=True, contamination=0.2), None),
        ("", v.KNeighborsDensity(), None),
        ("weighted", v.KNeighborsDensity(3, p=1, feature_weights=WEIGHTS), None),
        ("", v.CategoryBoxClassifier(0.6), WORDS),
        ("", v.NearestPrototypeClassifier(), WORDS),
        ("two", v.NearestPrototypeClassifier(2, p=1, random_state=0), LABELS),
        ("", v.FeatureWeighter(), LABELS),
        ("selecting", v.FeatureWeighter(n_features_to_select=2), WORDS),
        ("", v.HartCondenser(), WORDS),
        ("", v.RitterCondenser(), WORDS),
        ("", v.WilsonEditor(), WORDS),
        ("", v.InteriorPruner(3), WORDS),
    ]:
        form = "dense" if variant else "frame"
        yield f"{type(estimator).__name__} {variant}".strip(), estimator, form, y


def fitted():
    """Yield a name, something to store, and the form of its queries."""
    for name, estimator, form, y in estimators():
        fit = getattr(estimator, "fit_resample", estimator.fit)
        fit(FORMS[form](X), y)
        yield name, estimator, form
    for name, estimator, form, y in [
        ("classifier", vicinal.KNeighborsClassifier(), "dense", WORDS),
        ("cosine", vicinal.KNeighborsClassifier(metric="cosine"), "float32", LABELS),
        ("sparse", vicinal.KNeighborsRegressor(), "sparse", TARGETS),
        ("boxes", vicinal.CategoryBoxClassifier(0.6), "dense", LABELS),
    ]:
        for rows in slice(20), slice(20, None):
            estimator.partial_fit(FORMS[form](X[rows]), y[rows])
        yield f"partial_fit {name}", estimator, form
    yield "unfitted", vicinal.KNeighborsClassifier(3, p=1), "dense"
    yield "spatial KDTree", spatial.KDTree(X, leafsize=4), "dense"
    yield "spatial cKDTree", spatial.cKDTree(X, boxsize=1), "dense"
    structures = [vicinal.KDTree, vicinal.EliasGrid, vicinal.BruteForce]
    for place, (name, options) in enumerate(INDEX_METRICS.items()):
        form = "two columns" if name == "haversine" else "dense"
        yield f"index {name}", structures[place % 3](FORMS[form](X), **options), form
    for metric, form in [
        ("inner_product", "float32"),
        ("packed_hamming", "words"),
        ("cosine", "float16"),
        ("euclidean", "int8"),
    ]:
        yield f"index {metric} of {form}", vicinal.BruteForce(FORMS[form](X), metric=metric), form
    updated = vicinal.KDTree(X[:20].astype(np.float32))
    updated.add(X[20:].astype(np.float32))
    updated.remove([3, 31])
    yield "index updated", updated, "dense"
    yield "index of sums", vicinal.KDTree(X).with_p(3).with_sums(), "dense"
    yield "index empty", vicinal.KDTree(X[:0]), "dense"


def answers(stored, form):
    """Return, by name, the arrays that `stored` answers with."""
    queries = FORMS[form](Q)
    if isinstance(stored, vicinal.Index | spatial.KDTree | spatial.cKDTree):
        return dict(_arrays("query", stored.query(queries, 3)))
    if not hasattr(stored, "n_features_in_"):
        stored.fit(X, LABELS)
    found = {}
    for name in ["kneighbors", "predict", "predict_proba", "score_samples", "transform"]:
        if hasattr(stored, name):
            found.update(_arrays(name, getattr(stored, name)(queries)))
    for name in dir(stored):
        is_learned = name.endswith("_") and not name.startswith(("_", "effective_metric"))
        if is_learned and hasattr(stored, name):
            found.update(_arrays(name, getattr(stored, name)))
    return found


def _arrays(name, value):
    if isinstance(value, dict | tuple | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays(f"{name} {key}", part)
    else:
        array = value.toarray() if issparse(value) else np.asarray(value)
        yield name, array.astype(str) if array.dtype == object else array


def write(path):
    expected = {}
    with (
        zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name, stored, form in fitted():
            archive.writestr(f"{name}.pickle", pickle.dumps(stored))
            if form == "frame":
                joblib.dump(stored, buffer := io.BytesIO())
                archive.writestr(f"{name}.joblib", buffer.getvalue())
            if isinstance(stored, vicinal.Index):
                stored.save(Path(folder, "index"))
                archive.write(Path(folder, "index"), f"{name}.vicinal")
            expected[name] = form, answers(stored, form)
        archive.writestr("answers", pickle.dumps(expected))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(Path(__file__).with_name(f"{sys.argv[1]}.zip"))
