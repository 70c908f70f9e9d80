"""Exact k-nearest-neighbour search and learning.

Importing this package loads NumPy alone; estimators and submodules load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vicinal._core import simd_level
from vicinal.index import BruteForce, EliasGrid, Hits, Index, KDTree, build_index, load

if TYPE_CHECKING:
    from vicinal.learn.bayes import bayes_error_bounds
    from vicinal.learn.boxes import CategoryBoxClassifier
    from vicinal.learn.classification import KNeighborsClassifier
    from vicinal.learn.condensing import HartCondenser, RitterCondenser
    from vicinal.learn.density import KNeighborsDensity
    from vicinal.learn.editing import InteriorPruner, WilsonEditor
    from vicinal.learn.graphs import (
        KNeighborsTransformer,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from vicinal.learn.outliers import LocalOutlierFactor
    from vicinal.learn.prototypes import NearestPrototypeClassifier
    from vicinal.learn.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
    from vicinal.learn.regression import KNeighborsRegressor
    from vicinal.learn.selection import KNeighborsClassifierCV, KNeighborsRegressorCV
    from vicinal.learn.unsupervised import NearestNeighbors
    from vicinal.learn.weighting import FeatureWeighter

__all__ = [
    "BruteForce",
    "CategoryBoxClassifier",
    "EliasGrid",
    "FeatureWeighter",
    "HartCondenser",
    "Hits",
    "Index",
    "InteriorPruner",
    "KDTree",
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
    "kneighbors_graph",
    "load",
    "radius_neighbors_graph",
    "simd_level",
]

_SUBMODULES = ("dask", "harness", "plot", "spatial")
_LEARN_MODULES = {
    "bayes": ("bayes_error_bounds",),
    "boxes": ("CategoryBoxClassifier",),
    "classification": ("KNeighborsClassifier",),
    "condensing": ("HartCondenser", "RitterCondenser"),
    "density": ("KNeighborsDensity",),
    "editing": ("InteriorPruner", "WilsonEditor"),
    "graphs": (
        "KNeighborsTransformer",
        "RadiusNeighborsTransformer",
        "kneighbors_graph",
        "radius_neighbors_graph",
    ),
    "outliers": ("LocalOutlierFactor",),
    "prototypes": ("NearestPrototypeClassifier",),
    "radius": ("RadiusNeighborsClassifier", "RadiusNeighborsRegressor"),
    "regression": ("KNeighborsRegressor",),
    "selection": ("KNeighborsClassifierCV", "KNeighborsRegressorCV"),
    "unsupervised": ("NearestNeighbors",),
    "weighting": ("FeatureWeighter",),
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"vicinal.{name}")
    for module, names in _LEARN_MODULES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"vicinal.learn.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'vicinal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
