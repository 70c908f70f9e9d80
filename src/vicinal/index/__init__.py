"""The indexes: validation, metrics, building, updates and storage, above the compiled core."""

from vicinal.index.base import Index, rows_as_given
from vicinal.index.chooser import build_index
from vicinal.index.hits import Hits, join_hits
from vicinal.index.indexes import BruteForce, EliasGrid, KDTree, load
from vicinal.index.metrics import NATIVE_METRICS, Metric, factors_of, make_metric, minkowski_power

__all__ = [
    "NATIVE_METRICS",
    "BruteForce",
    "EliasGrid",
    "Hits",
    "Index",
    "KDTree",
    "Metric",
    "build_index",
    "factors_of",
    "join_hits",
    "load",
    "make_metric",
    "minkowski_power",
    "rows_as_given",
]

# Pickles name a class or function by its module. The public name lets the code move.
for _public in BruteForce, EliasGrid, Hits, Index, KDTree, build_index, load:
    _public.__module__ = "vicinal"
