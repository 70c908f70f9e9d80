"""Replacements for ``scipy.spatial.KDTree`` and ``scipy.spatial.cKDTree``."""

from vicinal.spatial.kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]

# Pickles name a class by its module. The public name lets the code move.
KDTree.__module__ = cKDTree.__module__ = __name__
