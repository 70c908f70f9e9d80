"""Run scikit-learn's own tests of its neighbours on our classes.

python tests/support/sklearn_suite.py [pytest options, such as --tb=short -k lof]
"""

import sys

# These must bind scikit-learn's own classes before the patches, as they do in a user's program.
import sklearn.cluster
import sklearn.manifold  # noqa: F401
from peer_suite import run_suite

import vicinal
from vicinal.learn.neighbors.base import KNeighborsMixin

MODULES = ["test_neighbors", "test_lof", "test_graph", "test_neighbors_pipeline"]
DROP_INS = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]

PRIVATE = "reads the private attribute _fit_method"
REFUSAL = "expects a tree to refuse a metric or sparse queries; results never depend on algorithm"
EXPLANATIONS = {
    "test_auto_algorithm": PRIVATE,
    "test_neighbors_minkowski_semimetric_algo_warn": PRIVATE,
    "test_neighbors_minkowski_semimetric_algo_error": REFUSAL,
    "test_predict_sparse_ball_kd_tree": REFUSAL,
    "test_neighbors_metrics": REFUSAL,
    "test_k_and_radius_neighbors_duplicates": "expects a tie to go to other than the lowest row",
    "test_neighbors_validate_parameters": "expects fit to accept three columns under haversine",
    "test_*_brute_backend[*mahalanobis]": "gives a matrix VI that is not positive definite",
    "test_novelty_errors": "compares the wording of a message without pytest.raises",
}

if __name__ == "__main__":
    replacements = {f"sklearn.neighbors.{name}": getattr(vicinal, name) for name in DROP_INS}
    # One test tells k from radius estimators by this base class.
    replacements["sklearn.neighbors._base.KNeighborsMixin"] = KNeighborsMixin
    modules = [f"sklearn.neighbors.tests.{name}" for name in MODULES]
    sys.exit(run_suite(modules, replacements, EXPLANATIONS, sys.argv[1:]))
