"""Exact k-nearest-neighbour search and learning.

Importing this package loads only NumPy and threadpoolctl; the rest loads on first use.
"""

from importlib import import_module
from typing import Any
lazy from importlib.metadata import version as _installed_version

from vicinal._core import simd_level
from vicinal.index import BruteForce, EliasGrid, Hits, Index, KDTree, build_index, load
from vicinal.jobs import components, normals
from vicinal.patching import patch, unpatch
lazy from vicinal.learn.jobs.dbscan import DBSCAN
lazy from vicinal.learn.jobs.imputer import KNNImputer
lazy from vicinal.learn.neighbors.classification import KNeighborsClassifier
lazy from vicinal.learn.neighbors.graphs import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
lazy from vicinal.learn.neighbors.outliers import LocalOutlierFactor
lazy from vicinal.learn.neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
lazy from vicinal.learn.neighbors.regression import KNeighborsRegressor
lazy from vicinal.learn.neighbors.selection import KNeighborsClassifierCV, KNeighborsRegressorCV
lazy from vicinal.learn.neighbors.unsupervised import NearestNeighbors
lazy from vicinal.learn.toolkit.bayes import bayes_error_bounds
lazy from vicinal.learn.toolkit.boxes import CategoryBoxClassifier
lazy from vicinal.learn.toolkit.condensing import HartCondenser, RitterCondenser
lazy from vicinal.learn.toolkit.density import KNeighborsDensity
lazy from vicinal.learn.toolkit.editing import InteriorPruner, WilsonEditor
lazy from vicinal.learn.toolkit.prototypes import NearestPrototypeClassifier
lazy from vicinal.learn.toolkit.weighting import FeatureWeighter

__all__ = [
    "DBSCAN",
    "BruteForce",
    "CategoryBoxClassifier",
    "EliasGrid",
    "FeatureWeighter",
    "HartCondenser",
    "Hits",
    "Index",
    "InteriorPruner",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsDensity",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "NearestPrototypeClassifier",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "RitterCondenser",
    "WilsonEditor",
    "bayes_error_bounds",
    "build_index",
    "components",
    "kneighbors_graph",
    "load",
    "normals",
    "patch",
    "radius_neighbors_graph",
    "simd_level",
    "unpatch",
]

# Some need optional libraries. As lazy imports they would be listed, and `help` would load them.
_SUBMODULES = ("api", "dask", "harness", "neighbors", "plot", "pykdtree", "spatial")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return _installed_version("vicinal")
    if name in _SUBMODULES:
        return import_module(f"vicinal.{name}")
    raise AttributeError(f"module 'vicinal' has no attribute {name!r}")
