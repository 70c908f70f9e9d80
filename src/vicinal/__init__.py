"""Exact k-nearest-neighbour search and learning.

Importing this package loads only NumPy and threadpoolctl; the rest loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vicinal._core import simd_level
from vicinal.index import BruteForce, EliasGrid, Hits, Index, KDTree, build_index, load
from vicinal.jobs import components, normals
from vicinal.patching import patch, unpatch

if TYPE_CHECKING:
    from vicinal.learn.jobs.dbscan import DBSCAN
    from vicinal.learn.jobs.imputer import KNNImputer
    from vicinal.learn.neighbors.classification import KNeighborsClassifier
    from vicinal.learn.neighbors.graphs import (
        KNeighborsTransformer,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from vicinal.learn.neighbors.outliers import LocalOutlierFactor
    from vicinal.learn.neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
    from vicinal.learn.neighbors.regression import KNeighborsRegressor
    from vicinal.learn.neighbors.selection import KNeighborsClassifierCV, KNeighborsRegressorCV
    from vicinal.learn.neighbors.unsupervised import NearestNeighbors
    from vicinal.learn.toolkit.bayes import bayes_error_bounds
    from vicinal.learn.toolkit.boxes import CategoryBoxClassifier
    from vicinal.learn.toolkit.condensing import HartCondenser, RitterCondenser
    from vicinal.learn.toolkit.density import KNeighborsDensity
    from vicinal.learn.toolkit.editing import InteriorPruner, WilsonEditor
    from vicinal.learn.toolkit.prototypes import NearestPrototypeClassifier
    from vicinal.learn.toolkit.weighting import FeatureWeighter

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

_SUBMODULES = ("api", "dask", "harness", "neighbors", "plot", "pykdtree", "spatial")
_LEARN_MODULES = {
    "toolkit.bayes": ("bayes_error_bounds",),
    "toolkit.boxes": ("CategoryBoxClassifier",),
    "neighbors.classification": ("KNeighborsClassifier",),
    "toolkit.condensing": ("HartCondenser", "RitterCondenser"),
    "toolkit.density": ("KNeighborsDensity",),
    "toolkit.editing": ("InteriorPruner", "WilsonEditor"),
    "neighbors.graphs": (
        "KNeighborsTransformer",
        "RadiusNeighborsTransformer",
        "kneighbors_graph",
        "radius_neighbors_graph",
    ),
    "jobs.dbscan": ("DBSCAN",),
    "jobs.imputer": ("KNNImputer",),
    "neighbors.outliers": ("LocalOutlierFactor",),
    "toolkit.prototypes": ("NearestPrototypeClassifier",),
    "neighbors.radius": ("RadiusNeighborsClassifier", "RadiusNeighborsRegressor"),
    "neighbors.regression": ("KNeighborsRegressor",),
    "neighbors.selection": ("KNeighborsClassifierCV", "KNeighborsRegressorCV"),
    "neighbors.unsupervised": ("NearestNeighbors",),
    "toolkit.weighting": ("FeatureWeighter",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("vicinal")
    if name in _SUBMODULES:
        return import_module(f"vicinal.{name}")
    for module, names in _LEARN_MODULES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"vicinal.learn.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'vicinal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
