"""The indexes: validation, metrics, building, updates and storage, above the compiled core."""

from vicinal.index.base import Index
from vicinal.index.chooser import build_index
from vicinal.index.hits import Hits
from vicinal.index.indexes import BruteForce, EliasGrid, KDTree, load

__all__ = ["BruteForce", "EliasGrid", "Hits", "Index", "KDTree", "build_index", "load"]

# Pickles name a class or function by its module. The public name lets the code move.
for _name in __all__:
    globals()[_name].__module__ = "vicinal"
